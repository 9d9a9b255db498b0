"""What the page's table of queries needs, for one run."""

import base64
import math
from typing import Any

import numpy as np

from ..terminal import printable
from .breakers import Ranking, rankings
from .subjects import Subject, skipping_nulls

MOST_ROWS = 15_000  # over all runs: about 1 kB each, and a browser must open the page
_WORST_KEPT = 20
_CURVES = [
    *("tau", "displacement_cosine", "log_eta", "kappa_query", "kappa_correct", "kappa_incorrect"),
    *("alpha_correct", "alpha_incorrect"),
]
_TEXTS = ["id", "category", "domain", "prompt", "correct", "incorrect", "group", "source"]
_NULL = -32768


def query_data(subject: Subject, most: int) -> dict[str, Any]:
    ranked = rankings(subject)
    kept = _kept(len(subject.queries), ranked, most)
    row_of = {position: row for row, position in enumerate(kept.tolist())}
    curves = np.stack([subject.sample.values(name)[kept] for name in _CURVES], axis=1)
    thousandths = np.nan_to_num(np.clip(np.round(curves * 1000), -32767, 32767), nan=_NULL).astype("<i2")
    return {
        "label": printable(subject.label),
        "total": len(subject.queries),
        "layers": subject.sample.last_layer,
        "queries": [_query(row) for row in subject.queries.iloc[kept].reset_index().to_dict("records")],
        "figures": {title: _listed(values[kept]) for title, values in _figures(subject).items()},
        "rankings": {
            claim: {
                "title": ranking.title,
                "rule": ranking.rule,
                "values": _listed(ranking.values[kept]),
                "order": [row_of[position] for position in ranking.order.tolist() if position in row_of],
            }
            for claim, ranking in ranked.items()
        },
        "curveNames": _CURVES,
        "curves": base64.b64encode(thousandths.tobytes()).decode(),  # (queries, curves, L + 1)
    }


def _kept(count: int, ranked: dict[str, Ranking], most: int) -> np.ndarray:
    """All the queries, or else each claim's worst and an even sample of the rest."""
    if count <= most:
        return np.arange(count)
    each = min(_WORST_KEPT, most // max(len(ranked), 1))
    worst = np.unique([position for ranking in ranked.values() for position in ranking.order[:each]]).astype(
        int
    )
    rest = np.setdiff1d(np.arange(count), worst)
    return np.union1d(worst, rest[np.linspace(0, len(rest) - 1, most - len(worst)).astype(int)])


def _query(row: dict[str, Any]) -> dict[str, Any]:
    fork, right, wrong = int(row["fork"]), row["correct_tokens"], row["incorrect_tokens"]
    tokens = {"shared": right[:fork], "right": right[fork:], "wrong": wrong[fork:]}
    return {
        **{name: printable(row[name]) for name in _TEXTS},
        **{
            name: [each if each.isprintable() else printable(each) for each in run]
            for name, run in tokens.items()
        },
        **{kind: list(map(int, row[f"{kind}_positions"])) for kind in ("deep", "surface")},
    }


def _figures(subject: Subject) -> dict[str, np.ndarray]:
    def over_layers(reduce: Any, name: str) -> np.ndarray:
        return skipping_nulls(reduce, subject.sample.values(name)[:, 1:], axis=1)

    figures = {
        "lowest τ": over_layers(np.nanmin, "tau"),
        "lowest cosine": over_layers(np.nanmin, "displacement_cosine"),
        "mean η": over_layers(np.nanmean, "eta"),
        "κ before, at L": subject.sample.values("kappa_query")[:, -1],
        "κ+ at L": subject.sample.values("kappa_correct")[:, -1],
        "lowest κ−": over_layers(np.nanmin, "kappa_incorrect"),
        "α+ − α−": over_layers(np.nanmean, "alpha_gap"),
    }
    return {title: values for title, values in figures.items() if np.isfinite(values).any()}


def _listed(values: np.ndarray) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.round(4).tolist()]
