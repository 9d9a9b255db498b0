"""`forcedprobe gpu-check`: does this machine's GPU give the CPU's figures, and how fast?"""

import argparse
import io
import shutil
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import transformers

from .. import Query, ScorecardCallback, load_queries, locate, measure, score
from ..data.questions import Question, QuestionReading
from ..data.tokens import Encoding, encode_all
from ..errors import ForcedProbeError, first_line
from ..model.aliases import TINY
from ..model.placement import Footprint, choose_device, free_memory, is_out_of_memory, scratch_folder
from ..model.pretrained import build_skeleton
from ..model.random_weights import tiny_model, tiny_tokenizer, write_untrained
from ..settings import Settings

TOLERANCE = 1e-3
CPU_QUERIES = 8  # of the large model, which a CPU would take many minutes to measure on all
_QUERIES_AT_ONCE = 50
_SCORED = ["knows", "notices", "truth"]  # query by query, since a score moves only in steps
_ROW = "{:<18}{:<24}{:>9}{:>9}{:>9}  {}"
_Work = Callable[[], pd.DataFrame]


class Trial(NamedTuple):
    model: str
    way: str
    on_cpu: _Work
    work: _Work


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, mps, cuda or cuda:N")
    parser.add_argument(
        "--layers",
        type=int,
        choices=range(33),
        default=32,
        metavar="N",
        help="the depth of the Mistral 7B shape (default: 32, which takes 15 GB of disk); 0 skips it",
    )


def main(arguments: argparse.Namespace) -> int:
    device = choose_device(Settings(device=arguments.device).device)
    if device == "cpu":
        raise ForcedProbeError(
            f"There is no GPU to check: torch {torch.__version__} was given no CUDA or MPS device. "
            "If this machine has one, install a build of torch for it."
        )

    gpus = _gpus_in_use(device)
    names = ", ".join(map(torch.cuda.get_device_name, gpus)) or device
    print(f"{names}, with torch {torch.__version__} and transformers {transformers.__version__}\n")
    print(_ROW.format("random weights", "measured by", "error", "seconds", "peak GB", "").rstrip())
    failures = 0
    for trial in trials(device, arguments.layers):
        cells, is_close, problem = ["-"] * 3, False, ""
        try:
            error, seconds, peak = _compare(trial, gpus)
        except ModuleNotFoundError as missing:
            problem = f"not checked: it needs {missing.name}"
        except Exception as fault:  # so that one run shows every fault
            problem = "does not fit" if is_out_of_memory(fault) else first_line(fault)
        else:
            cells = [
                f"{error:.1e}",
                f"{seconds:.2f}" if seconds else "-",
                f"{peak / 1e9:.2f}" if gpus else "-",
            ]
            is_close = error <= TOLERANCE
        # Plain transformers is shown for comparison, and cannot fail the check.
        if not is_close and trial.way.startswith("forcedprobe"):
            failures += 1
            problem = f"FAILED {problem}"
        print(_ROW.format(trial.model, trial.way, *cells, problem).rstrip(), flush=True)
    key = (
        "The error is the largest difference from forcedprobe on the CPU: in any of the measurements, or for "
        f"plain transformers in the similarity of the two answers' states. The CPU measures {CPU_QUERIES} "
        "queries of the large model. Seconds are for the 300 bundled queries, without loading."
    )
    print(f"\n{textwrap.fill(key, 80)}\n")
    if failures:
        print(f"FAILED: {failures} of forcedprobe's runs did not give the CPU's figures within {TOLERANCE}.")
    else:
        print(f"The GPU gives the CPU's figures, within {TOLERANCE}.")
    return int(failures > 0)


