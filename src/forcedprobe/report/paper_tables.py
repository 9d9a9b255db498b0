"""The paper's Tables 1 to 4, filled from our measurements, with its published rows beneath."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..depth import layer_at
from ..terminal import parameter_count
from . import paper
from .tables import Column, Table
from .views import RunView

_MODEL = Column("Model", share=0.22)


def models(views: Sequence[RunView]) -> Table:
    def row(name: str, model: dict[str, Any], queries: int) -> list[Any]:
        return [name, parameter_count(model["parameters"]), model["layers"], model["width"], queries]

    return Table(
        "table1-models",
        "Table 1. The models.",
        [_MODEL, *(Column(title) for title in ("Parameters", "Layers", "d", "Queries"))],
        [row(each.label, each.run.info["model"], len(each.sample)) for each in views],
        [row(model["name"], model, paper.QUERIES) for model in paper.MODELS],
    )


def geometry(views: Sequence[RunView]) -> Table:
    """The paper's table turned on its side, so that it has room for any number of models."""
    titles = {"displacement_cosine": "cos(d+, d−)", "eta": "η"}

    def at_depths(view: RunView, measure: str) -> list[float | None]:
        trace = view.trace(measure)
        layers = [layer_at(depth, view.sample.last_layer) for depth in paper.TABLE_DEPTHS]
        return [float(trace.mean[layer]) if trace else None for layer in layers]

    return Table(
        "table2-geometry",
        "Table 2. The displacements' cosine and length ratio η: means over all queries, at the layer nearest "
        "each depth.",
        [
            _MODEL,
            Column("Measure, by depth", share=0.17),
            *(Column(f"{depth:.2f}") for depth in paper.TABLE_DEPTHS),
        ],
        [[each.label, title, *at_depths(each, name)] for each in views for name, title in titles.items()],
        [
            [model["name"], title, *(value for _, value in points)]
            for model in paper.MODELS
            for name, title in titles.items()
            if (points := paper.points(model, name))
        ],
    )


def commitment(views: Sequence[RunView]) -> Table:
    columns = [_MODEL, Column("κ+ at L"), Column("κ− minimum"), Column("Depth", 2), Column("σ")]
    columns += [Column("t", 1), Column("p by query", is_p=True), Column("p by group", is_p=True)]
    keys = ("final", "minimum", "depth", "sigma", "t", "p")
    return Table(
        "table3-commitment",
        "Table 3. Commitment and suppression over all queries, with σ = 0.5 − the κ− minimum. The paper "
        "tests queries one by one; the verdict uses group means.",
        columns,
        [_commitment_row(each) for each in views],
        [[model["name"], *map(model["commitment"].get, keys), None] for model in paper.MODELS],
    )


def _commitment_row(view: RunView) -> list[Any]:
    correct, incorrect = (
        view.sample.values(name).mean(axis=0) for name in ("kappa_correct", "kappa_incorrect")
    )
    layer = 1 + int(np.argmin(incorrect[1:]))
    finding = view.finding("suppression")
    figures = [correct[-1], incorrect[layer], layer / view.sample.last_layer, 0.5 - incorrect[layer]]
    if finding is None:
        return [view.label, *map(float, figures), None, None, None]
    lowest = finding.parts[0]
    return [view.label, *map(float, figures), finding.details["t"], lowest.paper_p, lowest.p]


def attention(views: Sequence[RunView]) -> Table:
    columns = [
        _MODEL,
        Column("Category", share=0.11),
        Column("α+"),
        Column("α−"),
        Column("Significant layers"),
    ]
    columns += [Column("Paired"), Column("Largest r", 2), Column("Best p", is_p=True)]
    published = ((model["name"], model["attention"]) for model in paper.MODELS)
    return Table(
        "table4-attention",
        "Table 4. The share of keyword attention that goes to the deep keywords, as a mean over layers. Our "
        "counts are out of L layers and test group means, unpaired and paired; the paper's are out of L + 1. "
        "r and p are by query, as in the paper.",
        columns,
        [_attention_row(each) for each in views],
        [
            [
                name,
                "DC",
                *map(row.get, ("correct", "incorrect", "significant")),
                None,
                row["max_r"],
                row["best_p"],
            ]
            for name, row in published
        ],
    )


def _attention_row(view: RunView) -> list[Any]:
    category = view.attention_category
    finding = view.finding("attention", category)
    details = {} if finding is None else finding.details
    traces = (view.trace(name, category) for name in ("alpha_correct", "alpha_incorrect"))
    means = [float(np.nanmean(trace.mean)) if trace else None for trace in traces]
    # "9/30" would open in a spreadsheet as a date.
    counts = [
        f"{details[key]:.0f} of {details['layers']:.0f}" if details.get(key) is not None else None
        for key in ("significant_layers", "paired_significant_layers")
    ]
    return [view.label, category, *means, *counts, details.get("max_r"), details.get("best_p")]
