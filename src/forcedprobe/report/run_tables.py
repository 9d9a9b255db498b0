"""The report's tables on judged runs: the verdicts, the scores, and the facts and queries behind them."""

import base64
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..claims.engine import Verdicts
from ..claims.sample import Ranking
from ..claims.summary import Account, with_figures
from ..claims.verdicts import ModelVerdicts, Verdict
from ..claims.wording import with_interval
from ..scorecard.card import Scorecard
from ..scorecard.score import Score
from ..stats.estimates import Estimate
from ..text.terminal import printable
from ..text.wording import MISSING
from .latex import latex_table
from .tables import Table, rounded, typeset
from .views import QUERY_CURVES, RunView, claim_title, depths_of, with_copies

MOST_QUERIES = 15_000  # over all runs: about 1 kB each, and a browser must open the page
_WORST_KEPT = 20
_CURVES = [measure for measures in QUERY_CURVES.values() for measure in measures]
_NULL = -32768
_PART_OF_A_CHARACTER = re.compile("\ufffd|<0x[0-9A-F]{2}>")
FACT_TITLES = {
    "domain": "Relation",
    "kind": "Kind",
    "prompt": "Prompt",
    "correct": "Right answer",
    "incorrect": "Wrong answer",
    "outcome": "The model is",
    **{name: name for name in ("knows", "notices", "truth")},
}

Piece = tuple[str, str]  # text, and "deep", "surface", "right", "wrong" or ""


def claims_in_latex(verdicts: Verdicts) -> str:
    """Each model's leading verdicts, under its name and its summary."""

    def row(lead: Verdict, model: ModelVerdicts) -> list[str]:
        figure = f"{lead.parts[0].figure}: {with_interval(lead.parts[0])}" if lead.parts else MISSING
        return [claim_title(lead), typeset(figure), typeset(with_figures(lead, model))]

    sections = [
        (f"{model.label}. {' '.join(Account(model).sentences)}", [row(lead, model) for lead in model.leads])
        for model in verdicts.models
        if model.is_worth_showing
    ]
    return latex_table({"Claim": 0.26, "Figure (95% interval)": 0.36, "Verdict": 0.38}, sections)


def controls(verdicts: Verdicts) -> pd.DataFrame:
    rows = []
    for verdict in verdicts:
        names = [verdict.label, verdict.claim.name, verdict.category]
        for control in verdict.controls:
            result = [control.control, control.holds, control.words]
            for part in control.parts or [Estimate("", np.nan)]:
                low, high = part.interval or (None, None)
                rows.append([*names, *result, part.figure, part.observed, low, high, part.layer, part.p])
    return _table("model claim category control survives words figure observed low high layer p", rows)


def curves(views: Sequence[RunView]) -> pd.DataFrame:
    """Every curve that has been drawn."""
    rows = []
    for view in with_copies(views):
        for (measure, category), trace in sorted(view.traces.items()):
            if view.has(measure, category):
                values = np.column_stack([depths_of(trace[0]), *trace]).round(6).tolist()
                rows += [[view.label, measure, category, layer, *row] for layer, row in enumerate(values)]
    return _table("model measure category layer depth mean low high", rows)


def _table(titles: str, rows: Sequence[Any]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=titles.split(), dtype=object)


def scores(cards: Mapping[str, Scorecard]) -> pd.DataFrame:
    """`kind` tells a score from its parts, its controls and its figure on each relation."""
    rows = []
    for label, card in cards.items():
        for score in card.scores:
            kinds = {
                "score": [score],
                "part": score.parts,
                "control": score.controls,
                "relation": score.relations,
            }
            for kind, figures in kinds.items():
                rows += [
                    vars(figure) | {"model": label, "score": score.name, "kind": kind} for figure in figures
                ]
    return _table("model score kind name observed low high chance n reason", rows)


def relations(card: Scorecard) -> dict[str, dict[str, Score]]:
    """Each relation's own figure on each score that could be decided, with the weakest relation first."""
    by_name: dict[str, dict[str, Score]] = {}
    for score in card.scores:
        for own in score.relations:
            by_name.setdefault(own.name, {}).update({} if own.reason else {score.name: own})
    # A probe that is at chance overall would order them by luck, and `uses` is on another scale.
    telling = {"knows", *(name for name in ("notices", "truth") if card[name].holds)}

    def lowest(name: str) -> float:
        return min((by_name[name][score].observed for score in telling & set(by_name[name])), default=np.inf)

    return {name: by_name[name] for name in sorted(by_name, key=lowest)}


def facts(card: Scorecard) -> pd.DataFrame:
    """The facts that the model gets wrong, the worst first. Then such negations, and then all the rest."""
    rows = card.queries
    is_judged = rows["kind"] != "habit"  # a habit has a usual ending, and no right one
    is_mistake = is_judged & (rows["knows"] <= 0)
    grades = np.select([is_mistake, is_judged], ["wrong", "right"], "")
    order = np.lexsort([rows["knows"], rows["kind"] != "fact", ~is_judged, ~is_mistake])
    return rows.assign(outcome=grades).iloc[order]


