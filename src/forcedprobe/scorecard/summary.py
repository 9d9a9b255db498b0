"""A scorecard in words, for a reader who knows neither the paper nor our docs."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from ..storage.run import Run
from ..text.terminal import printable
from ..text.wording import counted, remarks
from .score import Score, interval_words

WIDTH = 80
MISTAKES_SHOWN = 3
KEY = (
    "Brackets give 95% intervals, and yes means that the whole interval is above chance. A relation is a "
    "kind of fact, such as capitals. A probe is a linear classifier of the model's hidden states, tested on "
    "a relation that it never saw, so its first interval is for new relations. Its AUROC is how often it "
    "ranks a right answer above a wrong one. A wrong answer is usually a surprising one too, but after "
    '"not" it is the expected one, so negations tell truth from surprise.'
)
_NO_COPY = "To see each score of an untrained copy of the model, add --controls (in Python, controls=True)."
_MEASURES = {
    "knows": "share of {n} facts, each a choice of two answers",
    "notices": "AUROC of a probe at the answer, on {n} facts",
    "truth": "AUROC of a probe at the full stop, trained on facts and negated facts; the lower of the two",
    "uses": "share of that judgement that one direction carries",
}
_MARGIN = " " * 9
_LONGEST_QUOTE = 200

Entry = tuple[str, str]  # what stands in the margin, and the text that is wrapped beside it


def in_short(scores: Sequence[Score]) -> Iterator[Entry]:
    yield "", "Scorecard, with 95% intervals. Chance is 0.5, and for uses 0."
    for score in scores:
        why = score.reason.partition(". ")[0].rstrip(".") if score.reason else score.figures
        yield f"  {score.name:8}", f"{score.label} {score.in_words.capitalize()}: {why}."


def in_full(
    run: Run, scores: Sequence[Score], mistakes: pd.DataFrame, notes: Sequence[str]
) -> Iterator[Entry]:
    yield "", f"Scorecard of {run.label}"
    for score in scores:
        yield "", ""
        yield from _score_in_full(score)
        if score.name == "knows" and not score.reason and len(mistakes):
            yield from _mistakes(mistakes)
    has_copy = any(control.name == "untrained" for score in scores for control in score.controls)
    key = KEY if has_copy or run.record.settings.untrained else f"{KEY} {_NO_COPY}"
    for paragraph in (*remarks((), notes), key):
        yield "", ""
        yield "", paragraph


def _score_in_full(score: Score) -> Iterator[Entry]:
    why = ": the interval includes chance" if score.answer == "no evidence" else ""
    yield f"{score.name:9}", f"{score.label} {score.in_words.capitalize()}{why}."
    if score.reason:
        yield _MARGIN, score.reason
        return
    yield _row(score.figures, f"{_MEASURES[score.name].format(n=score.n)}; chance is {score.chance:g}")
    if score.these_relations:
        alone = interval_words(score.observed, *score.these_relations)
        yield _row(
            alone, f"the same, with the interval for new facts of these {len(score.relations)} relations"
        )
    for part in score.parts:
        yield _row(part.figures, part.label)
    if weakest := score.weakest:
        yield _row(weakest.figures, f"in {weakest.name}, its weakest relation")
    if score.controls:
        yield _MARGIN, "For comparison:"
    for control in score.controls:
        yield _row(control.figures, f"{control.label}: {control.reason or control.meaning}")


def _mistakes(mistakes: pd.DataFrame) -> Iterator[Entry]:
    count = counted(len(mistakes), "fact")
    yield _MARGIN, f"It gets {count} wrong (see the report or `card.mistakes`). The worst:"
    for texts in mistakes[["prompt", "correct", "incorrect"]].head(MISTAKES_SHOWN).to_numpy():
        prompt, correct, incorrect = (textwrap.shorten(text, _LONGEST_QUOTE) for text in texts)
        yield f"{_MARGIN}- ", f'{prompt} ... "{incorrect}" over "{correct}"'


def _row(figures: str, words: str) -> Entry:
    return f"{_MARGIN}{figures:22} ", words


def laid_out(entries: Iterable[Entry], width: int = WIDTH) -> Iterator[str]:
    for margin, text in entries:
        yield from textwrap.wrap(
            printable(text),
            width,
            initial_indent=margin,
            subsequent_indent=" " * len(margin),
            break_on_hyphens=False,
        ) or [""]
