"""Forced-completion probing: what happens inside a language model when it is fed a wrong answer.

The names in `__all__` are the public interface. Submodules are internal.
"""

import threading
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .version import __version__ as __version__

if TYPE_CHECKING:
    from .attribution.results import Attribution
    from .attribution.search import locate
    from .claims.definitions import claim, control
    from .claims.engine import judge
    from .claims.probe_transfer import probe_transfer
    from .data.query import Query
    from .data.readers import load_queries
    from .detection.auditing import audit
    from .detection.detector import Detector
    from .detection.job import detect_errors
    from .errors import ForcedProbeError
    from .measuring.pipeline import measure, score
    from .measuring.texts import read_states
    from .model.edits import Edit
    from .regression.comparison import compare
    from .storage.probe import Probe
    from .storage.run import Run, load
    from .trainer import ScorecardCallback

__all__ = [
    "Attribution",
    "Detector",
    "Edit",
    "ForcedProbeError",
    "Probe",
    "Query",
    "Run",
    "ScorecardCallback",
    "audit",
    "claim",
    "compare",
    "control",
    "detect_errors",
    "judge",
    "load",
    "load_queries",
    "locate",
    "measure",
    "probe_transfer",
    "read_states",
    "score",
]

# Imported on first use, so that the command line and test collection never wait for torch.
_HOMES = {
    "Attribution": ".attribution.results",
    "Detector": ".detection.detector",
    "Edit": ".model.edits",
    "ForcedProbeError": ".errors",
    "Probe": ".storage.probe",
    "Query": ".data.query",
    "Run": ".storage.run",
    "ScorecardCallback": ".trainer",
    "audit": ".detection.auditing",
    "claim": ".claims.definitions",
    "compare": ".regression.comparison",
    "control": ".claims.definitions",
    "detect_errors": ".detection.job",
    "judge": ".claims.engine",
    "load": ".storage.run",
    "load_queries": ".data.readers",
    "locate": ".attribution.search",
    "measure": ".measuring.pipeline",
    "probe_transfer": ".claims.probe_transfer",
    "read_states": ".measuring.texts",
    "score": ".measuring.pipeline",
}
_IMPORTING = threading.RLock()  # transformers' first import fails in two threads at once


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with _IMPORTING:
        return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
