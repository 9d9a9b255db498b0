"""From a model and queries to a run. The five measurements and the scorecard share the same passes."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..data.chat import template_date
from ..data.query import Query, hash_queries
from ..data.readers import load_queries
from ..data.sources import EVERYDAY
from ..data.tokens import Encoding, encode_all
from ..errors import some_of
from ..model import provenance
from ..model.checkpoint import open_checkpoint
from ..model.edits import Edit, Editor, with_edit
from ..model.model import Model, load_model
from ..model.sites import Job
from ..scorecard.card import Scorecard
from ..scorecard.scoring import STATES_A_QUERY, ScoreReader
from ..scorecard.statements import chosen_queries
from ..settings import Settings
from ..storage.record import FORMAT_VERSION
from ..storage.run import Run
from ..text.wording import warn_of
from . import probes
from .measurements import Measurer

_DRIFT_SAMPLE = 16


def measure(
    model: Any,
    queries: Any = None,
    *,
    tokenizer: Any = None,
    columns: Mapping[str, str] | None = None,
    twin: bool = False,
    edit: Edit | None = None,
    **options: Any,
) -> Run:
    """Take the five measurements at every layer.

    `model` is an alias, Hub id, `id@revision` or folder, or else a loaded model, which needs `tokenizer` and
    is left as it was found. `queries`, `columns` and `twin` are as for `load_queries`. `edit` changes states
    as the model runs. The `options` are the command line's: `device`, `dtype`, `max_memory`, `batch_tokens`,
    `suffix`, `chat`, `single_token`, `paper_literal`, `trust_remote_code`, `scorecard` and `untrained`,
    which measures the same architecture with seeded random weights.
    """
    settings = Settings.from_keywords(options)
    source = EVERYDAY if settings.scorecard and queries is None else queries
    run = measure_with(model, load_queries(source, columns=columns, twin=twin), settings, tokenizer, edit)
    warn_of(run.record.warnings)
    return run


def score(
    model: Any,
    queries: Any = None,
    *,
    tokenizer: Any = None,
    controls: bool = False,
    columns: Mapping[str, str] | None = None,
    twin: bool = False,
    edit: Edit | None = None,
    **options: Any,
) -> Scorecard:
    """Does the model know facts, notice a wrong answer, tell truth from surprise, and use that?

    `queries` defaults to bundled:everyday. `controls` also scores an untrained copy of the model, to stand
    beside each score. The other arguments are those of `measure`, and the card's `run` is its result.
    """
    # The edit is named once, in case its function counts its calls.
    settings = with_edit(Settings.from_keywords(options | {"scorecard": True}), edit)
    loaded = load_queries(EVERYDAY if queries is None else queries, columns=columns, twin=twin)
    runs = [measure_with(model, loaded, settings, tokenizer, edit, defer_probes=True)]
    if controls and not settings.untrained:
        settings = replace(settings, untrained=True)
        runs.append(measure_with(model, loaded, settings, tokenizer, edit, defer_probes=True))
    card = Scorecard.of(*runs)
    assert card is not None
    warn_of(card.run.record.warnings)
    return card


def measure_with(
    source: Any,
    queries: Sequence[Query],
    settings: Settings,
    tokenizer: Any = None,
    edit: Edit | None = None,
    *,
    defer_probes: bool = False,
    with_uses: bool = True,
) -> Run:
    """With `defer_probes`, the run fits the probes of each layer and domain when they are first asked for."""
    settings, clock = with_edit(settings, edit), _Clock()
    checkpoint = open_checkpoint(source, settings, tokenizer)
    encodings, left_out = encode_all(queries, checkpoint.tokenizer, settings, checkpoint.context_length)
    checkpoint.check_tokens(encodings)
    measurable = [encoding.query for encoding in encodings]
    probed = probes.probed_queries(measurable)
    scored = chosen_queries(measurable) if settings.scorecard else []
    checkpoint.reserve_states(2 * len(probed) + STATES_A_QUERY * len(scored))
    clock.end("tokens")

    with load_model(checkpoint) as model:
        checkpoint.facts["parameters"] = checkpoint.count_parameters()
        clock.end("loading")
        editor = Editor(edit, model)
        exact = _sample_in_float32(model, editor, encodings) if model.is_narrow else None
        measurer = Measurer(model, editor, encodings, [query.id for query in probed])
        scorer = ScoreReader(model, editor, encodings) if settings.scorecard else None
        jobs: list[Job] = [measurer, scorer] if scorer else [measurer]
        model.run(*jobs, label=checkpoint.location.name + (" (untrained)" if settings.untrained else ""))
        clock.end("capture")
        record = _record(queries, left_out, measurer, _drift(measurer, exact) if exact else None)
        if scorer and with_uses:
            scorer.intervene()
            clock.end("interventions")
    clock.end("loading")

    if scorer:
        record["scorecard"] = scorer.record(measurer.measured["z_query"])
        clock.end("scores")
    record["notes"] += probes.sample_notes(measurable, probed)
    if defer_probes:
        record["probes_deferred"] = True
    probe_tables = probes.probe_tables(measurer.states, [] if defer_probes else probed)
    clock.end("probes")
    record["timings"] = clock.timings
    return Run(record, *measurer.tables(), *probe_tables, list(measurer.states))


class _Clock:
    def __init__(self) -> None:
        self.timings: dict[str, float] = {}
        self._now = time.perf_counter()

    def end(self, stage: str) -> None:
        start, self._now = self._now, time.perf_counter()
        self.timings[stage] = round(self.timings.get(stage, 0) + self._now - start, 3)


def _sample_in_float32(model: Model, editor: Editor, encodings: Sequence[Encoding]) -> Measurer:
    """Queries of every length, the longest among them."""
    by_length = sorted(encodings, key=lambda encoding: (-encoding.length, encoding.query.id))
    stride = math.ceil(len(encodings) / _DRIFT_SAMPLE)
    wide = model.in_float32()
    measurer = Measurer(wide, editor, by_length[::stride])
    wide.run(measurer, label="float32 sample")
    return measurer


def _drift(measurer: Measurer, exact: Measurer) -> dict[str, Any]:
    rows = [measurer.rows[name] for name in exact.rows]
    largest = {
        name: float(np.nan_to_num(abs(measurer.measured[name][rows] - values)).max())
        for name, values in exact.measured.items()
    }
    return {"queries": len(rows), "largest": largest}


def _record(
    given: Sequence[Query], left_out: dict[str, str], measurer: Measurer, drift: dict[str, Any] | None
) -> Any:
    """As JSON, which `Run` checks and makes a RunRecord."""
    model, checkpoint, settings = measurer.model, measurer.model.checkpoint, measurer.model.settings
    method = settings.method | ({"dtype": "quantized"} if checkpoint.quantization else {})
    record = {
        "format_version": FORMAT_VERSION,
        "model": checkpoint.record | {"width": model.width},
        "settings": asdict(settings) | method,
        "precision": model.precision,
        "queries": {"hash": hash_queries(given), "given": len(given), "measured": len(measurer.rows)},
        "left_out": [{"id": name, "reason": reason} for name, reason in left_out.items()],
        "probed": list(measurer.slots),
        "self_check": asdict(model.check) | {"batch_tokens": model.budget.tokens},
        "drift_from_float32": drift,
        "streamed": model.is_streamed,
        "versions": provenance.versions(),
        "hardware": provenance.hardware(model.device),
        "query_warnings": list(getattr(given, "notes", ())),
        "warnings": [*checkpoint.warnings, *_precision_warnings(model, drift)],
        "notes": [*checkpoint.notes, *_notes(given, left_out, measurer)],
    }
    if settings.chat and (date := template_date(checkpoint.tokenizer)):
        record["chat_date"] = date
    return record


def _precision_warnings(model: Model, drift: dict[str, Any] | None) -> Iterator[str]:
    if drift:
        figures = []
        for symbol, prefix in (("κ", "kappa"), ("τ", "tau"), ("η", "eta"), ("α", "alpha")):
            largest = max(gap for name, gap in drift["largest"].items() if name.startswith(prefix))
            figures.append(f"{symbol} {largest:.2g}")
        sample = f"on {drift['queries']} queries"
        yield f"{model.precision} drifts from float32 by up to: {', '.join(figures)} ({sample})."
    if model.checkpoint.quantization:
        yield f"The checkpoint is quantized, and ran in its own precision: {model.precision}."


def _notes(given: Sequence[Query], left_out: dict[str, str], measurer: Measurer) -> Iterator[str]:
    model, encodings = measurer.model, measurer.encodings
    if left_out:
        named = some_of([f"{name} ({reason})" for name, reason in left_out.items()], 3)
        yield f"{len(left_out)} of {len(given)} queries were left out: {named}."
    if reasons := "; ".join(f"{method}: {reason}" for method, reason in model.check.rejected.items()):
        yield f"The fast path was ruled out, so {model.check.method} passes were used ({reasons})."
    keyworded = [one for one in encodings if one.query.deep_keywords and one.query.surface_keywords]
    if missed := [one.query.id for one in keyworded if not (one.deep and one.surface)]:
        yield f"α is null for {len(missed)} queries whose keywords were not found: {some_of(missed)}."
    if len(missed) < len(keyworded) and np.isnan(measurer.measured["alpha_correct"]).all():
        yield "α is null throughout: the model gave no attention weights on the keywords."
    if model.is_streamed:
        yield "Some blocks did not fit in memory, and were streamed."
