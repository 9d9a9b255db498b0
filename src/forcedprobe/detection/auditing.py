"""Whether a detector's promise holds on new traffic."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data.questions import read_questions
from ..text.terminal import printable
from ..text.wording import percent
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
    reading, questions, verdicts = read_questions(queries, columns=columns, ungraded=True), [], []
    if grader := Endpoint.of("judge", judge, judge_model):
        grader.choose_model()
    detector = detector if isinstance(detector, Detector) else Detector.load(detector)
    for is_given in (True, False):
        questions += (own := [each for each in reading.questions if (each.response is not None) == is_given])
        asked, passages = [each.messages or each.prompt for each in own], [each.context for each in own]
        verdicts += detector.verdicts(asked, [each.response for each in own] if is_given else None, passages)
    replies = [(each.answer, np.array([(s.start, s.end) for s in each.sentences])) for each in verdicts]
    _, grades, remarks = graded(questions, replies, mark, grader)
    for kept in grader.kept if grader else ():
        kept.discard()
    limit, noun = detector.max_error, detector.fitted.scorer.noun
    table = pd.DataFrame(
        vars(sentence)
        | {"id": question.id, "group": question.group, "whole": verdict.trusted, "is_graded": bool(own)}
        | {"right": float(own[place]) if place < len(own) else np.nan}
        for question, verdict, own in zip(questions, verdicts, grades, strict=True)
        for place, sentence in enumerate(verdict.sentences[: None if noun == "sentence" else 1])
    )
    trusted = table.query("trusted and is_graded")
    error, low, high = _wrong(tested := trusted.dropna(subset="right"))
    # Errors add up over a reply, so one that is trusted whole has a promise of its own.
    whole = _wrong(tested.query("whole").groupby("id").agg({"right": "min", "group": "first"}))
    # To pass, a file must rule out twice the limit, even if every sentence that a key leaves out is wrong.
    clear, at_worst = min(2 * limit, (1 + limit) / 2), _wrong(trusted.fillna({"right": 0}))[2]
    holds, outcome = None, f"cannot be tested: too few are trusted to tell it from {percent(clear)}"
    if low > limit:
        holds, outcome = False, "is broken"
    elif whole[1] > limit:
        holds, outcome = False, f"is broken for whole replies, of which {percent(whole[0])} are wrong"
    elif at_worst <= limit or (at_worst < clear and _wrong(tested.assign(right=1 - clear))[1] > limit):
        holds, outcome = True, "held"
    elif not any(grades):
        outcome = "cannot be tested: no row has a key, label or spans"
    elif len(tested) < len(trusted):
        outcome = "cannot be tested: a key grades only a reply's first sentence. Add spans, or use --judge"
    shares = float(table["familiar"].mean()), float(table["trusted"].mean())
    wrong = f"{percent(error)} are wrong (90% interval: {percent(low)} to {percent(high)})"
    lines = [
        f"The promise, that at most {100 * limit:g}% of trusted {noun}s are wrong, {outcome}.",
        f"Of {len(table):,} {noun}s, {percent(shares[0])} are familiar and {percent(shares[1])} trusted.",
        *[f"Of the {len(tested):,} that are trusted and graded, {wrong}."] * bool(len(tested)),
        *(f"note: {text}" for text in (*remarks, *reading.warnings, *reading.notes)),
    ]
    return Audit(holds, *shares, error, (low, high), "\n".join(lines))


def _wrong(rows: pd.DataFrame) -> tuple[float, float, float]:
    """The share, and its bounds. A group counts as it does in the fit."""
    if not len(right := rows["right"].to_numpy(float)):
        return np.nan, 0.0, 1.0
    groups = pd.factorize(rows["group"])[0]
    return float(1 - right.mean()), 1 - error_bound(1 - right, groups), error_bound(right, groups)
