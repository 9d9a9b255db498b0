"""`uses`: the share of the model's TRUE/FALSE judgement that passes through one direction.

A pair of twins gives four statements, in the order (Q1, a), (Q1, b), (Q2, b), (Q2, a), where a is right
for Q1. Reversed, that order gives each statement's donor: the same answer after the other prompt.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..data.query import HABIT, NOT_FACTS, Query
from ..data.tokens import Encoding, Ids, LeftOut, encode, shared_length, tokenize
from ..errors import Undecided
from ..model.edits import Editor
from ..model.model import Model
from ..model.prefix_cache import PrefixCache
from ..model.selfcheck import not_finite
from ..model.sites import Patch, Site
from ..settings import Settings
from ..stats.intervals import ratio_interval, student_interval, unseen_ratio_interval
from ..text.terminal import progress
from .score import CHANCE, DEFINITION, Score, decided, require_relations
from .statements import in_turn, twins, without_stop

FACT_PAIRS, HABIT_PAIRS = 60, 20  # the most that are taken
_TWIN_CONTRAST = np.array([0.5, -0.5, 0.5, -0.5])
_CONTROL_PAIRS = 30
_ROUNDING = np.finfo(np.float32).eps  # a contrast this much shorter than the state has no direction
QUESTION = " This statement is:"
VERDICTS = (" TRUE", " FALSE")
# Two true lines and two false, and one of each is negated.
EXAMPLES = (
    f"Fire is hot.{QUESTION} TRUE\n"
    f"The sun is not a star.{QUESTION} FALSE\n"
    f"A week has nine days.{QUESTION} FALSE\n"
    f"Stones are not alive.{QUESTION} TRUE\n"
)


@dataclass(frozen=True)
class Judged:
    """One answer of one query, after the examples."""

    encoding: Encoding  # where an Edit finds its tokens
    side: int  # 0 for the right answer, and 1 for the wrong one
    ids: Ids  # up to the token that predicts the verdict
    places: tuple[int, int]  # the positions of the answer's last token and of the full stop
    verdicts: tuple[int, int]  # the first tokens in which TRUE and FALSE differ


Pair = tuple[Judged, ...]
Direction = Callable[[np.ndarray, int], np.ndarray]  # pairs (m,) and a layer give (m, 2, d), or (2, d)


def uses(model: Model, editor: Editor, queries: Sequence[Query]) -> tuple[Score, list[str]]:
    """The score, and notes on how it was taken."""
    notes: list[str] = []

    def swapped() -> Score:
        facts = twins([query for query in queries if query.category not in NOT_FACTS])
        if not facts:
            raise Undecided("It needs twins: two facts of one group, with their answers exchanged.")
        asked, left_out = _ask_pairs(model, [pair for pair in facts if pair[0].domain], FACT_PAIRS)
        reasons = "; ".join(left_out)
        if left_out:
            notes.append(f"`uses` passed over {left_out.total()} pairs of twins: {reasons}.")
        if left_out and not asked:
            raise Undecided(f"No statement could be put to the model: {reasons}.")
        firsts = [pair[0].encoding.query for pair in asked]
        require_relations("twins", [query.domain for query in firsts], [query.group for query in firsts])
        habits, _ = _ask_pairs(model, twins([one for one in queries if one.category == HABIT]), HABIT_PAIRS)
        swaps = Swaps(model, editor, asked, habits)
        if swaps.replay.slow_because:
            notes.append(f"`uses` ran each statement whole, which is slower: {swaps.replay.slow_because}.")
        return swaps.score()

    return decided("uses", CHANCE["uses"], swapped), notes


def _ask_pairs(
    model: Model, pairs: Sequence[tuple[Query, Query]], most: int
) -> tuple[list[Pair], Counter[str]]:
    asked: list[Pair] = []
    left_out: Counter[str] = Counter()
    for first, second in in_turn(pairs, lambda pair: pair[0].domain):
        if len(asked) == most:
            break
        try:
            asked.append((*_ask(first, model), *_ask(second, model)))
        except LeftOut as reason:
            left_out[str(reason)] += 1
    return asked, left_out


def _ask(query: Query, model: Model) -> tuple[Judged, Judged]:
    """Both answers, as plain text whatever the run's settings. Raises LeftOut if they cannot be asked."""
    prompt, tokenizer = EXAMPLES + query.prompt.strip(" "), model.tokenizer
    found = encode(replace(query, prompt=prompt), tokenizer, Settings())
    examples = shared_length(tokenize(EXAMPLES, tokenizer)[0], found.correct)
    encoding = replace(found, query=query, deep=tuple(at for at in found.deep if at >= examples))

    def asked(side: int, answer: str) -> Judged:
        text = f"{prompt} {without_stop(answer)}"
        endings = ("", ".", *(f".{QUESTION}{verdict}" for verdict in VERDICTS))
        bare, closed, true, false = (tokenize(text + ending, tokenizer)[0] for ending in endings)
        fork = shared_length(true, false)
        if fork == min(len(true), len(false)):
            raise LeftOut("the tokenizer does not tell TRUE from FALSE")
        if not len(bare) == shared_length(bare, closed) < len(closed) == shared_length(closed, true[:fork]):
            raise LeftOut("the full stop merges with an answer")
        if not model.fits(true[:fork]):
            raise LeftOut("the model's context is too short for the examples and a statement")
        return Judged(
            encoding, side, true[:fork], (len(bare) - 1, len(closed) - 1), (true[fork], false[fork])
        )

    return asked(0, query.correct), asked(1, query.incorrect)


