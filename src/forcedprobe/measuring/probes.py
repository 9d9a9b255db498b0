"""M3: a probe at each layer that tells right answers from wrong ones, and its transfer between domains."""

from collections.abc import Container, Iterator, Sequence
from numbers import Integral
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..data.query import NOT_FACTS, SCORECARD_ONLY, Query
from ..errors import ForcedProbeError
from ..stats.auroc import cross_validated_auroc
from ..stats.depth import layer_at
from ..stats.logistic import Examples, fit_and_score, fit_pairs
from ..stats.resampling import FEWEST_GROUPS
from ..stats.threads import each_layer, one_blas_thread
from ..storage.probe import Probe
from ..storage.run import Run

States = Sequence[np.ndarray] | np.ndarray  # for each layer (queries, 2, d), with the right answer's first
Probed: TypeAlias = Sequence[Query] | pd.DataFrame  # the queries that the states belong to
FOLDS = 5
MOST_QUERIES = 2000
PROBE_COLUMNS = ["query_id", "layer", "fold", "score_correct", "score_incorrect"]
TRANSFER_COLUMNS = [
    *("query_id", "train_domain", "score_correct", "score_incorrect"),
    *("in_sample_correct", "in_sample_incorrect"),
]


def probed_queries(queries: Sequence[Query]) -> list[Query]:
    """Those whose states are kept, in the order given: all of them, or a seeded sample of whole groups.

    NEGATED and HABIT queries are sampled apart, so that they never change which of the others are chosen.
    """
    fitted = _sampled_groups([query.group for query in queries if query.category not in SCORECARD_ONLY])
    apart = _sampled_groups([query.group for query in queries if query.category in SCORECARD_ONLY], fitted)
    return [
        query for query in queries if query.group in (apart if query.category in SCORECARD_ONLY else fitted)
    ]


def _sampled_groups(labels: Sequence[str], first: Container[str] = ()) -> set[str]:
    groups, sizes = np.unique(labels, return_counts=True)
    chosen, room = set(), MOST_QUERIES
    shuffled = np.random.default_rng(0).permutation(len(groups))
    for index in sorted(shuffled, key=lambda at: groups[at] not in first):
        if sizes[index] <= room:
            chosen.add(groups[index])
            room -= sizes[index]
    return chosen


def why_no_probes(groups: Sequence[str]) -> str | None:
    """From the group of each measured query but NEGATED and HABIT ones. None if probes can be fitted."""
    given, sampled = len(set(groups)), len(_sampled_groups(groups))
    if sampled >= FOLDS:
        return None
    if not given:
        return "all the queries are NEGATED or HABIT, which probes leave out"
    return (
        f"probes need {FOLDS} groups of queries, and these form {given}, of which {sampled} fit whole in a "
        f"sample of {MOST_QUERIES} queries. Queries with one prompt count as one group, so add other "
        "prompts, or give smaller groups in a `group` column"
    )


def sample_notes(queries: Sequence[Query], probed: Sequence[Query]) -> Iterator[str]:
    if len(probed) < len(queries):
        yield (
            f"Probes and saved states use a seeded sample of groups, with {len(probed)} queries. "
            "These come first in the run's tables."
        )
    if reason := why_no_probes([query.group for query in queries if query.category not in SCORECARD_ONLY]):
        yield f"The run has no probes: {reason}."


def _fitted(queries: Probed) -> pd.DataFrame:
    """Those that probes are fitted on, indexed by their rows. Sorted, or order would change the rounding."""
    table = pd.DataFrame(queries, columns=["id", "correct", "category", "domain", "group"])
    table = table.reset_index(drop=True)
    return table[~table["category"].isin(SCORECARD_ONLY)].sort_values("id")


def assign_folds(groups: Sequence[str] | np.ndarray) -> np.ndarray | None:
    """Each query's fold, with groups kept whole. None if there are fewer groups than folds."""
    if len(set(groups)) < FOLDS:
        return None
    from sklearn.model_selection import GroupKFold

    folds = np.empty(len(groups), dtype=int)
    splits = GroupKFold(FOLDS, shuffle=True, random_state=0).split(folds, groups=groups)
    for fold, (_, test) in enumerate(splits):
        folds[test] = fold
    return folds


def probe_tables(states: States, queries: Probed) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A run's `probe_scores` and `transfer_scores`."""
    return layer_probes(states, queries), domain_probes(states[layer_at(0.5, len(states) - 1)], queries)


