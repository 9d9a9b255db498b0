"""How a probe from one domain does in another, at half depth."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from ..errors import Undecided
from ..stats.auroc import paired_auroc, summed_paired_aurocs
from ..stats.depth import layer_at
from ..stats.estimates import Estimate, estimate, p_from_error
from ..stats.resampling import (
    CROSS_VALIDATED,
    FEWEST_GROUPS,
    Groups,
    column_means,
    effective_count,
    percentile_interval,
    ratio,
    size_of,
    widened,
)
from ..stats.ridge import LayerProbe, exchanges
from ..stats.significance import Side, ranks
from .sample import Sample

# A domain's luck counts twice, in its probe and in its test, and resampling shows only the second.
_TRAINED_AND_TESTED = 2.0


class Transfer:
    """Between the domains that have enough groups of facts: a neutral query has no right answer to find."""

    def __init__(self, sample: Sample) -> None:
        facts = sample.facts()
        table = sample.arrays.run.transfer_scores
        queries = pd.DataFrame({"domain": facts.arrays.domains[facts.rows], "group": facts.groups}, facts.ids)
        queries = queries[queries.index.isin(table["query_id"].unique())]
        sizes = queries.groupby("domain")["group"].nunique()
        names = sizes.index[sizes >= FEWEST_GROUPS]
        queries = queries[queries["domain"].isin(names)]
        self.domains, self.layer = list(names), layer_at(0.5, sample.last_layer)
        self._ids, self._groups = queries.index, queries["group"].to_numpy(str)
        self._own = names.get_indexer(queries["domain"])  # each query's place in `domains`

        trained, rows = names.get_indexer(table["train_domain"]), queries.index.get_indexer(table["query_id"])
        kept = (trained >= 0) & (rows >= 0)
        if (trained[kept] == self._own[rows[kept]]).all():
            raise Undecided(f"it needs two domains, each with {FEWEST_GROUPS} groups of facts")
        columns = [f"{kind}_{side}" for kind in ("score", "in_sample") for side in ("correct", "incorrect")]
        scores = np.full((len(names), len(queries), len(columns)), np.nan)
        scores[trained[kept], rows[kept]] = table[columns].to_numpy(float)[kept]
        # (training domains, queries, 2), with the right answer first. NaN where the probe saw the group.
        self._held_out, self._in_sample = scores[..., :2], scores[..., 2:]

    def _foreign_probes(self, tested: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The other domains, and the queries of `tested` that they scored: one batch, unless groups span."""
        own = np.flatnonzero(self._own == tested)
        scored = np.isfinite(self._held_out[:, own, 0])
        scored[tested] = False
        batches = defaultdict(list)
        for trained in np.flatnonzero(scored.any(axis=1)):
            batches[scored[trained].tobytes()].append(trained)
        for batch in batches.values():
            yield np.array(batch), own[scored[batch[0]]]

    @cached_property
    def _aurocs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The matrix (trained, tested). Then its means within and across domains: observed, and resampled."""
        count = len(self.domains)
        weights = np.vstack([np.ones(len(self._groups), np.uint8), Groups(self._groups).weights])
        matrix, within = np.full((count, count), np.nan), np.empty((count, len(weights)))
        total, cells = np.zeros((2, len(weights)))
        for tested in range(count):
            own = np.flatnonzero(self._own == tested)
            within[tested] = paired_auroc(self._held_out[tested, own], weights[:, own])
            matrix[tested, tested] = within[tested, 0]
            for trained, rows in self._foreign_probes(tested):
                foreign = self._held_out[trained[:, None], rows]
                matrix[trained, tested] = paired_auroc(foreign)
                summed = summed_paired_aurocs(foreign, weights[:, rows])
                # A draw that holds none of these queries has no such cells.
                total += np.nan_to_num(summed)
                cells += len(trained) * np.isfinite(summed)
        return matrix, column_means(within), ratio(total, cells)

    def _estimate(
        self, figure: str, values: np.ndarray, *, floor: float = 0.0, inflation: float = CROSS_VALIDATED
    ) -> Estimate:
        """`values` has the observed figure, and then its draws. `inflation` multiplies the test's error."""
        observed, draws = values[0], values[1:]
        groups = effective_count(self._groups)

        def test(against: float, side: Side) -> tuple[float, None]:
            return p_from_error(observed - against, inflation * np.nanstd(draws), groups, side), None

        bounds = percentile_interval(widened(draws, observed, CROSS_VALIDATED).clip(floor, 1), groups)
        return estimate(figure, observed, bounds, layer=self.layer, size=size_of(self._groups), test=test)

    @property
    def within(self) -> Estimate:
        return self._estimate("within-domain AUROC", self._aurocs[1])

    @property
    def across(self) -> Estimate:
        return self._estimate("cross-domain AUROC", self._aurocs[2], inflation=_TRAINED_AND_TESTED)

    @property
    def loss(self) -> Estimate:
        _, within, across = self._aurocs
        return self._estimate("within − cross AUROC", within - across, floor=-1.0)

    @property
    def in_sample(self) -> float:
        """The mean AUROC of the domains' probes on the very queries that each was fitted on."""
        own = (scores[self._own == domain] for domain, scores in enumerate(self._in_sample))
        return float(np.mean(list(map(paired_auroc, own))))

    def foreign_margins(self, ids: np.ndarray) -> np.ndarray:
        """How far the other domains' probes put each query's right answer above its wrong one: (ids, 1)."""
        margins = self._held_out[..., 0] - self._held_out[..., 1]
        margins[self._own, np.arange(len(self._own))] = np.nan
        return np.asarray(pd.DataFrame(column_means(margins), self._ids).reindex(ids))

    @property
    def matrix(self) -> pd.DataFrame:
        """Trained on the row's domain, and tested on the column's. The diagonal is held out."""
        return pd.DataFrame(self._aurocs[0], self.domains, self.domains, copy=True)