def trials(device: str, layers: int) -> Iterator[Trial]:
    """The four tiny families, the other features, and Mistral 7B's shape at a depth of `layers`."""
    queries = load_queries()
    for name in TINY:
        with scratch_folder() as folder:
            _quietly(partial(tiny_model(name).bfloat16().save_pretrained, folder))
            yield from _measuring(name, folder, tiny_tokenizer(name), device, queries, queries)
    yield from _features(TINY[0], device)
    if layers:
        skeleton = build_skeleton(mistral_7b(layers), Settings())
        with scratch_folder() as folder:
            if (size := 2 * skeleton.num_parameters()) > shutil.disk_usage(folder).free:
                raise ForcedProbeError(
                    f"The check needs {size / 1e9:.2g} GB of disk in {folder}. "
                    "Set HF_ASSETS_CACHE to a larger disk, or pass fewer --layers."
                )
            write_untrained(skeleton, folder, torch.bfloat16)
            name, sample = f"{layers} of Mistral's 32", queries[:: len(queries) // CPU_QUERIES][:CPU_QUERIES]
            yield from _measuring(name, folder, tiny_tokenizer("tiny-mistral"), device, queries, sample)


def _measuring(
    name: str, folder: Path, tokenizer: Any, device: str, queries: Sequence[Query], sample: Sequence[Query]
) -> Iterator[Trial]:
    def ours(queries: Sequence[Query], device: str, max_memory: int | None) -> pd.DataFrame:
        run = measure(folder, queries, tokenizer=tokenizer, device=device, max_memory=max_memory)
        if rejected := run.info["self_check"]["rejected"]:
            raise ForcedProbeError(f"the self-check ruled out the fast path: {rejected}")
        table = run.table.set_index(["query_id", "layer"]).filter(regex="^(tau|rho|eta|kappa|alpha)")
        table.attrs["seconds"] = run.info["timings"]["capture"]
        return table

    size = Footprint.of(build_skeleton(transformers.AutoConfig.from_pretrained(folder), Settings()), 2)
    placings = {
        "forcedprobe": (device, None),
        "forcedprobe, offloaded": ("cuda:0" if device == "cuda" else device, size.least),
    }
    if len(_gpus_in_use(device)) > 1:
        placings["forcedprobe, split"] = device, size.total + size.reserve - 1
    on_cpu = cache(partial(ours, sample, "cpu", 6 * 10**9))
    for way, placing in placings.items():
        yield Trial(name, way, on_cpu, partial(ours, queries, *placing))
    encodings, _ = encode_all(queries, tokenizer, Settings(), None)
    for dtype in ("float32", "bfloat16"):
        yield Trial(
            name, f"transformers, {dtype}", on_cpu, partial(_plain_tau, folder, encodings, dtype, device)
        )


def _features(name: str, device: str) -> Iterator[Trial]:
    """Each is a function from a device to its figures."""
    facts = [query for query in load_queries("bundled:everyday") if query.group.endswith(("-00", "-01"))]
    questions, tokenizer = [query.prompt for query in facts], tiny_tokenizer(name)
    # Labels that the states predict, but not perfectly, so that p_right depends on them.
    # They are not read as a file is, since finding its groups needs the grading libraries.
    rows = [
        Question(text, text, (), group=text, response=("red", "blue door")[n % 2], label=n % 2 != (n % 5 < 1))
        for n, text in enumerate(dict.fromkeys(questions))
    ]

    def scored(device: str) -> pd.DataFrame:
        card = score(name, facts, device=device)
        return card.queries[_SCORED].assign(uses=card["uses"].observed)

    def located(device: str) -> pd.DataFrame:
        parts = locate(name, facts, layer=3, controls=False, device=device).parts
        return parts.set_index(["layer", "part", "head"])[["estimate", "share"]]

    def trained(device: str) -> pd.DataFrame:
        callback = ScorecardCallback(queries=facts, tokenizer=tokenizer)
        arguments = transformers.TrainingArguments(
            str(folder),
            use_cpu=device == "cpu",
            dataloader_pin_memory=False,
            max_steps=1,
            optim="sgd",
            learning_rate=0.01,
            save_strategy="no",
            report_to=[],
        )
        arguments._n_gpu = min(arguments.n_gpu, 1)  # one text cannot be shared out
        ids = tokenizer(questions[0]).input_ids
        texts = [{"input_ids": ids, "labels": ids}]
        transformers.Trainer(tiny_model(name), arguments, train_dataset=texts, callbacks=[callback]).train()
        assert callback.card is not None
        return callback.card.queries[_SCORED]

    def detected(way: str, device: str) -> pd.DataFrame:
        from ..detection.detector import Detector  # here, so that only these rows need sentencex
        from ..detection.job import detect_with
        from ..detection.plan import DetectionPlan

        if not (file := folder / "detector.safetensors").exists():
            plan = DetectionPlan(QuestionReading(rows), 0.2)
            detect_with(name, plan, Settings(device="cpu")).detector.save(file)
        detector = Detector.load(file, device=device)
        if way == "ask":
            return detector.ask(questions[:8])[["p_right"]]
        if way == "check":
            return detector.check(questions[:8], ["red", "a blue door"] * 4)[["p_right"]]
        prompt = tokenizer(detector.prompt.replace("{question}", questions[0]), return_tensors="pt")
        with detector.watch(model := tiny_model(name).to(device)) as watch:
            model.generate(prompt.input_ids.to(device), do_sample=False, max_new_tokens=4)
        return watch.answers[["p_right"]]

    ways: dict[str, Callable[[str], pd.DataFrame]] = {"score": scored, "locate": located, "callback": trained}
    ways |= {way: partial(detected, way) for way in ("ask", "check", "watch")}
    with scratch_folder() as folder:
        for way, work in ways.items():
            yield Trial(name, f"forcedprobe, {way}", partial(work, "cpu"), partial(work, device))


def _quietly(work: Callable[[], Any]) -> Any:
    """Warnings of offloading or of a poor detector are expected here."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return work()


def _compare(trial: Trial, gpus: list[int]) -> tuple[float, float | None, int]:
    """The largest difference from the CPU, the seconds, and the peak bytes."""
    free_memory()
    for gpu in gpus:
        torch.cuda.reset_peak_memory_stats(gpu)
    expected, table = _quietly(trial.on_cpu), _quietly(trial.work)
    if table.isna().all(axis=None):
        raise ForcedProbeError("it gave no figures")
    # Over the rows and columns that both have. A null on one side alone is infinitely far.
    left, right = table.align(expected, join="inner")
    gaps = (left - right).abs().mask(left.isna() & right.isna(), 0).fillna(np.inf)
    return gaps.to_numpy().max(), table.attrs.get("seconds"), sum(map(torch.cuda.max_memory_allocated, gpus))


def _gpus_in_use(device: str) -> list[int]:
    kind, _, index = device.partition(":")
    return [] if kind != "cuda" else [int(index)] if index else list(range(torch.cuda.device_count()))


def mistral_7b(layers: int) -> Any:
    """transformers' default Mistral, with the changes of mistralai/Mistral-7B-v0.3."""
    return transformers.MistralConfig(
        vocab_size=32768, num_hidden_layers=layers, rms_norm_eps=1e-5, rope_theta=1e6, sliding_window=None
    )


@torch.no_grad()
def _plain_tau(folder: Path, encodings: Sequence[Encoding], dtype: str, device: str) -> pd.DataFrame:
    """The yardstick: padded batches in plain transformers, for models that are laid out as Llama is."""
    options = {"dtype": getattr(torch, dtype), "device_map": device, "attn_implementation": "eager"}
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, use_kernels=False, **options)
    start, tau = time.perf_counter(), []
    for at in range(0, len(encodings), _QUERIES_AT_ONCE):
        batch = encodings[at : at + _QUERIES_AT_ONCE]
        texts = [torch.tensor(ids) for query in batch for ids in (query.correct, query.incorrect)]
        ids = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True).to(model.device)
        rows, ends = list(range(len(texts))), [len(text) - 1 for text in texts]
        output = model.model(ids, output_hidden_states=True, output_attentions=True, use_cache=False)
        states = torch.stack([layer[rows, ends] for layer in output.hidden_states], dim=1)
        # The lens and the attention are computed only to make the work comparable.
        forks = torch.tensor([query.fork_tokens for query in batch for _ in range(2)], device=model.device)
        (model.model.norm(states) @ model.lm_head.weight[forks].mT).cpu()
        torch.stack([layer[rows, :, ends].mean(dim=1) for layer in output.attentions]).cpu()
        states = states[:, :-1].float().cpu()  # the last is normalized, and so another state than ours
        tau += torch.cosine_similarity(states[0::2], states[1::2], dim=-1).tolist()
    table = pd.DataFrame(tau, [one.query.id for one in encodings]).stack().to_frame("tau")
    table.index.names, table.attrs["seconds"] = ["query_id", "layer"], time.perf_counter() - start
    return table
