"""The report's figures, with their captions, drawn and saved one at a time."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import canvas, fonts
from .control_figures import spread, untrained
from .curve_figures import PLOTS, curves
from .interval_figure import intervals
from .probe_figures import probes, transfer_matrices
from .scale_figures import by_size, by_step
from .subjects import Subject

_CAPTIONS = tomllib.loads(Path(__file__).with_name("captions.toml").read_text("utf-8"))
_FIGURES: dict[str, Callable[[Sequence[Subject]], canvas.Sheet | None]] = {
    "figure1-tau": partial(curves, plot=PLOTS["tau"]),
    "figure2-kappa": partial(curves, plot=PLOTS["kappa"]),
    "figure3-probes": probes,
    "cosine": partial(curves, plot=PLOTS["cosine"]),
    "eta": partial(curves, plot=PLOTS["eta"]),
    "alpha": partial(curves, plot=PLOTS["alpha"]),
    "transfer": transfer_matrices,
    "control-untrained": untrained,
    "control-echo": partial(curves, plot=PLOTS["echo"]),
    "control-spread": spread,
    "control-intervals": intervals,
    "by-size": by_size,
    "by-step": by_step,
}


@dataclass(frozen=True)
class Picture:
    caption: str
    size: tuple[float, float]  # inches
    png: bytes
    pdf: bytes


def pictures(subjects: Sequence[Subject]) -> dict[str, Picture]:
    """Those for which the runs have data."""
    drawn = {}
    with fonts.lean_family() as family, canvas.styled(family):
        for name, draw in _FIGURES.items():
            if (figure := draw(subjects)) is not None:
                size = figure.get_figwidth(), figure.get_figheight()
                drawn[name] = Picture(_CAPTIONS[name], size, figure.png(), figure.pdf())
    return drawn
