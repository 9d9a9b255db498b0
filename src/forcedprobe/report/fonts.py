"""The figures' one typeface, which comes with matplotlib."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import matplotlib
from fontTools.ttLib import TTFont
from matplotlib.font_manager import FontEntry, fontManager
from matplotlib.ft2font import FT2Font

FAMILY = "DejaVu Sans"
_FILE = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")


@cache
def glyphs() -> frozenset[int]:
    return frozenset(FT2Font(str(_FILE)).get_charmap())


@contextmanager
def lean_family() -> Iterator[str]:
    """The same glyphs without the layout tables, which take half of the time of saving a PDF."""
    with tempfile.TemporaryDirectory(prefix="forcedprobe-", ignore_cleanup_errors=True) as folder:
        file = Path(folder, _FILE.name)
        with TTFont(_FILE, recalcTimestamp=False) as font:
            for table in ("GPOS", "GSUB", "MATH"):
                del font[table]
            font.save(file)
        # matplotlib remembers where it found a name, so each copy needs a new one.
        fontManager.ttflist.append(entry := FontEntry(str(file), name=file.parent.name, size="scalable"))
        try:
            yield entry.name
        finally:
            fontManager.ttflist.remove(entry)
