"""The report of `locate`: a map of layers by heads, and the share against the number of heads patched."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..attribution import summary
from ..attribution.records import Signal
from ..attribution.results import Attribution
from .charts import BLUE, GREY, INK, RULE, VERMILION, Chart, Panel
from .page import Section, write_page
from .tables import Table, typeset


def map_chart(found: Attribution, signal: Signal) -> Chart:
    parts = signal.parts[signal.parts["layer"] <= found.layer]
    heads = int(parts["head"].max()) + 1
    mlp_column = heads + 1  # after a gap
    grid = np.full((found.layer, mlp_column + 1), np.nan)
    grid[parts["layer"] - 1, parts["head"].fillna(mlp_column).astype(int)] = parts["estimate"]
    reach = float(parts["estimate"].abs().max()) or 1.0
    named = summary.best_heads(signal, found.layer).head(summary.MOST_NAMED if signal.is_shown else 0)

    def draw(axes: Axes) -> None:
        extent = (-0.5, mlp_column + 0.5, 0.5, found.layer + 0.5)
        axes.imshow(
            grid, "RdBu", vmin=-reach, vmax=reach, origin="lower", extent=extent, interpolation="none"
        )
        for part, marker in zip(named.itertuples(), "os^Dv", strict=False):
            name = summary.head_name(part)
            axes.plot(part.head, part.layer, marker, color=INK, mfc="white", markersize=4, label=name)
        step = 1 + heads // 10
        labelled = range(0, heads + 1 - step, step)
        axes.set_xticks([*labelled, mlp_column], [*map(str, labelled), "MLP"])
        axes.set_yticks(range(1, found.layer + 1, 1 + found.layer // 8))

    caption = (
        f"Where {summary.title(signal)} is written. Each cell is one part's share, as a gradient "
        "estimates it: blue parts add to the signal, and red ones take from it. Only a real patch confirms "
        "an estimate. The symbols show the best heads."
    )
    title = "Estimated share of each part"
    panel = Panel(title, draw, x="Head, from 0", y="Layer, from 1", colour_bar="Share", is_wide=True)
    return Chart(f"{signal.name}-map", caption, [panel])


def patches_chart(found: Attribution, signal: Signal) -> Chart:
    curves = [("best heads", signal, "best", BLUE), ("random heads", signal, "random", GREY)]
    if signal.untrained and signal.untrained.is_shown:
        curves.append(("an untrained copy's best", signal.untrained, "best", VERMILION))

    def draw(axes: Axes) -> None:
        for label, source, chosen, colour in curves if signal.is_shown else ():
            rows = source.patches[source.patches["chosen"] == chosen]
            axes.fill_between(rows["heads"], rows["low"], rows["high"], color=colour, alpha=0.15, linewidth=0)
            axes.plot(rows["heads"], rows["share"], marker="o", color=colour, label=label)
        axes.axhline(1, color=RULE, linewidth=0.6, zorder=1)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")  # matplotlib's own writes formulas
        axes.minorticks_off()

    caption = (
        f"How few heads carry {summary.title(signal)}. Activation patching on held-out relations, with 95% "
        "intervals. A curve that rises early, above the random one, means that few heads do the work."
    )
    subtitle = "" if signal.is_shown else "no signal to share out"
    panel = Panel("Share by heads patched", draw, x="Heads patched", y="Share", subtitle=subtitle, level=0)
    return Chart(f"{signal.name}-patches", caption, [panel])


CHARTS = {"map": map_chart, "patches": patches_chart}


def write(found: Attribution, out: Path, files: Mapping[str, bytes]) -> Path:
    record, model = found.record, found.record.model
    method = {
        "Model": f"{model.name}, revision {model.revision or 'none'}, in {record.precision}",
        "Ranked on": ", ".join(record.ranked_on.relations),
        "Patched on": ", ".join(record.patched_on.relations),
    }
    sections = [_section(found, signal) for signal in found.signals if signal.is_shown]
    return write_page(
        out,
        title=f"Heads and MLPs of {record.label}",
        answer=summary.answer(record, found.signals),
        detail=summary.method(record),
        warnings=record.warnings,
        notes=record.notes,
        sections=[*sections, Section("Method", [method])],
        files=files,
    )


def _section(found: Attribution, signal: Signal) -> Section:
    together = Table(
        f"{signal.name}-patches",
        "Parts patched together. Early, middle and late are the thirds of the model, with their layers.",
        summary.shares(signal).map(typeset).rename(columns=str.capitalize),
        exact=pd.concat([signal.patches, signal.mlps], ignore_index=True),
    )
    every_part = Table(
        f"{signal.name}-parts",
        "Every part, the best first. A gradient estimates its share, as the sum of that at the answer and "
        "that at the full stop or suffix. The best few were also patched alone: Share, from Low to High.",
        signal.parts.rename(columns=lambda name: name.replace("_", " ").capitalize()),
        filters=["Part"],
        exact=signal.parts,
    )
    charts = map_chart(found, signal), patches_chart(found, signal)
    parts = summary.control(signal), *charts, summary.KEY, together, every_part
    return Section(summary.title(signal).capitalize(), parts)
