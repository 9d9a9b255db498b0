"""Whether a detector's promise holds on new traffic."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.query import alike_by
from ..data.questions import Question, read_questions
from ..text.terminal import printable
from ..text.wording import percent, remarks
from .detector import Detector
from .grading import Mark, graded
from .remote import Endpoint
from .scoring.threshold import error_bound


@dataclass(frozen=True)
class Audit:
    """`holds` is False if the promise is significantly broken, and None if the file could not show that."""

    holds: bool | None
    familiar: float  # shares of what the promise is about: answers, or sentences
    trusted: float
    error: float  # the share wrong among those that are trusted and graded
    interval: tuple[float, float]  # at 90%
    in_words: str

    def __repr__(self) -> str:
        return printable(self.in_words)


def audit(
    detector: Any,
    queries: Any,
    *,
    mark: Mark | None = None,
    judge: str | None = None,
    judge_model: str | None = None,
    columns: Any = None,
) -> Audit:
    """Test the promise of a `Detector`, or of one's folder, on questions that its fit never saw.

    A row's response is checked, and a row with none is asked. Other arguments are as for `detect_errors`.
    """
    reading = read_questions(queries, columns=columns)
    if grader := Endpoint.of("judge", judge, judge_model):
        grader.choose_model()
    detector = detector if isinstance(detector, Detector) else Detector.load(detector)
    table, notes = _graded_verdicts(detector, reading.questions, mark, grader)
    limit, noun = detector.max_error, detector.fitted.scorer.noun
    holds, outcome = _outcome(table, limit)
    familiar, trusted = float(table["familiar"].mean()), float(table["trusted"].mean())
    error, low, high = _wrong(tested := table.query("trusted and right.notna()"))
    lines = [
        f"The promise, that at most {100 * limit:g}% of trusted {noun}s are wrong, {outcome}.",
        f"Of {len(table):,} {noun}s, {percent(familiar)} are familiar and {percent(trusted)} trusted.",
    ]
    if len(tested):
        wrong = f"{percent(error)} are wrong (90% interval: {percent(low)} to {percent(high)})"
        lines.append(f"Of the {len(tested):,} that are trusted and graded, {wrong}.")
    lines += remarks(reading.warnings, [*notes, *reading.notes])
    return Audit(holds, familiar, trusted, error, (low, high), "\n".join(lines))


def _graded_verdicts(
    detector: Detector, given: list[Question], mark: Mark | None, judge: Endpoint | None
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each answer or sentence that the promise is about, and notes on the grading."""
    questions, verdicts = [], []
    for is_unanswered, alike in alike_by(given, lambda question: question.response is None).items():
        responses: Any = None if is_unanswered else [each.response for each in alike]
        asked, passages = [each.messages or each.prompt for each in alike], [each.context for each in alike]
        questions += alike
        verdicts += detector.verdicts(asked, responses, passages)
    replies = [(each.answer, np.array([(s.start, s.end) for s in each.sentences])) for each in verdicts]
    _, grades, notes = graded(questions, replies, mark, judge)
    for kept in judge.kept if judge else ():
        kept.discard()
    covered = None if detector.fitted.scorer.noun == "sentence" else 1
    return pd.DataFrame(
        vars(sentence)
        | {"id": question.id, "group": question.group, "whole": verdict.trusted, "is_graded": bool(own)}
        | {"right": float(own[place]) if place < len(own) else np.nan}
        for question, verdict, own in zip(questions, verdicts, grades, strict=True)
        for place, sentence in enumerate(verdict.sentences[:covered])
    ), notes


def _outcome(table: pd.DataFrame, limit: float) -> tuple[bool | None, str]:
    trusted = table.query("trusted and is_graded")
    tested = trusted.dropna(subset="right")
    if _wrong(tested).low > limit:
        return False, "is broken"
    # Errors add up over a reply, so one that is trusted whole has a promise of its own.
    whole = _wrong(tested.query("whole").groupby("id").agg({"right": "min", "group": "first"}))
    if whole.low > limit:
        return False, f"is broken for whole replies, of which {percent(whole.share)} are wrong"
    # To pass, a file must rule out twice the limit, even if every sentence that a key leaves out is wrong.
    clear, at_worst = min(2 * limit, (1 + limit) / 2), _wrong(trusted.fillna({"right": 0})).high
    if at_worst <= limit or (at_worst < clear and _wrong(tested.assign(right=1 - clear)).low > limit):
        return True, "held"
    if not table["is_graded"].any():
        return None, "cannot be tested: no row has a key, label or spans"
    if len(tested) < len(trusted):
        return None, "cannot be tested: a key grades only a reply's first sentence. Add spans, or use --judge"
    return None, f"cannot be tested: too few are trusted to tell it from {percent(clear)}"


class _Wrong(NamedTuple):
    share: float
    low: float
    high: float


def _wrong(rows: pd.DataFrame) -> _Wrong:
    """A group counts as it does in the fit."""
    if not len(right := rows["right"].to_numpy(float)):
        return _Wrong(np.nan, 0.0, 1.0)
    groups = pd.factorize(rows["group"])[0]
    return _Wrong(float(1 - right.mean()), 1 - error_bound(1 - right, groups), error_bound(right, groups))
