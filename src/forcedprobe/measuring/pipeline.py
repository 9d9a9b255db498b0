"""From a model and queries to a run. The five measurements and the scorecard share the same passes."""

import math
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ..data.bundled import EVERYDAY
from ..data.chat import template_date
from ..data.query import Query, hash_queries
from ..data.readers import load_queries
from ..data.tokens import Encoding, encode_all
from ..errors import some_of
from ..model import provenance
from ..model.checkpoint import Checkpoint, open_checkpoint
from ..model.edits import Edit, Editor, with_edit
from ..model.model import Model
from ..model.placement import choose_device
from ..model.sites import Job
from ..scorecard.card import Scorecard
from ..scorecard.scoring import STATES_A_QUERY, Scorer
from ..scorecard.statements import chosen_queries
from ..settings import Settings
from ..storage import record as saved
from ..storage.run import Run
from . import probes
from .measurements import Measured, Measurer, measurement_table, query_table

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
    settings = Settings.from_keywords(**options)
    source = EVERYDAY if settings.scorecard and queries is None else queries
    run = measure_with(model, load_queries(source, columns=columns, twin=twin), settings, tokenizer, edit)
    for warning in run.record.warnings:
        warnings.warn(warning, stacklevel=2)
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
    settings = Settings.from_keywords(**options | {"scorecard": True})
    loaded = load_queries(EVERYDAY if queries is None else queries, columns=columns, twin=twin)
    run, untrained = measure_with(model, loaded, settings, tokenizer, edit, defer_probes=True), None
    if controls and not settings.untrained:
        # The edit keeps its name, even if its function counts its calls.
        settings = replace(settings, untrained=True, edit=run.record.settings.edit)
        untrained = measure_with(model, loaded, settings, tokenizer, edit, defer_probes=True)
    for warning in run.record.warnings:
        warnings.warn(warning, stacklevel=2)
    card = Scorecard.of(run, untrained)
    assert card is not None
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
    settings, timings = with_edit(settings, edit), dict[str, float]()
    choose_device(settings.device)
    with _timed(timings, "tokens"):
        plan = _planned(open_checkpoint(source, settings, tokenizer), queries, edit)
    readings = _read(plan, timings, with_uses=with_uses)
    with _timed(timings, "probes"):
        probe_tables = probes.probe_tables(readings.states, [] if defer_probes else plan.probed)
    record, rows = _record(plan, readings, timings), query_table(plan.encodings, plan.checkpoint.tokenizer)
    if defer_probes:
        record = record.changed(probes_deferred=True)
    return Run(record, measurement_table(rows, readings.measured), rows, *probe_tables, list(readings.states))


@dataclass(frozen=True)
class _Plan:
    """What will be measured, as far as that is known before the weights are read."""

    checkpoint: Checkpoint
    edit: Edit | None
    given: Sequence[Query]
    encodings: Sequence[Encoding]
    left_out: Mapping[str, str]  # the reason, by id
    probed: Sequence[Query]


def _planned(checkpoint: Checkpoint, queries: Sequence[Query], edit: Edit | None) -> _Plan:
    settings = checkpoint.settings
    encodings, left_out = encode_all(queries, checkpoint.tokenizer, settings, checkpoint.context_length)
    checkpoint.check_tokens(encodings)
    probed = probes.probed_queries([encoding.query for encoding in encodings])
    scored = chosen_queries(encodings) if settings.scorecard else []
    checkpoint.reserve_states(2 * len(probed) + STATES_A_QUERY * len(scored))
    return _Plan(checkpoint, edit, queries, encodings, left_out, probed)


@dataclass(frozen=True)
class _Readings:
    """All that needed the model's weights."""

    model: Model  # closed by now
    parameters: int
    measured: Measured
    states: np.ndarray
    scorer: Scorer | None
    self_check: saved.SelfCheckRecord
    drift: saved.Float32Drift | None
    hardware: saved.Hardware


def _read(plan: _Plan, timings: dict[str, float], *, with_uses: bool) -> _Readings:
    checkpoint, encodings, settings = plan.checkpoint, plan.encodings, plan.checkpoint.settings
    with ExitStack() as stack:
        with _timed(timings, "loading"):
            model = stack.enter_context(checkpoint.load())
            parameters = checkpoint.count_parameters()
        with _timed(timings, "capture"):
            editor = Editor(plan.edit, model)
            drift_rows = _drift_rows(encodings) if model.is_narrow else []
            exact = _in_float32(model, editor, [encodings[row] for row in drift_rows])
            measurer = Measurer(model, editor, encodings, [query.id for query in plan.probed])
            scorer = Scorer(model, editor, encodings) if settings.scorecard else None
            jobs: list[Job] = [measurer, scorer] if scorer else [measurer]
            model.run(*jobs, label=checkpoint.location.name + (" (untrained)" if settings.untrained else ""))
        check = saved.SelfCheckRecord(**asdict(model.check), batch_tokens=model.budget.tokens)
        if scorer and with_uses:
            with _timed(timings, "interventions"):
                scorer.intervene()
        hardware = saved.Hardware(**provenance.hardware(model.device))
    drift = _drift(exact, measurer.measured, drift_rows)
    return _Readings(model, parameters, measurer.measured, measurer.states, scorer, check, drift, hardware)


