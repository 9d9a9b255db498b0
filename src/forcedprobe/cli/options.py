"""The options that several commands share."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import ForcedProbeError
from ..settings import HOW_TO_LOAD, MODEL_HELP, AddOption, add_measuring_options

RUNS = Path("runs")


def user_path(name: str) -> Path:
    """A shell leaves the ~ in --out=~/runs as it is."""
    return Path(name).expanduser()


class _OneModel(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, name: Any, *_: Any) -> None:
        if namespace.model is not None:
            raise ForcedProbeError("This command takes one --model. For several, use `forcedprobe sweep`.")
        namespace.model = name


def add_model_option(add: AddOption) -> None:
    add("--model", required=True, action=_OneModel, help=MODEL_HELP)


def add_detector_options(add: AddOption) -> None:
    add("detector", metavar="DIR", help="a folder that `detect --out` wrote")
    add("--max-error", type=float, metavar="SHARE", help="set the threshold anew, for this share of errors")
    add("--model", help="the detector's model, if it has moved")
    add_measuring_options(add, only=HOW_TO_LOAD)


def load_detector(arguments: argparse.Namespace) -> Any:
    from ..detection.detector import Detector

    options = {name: getattr(arguments, name) for name in ("model", "max_error", *HOW_TO_LOAD)}
    return Detector.load(arguments.detector, **options)


def add_server_options(add: AddOption, role: str) -> None:
    purpose = {"upstream": "gives the replies", "judge": "grades each sentence against its key or passage"}
    add(f"--{role}", metavar="URL", help=f"a server of OpenAI's protocol that {purpose[role]}")
    add(f"--{role}-model", metavar="NAME", help="its name for the model, if it has several")
