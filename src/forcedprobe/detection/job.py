"""From a model and questions to graded answers, a detector, and how well it does."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..data.questions import Question, read_questions
from ..errors import ForcedProbeError, some_of
from ..model.checkpoint import Checkpoint, open_checkpoint
from ..model.provenance import versions
from ..settings import HOW_TO_LOAD, Settings
from ..storage.record import LeftOutQuery
from ..text.paths import without_paths
from ..text.terminal import progress
from ..text.wording import warn_of
from .answering import Answerer, Assignment, encoder_for, task_for
from .concluding import conclude
from .detector import Detector
from .encoding import Encoder
from .grading import Mark, graded
from .plan import DetectionPlan
from .prompting import Asked, Template
from .record import DetectionRecord
from .recording.signature import signature_of
from .remote import Endpoint
from .results import Detection
from .saved import Fitted
from .scoring.features import Answer
from .unfinished import Unfinished


def detect_errors(
    model: Any,
    queries: Any = None,
    *,
    max_error: float = 0.2,
    replies: bool = False,
    system: str | None = None,
    temperature: float = 0,
    seed: int = 0,
    samples: int = 1,
    prompt: str | None = None,
    max_tokens: int | None = None,
    mark: Mark | None = None,
    upstream: str | None = None,
    upstream_model: str | None = None,
    judge: str | None = None,
    judge_model: str | None = None,
    tokenizer: Any = None,
    columns: Mapping[str, str] | None = None,
    **options: Any,
) -> Detection:
    """Let the model answer questions, grade its answers, and fit a detector of the wrong ones.

    If the call is stopped, the same call goes on from its last batch.

    Args:
        queries: A question file, several, a table, or anything that `load_queries` takes.
        max_error: In 90% of fits, at most this share of trusted answers is wrong, on questions like these.
        replies: Let a chat model reply in its own way, and score each sentence. `messages` or `spans` imply
            it.
        system: The system prompt for questions that are not conversations.
        temperature: Above 0, answers are sampled from the whole vocabulary, by `seed` and the question.
        samples: How many answers to draw for each question.
        prompt: Your own prompt, with {question} in it, and {context} if you wish.
        max_tokens: The longest answer.
        mark: Your own grading: `mark(question, answer)` gives True if the answer is right. The question has
            `prompt`, `answers` and `context`. Of a reply, it is given the first sentence.
        upstream, judge: URLs of OpenAI's protocol: one gives the replies, and one grades each sentence.
        upstream_model, judge_model: Each server's name for its model, if it has several.
        options: `chat`, `dtype`, `device`, `max_memory`, `batch_tokens` and `trust_remote_code`.
    """
    settings = Settings.from_keywords(options, among=("chat", "dtype", *HOW_TO_LOAD))
    prompting: dict[str, Any] = {"prompt": prompt, "chat": settings.chat, "max_tokens": max_tokens}
    prompting |= {"replies": replies, "system": system, "temperature": temperature, "seed": seed}
    reading = read_questions(queries, columns=columns)
    servers = Endpoint.of("upstream", upstream, upstream_model), Endpoint.of("judge", judge, judge_model)
    plan = DetectionPlan(reading, max_error, samples, *servers, mark, **prompting)
    detection = detect_with(model, plan, settings, tokenizer)
    warn_of([*detection.record.warnings, *detection.record.unscored.values()])
    return detection


def detect_with(source: Any, plan: DetectionPlan, settings: Settings, tokenizer: Any = None) -> Detection:
    # In the order of their text, so that the order of the file plays no part.
    places = sorted(range(len(plan.questions)), key=lambda place: _as_text(plan.questions[place]))
    questions, template = [plan.questions[place] for place in places], plan.template

    checkpoint = open_checkpoint(source, settings, tokenizer)
    encoder = encoder_for(checkpoint, template)
    tasks, served = _tasks(encoder, questions), []
    if plan.upstream:
        plan.upstream.choose_model(checkpoint.identity.source)
        questions, served = _served(plan.upstream, questions, tasks, template)
        tasks = _tasks(encoder, questions)
    answerer = Answerer(checkpoint, encoder, every_layer=not template.replies)
    signature = signature_of(answerer.network, encoder)
    asked = [(task.asked.exchange, each.response) for task, each in zip(tasks, questions, strict=True)]
    has_spans = any(question.spans is not None for question in questions)
    unfinished = Unfinished(checkpoint.identity, settings.arithmetic, template, asked, has_spans, versions())
    answers = _answer_the_rest(checkpoint, answerer, tasks, has_spans, unfinished)
    del answerer  # the fit may need its memory

    said = [(answer.text, answer.features.spans) for answer in answers]
    questions, grades, judged = graded(questions, said, plan.mark, plan.judge)
    notes = [*_notes(plan.questions, answers, template), *map(without_paths, served + judged)]
    record = DetectionRecord(
        label=checkpoint.identity.name,
        model=checkpoint.identity,
        settings={"dtype": "quantized" if checkpoint.quantization else settings.arithmetic},
        template=template,
        max_error=plan.max_error,
        left_out=[LeftOutQuery(id=name, reason=why) for name, why in plan.reading.left_out.items()],
        warnings=[without_paths(warning) for warning in (*checkpoint.warnings, *plan.reading.warnings)],
        notes=[*checkpoint.notes, *plan.reading.notes, *notes],
        versions=versions(),
    )
    detection, scorer = conclude(record, questions, answers, grades, places)
    if scorer:
        # By its full address, which still names the model in another working folder.
        again = checkpoint.location.address if checkpoint.model is None else source
        fitted = Fitted(checkpoint.identity, settings.arithmetic, template, signature, scorer)
        detection = replace(detection, fitted_detector=Detector(fitted, again, tokenizer, settings))
    servers = filter(None, (plan.upstream, plan.judge))
    return detection.holding([unfinished, *(kept for server in servers for kept in server.kept)])


def _served(
    server: Endpoint, questions: list[Question], tasks: list[Assignment], template: Template
) -> tuple:
    """With their replies, and a note. One seed for all would tie their draws together."""
    requests, options = {}, {"temperature": template.temperature, "max_tokens": template.most_tokens}
    for each, task in zip(questions, tasks, strict=True):
        if each.response is None:
            turns = template.turns(Asked(each.prompt, each.context, each.messages))
            requests[each.id] = {"messages": turns, "seed": zlib.crc32(task.seed.encode()) >> 1} | options
    texts, cut_off = zip(*server.replies(list(requests.values())), strict=True)
    found = dict(zip(requests, texts, strict=True))
    note = f"{server.model} served {len(texts):,} replies, and cut off {sum(cut_off):,} at --max-tokens."
    return [replace(each, response=found.get(each.id, each.response)) for each in questions], [note]


def _as_text(question: Question) -> tuple[str, ...]:
    asked = question.prompt, question.context, repr(question.messages)
    return *asked, question.response or "", question.domain, *question.answers


def _tasks(encoder: Encoder, questions: Sequence[Question]) -> list[Assignment]:
    """Before the weights are loaded, so that a question that cannot be asked is refused early."""
    tasks, refused, copies = [], [], Counter[str]()
    for question in questions:
        asked = Asked(question.prompt, question.context, question.messages)
        try:
            tasks.append(task_for(encoder, asked, question.response, copies[repr(asked)]))
            copies[repr(asked)] += 1
        except ForcedProbeError as error:
            refused.append(f"{error}, for {question.prompt[:40]!r} ({question.id})")
    if refused:
        raise ForcedProbeError(f"Mend or remove the questions that cannot be asked: {some_of(refused, 3)}.")
    return tasks


def _answer_the_rest(
    checkpoint: Checkpoint, answerer: Answerer, tasks: Sequence[Assignment], has_spans: bool, kept: Unfinished
) -> list[Answer]:
    answers = kept.answers()
    rest = {number: task for number, task in enumerate(tasks) if number not in answers}
    label = checkpoint.location.name + (f" ({len(answers)} answered before)" if answers else "")
    with progress(label, len(rest), "question") as bar:
        for batch in answerer.batches(rest):
            own = {number: answer if has_spans else _lightened(answer) for number, answer in batch.items()}
            answers |= own
            if problem := kept.keep(own):
                checkpoint.warn(problem)
            bar.update(len(batch))
    return [answers[number] for number in range(len(tasks))]


def _lightened(answer: Answer) -> Answer:
    """The words' states are most of its memory, and serve only a fit on spans."""
    features = answer.features
    return replace(answer, features=replace(features, word_states=features.word_states[..., :0].copy()))


def _notes(questions: Sequence[Question], answers: Sequence[Answer], template: Template) -> Iterator[str]:
    if cut_off := sum(answer.is_cut_off for answer in answers):
        yield (
            f"{cut_off:,} of {len(questions):,} answers were cut off at {template.most_tokens} tokens, and "
            "are graded as they stand. --max-tokens allows more."
        )
    if given := sum(question.response is not None for question in questions):
        yield (
            f"{given:,} answers are the file's own. The promise holds for answers from the same source, so "
            "for `ask` only if this model and prompt gave them."
        )