def _record(plan: _Plan, readings: _Readings, timings: dict[str, float]) -> saved.RunRecord:
    checkpoint, settings, model = plan.checkpoint, plan.checkpoint.settings, readings.model
    optional: dict[str, Any] = {}
    if readings.scorer:
        with _timed(timings, "scores"):
            optional["scorecard"] = readings.scorer.record(readings.measured["z_query"])
    if settings.chat and (date := template_date(checkpoint.tokenizer)):
        optional["chat_date"] = date
    method = settings.method | ({"dtype": "quantized"} if model.quantization else {})
    return saved.RunRecord(
        format_version=saved.FORMAT_VERSION,
        model=saved.ModelRecord(
            **asdict(replace(checkpoint.identity, quantization=model.quantization)) | checkpoint.facts,
            family=checkpoint.config.model_type,
            parameters=readings.parameters,
            layers=model.layers,
            width=model.width,
        ),
        settings=saved.SettingsRecord.model_validate(asdict(settings) | method),
        precision=model.precision,
        queries=saved.QueriesRecord(
            hash=hash_queries(plan.given), given=len(plan.given), measured=len(plan.encodings)
        ),
        left_out=[saved.LeftOutQuery(id=name, reason=reason) for name, reason in plan.left_out.items()],
        probed=[query.id for query in plan.probed],
        self_check=readings.self_check,
        drift_from_float32=readings.drift,
        streamed=model.is_streamed,
        versions=provenance.versions(),
        hardware=readings.hardware,
        timings=timings,
        query_warnings=list(getattr(plan.given, "notes", ())),
        warnings=[*checkpoint.warnings, *_precision_warnings(readings)],
        notes=[*checkpoint.notes, *_notes(plan, readings)],
        **optional,
    )


@contextmanager
def _timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = round(time.perf_counter() - start, 3)


def _drift_rows(encodings: Sequence[Encoding]) -> list[int]:
    """Queries of every length, the longest among them."""
    order = sorted(range(len(encodings)), key=lambda row: (-encodings[row].length, encodings[row].query.id))
    stride = math.ceil(len(order) / _DRIFT_SAMPLE)
    return order[::stride]


def _in_float32(model: Model, editor: Editor, sample: Sequence[Encoding]) -> Measured:
    if not sample:
        return {}
    wide = model.in_float32()
    measurer = Measurer(wide, editor, sample)
    wide.run(measurer, label="float32 sample")
    return measurer.measured


def _drift(exact: Measured, measured: Measured, rows: list[int]) -> saved.Float32Drift | None:
    gaps = {name: float(np.nan_to_num(abs(measured[name][rows] - exact[name])).max()) for name in exact}
    return saved.Float32Drift(queries=len(rows), largest=gaps) if rows else None


def _precision_warnings(readings: _Readings) -> Iterator[str]:
    precision = readings.model.precision
    if drift := readings.drift:
        largest = {
            symbol: max(gap for name, gap in drift.largest.items() if name.startswith(prefix))
            for symbol, prefix in (("κ", "kappa"), ("τ", "tau"), ("η", "eta"), ("α", "alpha"))
        }
        figures = ", ".join(f"{symbol} {gap:.2g}" for symbol, gap in largest.items())
        yield f"{precision} drifts from float32 by up to: {figures} (on {drift.queries} queries)."
    if readings.model.quantization:
        yield f"The checkpoint is quantized, and ran in its own precision: {precision}."


def _notes(plan: _Plan, readings: _Readings) -> Iterator[str]:
    if plan.left_out:
        named = some_of([f"{name} ({reason})" for name, reason in plan.left_out.items()], 3)
        yield f"{len(plan.left_out)} of {len(plan.given)} queries were left out: {named}."
    if rejected := readings.self_check.rejected:
        reasons = "; ".join(f"{method}: {reason}" for method, reason in rejected.items())
        yield f"The fast path was ruled out, so {readings.self_check.method} passes were used ({reasons})."
    keyworded = [each for each in plan.encodings if each.query.deep_keywords and each.query.surface_keywords]
    if unmatched := [encoding.query.id for encoding in keyworded if not (encoding.deep and encoding.surface)]:
        yield f"α is null for {len(unmatched)} queries whose keywords were not found: {some_of(unmatched)}."
    if len(unmatched) < len(keyworded) and np.isnan(readings.measured["alpha_correct"]).all():
        yield "α is null throughout: the model gave no attention weights on the keywords."
    if readings.model.is_streamed:
        yield "Some blocks did not fit in memory, and were streamed."
    yield from probes.sample_notes([encoding.query for encoding in plan.encodings], plan.probed)
