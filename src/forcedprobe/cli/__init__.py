"""The `forcedprobe` command."""

import argparse
import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from ..errors import ForcedProbeError
from ..text.terminal import guard_streams, log_progress, tell
from ..version import __version__

COMMANDS = {
    "detect": "fit a detector that says which of a model's own answers to trust",
    "ask": "answer new questions with a saved detector, and say which answers to trust",
    "serve": "put a detector in front of a server that speaks OpenAI's protocol",
    "audit": "test a detector's promise on new traffic; exit 1 if it is broken",
    "score": "does a model know facts, notice a wrong answer, tell truth from surprise, and use it?",
    "test": "run the suite; every argument goes to pytest",
    "measure": "measure a model and save the run, with no judging",
    "queries": "check a query file, and how a model tokenizes it",
    "report": "make figures, tables and index.html from saved runs",
    "compare": "what changed between two models, runs or baselines; exit 1 if the new one fails",
    "sweep": "measure many models or checkpoints, and plot the effects by size or step",
    "locate": "find the heads and MLPs that write the truth signal, or that suppress an answer",
    "transfer": "set two saved runs of one model side by side, and test each one's probe on the other",
    "gpu-check": "check this machine's GPU against its CPU, with random weights and no network",
}


def main(argv: Sequence[str] | None = None) -> int:
    guard_streams()
    if argv is None:  # the process is ours
        _skip_full_collections()
        log_progress()
        warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        tell("forcedprobe: stopped.")
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has gone
        return 141
    except (ForcedProbeError, OSError) as error:
        tell(f"forcedprobe: {error}")
        return 2


def _skip_full_collections() -> None:
    """Each walks the million objects of torch and transformers: often on import, and again at exit."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def _run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="forcedprobe", description="Test what happens inside a language model fed a wrong answer."
    )
    parser.add_argument("--version", action="version", version=f"forcedprobe {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {
        name: subparsers.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        for name, purpose in COMMANDS.items()
    }
    name = parser.parse_args(argv[:1]).command
    command = import_module(f".{name.replace('-', '_')}", __package__)
    if name == "test":
        return int(command.run_pytest(argv[1:]))
    command.add_arguments(parsers[name])
    return int(command.main(parsers[name].parse_args(argv[1:])))
