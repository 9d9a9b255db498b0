"""How a probe from one domain does in another, at half depth."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, stats

from ..stats.auroc import paired_auroc, summed_paired_aurocs
from ..stats.depth import layer_at
from ..stats.estimates import Estimate, estimate, p_from_error
from ..stats.resampling import (
    CROSS_VALIDATED,
    Groups,
    column_means,
    effective_count,
    percentile_interval,
    ratio,
    size_of,
    widened,
)
from ..stats.ridge import RidgeProbes
from ..stats.significance import Side, mann_whitney_z, p_of
from ..stats.undecided import FEWEST_GROUPS, Undecided
from .sample import Sample

# A domain's luck counts twice, in its probe and in its test, and resampling shows only the second.
_TRAINED_AND_TESTED = 2.0


@dataclass(frozen=True, eq=False)
class DomainScores:
    """For the domains that have enough groups in a sample. Of two scores, the right answer's is first."""

    names: list[str]
    domains: np.ndarray  # (queries,), each one's place in `names`
    groups: np.ndarray  # (queries,)
    held_out: np.ndarray  # (training domains, queries, 2), NaN where the probe saw the query's group
    in_sample: np.ndarray  # (queries, 2), by the probe of the query's own domain

    @classmethod
    def of(cls, sample: Sample) -> "DomainScores":
        table = sample.arrays.run.transfer_scores
        queries = pd.DataFrame(
            {"domain": sample.arrays.domains[sample.rows], "group": sample.groups}, sample.ids
        )
        queries = queries[queries.index.isin(table["query_id"].unique())]
        sizes = queries.groupby("domain")["group"].nunique()
        names = sizes.index[sizes >= FEWEST_GROUPS]
        queries = queries[queries["domain"].isin(names)]
        domains = names.get_indexer(queries["domain"])

        trained, rows = names.get_indexer(table["train_domain"]), queries.index.get_indexer(table["query_id"])
        kept = (trained >= 0) & (rows >= 0)
        if (trained[kept] == domains[rows[kept]]).all():
            raise Undecided(f"it needs two domains, each with {FEWEST_GROUPS} groups of facts")
        columns = [f"{kind}_{side}" for kind in ("score", "in_sample") for side in ("correct", "incorrect")]
        scores = np.full((len(names), len(queries), len(columns)), np.nan)
        scores[trained[kept], rows[kept]] = table[columns].to_numpy(float)[kept]
        in_sample = scores[domains, np.arange(len(queries)), 2:]
        return cls(list(names), domains, queries["group"].to_numpy(str), scores[..., :2], in_sample)

    def foreign_probes(self, tested: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The other domains, and the queries of `tested` that they scored: one batch, unless groups span."""
        own = np.flatnonzero(self.domains == tested)
        scored = np.isfinite(self.held_out[:, own, 0])
        scored[tested] = False
        batches = defaultdict(list)
        for trained in np.flatnonzero(scored.any(axis=1)):
            batches[scored[trained].tobytes()].append(trained)
        for batch in batches.values():
            yield np.array(batch), own[scored[batch[0]]]


@dataclass(frozen=True, eq=False)
class Transfer:
    """On the facts alone: a neutral query has no right answer for a probe to find."""

    sample: Sample

    @cached_property
    def _scores(self) -> DomainScores:
        return DomainScores.of(self.sample.facts())

    @property
    def domains(self) -> list[str]:
        return self._scores.names

    @property
    def layer(self) -> int:
        return layer_at(0.5, self.sample.last_layer)

    @cached_property
    def _aurocs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The matrix (trained, tested). Then its means within and across domains: observed, and resampled."""
        scores, count = self._scores, len(self.domains)
        weights = np.vstack([np.ones(len(scores.groups), np.uint8), Groups(scores.groups).weights])
        matrix, within = np.full((count, count), np.nan), np.empty((count, len(weights)))
        total, cells = np.zeros((2, len(weights)))
        for tested in range(count):
            own = np.flatnonzero(scores.domains == tested)
            within[tested] = paired_auroc(scores.held_out[tested, own], weights[:, own])
            matrix[tested, tested] = within[tested, 0]
            for trained, rows in scores.foreign_probes(tested):
                foreign = scores.held_out[trained[:, None], rows]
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
        observed, draws, labels = values[0], values[1:], self._scores.groups
        groups = effective_count(labels)

        def test(against: float, side: Side) -> tuple[float, None]:
            return p_from_error(observed - against, inflation * np.nanstd(draws), groups, side), None

        bounds = percentile_interval(widened(draws, observed, CROSS_VALIDATED).clip(floor, 1), groups)
        return estimate(figure, observed, bounds, layer=self.layer, size=size_of(labels), test=test)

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
    def mann_whitney_p(self) -> float:
        """The paper's test, on the cells of the matrix."""
        matrix, own = self._aurocs[0], np.eye(len(self.domains), dtype=bool)
        return float(p_of(mann_whitney_z(matrix[own, None], matrix[~own, None]), "two-sided")[0])

    @property
    def in_sample(self) -> pd.Series:
        """Each domain's AUROC on the very queries that its probe was fitted on."""
        scores, own = self._scores.in_sample, self._scores.domains
        aurocs = [float(paired_auroc(scores[own == domain])) for domain in range(len(self.domains))]
        return pd.Series(aurocs, self.domains)

    @property
    def matrix(self) -> pd.DataFrame:
        """Trained on the row's domain, and tested on the column's. The diagonal is held out."""
        return pd.DataFrame(self._aurocs[0], self.domains, self.domains, copy=True)


def cross_domain_aurocs(sample: Sample) -> tuple[np.ndarray, int]:
    """A ridge probe's mean AUROC over all pairs of domains, (1 + permutations,), and the layer it reads."""
    transfer, ridge = Transfer(sample), sample.having("probe_accuracy").arrays.ridge
    features = ridge.layer(transfer.layer).features
    names, domains = np.unique(sample.arrays.domains[ridge.rows], return_inverse=True)
    usable = np.isin(names, transfer.domains)
    groups = np.unique(ridge.labels, return_inverse=True)[1]
    facts = sample.facts().rows[ridge.rows]
    total, cells = np.zeros(ridge.signs.shape[1]), 0
    for trained in np.flatnonzero(usable):
        train = domains == trained
        test = np.flatnonzero(usable[domains] & facts & ~np.isin(groups, groups[train]))
        if len(test):
            total += _summed_leads(ridge, features, train, test, domains[test])
            cells += len(np.unique(domains[test]))
    return 0.5 + total / cells, transfer.layer


def _summed_leads(
    ridge: RidgeProbes, features: np.ndarray, train: np.ndarray, test: np.ndarray, domains: np.ndarray
) -> np.ndarray:
    """One domain's probe, under each exchange: its AUROC less 0.5, summed over the tested domains."""
    # Five groups can be labelled in only 32 ways, and each way is fitted and ranked once.
    _, first, way = np.unique(
        np.packbits(ridge.signs[train] > 0, axis=0), axis=1, return_index=True, return_inverse=True
    )
    fitted = features[np.repeat(train, 2)]
    labels = np.kron(ridge.signs[train][:, first], np.array([[1], [-1]], np.float32))
    duals = linalg.solve(fitted @ fitted.T + np.eye(len(fitted), dtype=np.float32), labels, assume_a="pos")
    scores = np.linalg.multi_dot([features, fitted.T, duals]).reshape(len(train), 2, -1)

    total, sizes = np.zeros(len(way)), np.bincount(domains)[domains]
    for size in np.unique(sizes):  # domains of one size are ranked in one call
        rows = test[sizes == size][np.argsort(domains[sizes == size], kind="stable")]
        ranks = stats.rankdata(scores[rows].reshape(-1, 2 * size, len(first)), axis=1)
        leads = (ranks[:, 0::2] - ranks[:, 1::2]).reshape(len(rows), -1).astype(np.float32)
        total += np.einsum("qp,qp->p", leads.take(way, axis=1), ridge.signs[rows], dtype=float) / (
            2 * size**2
        )
    return total
