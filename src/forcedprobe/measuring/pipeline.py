"""From a model and queries to a run. The five measurements and the scorecard share the same passes."""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..data.bundled import EVERYDAY
from ..data.chat import template_date
from ..data.query import Query, hash_queries
from ..data.readers import load_queries
from ..data.tokens import Encoding, encode_all
from ..errors import some_of
from ..model import provenance
from ..model.checkpoint import open_checkpoint
from ..model.edits import Edit, Editor, with_edit
from ..model.model import Model
from ..model.placement import choose_device
from ..model.sites import Job
from ..scorecard.card import Scorecard
from ..scorecard.scoring import STATES_A_QUERY, Scorer
from ..scorecard.statements import chosen_queries
from ..settings import Settings
from ..storage.folders import FORMAT_VERSION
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
    device: str = "auto",
    dtype: str | None = None,
    max_memory: str | int | None = None,
    batch_tokens: int | None = None,
    suffix: str = "",
    chat: bool = False,
    single_token: bool = False,
    paper_literal: bool = False,
    trust_remote_code: bool = False,
    untrained: bool = False,
    scorecard: bool = False,
    edit: Edit | None = None,
) -> Run:
    """Take the five measurements at every layer.

    `model` is an alias, Hub id, `id@revision` or folder, or else a loaded model, which needs `tokenizer` and
    is left as it was found. `queries`, `columns` and `twin` are as for `load_queries`. `untrained` measures
    the same architecture with seeded random weights. `edit` changes states as the model runs. The other
    arguments are the command line's options.
    """
    settings = Settings.from_keywords(
        device=device,
        dtype=dtype,
        max_memory=max_memory,
        batch_tokens=batch_tokens,
        suffix=suffix,
        chat=chat,
        single_token=single_token,
        paper_literal=paper_literal,
        trust_remote_code=trust_remote_code,
        untrained=untrained,
        scorecard=scorecard,
    )
    source = EVERYDAY if scorecard and queries is None else queries
    run = measure_with(model, load_queries(source, columns=columns, twin=twin), settings, tokenizer, edit)
    for warning in run.info["warnings"]:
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
        settings = replace(settings, untrained=True, edit=run.info["settings"]["edit"])
        untrained = measure_with(model, loaded, settings, tokenizer, edit, defer_probes=True)
    for warning in run.info["warnings"]:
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
    settings = with_edit(settings, edit)
    choose_device(settings.device)
    timings: dict[str, float] = {}
    with _timed(timings, "tokens"):
        checkpoint = open_checkpoint(source, settings, tokenizer)
        encodings, left_out = encode_all(queries, checkpoint.tokenizer, settings, checkpoint.context_length)
    checkpoint.check_tokens(encodings)
    for warning in edit.warnings(encodings) if edit else ():
        checkpoint.warn(warning)
    measurable = [encoding.query for encoding in encodings]
    probed = probes.probed_queries(measurable)
    scored = chosen_queries(encodings) if settings.scorecard else []
    checkpoint.reserve_states(2 * len(probed) + STATES_A_QUERY * len(scored))
    label = checkpoint.location.name + (" (untrained)" if settings.untrained else "")

    with ExitStack() as stack:
        with _timed(timings, "loading"):
            model = stack.enter_context(checkpoint.load())
            parameters = checkpoint.count_parameters()
        with _timed(timings, "capture"):
            editor = Editor(edit, model)
            drift_rows = _drift_rows(encodings) if model.is_narrow else []
            exact = _in_float32(model, editor, [encodings[row] for row in drift_rows])
            measurer = Measurer(model, editor, encodings, [query.id for query in probed])
            scorer = Scorer(model, editor, encodings) if settings.scorecard else None
            jobs: list[Job] = [measurer, scorer] if scorer else [measurer]
            model.run(*jobs, label=label)
        self_check = asdict(model.check) | {"batch_tokens": model.budget.tokens}
        if scorer and with_uses:
            with _timed(timings, "interventions"):
                scorer.intervene()
        hardware = provenance.hardware(model.device)

    measured, states, quantization = measurer.measured, measurer.states, model.quantization
    with _timed(timings, "probes"):
        probe_tables = probes.probe_tables(states, [] if defer_probes else probed)

    info: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "model": {
            "name": checkpoint.location.name,
            "source": checkpoint.location.source,
            "revision": checkpoint.location.revision,
            "family": checkpoint.config.model_type,
            "parameters": parameters,
            "layers": model.layers,
            "width": model.width,
            "quantization": quantization,
        }
        | checkpoint.facts,
        "settings": asdict(settings) | settings.method | ({"dtype": "quantized"} if quantization else {}),
        "precision": model.precision,
        "queries": {"hash": hash_queries(queries), "given": len(queries), "measured": len(encodings)},
        "left_out": [{"id": name, "reason": reason} for name, reason in left_out.items()],
        "probed": [query.id for query in probed],
        "self_check": self_check,
        "drift_from_float32": _drift(exact, measured, drift_rows),
        "streamed": model.is_streamed,
        "versions": provenance.versions(),
        "hardware": hardware,
        "timings": timings,
    }
    if scorer:
        with _timed(timings, "scores"):
            info["scorecard"] = scorer.record(measured["z_query"])
    if defer_probes:
        info["probes_deferred"] = True
    if settings.chat and (date := template_date(checkpoint.tokenizer)):
        info["chat_date"] = date
    info["query_warnings"] = list(getattr(queries, "notes", ()))
    info["warnings"] = [*checkpoint.warnings, *_precision_warnings(info)]
    info["notes"] = [*checkpoint.notes, *_notes(info, encodings, measured)]
    info["notes"] += probes.sample_notes(measurable, probed)
    table = measurement_table(encodings, measured)
    return Run(info, table, query_table(encodings, checkpoint.tokenizer), *probe_tables, list(states))


