"""A scorecard in words, for a reader who knows neither the paper nor our docs."""

import textwrap
from collections.abc import Iterator, Sequence

import pandas as pd

from ..storage.run import Run
from ..text.terminal import printable
from ..text.wording import counted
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
_FIGURES_WIDTH = 23
_LONGEST_QUOTE = 200


def in_short(scores: Sequence[Score], width: int) -> list[str]:
    lines = ["Scorecard, with 95% intervals. Chance is 0.5, and for uses 0."]
    for score in scores:
        why = score.reason.partition(". ")[0].rstrip(".") if score.reason else score.figures
        lines.append(f"  {score.name:8}{score.label} {score.in_words.capitalize()}: {why}.")
    return [part for line in lines for part in _wrapped(line, 10, width)]


def in_full(run: Run, scores: Sequence[Score], mistakes: pd.DataFrame, notes: Sequence[str]) -> Iterator[str]:
    yield from _wrapped(f"Scorecard of {run.label}", 2)
    for score in scores:
        yield ""
        yield from _score_in_full(score)
        if score.name == "knows" and not score.reason:
            yield from _mistakes(mistakes)
    for note in notes:
        yield ""
        yield from _wrapped(f"Note: {note}", 0)
    has_copy = any(control.name == "untrained" for score in scores for control in score.controls)
    yield ""
    yield from _wrapped(KEY if has_copy or run.record.settings.untrained else f"{KEY} {_NO_COPY}", 0)


def _score_in_full(score: Score) -> Iterator[str]:
    why = ": the interval includes chance" if score.answer == "no evidence" else ""
    yield from _wrapped(f"{score.name:9}{score.label} {score.in_words.capitalize()}{why}.", 9)
    if score.reason:
        yield from _wrapped(f"{'':9}{score.reason}", 9)
        return
    yield from _row(score.figures, f"{_MEASURES[score.name].format(n=score.n)}; chance is {score.chance:g}")
    if score.these_relations:
        alone = interval_words(score.observed, *score.these_relations)
        yield from _row(
            alone, f"the same, with the interval for new facts of these {len(score.relations)} relations"
        )
    for part in score.parts:
        yield from _row(part.figures, part.label)
    if weakest := score.weakest:
        yield from _row(weakest.figures, f"in {weakest.name}, its weakest relation")
    if score.controls:
        yield f"{'':9}For comparison:"
    for control in score.controls:
        yield from _row(control.figures, f"{control.label}: {control.reason or control.meaning}")


def _mistakes(mistakes: pd.DataFrame) -> Iterator[str]:
    if len(mistakes):
        count = counted(len(mistakes), "fact")
        yield from _wrapped(f"{'':9}It gets {count} wrong (see the report or `card.mistakes`). The worst:", 9)
    for fact in mistakes.head(MISTAKES_SHOWN).to_dict("records"):
        prompt, correct, incorrect = (
            textwrap.shorten(fact[name], _LONGEST_QUOTE) for name in ("prompt", "correct", "incorrect")
        )
        yield from _wrapped(f'{"":11}{prompt} ... "{incorrect}" over "{correct}"', 13)


def _row(figures: str, words: str) -> list[str]:
    return _wrapped(f"{'':9}{figures:{_FIGURES_WIDTH - 1}} {words}", 9 + _FIGURES_WIDTH)


def _wrapped(line: str, indent: int, width: int = WIDTH) -> list[str]:
    return textwrap.wrap(printable(line), width, subsequent_indent=" " * indent, break_on_hyphens=False)
