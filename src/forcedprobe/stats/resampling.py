"""Groups of related queries: the unit of every test and resample."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtrit

DRAWS = 2000
FEWEST_GROUPS = 5
# Each query's probe was fitted on the others, so chance agreement between two queries counts twice.
# That can double the variance of a cross-validated score, and resampling the scores does not show it.
CROSS_VALIDATED = 2**0.5


class Groups:
    """`labels` gives each query's group. With `strata`, each draw keeps every stratum's count of groups."""

    def __init__(self, labels: Sequence[str] | np.ndarray, strata: np.ndarray | None = None) -> None:
        strata = np.zeros(len(labels), int) if strata is None else strata
        _, index = np.unique(np.asarray(labels), return_inverse=True)
        units, self.index = np.unique(np.stack([strata, index], axis=1), axis=0, return_inverse=True)
        self._stratum_sizes = tuple(np.unique(units[:, 0], return_counts=True)[1])
        self._members = sparse.csr_array((np.ones(len(index)), (self.index, np.arange(len(index)))))
        self.effective_count = effective_count(labels)

    def _sums_and_sizes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._members @ np.nan_to_num(values), self._members @ np.isfinite(values)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Values (queries, k) give (groups, k), passing over NaN."""
        return ratio(*self._sums_and_sizes(values))

    @cached_property
    def weights(self) -> np.ndarray:
        """How often each draw holds each query: (draws, queries)."""
        return _counts(self._stratum_sizes)[:, self.index]

    def resampled_means(self, values: np.ndarray) -> np.ndarray:
        """Values (queries, k) give the mean over queries in each draw: (draws, k)."""
        sums, sizes = self._sums_and_sizes(values)
        counts = _counts(self._stratum_sizes)
        blocks = np.array_split(counts, 1 + counts.size // 10**7)
        return np.concatenate([ratio(block @ sums, block @ sizes) for block in blocks])

    def interval(self, draws: np.ndarray, level: float = 0.95) -> np.ndarray:
        """Bounds (2, ...) over the first axis of `draws`."""
        return percentile_interval(draws, self.effective_count, level)


def effective_count(labels: Sequence[str] | np.ndarray) -> float:
    """Kish's count: a few large groups among many small ones weigh as few."""
    sizes = np.unique(np.asarray(labels), return_counts=True)[1]
    return max(2.0, float(sizes.sum() ** 2 / (sizes**2).sum()))


def size_of(labels: Sequence[str] | np.ndarray) -> tuple[int, int]:
    """The counts of queries and of groups."""
    return len(labels), len(set(labels))


@lru_cache
def tail(groups: float, level: float = 0.95) -> float:
    """The share of draws beyond each bound. Plain percentiles are too narrow for few groups (Hesterberg)."""
    reach = np.sqrt(groups / (groups - 1)) * stdtrit(groups - 1, (1 - level) / 2)
    return float(ndtr(reach))


def percentile_interval(draws: np.ndarray, groups: float, level: float = 0.95) -> np.ndarray:
    beyond = tail(groups, level)
    columns = draws.reshape(len(draws), -1)
    defined = np.isfinite(columns).any(axis=0)
    bounds = np.full((2, columns.shape[1]), np.nan)
    quantile = np.quantile if np.isfinite(columns[:, defined]).all() else np.nanquantile
    bounds[:, defined] = quantile(columns[:, defined], [beyond, 1 - beyond], axis=0)
    return bounds.reshape(2, *draws.shape[1:])


def widened(draws: np.ndarray, centre: np.ndarray | float, factor: float) -> np.ndarray:
    return centre + factor * (draws - centre)


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    shape = np.broadcast_shapes(np.shape(above), np.shape(below))
    return np.divide(above, below, out=np.full(shape, np.nan), where=below > 0)


def column_means(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis, passing over NaN, and NaN without a warning where nothing is left."""
    return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))


def layer_means(values: np.ndarray) -> np.ndarray:
    """Values (queries, layers) give (queries, 1), passing over NaN."""
    return column_means(values.T)[:, None]


@lru_cache(maxsize=32)
def _counts(stratum_sizes: tuple[int, ...]) -> np.ndarray:
    random = np.random.default_rng(0)
    sizes = np.array(stratum_sizes)
    bounds, starts = sizes.repeat(sizes), (sizes.cumsum() - sizes).repeat(sizes)
    counts = np.empty((DRAWS, len(bounds)), np.uint8)
    for block in np.array_split(counts, 1 + counts.size // 10**6):
        picks = (
            starts + random.integers(bounds, size=block.shape) + len(bounds) * np.arange(len(block))[:, None]
        )
        block[:] = np.bincount(picks.ravel(), minlength=block.size).reshape(block.shape)
    return counts
