"""From graded answers to a scorer, and to the tables that say how it does on answers that it never saw."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from ..data.marking import RIGHT, WRONG
from ..data.questions import Question
from ..text.wording import percent
from .assessment import DOMAIN_COLUMNS, SCORE_COLUMNS, calibration_error, domain_table, score_table
from .grading import graded_sentences, grades_every_sentence
from .record import Limit, Record
from .results import Detection
from .scoring.certifying import Certified
from .scoring.features import Answer
from .scoring.fitting import Graded, calibration, shortage
from .scoring.scorer import Scorer, noun_for
from .verdicts import Verdict, sentence_table

_LIMITS = (0.05, 0.1, 0.2, 0.3, 0.4)
_MARKS = {True: RIGHT, False: WRONG, None: ""}


def conclude(
    record: Record,
    questions: Sequence[Question],
    answers: Sequence[Answer],
    grades: Sequence[list[bool]],
    places: Sequence[int],
) -> tuple[Detection, Scorer | None]:
    """`places` are the questions' rows in the result."""
    with_grades = [question for question, own in zip(questions, grades, strict=True) if own]
    every_sentence = record.template.replies and all(map(grades_every_sentence, with_grades))
    if not every_sentence:  # or a sentence could be trusted on the grades of another kind of reply
        grades = [own[:1] for own in grades]
    record = replace(record, unit=noun_for(record.template.replies, every_sentence))
    if 0 < (ungraded := len(questions) - len(with_grades)) < len(questions):
        warning = f"{ungraded:,} answers have no key, label or spans, and had no part in the fit."
        record = replace(record, warnings=[*record.warnings, warning])
    graded, numbers = graded_sentences(questions, answers, grades)
    scores, domains = pd.DataFrame(columns=SCORE_COLUMNS), pd.DataFrame(columns=DOMAIN_COLUMNS)

    scorers: list[Scorer | None] = [None] * len(answers)
    scorer, blanks = None, len(with_grades) - len(set(numbers))
    if not with_grades:
        headline = (
            "No detector yet. Fill in the column `label` of answers.csv, with 1 for right and 0 for wrong, "
            "and fit on that file."
        )
        record = replace(record, headline=headline)
    elif reason := shortage(graded.right, graded.groups, record.unit):
        reason += f" {blanks:,} more answers were blank." * bool(blanks)
        record = replace(record, headline=f"No detector. {reason}", shortage=reason)
    else:
        is_complete = np.array(
            [len(answers[at].features.spans) == len(grades[at]) for at in np.unique(numbers)]
        )
        certified = Certified(
            graded, record.max_error, every_sentence, blanks, is_complete if record.template.replies else None
        )
        scorer, folds = certified.scorer, dict(zip(numbers, certified.fit.folds, strict=True))
        scorers = [
            certified.by_fold[folds[number]] if number in folds else scorer for number in range(len(answers))
        ]
        record = _with_promise(record, certified, graded)
        scores, domains = score_table(graded, certified.fit), domain_table(graded, certified)

    verdicts = [
        own.verdict(answer.features, question.prompt, answer.text, place)
        if own
        else Verdict.unread(
            question.prompt, answer.text, place, "there is no detector", answer.features.spans.tolist()
        )
        for own, question, answer, place in zip(scorers, questions, answers, places, strict=True)
    ]
    table = pd.DataFrame(map(_answer_row, questions, answers, grades, verdicts), index=places).sort_index()
    return Detection(record, table, _sentence_table(answers, grades, verdicts), scores, domains), scorer


def _with_promise(record: Record, certified: Certified, graded: Graded) -> Record:
    held_out, confidence = certified.scorer.held_out, graded.features.figure("confidence")
    slope, intercept = calibration(confidence, graded.right)
    alone = certified.held_out(expit(slope * confidence + intercept))
    limits = {
        limit: Limit(limit, held_out.share_trusted(limit), alone.share_trusted(limit))
        for limit in sorted({*_LIMITS, record.max_error})
    }
    own, headline = limits[record.max_error], held_out.promise(record.max_error, record.unit)
    allowed = percent(own.log_probability) if own.log_probability else "none"
    if own.detector:
        headline += f"; the log-probability would allow {allowed}"
    elif own.log_probability:
        headline += f". The log-probability would allow trusting {allowed} of {record.unit}s"
    return replace(
        record,
        headline=f"{headline}.",
        threshold=certified.scorer.threshold,
        trusted=own.detector,
        trusted_by_log_probability=own.log_probability,
        calibration_error=calibration_error(expit(certified.fit.log_odds), graded.right),
        limits=list(limits.values()),
    )


def _answer_row(
    question: Question, answer: Answer, grades: list[bool], verdict: Verdict
) -> dict[str, object]:
    log_probability = _log_probabilities(answer).sum() if len(answer.features.spans) else np.nan
    return {
        **{name: getattr(question, name) for name in ("id", "category", "domain", "group", "prompt")},
        "correct": next(iter(question.answers), ""),
        "answer": answer.text,
        "mark": _MARKS[all(grades) if grades else None],
        **{name: getattr(verdict, name) for name in ("p_right", "familiar", "trusted", "reason")},
        "log_probability": log_probability,
        "probability": np.exp(log_probability),
        "accepted": list(question.answers),
        "context": question.context,
        "messages": list(question.messages),
    }


def _sentence_table(
    answers: Sequence[Answer], grades: Sequence[list[bool]], verdicts: Sequence[Verdict]
) -> pd.DataFrame:
    marks: list[str] = []
    log_probabilities: list[float] = []
    for answer, own, verdict in zip(answers, grades, verdicts, strict=True):
        marks += [_MARKS[own[place] if place < len(own) else None] for place in range(len(verdict.sentences))]
        log_probabilities += _log_probabilities(answer).tolist() or [np.nan]
    table = sentence_table([sentence for verdict in verdicts for sentence in verdict.sentences])
    return table.assign(mark=marks, log_probability=log_probabilities).sort_values(
        ["reply", "start"], ignore_index=True
    )


def _log_probabilities(answer: Answer) -> np.ndarray:
    return answer.features.figure("summed log-probability") if len(answer.features.spans) else np.empty(0)
