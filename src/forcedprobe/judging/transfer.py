"""How a probe from one domain does in another, at half depth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..depth import layer_at
from ..stats.estimates import Estimate, estimate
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
from ..stats.significance import mann_whitney_z, p_of
from ..stats.undecided import FEWEST_GROUPS, Undecided
from .sample import Sample


def weighted_auroc(right: np.ndarray, wrong: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Both answers' scores (queries,) and weights (draws, queries) give (draws,). A tie earns half."""
    order = np.argsort(wrong)
    below = np.pad(np.cumsum(weights[:, order], axis=1, dtype=np.float32), [(0, 0), (1, 0)])
    beaten = sum(below[:, np.searchsorted(wrong[order], right, side)] for side in ("left", "right")) / 2
    return ratio(np.einsum("dq,dq->d", weights, beaten, dtype=float), weights.sum(axis=1, dtype=float) ** 2)


@dataclass(frozen=True, eq=False)
class Transfer:
    sample: Sample

    @cached_property
    def _scores(self) -> pd.DataFrame:
        arrays = self.sample.arrays
        queries = arrays.queries.loc[self.sample.rows, ["id", "domain", "group"]]
        scores = arrays.run.transfer_scores.merge(queries, left_on="query_id", right_on="id")
        sizes = scores[scores["domain"] == scores["train_domain"]].groupby("domain")["group"].nunique()
        usable = sizes.index[sizes >= FEWEST_GROUPS]
        scores = scores[scores["domain"].isin(usable) & scores["train_domain"].isin(usable)]
        if (scores["domain"] == scores["train_domain"]).all():
            raise Undecided(f"this needs two domains, each with {FEWEST_GROUPS} groups of its own")
        return scores

    @property
    def domains(self) -> list[str]:
        return sorted(set(self._scores["domain"]))

    @property
    def layer(self) -> int:
        return layer_at(0.5, self.sample.last_layer)

    @cached_property
    def _cells(self) -> dict[tuple[str, str], np.ndarray]:
        """For each training and tested domain, the AUROC and then its resamples."""
        queries = self._scores.drop_duplicates("id").sort_values("id")
        groups = Groups(queries["group"].to_numpy(str))
        weights = np.vstack([np.ones(len(queries), np.uint8), groups.weights])
        columns = pd.Index(queries["id"])
        return {
            domains: weighted_auroc(
                cell["score_correct"].to_numpy(float),
                cell["score_incorrect"].to_numpy(float),
                weights[:, columns.get_indexer(cell["id"])],
            )
            for domains, cell in self._scores.groupby(["train_domain", "domain"])
        }

    def _side(self, within: bool) -> np.ndarray:
        return np.array([cell for (train, test), cell in self._cells.items() if (train == test) == within])

    def _estimate(self, figure: str, values: np.ndarray, floor: float = 0.0) -> Estimate:
        draws = widened(values[1:], values[0], CROSS_VALIDATED).clip(floor, 1)
        labels = self._scores.drop_duplicates("id")["group"]
        bounds = percentile_interval(draws, effective_count(labels))
        return estimate(figure, values[0], bounds, layer=self.layer, size=size_of(labels))

    @property
    def within(self) -> Estimate:
        return self._estimate("within-domain AUROC", column_means(self._side(True)))

    @property
    def across(self) -> Estimate:
        return self._estimate("cross-domain AUROC", column_means(self._side(False)))

    @property
    def loss(self) -> Estimate:
        gap = column_means(self._side(True)) - column_means(self._side(False))
        return self._estimate("within − cross AUROC", gap, floor=-1.0)

    @property
    def mann_whitney_p(self) -> float:
        """The paper's test, on the cells of the matrix."""
        return float(p_of(mann_whitney_z(self._side(True)[:, :1], self._side(False)[:, :1]), "two-sided")[0])

    @property
    def in_sample(self) -> pd.Series:
        """Each domain's AUROC on the very queries that its probe was fitted on."""
        own = self._scores[self._scores["domain"] == self._scores["train_domain"]]
        scores = {
            domain: cell[["in_sample_correct", "in_sample_incorrect"]].to_numpy(float).T
            for domain, cell in own.groupby("domain")
        }
        return pd.Series(
            {
                name: weighted_auroc(right, wrong, np.ones((1, len(right))))[0]
                for name, (right, wrong) in scores.items()
            }
        )

    @property
    def matrix(self) -> pd.DataFrame:
        cells = pd.Series({domains: cell[0] for domains, cell in self._cells.items()})
        return cells.unstack().reindex(index=self.domains, columns=self.domains)


def auroc_matrix(sample: Sample, *, in_sample: bool = False) -> pd.DataFrame:
    """Trained on the row's domain, tested on the column's. The diagonal is held out unless `in_sample`."""
    transfer = Transfer(sample)
    matrix = transfer.matrix
    if in_sample:
        for domain, auroc in transfer.in_sample.items():
            matrix.loc[domain, domain] = auroc
    return matrix
