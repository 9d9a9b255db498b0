"""The report's figures: which there are, and their PNG and PDF files."""

import hashlib
import json
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from .control_figures import beside_the_paper, spread, untrained
from .curve_figures import PLOTS, curves
from .drawing.charts import Chart
from .interval_figure import intervals
from .probe_figures import probes, transfer_matrices
from .scale_figures import by_size, by_step
from .score_figures import scores_by_size, scores_by_step
from .views import RunView

_HERE = Path(__file__).parent
CAPTIONS: dict[str, str] = tomllib.loads((_HERE / "captions.toml").read_text("utf-8"))
_FINGERPRINT = "figures/fingerprint.txt"
_FIGURES: dict[str, Callable[[Sequence[RunView]], Chart | None]] = {
    "scores-by-size": scores_by_size,
    "scores-by-step": scores_by_step,
    "beside-the-paper": lambda views: beside_the_paper(views) if len(views) > 1 else None,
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


def charts_of(views: Sequence[RunView]) -> dict[str, Chart]:
    """Those for which the runs have data."""
    return {name: chart for name, build in _FIGURES.items() if (chart := build(views))}


def figure_files(charts: Mapping[str, Chart], out: Path) -> dict[str, bytes]:
    """The last report's in `out` if they would come out the same, which spares even importing matplotlib."""
    if not charts:
        return {}
    recipe = _recipe(charts)
    with suppress(OSError):
        names = [f"figures/{name}.{suffix}" for name in charts for suffix in ("png", "pdf")]
        files = {name: (out / name).read_bytes() for name in names}
        if (fingerprint := (out / _FINGERPRINT).read_bytes()) == _fingerprint(recipe, files.values()):
            return files | {_FINGERPRINT: fingerprint}

    from .drawing.fonts import Typefaces
    from .drawing.painting import painted

    typefaces = Typefaces.of(list(charts.values()))
    files = {f"figures/{name}": content for name, content in painted(charts, typefaces).items()}
    # A font that was missing may be there next time.
    return files if typefaces.missing else files | {_FINGERPRINT: _fingerprint(recipe, files.values())}


def _recipe(charts: Mapping[str, Chart]) -> bytes:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else vars(value)

    code = [file.read_text("utf-8") for file in sorted(_HERE.glob("drawing/*.py"))]
    return json.dumps([charts, code, version("matplotlib")], default=plain).encode()


def _fingerprint(recipe: bytes, files: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"".join([recipe, *files])).hexdigest().encode()
