"""Which of an answer's sentences are right. A promise covers only what was graded."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..data import marking
from ..data.questions import Question
from ..errors import ForcedProbeError
from .scoring.features import Answer, Features
from .scoring.fitting import Graded

Mark = Callable[[Question, str], bool | str]


def grades_of(question: Question, answer: Answer, mark: Mark | None) -> list[bool]:
    """Of its first sentences. Spans and labels grade them all, a key only the first, and nothing grades none.

    A label does not say which sentence is wrong, so all count as wrong. That can only cost coverage.
    """
    spans = answer.features.spans.reshape(-1, 2)
    if not is_gradable(question, mark):
        return []
    if not len(spans):  # a blank
        return [False]
    if question.spans or (question.spans is not None and question.label is None):
        return (~_overlap(spans, question.spans)).tolist()
    if question.label is not None:
        return [question.label] * len(spans)
    grade = (mark or marking.mark)(question, answer.text[slice(*spans[0])])
    if not isinstance(grade, bool | np.bool_) and grade not in (marking.RIGHT, marking.WRONG):
        raise ForcedProbeError(
            f"`mark` must give True or False, and gave {grade!r} for question {question.id}."
        )
    return [grade == marking.RIGHT if isinstance(grade, str) else bool(grade)]


def is_gradable(question: Question, mark: Mark | None) -> bool:
    return bool(mark or question.answers or grades_every_sentence(question))


def grades_every_sentence(question: Question) -> bool:
    return question.spans is not None or question.label is not None


def graded_sentences(
    questions: Sequence[Question], answers: Sequence[Answer], grades: Sequence[Sequence[bool]]
) -> tuple[Graded, np.ndarray]:
    """The sentences that have a grade, and the number of each one's answer."""
    counts = [min(len(own), len(answer.features.spans)) for own, answer in zip(grades, answers, strict=True)]
    numbers = np.arange(len(answers)).repeat(counts)
    parts = {
        number: answers[number].features[np.arange(len(answers[number].features.spans)) < counts[number]]
        for number in np.flatnonzero(counts).tolist()
    }
    wrong_words = None
    if parts and all(questions[number].spans is not None for number in parts):
        wrong = [_overlap(part.word_spans, questions[number].spans or ()) for number, part in parts.items()]
        wrong_words = np.concatenate(wrong)
    return Graded(
        Features.joined(list(parts.values())),
        np.array([grade for own, count in zip(grades, counts, strict=True) for grade in own[:count]], bool),
        pd.factorize(np.array([question.group for question in questions])[numbers])[0],
        np.array([question.domain for question in questions])[numbers],
        wrong_words,
    ), numbers


def without_word_states(answer: Answer) -> Answer:
    """They are most of its memory, and serve only a fit on spans."""
    features = answer.features
    return replace(
        answer, features=replace(features, word_states=np.empty((len(features.word_spans), 0), np.float16))
    )


def _overlap(spans: np.ndarray, wrong: Sequence[tuple[int, int]]) -> np.ndarray:
    starts, ends = np.array(wrong, int).reshape(-1, 2).T
    return np.asarray(((spans[:, :1] < ends) & (spans[:, 1:] > starts)).any(axis=1))
