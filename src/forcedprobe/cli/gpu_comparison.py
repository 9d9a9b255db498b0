"""Measuring checkpoints of random weights on a GPU, and comparing the figures with the CPU's."""

import io
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor

from ..data.bundled import EVERYDAY
from ..data.query import Query
from ..data.readers import load_queries
from ..data.tokens import Encoding, encode_all
from ..errors import ForcedProbeError, first_line
from ..measuring.pipeline import measure_with
from ..model.aliases import TINY
from ..model.placement import Footprint, free_memory, is_out_of_memory, scratch_folder
from ..model.pretrained import build_skeleton, quiet
from ..model.random_weights import tiny_config, tiny_tokenizer, write_index
from ..scorecard.card import Scorecard
from ..settings import Settings

TOLERANCE = 1e-3
CPU_QUERIES = 8  # of the large model, which a CPU would take many minutes to measure on all
_SCORED_GROUPS = ("-00", "-01")  # of each relation
_KAPPAS = ["kappa_query", "kappa_correct", "kappa_incorrect"]
_COMPARED = ["tau", "rho", "eta", *_KAPPAS, "alpha_correct", "alpha_incorrect"]
_QUERIES_AT_ONCE = 50


@dataclass(frozen=True)
class Trial:
    model: str
    way: str
    is_ours: bool  # and not plain transformers, which is shown for comparison and cannot fail the check
    error: float = np.nan  # the largest difference from the CPU
    seconds: float = np.nan  # without loading
    peak_bytes: float = np.nan
    problem: str | None = None

    @property
    def failed(self) -> bool:
        return self.is_ours and not self.error <= TOLERANCE


