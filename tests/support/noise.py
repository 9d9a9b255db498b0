"""How far the mean curves move between reruns, and under a fault. Run this file for docs/regression.md."""

import argparse
import os
import subprocess
import sys
import tempfile

import forcedprobe
from forcedprobe.claims.subjects import Subject
from forcedprobe.regression.drift import drifts
from forcedprobe.regression.recording import baseline_of

OLD_PROCESSOR = {
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
}
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
RERUNS = {
    "batches of 200 tokens": ({}, ["--batch-tokens=200"]),
    "one thread": ({"OMP_NUM_THREADS": "1"}, []),
    "AVX2": (AVX2, []),
    "SSE4": (OLD_PROCESSOR, []),
}


def rerun(model, dtype, environment, options):
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "forcedprobe", "measure", f"--model={model}", f"--dtype={dtype}", f"--out={folder}"]
        subprocess.run(
            [sys.executable, *command, *options],
            env=os.environ | environment,
            check=True,
            capture_output=True,
        )
        return baseline_of(Subject.of(forcedprobe.load(folder)))


def with_a_noisy_block(model, dtype):
    import torch

    from forcedprobe.model.checkpoint import open_checkpoint
    from forcedprobe.model.loading import loaded
    from forcedprobe.settings import Settings

    checkpoint, noise = open_checkpoint(model, Settings()), torch.Generator().manual_seed(0)
    with loaded(checkpoint) as network:
        blocks = max((each for each in network.modules() if isinstance(each, torch.nn.ModuleList)), key=len)
        for weight in blocks[len(blocks) // 2].parameters():
            weight.data = weight.data + (
                0.05 * weight.data.std() * torch.randn(weight.shape, generator=noise)
            ).to(weight)
        return baseline_of(
            Subject.of(forcedprobe.measure(network, tokenizer=checkpoint.tokenizer, dtype=dtype))
        )


def show(title, old, new):
    gaps = [
        (name == "probe_accuracy", abs(before - after))
        for category, curves in old.curves.items()
        for name, curve in curves.items()
        for before, after in zip(curve, new.curves[category][name], strict=True)
        if before is not None
    ]
    curves, probes = (max(gap for probe, gap in gaps if probe == kind) for kind in (False, True))
    outcome = "fails" if drifts(old, new) else "passes"
    print(f"{title}: curves {curves:.1e}, probes {probes:.4f}, {outcome}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()
    for model in arguments.models:
        first = rerun(model, arguments.dtype, {}, [])
        for title, variation in RERUNS.items():
            show(f"{model}, {title}", first, rerun(model, arguments.dtype, *variation))
        show(f"{model}, 5% noise in one block", first, with_a_noisy_block(model, arguments.dtype))
