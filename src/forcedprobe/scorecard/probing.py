"""`notices` and `truth`: probes that are tested on relations that they never saw."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..errors import Undecided
from ..stats.auroc import auroc_influence, paired_auroc
from ..stats.intervals import share_interval, unseen_relations_interval
from ..stats.logistic import fit_pairs
from ..stats.resampling import CROSS_VALIDATED
from ..stats.ridge import Ridge, probe_scores
from ..stats.threads import each_layer
from .score import DEFINITION, Score, TruthProbe, decided, lowest_of, require_groups, require_relations
from .statements import Statements

_MOST_FOLDS = 20  # with more relations than this, several are held out at once


def notices(statements: Statements) -> Score:
    everything = np.ones(len(statements.queries), bool)
    score = _Probes("notices", statements, statements.at_answer, everything, trained_on=["facts"]).score()
    curves = {"notices" if name == "facts" else name: curve for name, curve in score.curves.items()}
    return replace(score, parts=(), curves=curves)


def truth(statements: Statements) -> Score:
    if not statements.kinds()["negations"].any():
        raise Undecided("It needs negated facts: queries of the category NEGATED, with their fact's domain.")
    if not statements.closed.any():
        raise Undecided("No statement could be closed: a full stop merges with the answers, or does not fit.")
    probes = _Probes("truth", statements, statements.at_stop, statements.closed, ["facts", "negations"])
    return replace(probes.score(), probe=probes.best_probe())


class RelationAurocs:
    """The queries of `mask`, among n. Scores have the shape (..., n, 2), with the right answer's first."""

    def __init__(self, mask: np.ndarray, relations: np.ndarray, groups: np.ndarray) -> None:
        self._relations, self._groups = relations, groups
        self.members = [np.flatnonzero(mask & (relations == name)) for name in np.unique(relations[mask])]

    def aurocs(self, scores: np.ndarray) -> np.ndarray:
        """(..., relations)"""
        return np.stack([paired_auroc(scores[..., rows, :]) for rows in self.members], axis=-1)

    def curve(self, scores: np.ndarray) -> tuple[float, ...]:
        return tuple(self.aurocs(scores).mean(axis=-1).tolist())

    def score(self, name: str, scores: np.ndarray, layers: np.ndarray | None = None) -> Score:
        everyone = np.concatenate(self.members)
        require_groups("queries", self._groups[everyone])
        aurocs = self.aurocs(scores)
        mean, influences, own = float(aurocs.mean()), [], []
        for rows, auroc in zip(self.members, aurocs.tolist(), strict=True):
            influence = auroc_influence(scores[rows])
            influences.append(influence)
            bounds = share_interval(auroc, influence, self._groups[rows])
            layer = () if layers is None else (int(layers[rows[0]]),)
            own.append(Score(str(self._relations[rows[0]]), 0.5, auroc, *bounds, len(rows), layers=layer))
        influence = CROSS_VALIDATED * np.concatenate(influences) / len(own)
        by_group = share_interval(mean, influence, self._groups[everyone])
        bounds = unseen_relations_interval(aurocs, by_group)
        return Score(name, 0.5, mean, *bounds, len(everyone), relations=tuple(own), these_relations=by_group)