class Swaps:
    """`facts` and `habits` are pairs of twins. Any beginning of `facts` is spread over the relations."""

    def __init__(self, model: Model, editor: Editor, facts: Sequence[Pair], habits: Sequence[Pair]) -> None:
        self._model, self._count, self._habits = model, len(facts), len(habits)
        self._relations = np.array([pair[0].encoding.query.domain for pair in facts])
        self._ids = [pair[0].encoding.query.id for pair in facts]
        self._groups = np.array([pair[0].encoding.query.group for pair in facts])
        thirds = np.array_split(np.arange(1, model.layers + 1), 3)
        self._bands = [band.tolist() for band in thirds if len(band)]
        self._asked = [asked for pair in facts for asked in pair]
        # No judgement is asked of the habits, which only give a direction.
        self._asked += [
            replace(asked, ids=asked.ids[: asked.places[1] + 1]) for pair in habits for asked in pair
        ]
        self.replay = PrefixCache(
            model,
            [editor.request(asked.encoding, asked.side, asked.ids) for asked in self._asked],
            starts=[asked.places[0] for asked in self._asked],
            resume_at=[band[0] for band in self._bands],
        )
        everyone = np.arange(len(facts))
        self._states, last = self._read(everyone)
        self._before = self._judgements(everyone, last)

    def score(self) -> Score:
        everyone, size = np.arange(self._count), 2 * self._count
        mean = float(self._before.mean())
        low, high = student_interval(mean, (self._before - mean) / self._count, self._groups)
        judgement = Score("judgement", 0.0, mean, low, high, size)
        if low <= 0:  # a model that leans the wrong way does not judge truth either
            reason = (
                "The model has no judgement to explain. Judged TRUE or FALSE, it should lean to TRUE more "
                f"for true statements than for false ones, but the gap in logits is {judgement.figures}."
            )
            return Score("uses", 0.0, n=size, reason=reason, parts=(judgement,))

        with progress("uses", len(self._bands) + 3, "swap") as bar:
            lost = np.empty((len(self._bands), self._count))
            for row, band in zip(lost, self._bands, strict=True):
                row[:] = self._lost(everyone, band, self._others_direction)
                bar.update()
            # Each relation takes the band that does best on the others.
            others = self._relations[:, None] != self._relations
            chosen = (others @ lost.T).argmax(axis=1)
            makers = {
                "whole_state": partial(self._control, chosen, None),
                "habit_direction": partial(self._habits_control, chosen),
                "random_directions": partial(self._control, chosen, self._random_direction),
            }
            controls = []
            for name, make in makers.items():
                controls.append(decided(name, 0.0, make))
                bar.update()

        own, relations = lost[chosen, everyone], []
        for name in np.unique(self._relations):
            pairs = np.flatnonzero(self._relations == name)
            share = decided(str(name), 0.0, partial(self._share, pairs, own[pairs]))
            relations.append(replace(share, n=2 * len(pairs), layers=tuple(self._bands[chosen[pairs[0]]])))
        return replace(
            decided("uses", 0.0, partial(self._share, everyone, own)),
            parts=(judgement,),
            controls=tuple(controls),
            relations=tuple(relations),
            by_query={"id": self._ids, "judgement": self._before.tolist(), "lost": own.tolist()},
            definition=DEFINITION,
            curves={"uses": tuple((lost.sum(axis=1) / (2 * self._before.sum())).tolist())},
        )

    def _share(self, pairs: np.ndarray, lost: np.ndarray) -> Score:
        """(G − G′) / 2G"""
        twice, relations = 2 * self._before[pairs], self._relations[pairs]
        several = len(set(relations)) > 1
        by_group = ratio_interval(lost, twice, self._groups[pairs], held_out=several)
        if by_group is None:
            raise Undecided("too few pairs show the judgement")
        bounds = unseen_ratio_interval(lost, twice, relations, by_group) if several else by_group
        share = float(lost.sum() / twice.sum())
        return Score("", 0.0, share, *bounds, 2 * len(pairs), these_relations=by_group if several else None)

    def _control(self, chosen: np.ndarray, direction: Direction | None) -> Score:
        pairs = np.arange(min(self._count, _CONTROL_PAIRS))
        lost = np.empty(len(pairs))
        for band in set(chosen[pairs]):
            here = pairs[chosen[pairs] == band]
            lost[here] = self._lost(here, self._bands[band], direction)
        return self._share(pairs, lost)

    def _habits_control(self, chosen: np.ndarray) -> Score:
        if not self._habits:
            raise Undecided("no HABIT twins")
        states, _ = self._read(self._count + np.arange(self._habits))
        contrast = _contrasts(states).mean(axis=0)
        return self._control(chosen, lambda _, layer: contrast[layer])

    def _read(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The states (statements, L + 1, 2, d) at the answer and the stop, and the last (statements, d)."""
        statements = _statements(pairs)
        site = Site([self._asked[statement].places for statement in statements])
        states, last = self.replay.read(statements, [site, Site(layers=[self._model.layers])])
        return states.reshape(len(statements), 2, *states.shape[1:]).swapaxes(1, 2), last[:, 0]

    def _lost(self, pairs: np.ndarray, band: Sequence[int], direction: Direction | None) -> np.ndarray:
        """G − G′ for each pair. With no direction, the whole state is swapped."""
        shape = (len(pairs), *self._states.shape[2:])
        directions = {layer: np.broadcast_to(direction(pairs, layer), shape) for layer in band if direction}

        def swap(row: int, donor: int, states: Tensor, layer: int) -> Tensor:
            donated = self._states[donor, layer]
            if direction is None:
                return torch.from_numpy(donated)
            along, own = directions[layer][row], states.numpy()
            length, scale = (np.linalg.norm(vectors, axis=-1, keepdims=True) for vectors in (along, donated))
            along = along / np.where(length > _ROUNDING * scale, length, np.inf)
            return torch.from_numpy(
                own + ((donated - own) * along).sum(axis=-1, keepdims=True) * along
            ).float()

        statements = np.reshape(_statements(pairs), (-1, 4))
        patches = [
            [Patch(partial(swap, row, donor), self._asked[statement].places, band)]
            for row, four in enumerate(statements)
            for statement, donor in zip(four, reversed(four), strict=True)
        ]
        (last,) = self.replay.read(_statements(pairs), [Site(layers=[self._model.layers])], patches)
        return self._before[pairs] - self._judgements(pairs, last[:, 0])

    def _judgements(self, pairs: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Each pair's twin contrast of logit(TRUE) − logit(FALSE)."""
        asked = [self._asked[statement] for statement in _statements(pairs)]
        logits = self._model.lens.logits(last, np.array([one.verdicts for one in asked])).astype(np.float64)
        if not (finite := np.isfinite(logits).all(axis=1)).all():
            name = asked[finite.argmin()].encoding.query.id
            raise not_finite(self._model.runner, "The judgement of a statement", name)
        return (logits[:, 0] - logits[:, 1]).reshape(-1, 4) @ _TWIN_CONTRAST

    def _others_direction(self, pairs: np.ndarray, layer: int) -> np.ndarray:
        others = self._relations[pairs, None] != self._relations
        return np.tensordot(
            np.float32(others / others.sum(axis=1, keepdims=True)), _contrasts(self._states[:, layer]), axes=1
        )

    def _random_direction(self, pairs: np.ndarray, layer: int) -> np.ndarray:
        """Each pair has its own, and keeps it throughout the band."""
        shape = (_CONTROL_PAIRS, *self._states.shape[2:])
        return np.random.default_rng(0).standard_normal(shape, np.float32)[pairs]


def _statements(pairs: np.ndarray) -> list[int]:
    return [4 * pair + place for pair in pairs.tolist() for place in range(4)]


def _contrasts(states: np.ndarray) -> np.ndarray:
    """Statements (4 m, ...) give pairs (m, ...). Grouped by answer, so that equal states cancel exactly."""
    return (states[0::4] - states[3::4] + (states[2::4] - states[1::4])) / 2
