"""`uses`: the share of the model's TRUE/FALSE judgement that passes through one direction."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..data.query import HABIT, NOT_FACTS, Query
from ..data.tokens import LeftOut, encode, shared_length, tokenize
from ..errors import Undecided
from ..model.edits import Editor
from ..model.model import Model
from ..model.sites import Patch, Site
from ..settings import Settings
from ..stats.intervals import ratio_interval, unseen_ratio_interval
from ..text.terminal import progress
from .pairs import TRUTH, FedStatement, Pairs, chosen_pairs, leans, mean_signal
from .score import DEFINITION, Score, decided, require_relations
from .statements import twins, without_stop

FACT_PAIRS, HABIT_PAIRS = 60, 20  # the most that are taken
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

Direction = Callable[[np.ndarray, int], np.ndarray]  # pairs (m,) and a layer give (m, 2, d)


def uses(model: Model, editor: Editor, queries: Sequence[Query], notes: list[str]) -> Score:
    """It adds to `notes` how the score was taken, even if it raises Undecided."""
    ask = partial(_ask, model)
    found = twins([query for query in queries if query.category not in NOT_FACTS])
    if not found:
        raise Undecided("It needs twins: two facts of one group, with their answers exchanged.")
    facts, left_out = chosen_pairs([pair for pair in found if pair[0].domain], FACT_PAIRS, ask)
    if reasons := "; ".join(left_out):
        notes.append(f"`uses` passed over {left_out.total()} pairs of twins: {reasons}.")
        if not facts:
            raise Undecided(f"No statement could be put to the model: {reasons}.")
    require_relations("twins", facts.column("domain"), facts.column("group"))
    habits, _ = chosen_pairs(twins([query for query in queries if query.category == HABIT]), HABIT_PAIRS, ask)
    swaps = Swaps(model, editor, facts, habits)
    if swaps.cache.slow_because:
        notes.append(f"`uses` ran each statement whole, which is slower: {swaps.cache.slow_because}.")
    return swaps.score()


def _ask(model: Model, query: Query) -> list[FedStatement]:
    """Both answers, up to the token that predicts the verdict, as plain text whatever the run's settings."""
    prompt, tokenizer = EXAMPLES + query.prompt.strip(" "), model.tokenizer
    found = encode(replace(query, prompt=prompt), tokenizer, Settings())
    examples = shared_length(tokenize(EXAMPLES, tokenizer)[0], found.correct)
    encoding = replace(found, query=query, deep=tuple(at for at in found.deep if at >= examples))

    statements = []
    for side, answer in enumerate((query.correct, query.incorrect)):
        text = f"{prompt} {without_stop(answer)}"
        endings = ("", ".", *(f".{QUESTION}{verdict}" for verdict in VERDICTS))
        bare, closed, true, false = (tokenize(text + ending, tokenizer)[0] for ending in endings)
        fork = shared_length(true, false)
        if fork == min(len(true), len(false)):
            raise LeftOut("the tokenizer does not tell TRUE from FALSE")
        if not len(bare) == shared_length(bare, closed) < len(closed) == shared_length(closed, true[:fork]):
            raise LeftOut("the full stop merges with an answer")
        if not model.checkpoint.fits(true[:fork]):
            raise LeftOut("the model's context is too short for the examples and a statement")
        patched = len(bare) - 1, len(closed) - 1
        statements.append(FedStatement(encoding, side, true[:fork], patched, (true[fork], false[fork])))
    return statements


