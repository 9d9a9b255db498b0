"""From a model and questions to graded answers, a detector, and how well it does."""

import warnings
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..data.questions import Question, QuestionReading, read_questions
from ..errors import ForcedProbeError, some_of
from ..model.checkpoint import Checkpoint, open_checkpoint
from ..model.provenance import versions
from ..settings import Settings
from ..text.paths import without_paths
from ..text.terminal import progress
from .answering import Answerer, Task, encoder_for, task_for
from .concluding import conclude
from .detector import Detector
from .encoding import Encoder
from .grading import Mark, can_be_judged, graded, is_gradable, without_word_states
from .prompting import Asked, Template
from .record import Record
from .recording.signature import signature_of
from .remote import Endpoint
from .results import Detection
from .saved import Fitted
from .scoring.features import Answer
from .scoring.threshold import require_share
from .unfinished import Unfinished


@dataclass(frozen=True)
class Plan:
    """What to ask, and how to grade it."""

    questions: Sequence[Question]
    reading: QuestionReading
    template: Template
    max_error: float
    mark: Mark | None
    upstream: Endpoint | None
    judge: Endpoint | None

    @classmethod
    def of(
        cls,
        reading: QuestionReading,
        max_error: float,
        samples: int,
        upstream: Endpoint | None,
        judge: Endpoint | None,
        mark: Mark | None = None,
        **options: Any,
    ) -> "Plan":
        require_share(max_error)
        if upstream and all(each.response is not None for each in reading.questions):
            raise ForcedProbeError("--upstream has nothing to answer: every row has its response.")
        if judge and (mark or not any(map(can_be_judged, reading.questions))):
            raise ForcedProbeError("A judge needs rows with a key or passage, and no label, spans or `mark`.")
        if judge:
            judge.choose_model()
        options["replies"] |= any(each.messages or each.spans is not None for each in reading.questions)
        options["replies"] |= bool(upstream)
        template = Template.of(**options)
        if samples < 1 or (samples > 1 and not template.temperature):
            raise ForcedProbeError("--samples must be 1, or more than that with a --temperature above 0.")
        questions = [
            replace(question, id=f"{question.id} sample {copy}") if copy > 1 else question
            for question in reading.questions
            for copy in range(1, 1 + (samples if question.response is None else 1))
        ]
        return cls(questions, reading, template, float(max_error), mark, upstream, judge)

    @property
    def is_ungraded(self) -> bool:
        return not (self.judge or any(is_gradable(question, self.mark) for question in self.questions))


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
    device: str = "auto",
    dtype: str | None = None,
    max_memory: str | int | None = None,
    batch_tokens: int | None = None,
    chat: bool = False,
    trust_remote_code: bool = False,
) -> Detection:
    """Let the model answer questions, grade its answers, and fit a detector of the wrong ones.

    If the call is stopped, the same call goes on from its last batch. Other arguments are as for `measure`.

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
    """
    settings = Settings.from_keywords(
        device=device,
        dtype=dtype,
        max_memory=max_memory,
        batch_tokens=batch_tokens,
        trust_remote_code=trust_remote_code,
    )
    options: dict[str, Any] = {"prompt": prompt, "chat": chat, "max_tokens": max_tokens, "replies": replies}
    options |= {"system": system, "temperature": temperature, "seed": seed}
    reading = read_questions(queries, columns=columns, ungraded=True)
    servers = Endpoint.of("upstream", upstream, upstream_model), Endpoint.of("judge", judge, judge_model)
    plan = Plan.of(reading, max_error, samples, *servers, mark, **options)
    detection = detect_with(model, plan, settings, tokenizer)
    for warning in [*detection.record.warnings, *filter(None, [detection.record.shortage])]:
        warnings.warn(warning, stacklevel=2)
    return detection


def detect_with(source: Any, plan: Plan, settings: Settings, tokenizer: Any = None) -> Detection:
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
    signature = signature_of(answerer.network, encoder, answerer.is_quantized)
    asked = [
        (task.asked.exchange, question.response, question.spans is None)
        for task, question in zip(tasks, questions, strict=True)
    ]
    unfinished = Unfinished(checkpoint.identity, settings.arithmetic, template, asked, versions())
    answers = _answer_the_rest(checkpoint, answerer, tasks, questions, unfinished)
    del answerer  # the fit may need its memory

    said = [(answer.text, answer.features.spans) for answer in answers]
    questions, grades, judged = graded(questions, said, plan.mark, plan.judge)
    notes = [*_notes(plan.questions, answers, template), *map(without_paths, served + judged)]
    record = Record(
        model=checkpoint.identity,
        dtype="quantized" if checkpoint.quantization else settings.arithmetic,
        template=template,
        max_error=plan.max_error,
        left_out=plan.reading.left_out,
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
    for kept in (kept for server in (plan.upstream, plan.judge) if server for kept in server.kept):
        detection.holding(kept)
    return detection.holding(unfinished)


def _served(server: Endpoint, questions: list[Question], tasks: list[Task], template: Template) -> tuple:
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


def _tasks(encoder: Encoder, questions: Sequence[Question]) -> list[Task]:
    """Before the weights are loaded, so that a question that cannot be asked is refused early."""
    tasks, refused, copies = [], [], Counter[tuple[str, ...]]()
    for question in questions:
        copy = copies[_as_text(question)[:3]]
        copies[_as_text(question)[:3]] += 1
        asked = Asked(question.prompt, question.context, question.messages)
        try:
            tasks.append(task_for(encoder, asked, question.response, copy))
        except ForcedProbeError as error:
            refused.append(f"{error}, for {question.prompt[:40]!r} ({question.id})")
    if refused:
        raise ForcedProbeError(f"Mend or remove the questions that cannot be asked: {some_of(refused, 3)}.")
    return tasks


def _answer_the_rest(
    checkpoint: Checkpoint,
    answerer: Answerer,
    tasks: Sequence[Task],
    questions: Sequence[Question],
    kept: Unfinished,
) -> list[Answer]:
    answers = kept.answers()
    rest = {number: task for number, task in enumerate(tasks) if number not in answers}
    label = checkpoint.location.name + (f" ({len(answers)} answered before)" if answers else "")
    with progress(label, len(rest), "question") as bar:
        for batch in answerer.batches(rest):
            for number, answer in batch.items():
                answers[number] = (
                    answer if questions[number].spans is not None else without_word_states(answer)
                )
            if problem := kept.keep({number: answers[number] for number in batch}):
                checkpoint.warn(problem)
            bar.update(len(batch))
    return [answers[number] for number in range(len(tasks))]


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