def fact_listing(label: str, rows: pd.DataFrame) -> dict[str, Any]:
    shown = rows[list(FACT_TITLES)].dropna(axis="columns", how="all").rename(columns=FACT_TITLES)
    return Table(label, "", shown, filters=["Relation", "Kind", "The model is"]).listing


def query_listing(view: RunView, most: int) -> dict[str, Any]:
    """With the negations and habits. They are sorted, since a large run has its probed queries first."""
    queries = view.run.queries.set_index("id").sort_index(key=_in_counting_order)
    if view.subject.domains:
        queries = queries[queries["domain"].isin(view.subject.domains)]
    total = len(queries)
    found = ((lead.claim.name, lead.evidence) for lead in view.model.leads)
    rankings = {claim: evidence.worst for claim, evidence in found if evidence is not None and evidence.worst}
    if total > most:
        queries = queries[_kept(queries.index, list(rankings.values()), most)]

    by_layer = view.run.table.pivot(index="query_id", columns="layer", values=_CURVES).loc[queries.index]
    texts = queries.reset_index()[["id", "category", "domain", "prompt"]].rename(columns=str.capitalize)
    rows = texts.loc[:, (texts != "").any()].join(_figures(by_layer))
    curves = np.stack([by_layer[name].to_numpy(float) for name in _CURVES], 1)  # (queries, curves, L + 1)
    curves[:, _CURVES.index("eta")] = np.log(by_layer["eta"].to_numpy(float))  # a ratio has no upper bound
    thousandths = np.nan_to_num(np.clip(np.round(curves * 1000), -32767, 32767), nan=_NULL).astype("<i2")
    return Table(view.label, "", rows, filters=["Category", "Domain"]).listing | {
        "total": total,
        "kept": "each claim's worst and an even sample",
        "rankings": {claim: _ranking(ranking, queries.index) for claim, ranking in rankings.items()},
        "queries": [
            {name: printable(query[name]) for name in ("correct", "incorrect", "group", "source")}
            | {"pieces": pieces(query)}
            for query in queries.to_dict("records")
        ],
        "layers": curves.shape[2] - 1,
        "curveNames": _CURVES,
        "curves": base64.b64encode(thousandths.tobytes()).decode(),
    }


def _in_counting_order(ids: pd.Index) -> pd.Index:
    return ids.str.replace(r"\d+", lambda digits: digits[0].zfill(12), regex=True)


def _kept(ids: pd.Index, rankings: Sequence[Ranking], most: int) -> np.ndarray:
    """A mask of each claim's worst queries, and an even sample of the rest."""
    per_claim = min(_WORST_KEPT, most // max(len(rankings), 1))
    is_kept = ids.isin([name for ranking in rankings for name in ranking.ids[:per_claim]])
    rest = np.flatnonzero(~is_kept)
    is_kept[rest[np.linspace(0, len(rest) - 1, most - is_kept.sum(), dtype=int)]] = True
    return is_kept


def _ranking(ranking: Ranking, ids: pd.Index) -> dict[str, Any]:
    rows = ids.get_indexer(ranking.ids)
    values = rounded(pd.Series(ranking.values, ranking.ids).reindex(ids).to_numpy(float))
    return {"title": ranking.title, "rule": ranking.rule, "values": values, "order": rows[rows >= 0].tolist()}


def _figures(by_layer: pd.DataFrame) -> pd.DataFrame:
    """Over the layers from 1. A column with no figure, such as α's without keywords, is left out."""
    later = by_layer.drop(columns=0, level="layer").astype(float)
    figures = {
        "lowest τ": later["tau"].min(axis=1),
        "lowest cosine": later["displacement_cosine"].min(axis=1),
        "mean η": later["eta"].mean(axis=1),
        "κ before, at L": later["kappa_query"].iloc[:, -1],
        "κ+ at L": later["kappa_correct"].iloc[:, -1],
        "lowest κ−": later["kappa_incorrect"].min(axis=1),
        "α+ − α−": (later["alpha_correct"] - later["alpha_incorrect"]).mean(axis=1),
    }
    return pd.DataFrame(figures).dropna(axis="columns", how="all").reset_index(drop=True)


def pieces(query: dict[str, Any]) -> list[list[Piece]]:
    """What the two passes share, and then each answer. A piece is a token, unless tokens split characters."""
    fork, right, wrong = int(query["fork"]), query["correct_tokens"], query["incorrect_tokens"]
    if _PART_OF_A_CHARACTER.search("".join([*right, *wrong])):
        parts = [[(query["prompt"], "")], [(query["correct"], "right")], [(query["incorrect"], "wrong")]]
    else:
        roles = {int(at): kind for kind in ("surface", "deep") for at in query[f"{kind}_positions"]}
        parts = [
            [(token, roles.get(index, "")) for index, token in enumerate(right[:fork])],
            [(token, "right") for token in right[fork:]],
            [(token, "wrong") for token in wrong[fork:]],
        ]
    return [[(printable(text), role) for text, role in part] for part in parts]