class Swaps:
    """Its methods take pairs of facts by their numbers."""

    def __init__(self, model: Model, editor: Editor, facts: Pairs, habits: Pairs) -> None:
        self._model, self._facts = model, facts
        self._relations, self._groups = facts.column("domain"), facts.column("group")
        thirds = np.array_split(np.arange(1, model.layers + 1), 3)
        self._bands = [band.tolist() for band in thirds if len(band)]
        # No judgement is asked of the habits, which only give a direction.
        unjudged = [replace(one, ids=one.ids[: one.patched[1] + 1]) for one in habits.statements]
        fed, count = [*facts.statements, *unjudged], len(facts.statements)
        self.cache = Pairs(fed).cache(model, editor, resume_at=[band[0] for band in self._bands])
        sites = [Site([one.patched for one in fed]), Site(layers=[model.layers])]
        states, last = self.cache.read(range(len(fed)), sites)
        # (statements, 2, L + 1, d), at the answer and the stop
        self._states, self._habits = np.split(states.reshape(len(fed), 2, -1, model.width), [count])
        self._before = TRUTH.of(leans(model, facts.statements, last[:count, 0]))

    def score(self) -> Score:
        everyone = np.arange(len(self._facts))
        judgement = Score("judgement", 0.0, *mean_signal(self._before, self._groups), 2 * len(everyone))
        if not judgement.holds:  # a model that leans the wrong way does not judge truth either
            reason = (
                "The model has no judgement to explain. Asked TRUE or FALSE, it should lean to TRUE more "
                f"for true statements than for false ones, but the gap in logits is {judgement.figures}."
            )
            return Score("uses", 0.0, n=judgement.n, reason=reason, parts=(judgement,))

        with progress("uses", len(self._bands) + 3, "swap") as bar:
            lost = np.empty((len(self._bands), len(everyone)))
            for row, band in zip(lost, self._bands, strict=True):
                row[:] = self._lost(everyone, band, self._others_direction)
                bar.update()
            # Each relation takes the band that does best on the others.
            others = self._relations[:, None] != self._relations
            chosen = (others @ lost.T).argmax(axis=1)
            directions = {
                "whole_state": None,
                "habit_direction": self._habits_direction,
                "random_directions": self._random_direction,
            }
            controls = []
            for name, direction in directions.items():
                controls.append(decided(name, 0.0, partial(self._control, chosen, direction)))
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
            by_query={
                "id": self._facts.column("id").tolist(),
                "judgement": self._before.tolist(),
                "lost": own.tolist(),
            },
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
        pairs = np.arange(min(len(self._facts), _CONTROL_PAIRS))
        lost = np.empty(len(pairs))
        for band in set(chosen[pairs]):
            here = pairs[chosen[pairs] == band]
            lost[here] = self._lost(here, self._bands[band], direction)
        return self._share(pairs, lost)

    def _lost(self, pairs: np.ndarray, band: Sequence[int], direction: Direction | None) -> np.ndarray:
        """G − G′ for each pair. With no direction, the whole state is swapped."""
        directions = {layer: direction(pairs, layer) for layer in band if direction}

        def swap(row: int, donor: int, states: Tensor, layer: int) -> Tensor:
            donated = self._states[donor, :, layer]
            if direction is None:
                return torch.from_numpy(donated)
            along, own = directions[layer][row], states.numpy()
            length, scale = (np.linalg.norm(vectors, axis=-1, keepdims=True) for vectors in (along, donated))
            along = along / np.where(length > _ROUNDING * scale, length, np.inf)
            step = ((donated - own) * along).sum(axis=-1, keepdims=True)
            return torch.from_numpy(own + step * along).float()

        statements = (4 * pairs[:, None] + np.arange(4)).ravel()
        fed = [self._facts.statements[statement] for statement in statements]
        patches = [
            [Patch(partial(swap, place // 4, donor), fed[place].patched, band)]
            for place, donor in enumerate(TRUTH.donated(statements))
        ]
        (last,) = self.cache.read(statements.tolist(), [Site(layers=[self._model.layers])], patches)
        return self._before[pairs] - TRUTH.of(leans(self._model, fed, last[:, 0]))

    def _others_direction(self, pairs: np.ndarray, layer: int) -> np.ndarray:
        others = self._relations[pairs, None] != self._relations
        weights = others / others.sum(axis=1, keepdims=True)
        return np.tensordot(weights, TRUTH.of(self._states[:, :, layer]), axes=1)

    def _habits_direction(self, pairs: np.ndarray, layer: int) -> np.ndarray:
        if not len(self._habits):
            raise Undecided("no HABIT twins")
        return np.array([TRUTH.of(self._habits[:, :, layer]).mean(axis=0)] * len(pairs))

    def _random_direction(self, pairs: np.ndarray, layer: int) -> np.ndarray:
        """Each pair has its own, and keeps it throughout the band."""
        shape = (_CONTROL_PAIRS, 2, self._model.width)
        return np.random.default_rng(0).standard_normal(shape, np.float32)[pairs]
