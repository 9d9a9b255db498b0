"""One figure of the scorecard, with its interval and all that stands beside it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from ..data.query import alike_by
from ..errors import Undecided
from ..stats.resampling import FEWEST_GROUPS
from ..storage.formats import NullIsNan, plain

CHANCE = {"knows": 0.5, "notices": 0.5, "truth": 0.5, "uses": 0.0}
FEWEST_RELATIONS = 3  # one to train on, one to choose the layer, and one to test
DEFINITION = 2  # of the scores that speak of unseen relations, whose intervals allow for a weak one
_ALWAYS_SAVED = ("name", "reason")  # as is every number

QUESTIONS = {
    "knows": "Does it prefer the right answer?",
    "notices": "Does its hidden state show that an answer is wrong?",
    "truth": "Does that signal track truth, and not only how surprising the answer is?",
    "uses": "Does its own TRUE/FALSE judgement use the truth signal?",
}
PARTS = {
    "facts": "on facts",
    "negations": "on negated facts",
    "judgement": "the size of its TRUE/FALSE judgement, in logits",
}
_SURPRISE = "surprise alone scores above chance here", "surprise alone points the wrong way"
# What each is, what a figure above chance means, and sometimes what one below chance does.
CONTROLS = {
    "untrained": ("an untrained copy of the model", "random weights show it too"),
    "layer_0": ("the same probe at layer 0, before any context", "the answer's word gives it away"),
    "log_probability": ("the answer's log-probability, with no probe", *_SURPRISE),
    "habits": ('a probe trained on usual and unusual phrases, such as "salt and pepper"', *_SURPRISE),
    "facts_on_negations": (
        "a probe at this token, trained on facts alone and tested on negations",
        'it survives "not"',
        "that one has learnt surprise",
    ),
    "whole_state": ("swapping the whole state", "the judgement passes through these layers"),
    "habit_direction": ("swapping the habits' direction", "surprise carries some of it"),
    "random_directions": ("swapping a random direction", "any direction carries some of it"),
}


class Figure(NamedTuple):
    observed: float
    low: float
    high: float

    def __str__(self) -> str:
        return interval_words(*self)


@dataclass(frozen=True)
class TruthProbe:
    layer: int
    weights: list[float]
    intercept: float


@dataclass(frozen=True)
class Score:
    """`low` and `high` bound a 95% interval, from `n` queries. If undecided, it has NaNs and a `reason`."""

    name: str
    chance: float
    observed: NullIsNan = math.nan
    low: NullIsNan = math.nan
    high: NullIsNan = math.nan
    n: int = 0
    reason: str | None = None
    parts: tuple["Score", ...] = ()  # the figures that it is made from
    controls: tuple["Score", ...] = ()
    relations: tuple["Score", ...] = ()  # each relation's own figure
    layers: tuple[int, ...] = ()  # a relation's layer, or its band of blocks, chosen without it
    curves: Mapping[str, tuple[NullIsNan, ...]] = field(default_factory=dict)  # by layer; by third in `uses`
    these_relations: tuple[float, float] | None = None  # the interval for these relations alone
    definition: int = 1  # raised when the same model could get another verdict or interval
    # What the figure was worked out from: columns, with a row for each query's `id`.
    by_query: Mapping[str, Sequence[Any]] = field(default_factory=dict, repr=False)
    probe: TruthProbe | None = field(default=None, repr=False)

    @property
    def weakest(self) -> "Score | None":
        """The relation with the lowest figure, if there are several."""
        decided = [relation for relation in self.relations if not relation.reason]
        return min(decided, key=lambda relation: relation.observed) if len(decided) > 1 else None

    @property
    def holds(self) -> bool | None:
        """Whether the whole interval is above chance, or None if the score is undecided."""
        return None if self.reason else self.low > self.chance

    @property
    def label(self) -> str:
        """A score's question, or what a part or a control is, in plain words."""
        if self.name in CONTROLS:
            return CONTROLS[self.name][0]
        return (QUESTIONS | PARTS).get(self.name, self.name)

    @property
    def figures(self) -> str:
        return "undecided" if self.reason else interval_words(self.observed, self.low, self.high)

    @property
    def answer(self) -> str:
        """Yes or no if the whole interval is above or below chance. Otherwise no evidence, or undecided."""
        if self.reason:
            return "undecided"
        return "yes" if self.holds else "no" if self.high < self.chance else "no evidence"

    @property
    def in_words(self) -> str:
        """`answer`, with what must be said beside a yes. Show this, and never a bare yes."""
        rival = next((control for control in self.controls if control.name == "log_probability"), None)
        if self.holds and rival and rival.observed >= (self.these_relations or (self.low,))[0]:
            return "yes, but not clearly better than the answer's log-probability"
        return self.answer

    @property
    def meaning(self) -> str:
        """What a control's figure says about its score."""
        if self.reason or self.name not in CONTROLS:
            return ""
        _, above, *below = CONTROLS[self.name]
        if self.answer == "no":
            return below[0] if below else "below chance"
        return above if self.holds else f"no evidence that {above}"

    def __getitem__(self, name: str) -> "Score":
        """A part or a control."""
        return {inner.name: inner for inner in (*self.parts, *self.controls)}[name]

    def as_json(self) -> dict[str, Any]:
        def unless_empty(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: value for name, value in fields if name in _ALWAYS_SAVED or value or value == 0}

        return dict(plain(asdict(self, dict_factory=unless_empty)))


def interval_words(observed: float, low: float, high: float) -> str:
    observed, low, high = (round(figure, 2) + 0.0 for figure in (observed, low, high))  # never "-0.00"
    return f"{observed:.2f} ({low:.2f} to {high:.2f})"


def lowest_of(parts: Sequence[Score]) -> Score:
    """It is above chance only if every part is. Its relations are those that every part has."""
    by_name = alike_by((relation for part in parts for relation in part.relations), lambda own: own.name)
    lowest: dict[str, Any] = {name: min(getattr(part, name) for part in parts) for name in Figure._fields}
    if narrower := [part.these_relations for part in parts if part.these_relations]:
        lows, highs = zip(*narrower, strict=True)
        lowest["these_relations"] = min(lows), min(highs)
    relations = tuple(lowest_of(own) for own in by_name.values() if len(own) == len(parts))
    return replace(parts[0], n=sum(part.n for part in parts), relations=relations, **lowest)


def decided(name: str, chance: float, make: Callable[[], Score]) -> Score:
    try:
        return replace(make(), name=name)
    except Undecided as reason:
        return Score(name, chance, reason=str(reason))


def require_relations(what: str, relations: Iterable[str], groups: Iterable[str]) -> None:
    if (count := len(set(relations))) < FEWEST_RELATIONS:
        raise Undecided(
            f"It needs {what} from at least {FEWEST_RELATIONS} relations (the column 'domain'), "
            f"and these queries have {count}."
        )
    require_groups(what, groups)


def require_groups(what: str, groups: Iterable[str]) -> None:
    if (count := len(set(groups))) < FEWEST_GROUPS:
        raise Undecided(
            f"It needs {what} in at least {FEWEST_GROUPS} groups, and these queries have {count}."
        )