class _Probes:
    """Trained on all the kinds of query in `trained_on`, and tested on each. The score is the lowest test.

    `states` are (L + 1, n, 2, d), and `read` is a mask of the queries that have them.
    """

    def __init__(
        self, name: str, statements: Statements, states: np.ndarray, read: np.ndarray, trained_on: list[str]
    ) -> None:
        self._name, self._statements, self._states, self._read = name, statements, states, read
        self._kinds = {kind: mask & read for kind, mask in statements.kinds().items()}
        self._trained = np.logical_or.reduce([self._kinds[kind] for kind in trained_on])
        self._relations, self._groups = statements.column("domain"), statements.column("group")
        for kind in trained_on:
            require_relations(kind, self._relations[self._kinds[kind]], self._groups[self._kinds[kind]])
        self._tests = {kind: self._test_of(kind) for kind in trained_on}

        related = self._kinds["facts"] | self._kinds["negations"]
        places = np.unique(self._relations[related]).searchsorted(self._relations)
        self._folds = np.where(related, places % _MOST_FOLDS, 0)
        # A group that spans relations is held out whole.
        in_folds = [self._groups[related & (self._folds == fold)] for fold in range(self._folds.max() + 1)]
        self._held_out = np.array([np.isin(self._groups, groups) for groups in in_folds])

        nested = self._nested_scores()
        self._by_layer, self._layers = self._own_fold(nested), self._chosen_layers(nested)
        # The controls add theirs.
        self._curves = {kind: test.curve(self._by_layer) for kind, test in self._tests.items()}

    def score(self) -> Score:
        chosen = self._at_own_layer(self._by_layer)
        parts = tuple(test.score(kind, chosen, self._layers) for kind, test in self._tests.items())
        makers: dict[str, Callable[[], Score]] = {
            "layer_0": partial(self._lowest, self._by_layer[0]),
            "log_probability": partial(self._lowest, self._statements.log_probabilities),
            "habits": self._trained_on_habits,
            "facts_on_negations": self._facts_on_negations,
        }
        controls = tuple(decided(name, 0.5, make) for name, make in makers.items())
        correct, incorrect = chosen[self._read].T.tolist()
        ids = self._statements.column("id")[self._read].tolist()
        return replace(
            lowest_of(parts),
            name=self._name,
            parts=parts,
            controls=controls,
            curves=self._curves,
            by_query={"id": ids, "correct": correct, "incorrect": incorrect},
            definition=DEFINITION,
        )

    def best_probe(self) -> TruthProbe:
        """Fitted on every relation, at the layer that does best held out, and scaled to give log-odds."""
        layer = best_layer(self._lowest_curve(self._by_layer)[1:])
        probe = Ridge(self._states[layer, self._trained]).probe()
        # Held-out scores set the scale, so that the probe is as unsure as it should be on a new relation.
        (slope,), _ = fit_pairs(self._by_layer[layer, self._trained].reshape(-1, 2, 1))
        *weights, intercept = (abs(slope) * probe).tolist()
        return TruthProbe(layer, weights, intercept)

    def _trained_on_habits(self) -> Score:
        if not self._kinds["habits"].any():
            raise Undecided("no HABIT queries")
        scores = self._scores("habits", self._kinds["habits"], lambda ridge: ridge.probe()[:, None])[..., 0]
        self._curves["habits"] = self._lowest_curve(scores)
        return self._lowest(self._at_own_layer(scores))

    def _facts_on_negations(self) -> Score:
        if not self._kinds["negations"].any():
            raise Undecided("no NEGATED queries")
        test, facts, scores = self._test_of("negations"), self._kinds["facts"], self._by_layer
        if "negations" in self._tests:
            by_fold = self._scores("facts", facts, lambda ridge: ridge.without_each(self._held_out[:, facts]))
            scores = self._own_fold(by_fold)
        score = test.score("", self._at_own_layer(scores))
        self._curves["facts_on_negations"] = test.curve(scores)
        return score

    def _test_of(self, kind: str) -> RelationAurocs:
        return RelationAurocs(self._kinds[kind], self._relations, self._groups)

    def _lowest(self, scores: np.ndarray) -> Score:
        return lowest_of([test.score("", scores) for test in self._tests.values()])

    def _lowest_curve(self, scores: np.ndarray) -> tuple[float, ...]:
        return tuple(np.min([test.curve(scores) for test in self._tests.values()], axis=0).tolist())

    def _scores(self, label: str, trained: np.ndarray, fit: Callable[[Ridge], np.ndarray]) -> np.ndarray:
        """(L + 1, n, 2, probes), by the probes that `fit` makes from each layer's `trained` queries."""
        found = each_layer(lambda layer: probe_scores(layer, fit(Ridge(layer[trained]))), self._states, label)
        return np.array(found)

    def _nested_scores(self) -> np.ndarray:
        """(L + 1, n, 2, folds): by the probe that saw neither the query's own fold nor the one named."""
        folds = self._held_out[:, self._trained]
        first, second = np.triu_indices(len(folds))
        probe_of = np.empty((len(folds), len(folds)), int)
        probe_of[first, second] = probe_of[second, first] = np.arange(len(first))
        scores = self._scores(self._name, self._trained, lambda ridge: ridge.without_each_two(folds))
        return np.take_along_axis(scores, probe_of[self._folds][None, :, None], axis=3)

    def _chosen_layers(self, nested: np.ndarray) -> np.ndarray:
        """(n,): for each query, the layer after 0 that does best on the folds other than its own."""
        means = []
        for test in self._tests.values():
            aurocs = test.aurocs(np.moveaxis(nested[1:], 3, 0))  # (folds, L, relations)
            others = np.arange(len(aurocs))[:, None] != [self._folds[rows[0]] for rows in test.members]
            means.append((aurocs * others[:, None]).sum(axis=2) / others.sum(axis=1, keepdims=True).clip(1))
        return np.array([best_layer(curve) for curve in np.min(means, axis=0)])[self._folds]

    def _own_fold(self, scores: np.ndarray) -> np.ndarray:
        """(L + 1, n, 2, folds) gives (L + 1, n, 2)."""
        return np.take_along_axis(scores, self._folds[None, :, None, None], axis=3)[..., 0]

    def _at_own_layer(self, scores: np.ndarray) -> np.ndarray:
        """(L + 1, n, 2) gives (n, 2)."""
        return scores[self._layers, np.arange(len(self._layers))]


def best_layer(curve: Sequence[float] | np.ndarray, rounding: float = 1e-9) -> int:
    """That of the highest value, in a curve that begins at layer 1. Of equals, the middle one."""
    places = np.flatnonzero(curve >= np.max(curve) - rounding)
    return 1 + int(places[len(places) // 2])
