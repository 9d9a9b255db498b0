"""From a model and queries to the parts that write a signal."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..data.query import Query, hash_queries
from ..data.readers import load_queries
from ..data.sources import EVERYDAY
from ..errors import ForcedProbeError
from ..model import provenance
from ..model.checkpoint import open_checkpoint
from ..model.edits import Edit, Editor, with_edit
from ..model.model import Model, load_model
from ..scorecard.pairs import PairContrast, Pairs, mean_signal
from ..scorecard.score import Figure
from ..settings import Settings
from ..stats.intervals import ratio_interval, student_interval, widest
from ..storage.formats import typed
from ..storage.naming import label_of
from ..text.terminal import progress
from ..text.wording import warn_of
from . import PAIRS, TARGETS
from .patching import Part, Patcher, PatchPlan, Ranked
from .records import Half, SearchRecord, Signal
from .results import FORMAT_VERSION, Attribution
from .signals import FEWEST_GROUPS, Commitment, Readout, TruthDirection, split_pairs

_HEAD_COUNTS, _MLP_COUNTS = (1, 3, 5, 10, 20, 50), (1, 3)
_PATCHED_ALONE = 5
_DRIFT_PAIRS = 8
_THIRDS = ("early", "middle", "late")


def locate(
    model: Any,
    queries: Any = None,
    *,
    target: str = "truth",
    layer: int | None = None,
    pairs: int = PAIRS,
    controls: bool = True,
    tokenizer: Any = None,
    columns: Mapping[str, str] | None = None,
    twin: bool = False,
    edit: Edit | None = None,
    **options: Any,
) -> Attribution:
    """Which heads and MLPs write the truth signal, or suppress the right answer after a wrong one?

    `target` is "truth" or "suppression", and `layer` is where it is read: by default, where it is clearest.
    Parts are ranked on `pairs` pairs of twins from half of the relations, and patched on as many from the
    rest. `controls` adds an untrained copy. `queries` defaults to bundled:everyday. The other arguments are
    those of `measure`.
    """
    settings = Settings.from_keywords(options)
    loaded = load_queries(EVERYDAY if queries is None else queries, columns=columns, twin=twin)
    found = locate_with(model, loaded, settings, Search(target, layer, pairs, controls), tokenizer, edit)
    warn_of(found.record.warnings)
    return found


@dataclass(frozen=True)
class Search:
    target: str = "truth"
    layer: int | None = None
    pairs: int = PAIRS
    controls: bool = True

    def __post_init__(self) -> None:
        if self.target not in TARGETS:
            raise ForcedProbeError(f"The target is 'truth' or 'suppression', not {self.target!r}.")
        if self.layer is not None and not (isinstance(self.layer, Integral) and self.layer >= 1):
            raise ForcedProbeError(f"`layer` is a block's number, counted from 1, not {self.layer!r}.")
        if not (isinstance(self.pairs, Integral) and self.pairs >= 3):
            raise ForcedProbeError(f"`pairs` must be a whole number of at least 3, not {self.pairs!r}.")


def locate_with(
    source: Any,
    queries: Sequence[Query],
    settings: Settings,
    search: Search,
    tokenizer: Any = None,
    edit: Edit | None = None,
) -> Attribution:
    if settings.paper_literal:
        raise ForcedProbeError("The paper has no method for locating parts. Leave out --paper-literal.")
    settings, started = with_edit(settings, edit), time.perf_counter()
    checkpoint = open_checkpoint(source, settings, tokenizer)
    depth = checkpoint.text_config.num_hidden_layers
    if search.layer and search.layer > depth:
        raise ForcedProbeError(f"`layer` is {search.layer}, and this model's blocks are 1 to {depth}.")
    ranking, held_out = split_pairs(queries, checkpoint, search.target, search.pairs)
    encodings = [statement.encoding for half in (ranking, held_out) for statement in half.statements[::2]]
    checkpoint.check_tokens(encodings)
    # Each statement's state and its parts' outputs and slopes, and the keys and values of each prompt.
    checkpoint.reserve_states(10 * len(ranking.statements) + sum(encoding.length for encoding in encodings))

    with load_model(checkpoint) as model:
        signals, layer = _signals(model, edit, ranking, held_out, search, is_control=False)
    if search.controls and not settings.untrained:
        copy = open_checkpoint(source, replace(settings, untrained=True), tokenizer)
        copy.reserved_bytes = checkpoint.reserved_bytes
        with load_model(copy) as untrained:
            controls, _ = _signals(untrained, edit, ranking, held_out, replace(search, layer=layer), True)
        signals = [
            replace(signal, untrained=control) for signal, control in zip(signals, controls, strict=True)
        ]

    if checkpoint.quantization:
        checkpoint.warn(f"The checkpoint is quantized, and ran in its own precision: {model.precision}.")
    record = {
        "format_version": FORMAT_VERSION,
        "label": label_of(checkpoint.identity.name, settings.method),
        "model": checkpoint.record,
        "settings": settings.method,
        "precision": model.precision,
        "target": search.target,
        "layer": int(layer),
        "queries": {"hash": hash_queries(queries), "given": len(queries)},
        "ranked_on": _described(ranking),
        "patched_on": _described(held_out),
        "warnings": checkpoint.warnings,
        "notes": [*getattr(queries, "notes", ()), *checkpoint.notes],
        "versions": provenance.versions(),
        "hardware": provenance.hardware(model.device),
        "seconds": round(time.perf_counter() - started, 1),
    }
    return Attribution(typed(SearchRecord, record, "The search"), tuple(signals))


def rank(model: Model, editor: Editor, pairs: Pairs, search: Search) -> tuple[Readout, list[Ranked]]:
    patcher = Patcher(model, editor, pairs, search.layer or model.layers, resumable=False)
    given = pairs, patcher.states, search.layer
    readout = TruthDirection(*given) if search.target == "truth" else Commitment(model, *given)
    return readout, patcher.rankings(readout)


def _signals(
    model: Model, edit: Edit | None, ranking: Pairs, held_out: Pairs, search: Search, is_control: bool
) -> tuple[list[Signal], int]:
    editor = Editor(edit, model)
    readout, rankings = rank(model, editor, ranking, search)
    patcher = Patcher(model, editor, held_out, readout.layer, resumable=True)
    if model.is_narrow and not is_control:
        model.checkpoint.warn(_drift(model, editor, patcher, readout))
    if reason := patcher.cache.slow_because:
        model.checkpoint.notes.append(f"Each statement was run whole, which is slower: {reason}.")
    signals = [
        _confirmed(patcher, readout, contrast, ranked, model.layers, is_control)
        for contrast, ranked in zip(readout.contrasts, rankings, strict=True)
    ]
    return signals, readout.layer


def _drift(model: Model, editor: Editor, patcher: Patcher, readout: Readout) -> str:
    sample = Pairs(patcher.pairs.statements[: 4 * _DRIFT_PAIRS])
    wide = Patcher(model.in_float32(), editor, sample, readout.layer, resumable=False)
    drifts = []
    for contrast in readout.contrasts:
        exact, narrow = (source.signal(readout, contrast)[: len(sample)] for source in (wide, patcher))
        drifts.append(f"{contrast.name} {np.linalg.norm(narrow - exact) / np.linalg.norm(exact):.1%}")
    return f"{model.precision} drifts from float32 by: {', '.join(drifts)} (on {len(sample)} pairs of twins)."


def _confirmed(
    patcher: Patcher, readout: Readout, contrast: PairContrast, ranking: Ranked, depth: int, is_control: bool
) -> Signal:
    """Real patches on the held-out pairs. A control patches only its best heads, if it has the signal."""
    pairs, signal = patcher.pairs, patcher.signal(readout, contrast)
    groups, relations = pairs.column("group"), pairs.column("domain")
    size = mean_signal(signal, groups)
    kinds = {"facts": ~pairs.is_negated, "negations": pairs.is_negated}
    if any(len(set(groups[own])) < FEWEST_GROUPS for own in kinds.values()):
        kinds = {}

    within = [part for part in ranking if part.layer <= readout.layer]
    heads, mlps = ([part for part in within if part.part == kind] for kind in ("head", "mlp"))
    head_plans = _best_and_random(heads, _HEAD_COUNTS, len(pairs))
    mlp_plans, alone = _best_and_random(mlps, _MLP_COUNTS, len(pairs)), within[:_PATCHED_ALONE]
    for name, third in zip(_THIRDS, np.array_split(range(1, depth + 1), 3), strict=True):
        if band := frozenset(part for part in mlps if part.layer in third):
            mlp_plans.append((name, (band,) * len(pairs)))
    if is_control:
        head_plans = [plan for plan in head_plans if plan[0] == "best" and size.low > 0]
        mlp_plans, alone = [], []
    alone_plans = [(part, (frozenset([part]),) * len(pairs)) for part in alone]

    shares, distinct = {}, dict.fromkeys(plan for _, plan in (*head_plans, *mlp_plans, *alone_plans))
    with progress(contrast.name, len(distinct), "patch") as bar:
        for plan in distinct:
            lost = signal - patcher.patched(readout, contrast, plan)
            shares[plan] = share_of(lost, signal, groups, relations)
            bar.update()
    patches = [(name, len(plan[0]), *shares[plan]) for name, plan in head_plans]
    bands = [(name, len(plan[0]), _span(name, plan[0]), *shares[plan]) for name, plan in mlp_plans]
    return Signal(
        contrast.name,
        size,
        {kind: mean_signal(signal[own], groups[own]) for kind, own in kinds.items()},
        _parts_table(ranking, {part: shares[plan] for part, plan in alone_plans}),
        pd.DataFrame(patches, columns=["chosen", "heads", "share", "low", "high"]),
        pd.DataFrame(bands, columns=["chosen", "mlps", "layers", "share", "low", "high"]),
    )


def _best_and_random(ranked: list[Part], counts: Sequence[int], pairs: int) -> list[tuple[str, PatchPlan]]:
    """Each pair draws its own random parts, so that the interval covers the luck of the draw."""
    random, unranked = np.random.default_rng(0), sorted(ranked)
    shuffles = [[unranked[at] for at in random.permutation(len(ranked))] for _ in range(pairs)]
    return [
        (name, tuple(frozenset(order[:count]) for order in orders))
        for name, orders in (("best", [ranked] * pairs), ("random", shuffles))
        for count in sorted({*counts, len(ranked)})
        if 0 < count <= len(ranked)
    ]


def share_of(lost: np.ndarray, signal: np.ndarray, groups: np.ndarray, relations: np.ndarray) -> Figure:
    """(G − G′) / 2G. The interval is unbounded unless G is clearly above 0.

    It is the wider of Fieller's interval by group and, since relations differ, Student's by relation.
    """
    twice = 2 * signal
    share = float(lost.sum() / twice.sum()) if twice.sum() else np.nan
    by_group = ratio_interval(lost, twice, groups, held_out=False)
    if by_group is None or mean_signal(signal, groups).low <= 0:
        return Figure(share, -np.inf, np.inf)
    intervals = [by_group]
    if len(set(relations)) > 1:
        intervals.append(student_interval(share, (lost - share * twice) / twice.sum(), relations))
    return Figure(share, *widest(share, intervals))


def _span(chosen: str, parts: frozenset[Part]) -> str:
    layers = sorted(part.layer for part in parts)
    if chosen == "random":
        return ""
    if len(layers) > 2 and layers[-1] - layers[0] == len(layers) - 1:
        return f"{layers[0]} to {layers[-1]}"
    return ", ".join(map(str, layers))


def _parts_table(ranking: Ranked, confirmed: dict[Part, Figure]) -> pd.DataFrame:
    unpatched = (np.nan,) * 3
    rows = [
        (*part, shares.sum(), shares[0], shares[1:].sum(), *confirmed.get(part, unpatched))
        for part, shares in ranking.items()
    ]
    columns = [*Part._fields, "estimate", "at_answer", "at_stop", "share", "low", "high"]
    return pd.DataFrame(rows, columns=columns).astype({"head": "Int64"})


def _described(pairs: Pairs) -> Half:
    relations = sorted(set(pairs.column("domain").tolist()))
    return Half(relations=relations, pairs=len(pairs), negated_pairs=int(pairs.is_negated.sum()))