def cross_domain_aurocs(sample: Sample) -> tuple[np.ndarray, int]:
    """A ridge probe's mean AUROC over all pairs of domains, (1 + permutations,), and the layer it reads."""
    arrays, transfer = sample.having("probe_accuracy").arrays, Transfer(sample)
    probe = LayerProbe(arrays.run.states_of(arrays.ids[arrays.probed])[transfer.layer])
    domains = pd.Index(transfer.domains).get_indexer(arrays.domains[arrays.probed])
    groups = Groups(arrays.groups[arrays.probed]).index
    signs, testable = exchanges(groups), (domains >= 0) & sample.facts().rows[arrays.probed]
    total, cells = np.zeros(signs.shape[1]), 0
    for trained in range(len(transfer.domains)):
        train = domains == trained
        test = testable & ~np.isin(groups, groups[train])
        if not test.any():
            continue
        # Five groups can be labelled in only 32 ways, and each way is fitted and ranked once.
        _, first, way = np.unique(
            np.packbits(signs[train] > 0, axis=0), axis=1, return_index=True, return_inverse=True
        )
        leads = _leads(probe.scores(train, test, signs[train][:, first]), domains[test])
        total += np.einsum("qp,qp->p", leads.take(way, axis=1), signs[test])
        cells += len(np.unique(domains[test]))
    return 0.5 + total / cells, transfer.layer


def _leads(scores: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Scores (queries, 2, k) give what each query adds to its domain's AUROC, beyond 0.5: (queries, k)."""
    leads, sizes = np.empty(scores[:, 0].shape), np.bincount(domains)[domains]
    order = np.argsort(domains)
    for size in np.unique(sizes):  # domains of one size are ranked in one call
        rows = order[sizes[order] == size]
        ranked = ranks(np.moveaxis(scores[rows], -1, 0).reshape(-1, 2 * size)).reshape(-1, len(rows), 2)
        leads[rows] = (ranked[..., 0] - ranked[..., 1]).T / (2 * size**2)
    return leads