@contextmanager
def _timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = round(time.perf_counter() - start, 3)


def _drift_rows(encodings: Sequence[Encoding]) -> list[int]:
    """Queries of every length, the longest among them."""
    order = sorted(range(len(encodings)), key=lambda row: (-encodings[row].length, encodings[row].query.id))
    return order[:: -(-len(order) // _DRIFT_SAMPLE)]


def _in_float32(model: Model, editor: Editor, sample: Sequence[Encoding]) -> Measured:
    if not sample:
        return {}
    wide = model.in_float32()
    measurer = Measurer(wide, editor, sample)
    wide.run(measurer, label="float32 sample")
    return measurer.measured


def _drift(exact: Measured, measured: Measured, rows: list[int]) -> dict[str, Any] | None:
    if not rows:
        return None
    gaps = {
        name: np.nan_to_num(np.abs(measured[name][rows] - values)).max() for name, values in exact.items()
    }
    return {"queries": len(rows), "largest": {name: float(gap) for name, gap in gaps.items()}}


def _precision_warnings(info: dict[str, Any]) -> Iterator[str]:
    if drift := info["drift_from_float32"]:
        largest = {
            symbol: max(gap for name, gap in drift["largest"].items() if name.startswith(prefix))
            for symbol, prefix in (("κ", "kappa"), ("τ", "tau"), ("η", "eta"), ("α", "alpha"))
        }
        figures = ", ".join(f"{symbol} {gap:.2g}" for symbol, gap in largest.items())
        yield f"{info['precision']} drifts from float32 by up to: {figures} (on {drift['queries']} queries)."
    if info["model"]["quantization"]:
        yield f"The checkpoint is quantized, and ran in its own precision: {info['precision']}."


def _notes(info: dict[str, Any], encodings: Sequence[Encoding], measured: Measured) -> Iterator[str]:
    if left_out := info["left_out"]:
        named = some_of([f"{query['id']} ({query['reason']})" for query in left_out], 3)
        yield f"{len(left_out)} of {info['queries']['given']} queries were left out: {named}."
    if rejected := info["self_check"]["rejected"]:
        reasons = "; ".join(f"{method}: {reason}" for method, reason in rejected.items())
        yield f"The fast path was ruled out, so {info['self_check']['method']} passes were used ({reasons})."
    keyworded = [
        encoding for encoding in encodings if encoding.query.deep_keywords and encoding.query.surface_keywords
    ]
    if unmatched := [encoding.query.id for encoding in keyworded if not (encoding.deep and encoding.surface)]:
        yield f"α is null for {len(unmatched)} queries whose keywords were not found: {some_of(unmatched)}."
    if len(unmatched) < len(keyworded) and np.isnan(measured["alpha_correct"]).all():
        yield "α is null throughout: the model gave no attention weights on the keywords."
    if info["streamed"]:
        yield "Some blocks did not fit in memory, and were streamed."
