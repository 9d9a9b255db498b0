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
from ..model.placement import choose_device
from ..model.sites import Job
from ..scorecard.card import Scorecard
from ..scorecard.scoring import STATES_A_QUERY, ScoreReader
from ..scorecard.statements import chosen_queries
from ..settings import Settings
from ..storage.record import FORMAT_VERSION
from ..storage.run import Run
from ..text.wording import warn_of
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
    settings = Settings.from_keywords(options | {"scorecard": True})
    loaded = load_queries(EVERYDAY if queries is None else queries, columns=columns, twin=twin)
    run, untrained = measure_with(model, loaded, settings, tokenizer, edit, defer_probes=True), None
    if controls and not settings.untrained:
        # The edit keeps its name, even if its function counts its calls.
        settings = replace(settings, untrained=True, edit=run.record.settings.edit)
        untrained = measure_with(model, loaded, settings, tokenizer, edit, defer_probes=True)
    warn_of(run.record.warnings)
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
    measuring = _Measuring(source, queries, with_edit(settings, edit), tokenizer)
    measuring.read(edit, with_uses=with_uses)
    return measuring.run(defer_probes=defer_probes)


class _Measuring:
    """A run in the making: what is known without the weights, what is `read` with them, then the `run`."""

    def __init__(self, source: Any, queries: Sequence[Query], settings: Settings, tokenizer: Any) -> None:
        choose_device(settings.device)
        self.given, self.timings, self._clock = queries, dict[str, float](), time.perf_counter()
        self.checkpoint = checkpoint = open_checkpoint(source, settings, tokenizer)
        self.settings = checkpoint.settings
        self.encodings, self.left_out = encode_all(
            queries, checkpoint.tokenizer, self.settings, checkpoint.context_length
        )
        checkpoint.check_tokens(self.encodings)
        self.probed = probes.probed_queries([encoding.query for encoding in self.encodings])
        scored = chosen_queries(self.encodings) if self.settings.scorecard else []
        checkpoint.reserve_states(2 * len(self.probed) + STATES_A_QUERY * len(scored))
        self._end_stage("tokens")

    def read(self, edit: Edit | None, *, with_uses: bool) -> None:
        checkpoint, encodings, settings = self.checkpoint, self.encodings, self.settings
        with load_model(checkpoint) as model:
            self.model, self.parameters = model, checkpoint.count_parameters()
            self._end_stage("loading")
            editor = Editor(edit, model)
            drift_rows = _drift_rows(encodings) if model.is_narrow else []
            exact = _in_float32(model, editor, [encodings[row] for row in drift_rows])
            self.measurer = Measurer(model, editor, encodings, [query.id for query in self.probed])
            self.scorer = ScoreReader(model, editor, encodings) if settings.scorecard else None
            jobs: list[Job] = [self.measurer, self.scorer] if self.scorer else [self.measurer]
            model.run(*jobs, label=checkpoint.location.name + (" (untrained)" if settings.untrained else ""))
            self._end_stage("capture")
            self.self_check: dict[str, Any] = asdict(model.check) | {"batch_tokens": model.budget.tokens}
            if self.scorer and with_uses:
                self.scorer.intervene()
                self._end_stage("interventions")
            self.hardware = provenance.hardware(model.device)
        self.drift = _drift(exact, self.measurer.measured, drift_rows)
        self._end_stage("loading")

    def run(self, *, defer_probes: bool) -> Run:
        measured, states, record = self.measurer.measured, self.measurer.states, self._record()
        if self.scorer:
            record["scorecard"] = self.scorer.record(measured["z_query"])
            self._end_stage("scores")
        if self.settings.chat and (date := template_date(self.checkpoint.tokenizer)):
            record["chat_date"] = date
        if defer_probes:
            record["probes_deferred"] = True
        probe_tables = probes.probe_tables(states, [] if defer_probes else self.probed)
        self._end_stage("probes")
        rows = query_table(self.encodings, self.checkpoint.tokenizer)
        return Run(record, measurement_table(rows, measured), rows, *probe_tables, list(states))

    def _end_stage(self, stage: str) -> None:
        start, self._clock = self._clock, time.perf_counter()
        self.timings[stage] = round(self.timings.get(stage, 0) + self._clock - start, 3)

    def _record(self) -> Any:  # as JSON, which `Run` checks and makes a RunRecord
        checkpoint, settings, model, given = self.checkpoint, self.settings, self.model, self.given
        identity = asdict(checkpoint.identity) | {"quantization": model.quantization} | checkpoint.facts
        size = {"parameters": self.parameters, "layers": model.layers, "width": model.width}
        method = settings.method | ({"dtype": "quantized"} if model.quantization else {})
        return {
            "format_version": FORMAT_VERSION,
            "model": identity | size | {"family": checkpoint.config.model_type},
            "settings": asdict(settings) | method,
            "precision": model.precision,
            "queries": {"hash": hash_queries(given), "given": len(given), "measured": len(self.encodings)},
            "left_out": [{"id": name, "reason": reason} for name, reason in self.left_out.items()],
            "probed": [query.id for query in self.probed],
            "self_check": self.self_check,
            "drift_from_float32": self.drift,
            "streamed": model.is_streamed,
            "versions": provenance.versions(),
            "hardware": self.hardware,
            "timings": self.timings,
            "query_warnings": list(getattr(given, "notes", ())),
            "warnings": [*checkpoint.warnings, *self._precision_warnings()],
            "notes": [*checkpoint.notes, *self._notes()],
        }

    def _precision_warnings(self) -> Iterator[str]:
        precision = self.model.precision
        if drift := self.drift:
            largest = {
                symbol: max(gap for name, gap in drift["largest"].items() if name.startswith(prefix))
                for symbol, prefix in (("κ", "kappa"), ("τ", "tau"), ("η", "eta"), ("α", "alpha"))
            }
            figures = ", ".join(f"{symbol} {gap:.2g}" for symbol, gap in largest.items())
            yield f"{precision} drifts from float32 by up to: {figures} (on {drift['queries']} queries)."
        if self.model.quantization:
            yield f"The checkpoint is quantized, and ran in its own precision: {precision}."

    def _notes(self) -> Iterator[str]:
        if self.left_out:
            named = some_of([f"{name} ({reason})" for name, reason in self.left_out.items()], 3)
            yield f"{len(self.left_out)} of {len(self.given)} queries were left out: {named}."
        if rejected := self.self_check["rejected"]:
            reasons = "; ".join(f"{method}: {reason}" for method, reason in rejected.items())
            yield f"The fast path was ruled out, so {self.self_check['method']} passes were used ({reasons})."
        keyworded = [one for one in self.encodings if one.query.deep_keywords and one.query.surface_keywords]
        if missed := [one.query.id for one in keyworded if not (one.deep and one.surface)]:
            yield f"α is null for {len(missed)} queries whose keywords were not found: {some_of(missed)}."
        if len(missed) < len(keyworded) and np.isnan(self.measurer.measured["alpha_correct"]).all():
            yield "α is null throughout: the model gave no attention weights on the keywords."
        if self.model.is_streamed:
            yield "Some blocks did not fit in memory, and were streamed."
        yield from probes.sample_notes([encoding.query for encoding in self.encodings], self.probed)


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


def _drift(exact: Measured, measured: Measured, rows: list[int]) -> dict[str, Any] | None:
    gaps = {name: float(np.nan_to_num(abs(measured[name][rows] - exact[name])).max()) for name in exact}
    return {"queries": len(rows), "largest": gaps} if rows else None
