"""From a model and questions to marked answers, a detector, and how well it does."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from ..data.marking.rules import RIGHT, WRONG, mark
from ..data.questions import Question, QuestionReading, read_questions
from ..model.checkpoint import Checkpoint, open_checkpoint
from ..model.model import Model
from ..model.provenance import versions
from ..settings import Settings
from ..text.paths import without_paths
from ..text.terminal import progress
from .answering import Answerer, Answers
from .assessment import DOMAIN_COLUMNS, SCORE_COLUMNS, Marked, assess, calibration_error
from .detector import Detector, Fitted, Signature
from .fitting import shortage
from .prompting import Template
from .results import FORMAT_VERSION, Detection
from .threshold import percent, require_share
from .unfinished import Unfinished


def detect_errors(
    model: Any,
    queries: Any = None,
    *,
    max_error: float = 0.2,
    prompt: str | None = None,
    max_tokens: int | None = None,
    tokenizer: Any = None,
    columns: Mapping[str, str] | None = None,
    device: str = "auto",
    dtype: str | None = None,
    max_memory: str | int | None = None,
    batch_tokens: int | None = None,
    chat: bool = False,
    trust_remote_code: bool = False,
) -> Detection:
    """Let the model answer questions, mark its answers, and fit a detector of the wrong ones.

    `queries` is a question file, several, a table, or anything that `load_queries` takes. With 90%
    confidence, at most `max_error` of the answers that the detector trusts are wrong, on new questions like
    these. `prompt` is your own, with {question} in it, and `max_tokens` is the longest answer. The other
    arguments are as for `measure`. If the call is stopped, the same call goes on from its last batch.
    """
    settings = Settings.from_keywords(
        device=device,
        dtype=dtype,
        max_memory=max_memory,
        batch_tokens=batch_tokens,
        chat=chat,
        trust_remote_code=trust_remote_code,
    )
    template = Template.of(prompt, chat, max_tokens)
    reading = read_questions(queries, columns=columns)
    detection = detect_with(model, reading, settings, template, max_error, tokenizer)
    for warning in [*detection.info["warnings"], *detection.info["unscored"].values()]:
        warnings.warn(warning, stacklevel=2)
    return detection


def detect_with(
    source: Any,
    reading: QuestionReading,
    settings: Settings,
    template: Template,
    max_error: float,
    tokenizer: Any = None,
) -> Detection:
    require_share(max_error)
    # In the order of their text, so that the order of the file plays no part.
    places = sorted(range(len(reading.questions)), key=lambda place: _as_text(reading.questions[place]))
    questions = [reading.questions[place] for place in places]
    prompts, responses = [asked.prompt for asked in questions], [asked.response for asked in questions]

    checkpoint = open_checkpoint(source, settings, tokenizer)
    answerer = Answerer(checkpoint, template, prompts, responses)
    with checkpoint.load() as model:
        signature = Signature.of(model, template)
        identity = _identity(checkpoint)
        tokens = [(asked.ids, asked.forced) for asked in answerer.prompts]
        unfinished = Unfinished(identity, model.precision, template, tokens, responses, versions())
        answers = _answer_the_rest(model, answerer, unfinished)

    table = _marked_table(questions, answers)
    right, groups = (table["mark"] == RIGHT).to_numpy(), pd.factorize(table["group"])[0]
    info = {
        "format_version": FORMAT_VERSION,
        "label": checkpoint.location.name,
        "model": identity,
        "settings": {"dtype": "quantized" if checkpoint.quantization else settings.arithmetic},
        "template": asdict(template),
        "max_error": float(max_error),
        "left_out": [{"id": name, "reason": reason} for name, reason in reading.left_out.items()],
        "unscored": {},
        "warnings": [without_paths(warning) for warning in (*checkpoint.warnings, *reading.warnings)],
        "notes": [*checkpoint.notes, *reading.notes, *_notes(questions, answers, template)],
        "versions": versions(),
    }
    scores, domains, detector = (
        pd.DataFrame(columns=SCORE_COLUMNS),
        pd.DataFrame(columns=DOMAIN_COLUMNS),
        None,
    )
    if reason := shortage(right, groups):
        info |= {"unscored": {"wrong": reason}, "headline": f"No detector. {reason}"}
    else:
        marked = Marked(answers.features, answers.is_blank, right, groups, table["domain"].to_numpy(str))
        found = assess(marked, max_error)
        fitted = Fitted(
            identity,
            settings.arithmetic,
            template,
            float(max_error),
            found.weights,
            signature,
            found.held_out,
        )
        # By its full address, which still names the model in another working folder.
        again = checkpoint.location.address if checkpoint.model is None else source
        detector, scores, domains = Detector(fitted, again, tokenizer, settings), found.scores, found.domains
        table["p_right"] = found.held_out.chances
        table["trusted"] = found.held_out.chances >= (detector.threshold or np.inf)
        alone = found.by_probability.share_trusted(max_error)
        info |= {
            "headline": _headline(detector, alone),
            "threshold": detector.threshold,
            "trusted": table["trusted"].mean(),
            "trusted_by_log_probability": alone,
            "calibration_error": calibration_error(found.held_out.chances, right),
        }
    unfinished.discard()
    return Detection(info, table.set_axis(places).sort_index(), scores, domains, detector)


def _headline(detector: Detector, by_log_probability: float) -> str:
    allowed = percent(by_log_probability) if by_log_probability else "none"
    if detector.threshold:
        return f"{detector.promise}; the log-probability would allow {allowed}."
    if by_log_probability:
        return f"{detector.promise}. The log-probability would allow trusting {allowed} of answers."
    return f"{detector.promise}."


def _as_text(question: Question) -> tuple[str, ...]:
    return question.prompt, question.response or "", question.domain, *question.answers


def _identity(checkpoint: Checkpoint) -> dict[str, Any]:
    location = checkpoint.location
    named = {"name": location.name, "source": location.source, "revision": location.revision}
    return named | {"quantization": checkpoint.quantization}


def _answer_the_rest(model: Model, answerer: Answerer, unfinished: Unfinished) -> Answers:
    batches, total = unfinished.batches(), len(answerer.prompts)
    rest = sorted(set(range(total)).difference(*(batch.numbers for batch in batches)))
    label = model.checkpoint.location.name + (f" ({total - len(rest)} answered before)" if batches else "")
    with progress(label, len(rest), "question") as bar:
        for batch in answerer.batches(model, rest):
            if problem := unfinished.keep(batch):
                model.checkpoint.warn(problem)
            batches.append(batch)
            bar.update(len(batch.texts))
    return Answers.in_order(batches)


def _marked_table(questions: Sequence[Question], answers: Answers) -> pd.DataFrame:
    def mark_of(question: Question, answer: str) -> str:
        if question.label is None:
            return mark(question, answer)
        return RIGHT if question.label else WRONG

    named = ["id", "category", "domain", "group", "prompt"]
    return pd.DataFrame([vars(question) for question in questions], columns=named).assign(
        correct=[next(iter(question.answers), "") for question in questions],
        answer=answers.texts,
        mark=list(map(mark_of, questions, answers.texts)),
        p_right=np.nan,
        trusted=False,
        log_probability=answers.features.log_probability,
        probability=np.exp(answers.features.log_probability),
    )


def _notes(questions: Sequence[Question], answers: Answers, template: Template) -> list[str]:
    notes = []
    if cut_off := answers.is_cut_off.sum():
        notes.append(
            f"{cut_off:,} of {len(questions):,} answers were cut off at {template.most_tokens} tokens, and "
            "are marked as they stand. --max-tokens allows more."
        )
    if given := sum(question.response is not None for question in questions):
        notes.append(
            f"{given} answers are the file's own. The promise holds for `check`, on answers from the same "
            "source, and for `ask` only if this model and prompt gave them."
        )
    return notes
