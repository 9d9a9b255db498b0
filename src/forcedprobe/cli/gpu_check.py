"""`forcedprobe gpu-check`: does this machine's GPU give the CPU's figures, and how fast?"""

import argparse
import math
import textwrap

from ..errors import ForcedProbeError
from ..settings import Settings

_ROW = "{:<18}{:<24}{:>9}{:>9}{:>9}  {}"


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
    import torch
    import transformers

    from ..model.placement import choose_device

    device = choose_device(Settings(device=arguments.device).device)
    if device == "cpu":
        raise ForcedProbeError(
            f"There is no GPU to check: torch {torch.__version__} was given no CUDA or MPS device. "
            "If this machine has one, install a build of torch for it."
        )

    from .gpu_comparison import CPU_QUERIES, TOLERANCE, gpus_in_use, trials

    names = ", ".join(map(torch.cuda.get_device_name, gpus_in_use(device))) or device
    print(f"{names}, with torch {torch.__version__} and transformers {transformers.__version__}\n")
    print(_ROW.format("random weights", "measured by", "error", "seconds", "peak GB", "").rstrip())
    failures = 0
    for trial in trials(device, arguments.layers):
        figures = (trial.error, ".1e"), (trial.seconds, ".2f"), (trial.peak_bytes / 1e9, ".2f")
        cells = ["-" if math.isnan(figure) else format(figure, style) for figure, style in figures]
        remark = "FAILED " * trial.failed + trial.problem
        print(_ROW.format(trial.model, trial.way, *cells, remark).rstrip(), flush=True)
        failures += trial.failed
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
