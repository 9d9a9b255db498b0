"""Making a baseline of a run, and saying how two baselines differ."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..judging.sample import Sample
from ..judging.wording import VERDICTS, located, part_in_words
from ..storage.baselines import Baseline, Key, Row, cell_of
from .drift import by_category, drifts, layers_of, mean_curves


def baseline_of(sample: Sample, domains: Sequence[str] = (), verdicts: Iterable[Row] = ()) -> Baseline:
    """`sample` is already narrowed to `domains`."""
    info = sample.arrays.run.info
    context = {name: info["model"][name] for name in ("revision", "parameters")}
    context |= {name: info["hardware"].get(name) for name in ("device", "processor")} | info["versions"]
    probed = {
        category: int(np.isfinite(each.values("probe_accuracy")[:, 0]).sum())
        for category, each in by_category(sample).items()
    }
    return Baseline(
        *Key.of(info, domains), context, probed, list(map(_recorded, verdicts)), mean_curves(sample)
    )


def _recorded(row: Mapping[str, Any]) -> Row:
    """Enough to recognise a verdict and quote it, rounded so that noise seldom shows in a diff."""
    kept = {name: row.get(name) for name in ("claim", "category", "control", "holds", "borderline")}
    if row.get("observed") is None:
        return kept
    kept |= {"figure": row["figure"], "observed": round(row["observed"], 4), "layer": row["layer"]}
    if row["control"] is None and row["interval"]:
        kept["interval"] = [round(bound, 4) for bound in row["interval"]]
    return kept


def merged(old: Baseline | None, new: Baseline) -> Baseline:
    """`new`, with the verdicts of `old` that were not judged this time, unless drift has made them stale."""
    kept = old.verdicts if old and not curve_changes(old, new) else []
    rows = {cell_of(row): row for row in [*kept, *new.verdicts]}
    return replace(new, verdicts=list(rows.values()))


def cell_name(row: Mapping[str, Any]) -> str:
    claim, category, control = cell_of(row)
    return claim + (f" [{category}]" if category else "") + (f", {control} control" if control else "")


def verdict_change(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    before, after = (
        VERDICTS[row["holds"]] + (f" ({row['figure']} {located(row)})" if row.get("figure") else "")
        for row in (old, new)
    )
    unmet = [part_in_words(part) for part in new.get("parts", [])[1:] if part["holds"] is False]
    return "; ".join([f"{cell_name(new)}: was {before}, now {after}", *unmet])


def changed_verdicts(old: Baseline, new: Baseline) -> list[tuple[Row, Row]]:
    pairs = ((old.verdict(cell_of(row)), row) for row in new.verdicts)
    return [(before, after) for before, after in pairs if before and before["holds"] != after["holds"]]


def curve_changes(old: Baseline, new: Baseline, tolerance: float | None = None) -> list[str]:
    if layers_of(old) != layers_of(new):
        return [
            f"the model had {layers_of(old)} layers and has {layers_of(new)}, so no curve can be compared"
        ]
    return list(map(str, drifts(old, new, tolerance)))


def other_differences(old: Baseline, new: Baseline) -> str:
    """What may explain a change."""
    before, after = ({"model": each.model} | each.method | each.context for each in (old, new))
    names = [name for name in before | after if before.get(name) != after.get(name)]
    if not names:
        return "The revision, settings, hardware and library versions are the same."
    return (
        "Also different: "
        + "; ".join(f"{name} {before.get(name)} → {after.get(name)}" for name in names)
        + "."
    )
