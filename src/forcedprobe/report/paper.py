"""The paper's published values, and its Tables 1 to 4 filled from our measurements."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..claims.figures import attention_gap
from ..data.query import ALL
from ..errors import Undecided
from ..stats.depth import layer_at
from ..stats.resampling import column_means
from ..stats.significance import LEVEL, effect_size, t_statistic
from ..text.terminal import parameter_count
from .tables import Table, number, p_value
from .views import RunView

Rows = Sequence[Sequence[Any]]

_PUBLISHED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
MODELS: list[dict[str, Any]] = _PUBLISHED["models"]
_DEPTHS: list[float] = _PUBLISHED["table_depths"]
_P_COLUMNS = ("p by query", "p by group", "Best p")
_FEWER_DIGITS = {"Depth": 2, "t": 1, "Largest r": 2}


def points(model: dict[str, Any], measure: str) -> list[tuple[float, float]]:
    """The (depth, value) pairs that the paper states, which may be none."""
    if column := model.get(measure):
        return list(zip(_DEPTHS, column, strict=True))
    return list(model.get("points", {}).get(measure, []))


def tables(views: Sequence[RunView]) -> list[Table]:
    return [build(views) for build in (_models, _geometry, _commitment, _attention)] if views else []


def _table(name: str, caption: str, titles: Sequence[str], measured: Rows, published: Rows) -> Table:
    def our_digits(title: str, value: Any) -> str:
        return p_value(value) if title in _P_COLUMNS else number(value, _FEWER_DIGITS.get(title, 3))

    def their_digits(value: Any) -> str:
        return number(value, 1 if isinstance(value, float) and abs(value) > 2 else 2)

    shown = [list(map(our_digits, titles, row)) for row in measured]
    shown += [[f"{model} (published)", *map(their_digits, values)] for model, *values in published]
    rows = [[*row, "measured"] for row in measured] + [[*row, "published"] for row in published]
    exact = pd.DataFrame(rows, columns=[*titles, "source"], dtype=object)
    return Table(name, caption, pd.DataFrame(shown, columns=titles), exact=exact)


def _models(views: Sequence[RunView]) -> Table:
    def row(name: str, model: dict[str, Any], queries: int) -> list[Any]:
        return [name, parameter_count(model["parameters"]), model["layers"], model["width"], queries]

    return _table(
        "table1-models",
        "Table 1. The models. d is the width of the hidden state.",
        ["Model", "Parameters", "Layers", "d", "Queries"],
        [row(view.label, vars(view.run.record.model), len(view.sample)) for view in views],
        [row(model["name"], model, _PUBLISHED["queries"]) for model in MODELS],
    )


def _geometry(views: Sequence[RunView]) -> Table:
    """The paper's table turned on its side, so that it has room for any number of models."""
    titles = {"displacement_cosine": "cos(d+, d−)", "eta": "η"}

    def at_depths(view: RunView, measure: str) -> np.ndarray:
        return view.trace(measure)[0, [layer_at(depth, view.sample.last_layer) for depth in _DEPTHS]]

    return _table(
        "table2-geometry",
        "Table 2. The displacements' cosine and length ratio η: means over all queries, at the layer nearest "
        "each depth.",
        ["Model", "Measure, by depth", *(f"{depth:.2f}" for depth in _DEPTHS)],
        [[view.label, title, *at_depths(view, name)] for view in views for name, title in titles.items()],
        [
            [model["name"], title, *(value for _, value in stated)]
            for model in MODELS
            for name, title in titles.items()
            if (stated := points(model, name))
        ],
    )


def _commitment(views: Sequence[RunView]) -> Table:
    keys = ("final", "minimum", "depth", "sigma", "t", "p")
    return _table(
        "table3-commitment",
        "Table 3. Commitment and suppression over all queries, with σ = 0.5 − the κ− minimum. The paper "
        "tests queries one by one; the verdict uses group means.",
        ["Model", "κ+ at L", "κ− minimum", "Depth", "σ", "t", "p by query", "p by group"],
        [_commitment_row(view) for view in views],
        [[model["name"], *map(model["commitment"].get, keys), None] for model in MODELS],
    )


def _commitment_row(view: RunView) -> list[Any]:
    right, wrong = view.trace("kappa_correct")[0], view.trace("kappa_incorrect")[0]
    layer, found = 1 + int(np.argmin(wrong[1:])), view.headline("suppression")
    figures = [right[-1], wrong[layer], layer / view.sample.last_layer, 0.5 - wrong[layer]]
    (t,) = t_statistic(view.sample.values("kappa_incorrect")[:, [layer]], 0.5)
    tests = [None] * 3 if found is None else [t, found.paper_p, found.p]
    return [view.label, *figures, *tests]


def _attention(views: Sequence[RunView]) -> Table:
    keys = ("correct", "incorrect", "significant", "paired", "max_r", "best_p")
    return _table(
        "table4-attention",
        "Table 4. The share of keyword attention that goes to the deep keywords, as a mean over layers. Our "
        "counts are out of L layers and test group means, unpaired and paired; the paper's are out of L + 1. "
        "r and p are by query, as in the paper.",
        ["Model", "Category", "α+", "α−", "Significant layers", "Paired", "Largest r", "Best p"],
        [_attention_row(view) for view in views],
        [[model["name"], "DC", *map(model["attention"].get, keys)] for model in MODELS],
    )


def _attention_row(view: RunView) -> list[Any]:
    names = "alpha_correct", "alpha_incorrect"
    category = "DC" if view.has(names[0], "DC") else ALL
    means = [float(column_means(view.trace(name, category)[0])) for name in names]
    try:
        sample = view.sample.where(category).having("alpha_gap")
    except Undecided:
        return [view.label, category, *means, *[None] * 4]
    gap = attention_gap(sample)
    (ours, papers), (paired, _) = (curve.tests(0.0, "greater") for curve in (gap, sample.curve("alpha_gap")))
    counts = [f"{(p < LEVEL).sum()} of {len(p)}" for p in (ours, paired)]  # Excel would read 9/30 as a date
    r = effect_size(*(sample.values(name)[:, gap.layers] for name in names))
    return [view.label, category, *means, *counts, r.max(), papers.min()]