def layer_probes(states: States, queries: Probed) -> pd.DataFrame:
    """Out-of-fold scores for each query and layer."""
    fitted = _fitted(queries)
    folds = assign_folds(fitted["group"].to_numpy(str))
    if folds is None:
        return pd.DataFrame(columns=PROBE_COLUMNS)
    rows, ids = list(fitted.index), list(fitted["id"])
    by_layer = each_layer(lambda layer: held_out(layer[rows], folds), states, "probes")
    tables = [
        pd.DataFrame(dict(zip(PROBE_COLUMNS, (ids, layer, folds, *scores.T), strict=True)))
        for layer, scores in enumerate(by_layer)
    ]
    return pd.concat(tables, ignore_index=True)


def domain_probes(states: np.ndarray, queries: Probed) -> pd.DataFrame:
    """One layer's probe for each domain, scored on every query: held out, and as fitted on its own domain."""
    fitted = _fitted(queries)
    ids, groups, domains = fitted[["id", "group", "domain"]].to_numpy(str).T
    folds = {domain: assign_folds(groups[domains == domain]) for domain in sorted(set(domains) - {""})}
    usable = {domain: split for domain, split in folds.items() if split is not None}
    if len(usable) < 2:
        return pd.DataFrame(columns=TRANSFER_COLUMNS)
    states, tables = states[fitted.index].astype(np.float64), []
    tested = np.isin(domains, list(usable))
    with one_blas_thread():
        for domain, split in usable.items():
            own = domains == domain
            scores = transferred(states[own], states)
            in_sample = np.where(own[:, None], scores, np.nan)
            scores[own] = held_out(states[own], split)
            values = (ids, str(domain), *scores.T, *in_sample.T)
            table = pd.DataFrame(dict(zip(TRANSFER_COLUMNS, values, strict=True)))
            # A group may span domains, and is then no fair test elsewhere.
            tables.append(table[own | (tested & ~np.isin(groups, groups[own]))])
    return pd.concat(tables, ignore_index=True)


def deferred_probes(run: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    """What `probe_tables` would have given when the run was measured."""
    return probe_tables(run.states, run.queries[: len(run.record.probed)])


def probe_of_run(run: Run, layer: int) -> Probe:
    layers = run.record.model.layers
    if isinstance(layer, bool) or not isinstance(layer, Integral) or not 0 <= layer <= layers:
        raise ForcedProbeError(f"{run.label} has no layer {layer!r}. Choose from 0 to {layers}.")
    fitted = _fitted(run.queries[: len(run.record.probed)])
    if fitted.empty:
        raise ForcedProbeError("The run has no states to fit a probe on, other than NEGATED or HABIT ones.")
    weights, intercept = fit_pairs(run.states[layer][fitted.index])

    auroc, interval = np.nan, (np.nan, np.nan)
    facts = fitted[~fitted["category"].isin(NOT_FACTS)]
    groups = facts["group"].to_numpy(str)
    if len(run.probe_scores) and len(set(groups)) >= FEWEST_GROUPS:
        at_layer = run.probe_scores[run.probe_scores["layer"] == layer].set_index("query_id")
        scores = at_layer.loc[facts["id"], ["score_correct", "score_incorrect"]]
        auroc, interval = cross_validated_auroc(scores.to_numpy(), groups)
    stop = "." if fitted["correct"].str.rstrip().str.endswith(".").mean() > 0.5 else ""
    return Probe.of(
        run.record,
        ending=stop + run.record.settings.suffix,
        weights=weights,
        intercept=intercept,
        layer=int(layer),
        held_out=auroc,
        held_out_interval=interval,
    )


def transferred(trained: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """The scores (queries, 2) of the `tested` states (queries, 2, d), by a probe of the `trained`."""
    weights, intercept = fit_pairs(trained)
    return _without_rounding(tested @ weights + intercept)


def held_out(states: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """States (queries, 2, d) give scores (queries, 2), each from the probe that did not see its fold."""
    examples, labels = Examples(states.reshape(-1, states.shape[-1])), np.tile([1.0, -1.0], len(states))
    scores = np.empty(len(labels))
    for fold in range(FOLDS):
        tested = folds.repeat(2) == fold
        scores[tested] = fit_and_score(examples, labels, np.flatnonzero(~tested))[tested]
    return _without_rounding(scores).reshape(-1, 2)


def _without_rounding(scores: np.ndarray) -> np.ndarray:
    """Where the states say nothing, as at layer 0 of twins, rounding must not decide the accuracy."""
    return np.where(np.abs(scores) < 1e-8, 0.0, scores)