def trials(device: str, layers: int) -> Iterator[Trial]:
    """The four tiny families, and then Mistral 7B's shape at a depth of `layers`, unless that is 0."""
    queries = load_queries()
    for name in TINY:
        yield from _model_trials(name, tiny_config(name), tiny_tokenizer(name), device, queries, queries)
    yield _scorecard_trial(TINY[0], device)
    if layers:
        name = "Mistral 7B shape" if layers == 32 else f"{layers} of Mistral's 32"
        sample = queries[:: -(-len(queries) // CPU_QUERIES)]
        tokenizer = tiny_tokenizer("tiny-mistral")
        yield from _model_trials(name, mistral_7b(layers), tokenizer, device, queries, sample)


def _model_trials(
    name: str, config: Any, tokenizer: Any, device: str, queries: Sequence[Query], sample: Sequence[Query]
) -> Iterator[Trial]:
    size = Footprint.of(build_skeleton(config, Settings()), torch.bfloat16.itemsize)
    with scratch_folder() as scratch:
        if size.total > shutil.disk_usage(scratch).free:
            raise ForcedProbeError(
                f"The check needs {size.total / 1e9:.2g} GB of disk in {scratch.parent}. "
                "Set HF_ASSETS_CACHE to a larger disk, or pass fewer --layers."
            )
        write_stand_in(config, scratch, device)
        folder = str(scratch)
        on_cpu = measure_with(folder, sample, Settings(device="cpu", max_memory="6GB"), tokenizer).table

        def ours(device: str, max_memory: int | None) -> tuple[pd.DataFrame, float]:
            with redirect_stderr(io.StringIO()):  # the warning of offloading, which is meant here
                run = measure_with(folder, queries, Settings(device=device, max_memory=max_memory), tokenizer)
            if rejected := run.info["self_check"]["rejected"]:
                raise ForcedProbeError(f"the self-check ruled out the fast path: {rejected}")
            return run.table[["query_id", "layer", *_COMPARED]], run.info["timings"]["capture"]

        def plain(dtype: str) -> tuple[pd.DataFrame, float]:
            encodings, _ = encode_all(queries, tokenizer, Settings(), None)
            tau, seconds = plain_tau(folder, encodings, dtype, device)
            table = pd.DataFrame(tau).assign(query_id=[query.id for query in queries])
            return table.melt("query_id", var_name="layer", value_name="tau"), seconds

        attempt = partial(_trial, name, device, on_cpu)
        yield attempt("forcedprobe", True, partial(ours, device, None))
        one_card = "cuda:0" if device == "cuda" else device
        yield attempt("forcedprobe, offloaded", True, partial(ours, one_card, size.least))
        if len(gpus_in_use(device)) > 1:
            too_little_for_one = size.total + size.reserve - 1
            yield attempt("forcedprobe, split", True, partial(ours, device, too_little_for_one))
        for dtype in ("float32", "bfloat16"):
            yield attempt(f"transformers, {dtype}", False, partial(plain, dtype))


def _scorecard_trial(name: str, device: str) -> Trial:
    """Compares the figures behind the scores, query by query, since a score moves only in steps."""
    queries = [query for query in load_queries(EVERYDAY) if query.group.endswith(_SCORED_GROUPS)]

    def scored(device: str) -> tuple[pd.DataFrame, float]:
        run = measure_with(name, queries, Settings(device=device, scorecard=True))
        card = Scorecard.of(run)
        assert card is not None
        table = card.queries.rename(columns={"id": "query_id"})[["query_id", "knows", "notices", "truth"]]
        seconds = sum(run.info["timings"][stage] for stage in ("capture", "interventions"))
        return table.assign(layer=0, uses=card["uses"].observed), seconds

    return _trial(name, device, scored("cpu")[0], "forcedprobe, scorecard", True, partial(scored, device))


def _trial(
    name: str,
    device: str,
    on_cpu: pd.DataFrame,
    way: str,
    is_ours: bool,
    work: Callable[[], tuple[pd.DataFrame, float]],
) -> Trial:
    gpus = gpus_in_use(device)
    free_memory()
    for gpu in gpus:
        torch.cuda.reset_peak_memory_stats(gpu)
    try:
        table, seconds = work()
    except (ForcedProbeError, RuntimeError) as error:
        problem = "does not fit" if is_out_of_memory(error) else first_line(error)
        return Trial(name, way, is_ours, problem=problem)
    peak = sum(map(torch.cuda.max_memory_allocated, gpus)) if gpus else np.nan
    return Trial(name, way, is_ours, _largest_difference(table, on_cpu), seconds, peak)


def gpus_in_use(device: str) -> list[int]:
    kind, _, index = device.partition(":")
    return [] if kind != "cuda" else [int(index)] if index else list(range(torch.cuda.device_count()))


def _largest_difference(table: pd.DataFrame, on_cpu: pd.DataFrame) -> float:
    """Over the queries, layers and columns that both have. A null on one side alone is infinitely far."""
    keys = ["query_id", "layer"]
    left, right = table.set_index(keys).align(on_cpu.set_index(keys), join="inner")
    return float((left - right).abs().mask(left.isna() & right.isna(), 0).fillna(np.inf).to_numpy().max())


def mistral_7b(layers: int = 32) -> Any:
    """The shape of mistralai/Mistral-7B-v0.3."""
    return transformers.MistralConfig(
        vocab_size=32768,
        hidden_size=4096,
        intermediate_size=14336,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        rms_norm_eps=1e-5,
        rope_theta=1e6,
        sliding_window=None,
    )


def write_stand_in(config: Any, folder: Path, device: str) -> None:
    """In bfloat16, a layer at a time. The numbers are drawn on `device`, since a CPU would take minutes."""
    config.save_pretrained(folder)
    weight_map: dict[str, str] = {}
    weights = build_skeleton(config, Settings()).named_parameters()
    torch.manual_seed(0)
    for index, (_, part) in enumerate(groupby(weights, key=lambda named: named[0].split(".")[:3])):
        file, values = f"model-{index:05}.safetensors", {}
        for name, weight in part:
            noise = torch.randn(weight.shape, device=device)
            # Norms and biases are random too: at their defaults they would hide a fault of the lens.
            is_matrix, centre = weight.ndim > 1, 0 if "bias" in name else 1
            scaled = noise / weight.shape[-1] ** 0.5 if is_matrix else 0.2 * noise + centre
            values[name], weight_map[name] = scaled.bfloat16().cpu(), file
        save_file(values, folder / file, metadata={"format": "pt"})
    write_index(weight_map, folder)


def plain_tau(
    folder: str, encodings: Sequence[Encoding], dtype: str, device: str
) -> tuple[np.ndarray, float]:
    """The yardstick: padded batches through plain transformers, for models laid out as Llama is.

    Gives τ (queries, L) at layers 0 to L − 1, and the seconds after loading.
    """
    with quiet():
        model = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=getattr(torch, dtype),
            device_map=device,
            attn_implementation="eager",
            use_kernels=False,
        )
    start = time.perf_counter()
    batches = (encodings[at : at + _QUERIES_AT_ONCE] for at in range(0, len(encodings), _QUERIES_AT_ONCE))
    states = torch.cat([_answer_states(model, batch) for batch in batches])
    seconds = time.perf_counter() - start
    # transformers gives the last layer already normalized, which is another state than ours.
    return torch.cosine_similarity(states[0::2], states[1::2], dim=-1)[:, :-1].numpy(), seconds


@torch.no_grad()
def _answer_states(model: Any, batch: Sequence[Encoding]) -> Tensor:
    """(2 n, L + 1, d). The attention and the lens are computed only to make the work comparable."""
    texts = [torch.tensor(ids) for query in batch for ids in (query.correct, query.incorrect)]
    ids = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True).to(model.device)
    rows, ends = list(range(len(texts))), [len(text) - 1 for text in texts]
    output = model.model(ids, output_hidden_states=True, output_attentions=True, use_cache=False)
    states = torch.stack([layer[rows, ends] for layer in output.hidden_states], dim=1)
    forks = torch.tensor([query.fork_tokens for query in batch for _ in range(2)], device=model.device)
    (model.model.norm(states) @ model.lm_head.weight[forks].mT).cpu()
    torch.stack([layer[rows, :, ends].mean(dim=1) for layer in output.attentions]).cpu()
    return states.float().cpu()
