"""From a model and queries to a run."""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from ..capture.checkpoint import open_checkpoint
from ..capture.loading import count_parameters, loaded
from ..capture.memory import naming_lack_of_memory
from ..capture.placement import choose_device
from ..capture.precision import exact_inference
from ..capture.states import Capture
from ..depth import layer_at
from ..errors import ForcedProbeError, some_of
from ..inputs.query import Query, hash_queries
from ..inputs.readers import load_queries
from ..inputs.tokens import Encoding, encode_all
from ..settings import Settings
from ..storage.run import FORMAT_VERSION, Run
from . import environment, probes
from .measurements import Measured, measure_all, measurement_table, query_table

_DRIFT_SAMPLE = 16


def measure(
    model: Any,
    queries: Any = None,
    *,
    tokenizer: Any = None,
    columns: Mapping[str, str] | None = None,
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
) -> Run:
    """Take the five measurements at every layer.

    `model` is an alias, Hub id, `id@revision` or folder, or else a loaded model, which needs `tokenizer` and
    is left as it was found. `queries` and `columns` are as for `load_queries`. `untrained` measures the same
    architecture with seeded random weights. The other arguments are the command line's options.
    """
    settings = Settings(
        device=str(device),
        dtype=str(dtype).removeprefix("torch.") if dtype else None,
        max_memory=max_memory,
        batch_tokens=batch_tokens,
        suffix=suffix,
        chat=chat,
        single_token=single_token,
        paper_literal=paper_literal,
        trust_remote_code=trust_remote_code,
        untrained=untrained,
    )
    run = measure_with(model, load_queries(queries, columns=columns), settings, tokenizer)
    for warning in run.info["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return run


def measure_with(model: Any, queries: Sequence[Query], settings: Settings, tokenizer: Any = None) -> Run:
    choose_device(settings.device)
    timings: dict[str, float] = {}
    with _timed(timings, "tokens"):
        checkpoint = open_checkpoint(model, settings, tokenizer)
        encodings, left_out = encode_all(queries, checkpoint.tokenizer, settings, checkpoint.context_length)
    checkpoint.check_tokens(encodings, settings)
    probed = probes.probed_queries([each.query for each in encodings])
    quantization = None if settings.untrained else checkpoint.quantization
    if quantization and settings.arithmetic != "float32":
        raise ForcedProbeError(
            "A quantized model runs in its own precision. Leave out --dtype and --paper-literal."
        )
    dtype = None if quantization else settings.arithmetic
    label = checkpoint.location.name + (" (untrained)" if settings.untrained else "")

    with naming_lack_of_memory(), ExitStack() as stack:
        with _timed(timings, "loading"):
            network = stack.enter_context(loaded(checkpoint, settings))
            parameters = count_parameters(checkpoint, settings)
        stack.enter_context(exact_inference(network))
        with _timed(timings, "capture"):
            rows = _drift_rows(encodings) if dtype not in (None, "float32") else []
            wide, rejected = _in_float32(network, [encodings[row] for row in rows], settings)
            capture = Capture(network, settings, dtype, rejected)
            measured, states = measure_all(capture, encodings, [query.id for query in probed], label)
        hardware = environment.hardware(capture.reader.device)
        check, streamed = capture.check, capture.streamed
        precision = f"{quantization}, computing in {capture.dtype}" if quantization else capture.dtype
        del capture, network

    with _timed(timings, "probes"):
        probe_scores = probes.layer_probes(states, probed)
        transfer_scores = probes.domain_probes(states[layer_at(0.5, len(states) - 1)], probed)

    info: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "model": {
            "name": checkpoint.location.name,
            "source": checkpoint.location.source,
            "revision": checkpoint.location.revision,
            "family": checkpoint.config.model_type,
            "parameters": parameters,
            "layers": len(states) - 1,
            "width": states.shape[-1],
            "quantization": quantization,
        }
        | checkpoint.facts,
        "settings": asdict(settings) | settings.method | ({"dtype": "quantized"} if quantization else {}),
        "precision": precision,
        "queries": {"hash": hash_queries(queries), "given": len(queries), "measured": len(encodings)},
        "left_out": [{"id": name, "reason": reason} for name, reason in left_out.items()],
        "probed": [query.id for query in probed],
        "self_check": asdict(check),
        "drift_from_float32": _drift(wide, measured, rows),
        "streamed": streamed,
        "versions": environment.versions(),
        "hardware": hardware,
        "timings": timings,
    }
    info["warnings"] = [*checkpoint.warnings, *_warnings(info)]
    info["notes"] = [*checkpoint.notes, *_notes(info, encodings, measured)]
    info["notes"] += probes.notes([each.query for each in encodings], probed)
    table = measurement_table(encodings, measured)
    return Run(
        info, table, query_table(encodings, checkpoint.tokenizer), probe_scores, transfer_scores, list(states)
    )


@contextmanager
def _timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = round(time.perf_counter() - start, 3)


def _drift_rows(encodings: Sequence[Encoding]) -> list[int]:
    """Queries of every length, the longest among them."""
    order = sorted(range(len(encodings)), key=lambda row: (-encodings[row].length, encodings[row].query.id))
    return order[:: -(-len(order) // _DRIFT_SAMPLE)]


def _in_float32(
    network: Any, sample: Sequence[Encoding], settings: Settings
) -> tuple[Measured, dict[str, str]]:
    """The sample's exact figures, and the methods that are wrong, which 16-bit noise could hide."""
    if not sample:
        return {}, {}
    capture = Capture(network, settings, "float32", {})
    return measure_all(capture, sample, [], "float32 sample")[0], capture.check.rejected


def _drift(wide: Measured, measured: Measured, rows: list[int]) -> dict[str, Any] | None:
    if not rows:
        return None
    gaps = {name: np.nan_to_num(np.abs(measured[name][rows] - exact)).max() for name, exact in wide.items()}
    return {"queries": len(rows), "largest": {name: float(gap) for name, gap in gaps.items()}}


def _warnings(info: dict[str, Any]) -> Iterator[str]:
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
        named = some_of([f"{each['id']} ({each['reason']})" for each in left_out], 3)
        yield f"{len(left_out)} of {info['queries']['given']} queries were left out: {named}."
    if rejected := info["self_check"]["rejected"]:
        reasons = "; ".join(f"{method}: {reason}" for method, reason in rejected.items())
        yield f"The fast path was ruled out, so {info['self_check']['method']} passes were used ({reasons})."
    keyworded = [each for each in encodings if each.query.deep_keywords and each.query.surface_keywords]
    if unmatched := [each.query.id for each in keyworded if not (each.deep and each.surface)]:
        yield f"α is null for {len(unmatched)} queries whose keywords were not found: {some_of(unmatched)}."
    if len(unmatched) < len(keyworded) and np.isnan(measured["alpha_correct"]).all():
        yield "α is null throughout: the model gave no attention weights on the keywords."
    if info["streamed"]:
        yield "Some blocks did not fit in memory, and were streamed."
