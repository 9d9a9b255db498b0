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
from .record import DetectionRecord, Limit
from .results import Detection
from .scoring.certifying import Certified
from .scoring.features import LOG_PROBABILITY, Answer
from .scoring.fitting import Graded, calibration, shortage
from .scoring.scorer import Scorer, noun_for
from .verdicts import AnswerVerdict, sentence_table

_LIMITS = (0.05, 0.1, 0.2, 0.3, 0.4)
_MARKS = {True: RIGHT, False: WRONG, None: ""}


def conclude(
    record: DetectionRecord,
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

    by_fold: dict[int, Scorer] = {}  # by answer, the scorer that never saw its grade
    scorer, blanks = None, len(with_grades) - len(set(numbers))
    if not with_grades:
        headline = (
            "No detector yet. Fill in the column `label` of answers.csv, with 1 for right and 0 for wrong, "
            "and fit on that file."
        )
        record = replace(record, headline=headline)
    elif reason := shortage(graded.right, graded.groups, record.unit):
        reason += f" {blanks:,} more answers were blank." if blanks else ""
        record = replace(record, headline=f"No detector. {reason}", unscored={"wrong": reason})
    else:
        is_complete = [len(answers[at].features.spans) == len(grades[at]) for at in np.unique(numbers)]
        of_replies = np.array(is_complete) if record.template.replies else None
        certified = Certified(graded, record.max_error, every_sentence, blanks, of_replies)
        by_fold = {at: certified.by_fold[fold] for at, fold in zip(numbers, certified.fit.folds, strict=True)}
        scorer, record = certified.scorer, _with_promise(record, certified, graded)
        scores, domains = score_table(graded, certified.fit), domain_table(graded, certified)

    verdicts = []
    for at, (question, answer, place) in enumerate(zip(questions, answers, places, strict=True)):
        if scorer:
            verdicts.append(by_fold.get(at, scorer).verdict(question.prompt, answer, place))
        else:
            spans = answer.features.spans.tolist()
            verdicts.append(
                AnswerVerdict.unread(question.prompt, answer.text, place, "there is no detector", spans)
            )
    table = pd.DataFrame(map(_answer_row, questions, answers, grades, verdicts), index=places).sort_index()
    return Detection(record, table, _sentence_table(answers, grades, verdicts), scores, domains), scorer


def _with_promise(record: DetectionRecord, certified: Certified, graded: Graded) -> DetectionRecord:
    held_out, confidence = certified.scorer.held_out, graded.features.figure("confidence")
    slope, intercept = calibration(confidence, graded.right)
    alone = certified.held_out(expit(slope * confidence + intercept))
    limits = {
        limit: Limit(
            max_error=limit,
            detector=held_out.share_trusted(limit),
            log_probability=alone.share_trusted(limit),
        )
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
    question: Question, answer: Answer, grades: list[bool], verdict: AnswerVerdict
) -> dict[str, object]:
    log_probability = answer.features.figure(LOG_PROBABILITY).sum() if len(answer.features.spans) else np.nan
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
    answers: Sequence[Answer], grades: Sequence[list[bool]], verdicts: Sequence[AnswerVerdict]
) -> pd.DataFrame:
    marks: list[str] = []
    log_probabilities: list[float] = []
    for answer, own, verdict in zip(answers, grades, verdicts, strict=True):
        marks += [_MARKS[own[place] if place < len(own) else None] for place in range(len(verdict.sentences))]
        log_probabilities += answer.features.figure(LOG_PROBABILITY).tolist() or [np.nan]
    table = sentence_table(verdicts).assign(mark=marks, log_probability=log_probabilities)
    return table.sort_values(["reply", "start"], ignore_index=True)
