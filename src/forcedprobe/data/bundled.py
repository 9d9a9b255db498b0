"""The sets of queries that come with the package, each named as `bundled:NAME`."""

from importlib.resources import files

from ..errors import ForcedProbeError
from .files import read_json
from .table import Table

PREFIX = "bundled:"
DEFAULT = f"{PREFIX}default"
EVERYDAY = f"{PREFIX}everyday"
_DEFAULT_FILES = ("transport.jsonl", "medical.jsonl", "financial.jsonl")


def read_bundled(source: str) -> Table:
    root = files("forcedprobe.bundled_queries")
    everyday = (file for file in (root / "everyday").iterdir() if file.name.endswith(".jsonl"))
    sets = {DEFAULT: [root / name for name in _DEFAULT_FILES], EVERYDAY: sorted(everyday, key=str)}
    if source not in sets:
        raise ForcedProbeError(f"{source}: no such set of queries. Choose from {', '.join(sets)}.")
    text = "\n".join(file.read_text("utf-8") for file in sets[source])
    return read_json("the bundled queries" if source == DEFAULT else source, text, bool)
