"""Fonts for matplotlib: its own typeface, and the machine's for the scripts that it lacks."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from fontTools import subset
from matplotlib.font_manager import FontEntry, findSystemFonts, fontManager
from matplotlib.ft2font import FT2Font

from ...terminal import printable
from .charts import Chart

FAMILY = "DejaVu Sans"
_FILE = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")


@dataclass(frozen=True)
class Typefaces:
    fallbacks: tuple[str, ...]  # families
    foreign: frozenset[str]  # the characters that our typeface lacks
    missing: frozenset[str]  # those that the fallbacks lack too

    @classmethod
    def of(cls, charts: Sequence[Chart]) -> "Typefaces":
        texts = (text for chart in charts for text in chart.texts)
        foreign = missing = _lacking(FT2Font(str(_FILE)), set(printable("".join(texts))) - {"\n"})
        families = []
        # matplotlib's own list of fonts is not renewed when one is installed.
        for file in sorted(findSystemFonts() if missing else [], key=_plainest_first):
            with suppress(RuntimeError, OSError):  # not a font that FreeType can scale
                font = FT2Font(file)
                if font.scalable and (rest := _lacking(font, missing)) != missing:
                    fontManager.addfont(file)
                    families.append(font.family_name)
                    missing = rest
            if not missing:
                break
        return cls(tuple(families), frozenset(foreign), frozenset(missing))

    def spell(self, text: str) -> str:
        """What no font has is given by its code point, since empty boxes all look alike."""
        return "".join(f"[U+{ord(each):04X}]" if each in self.missing else each for each in printable(text))


@contextmanager
def cut_down_to(text: str) -> Iterator[str]:
    """A family with only these characters. Each PDF reads its whole font again, which is most of its cost."""
    # Of the typeface's scripts, only those from Hebrew on need its slow tables, to join letters and marks.
    is_joined = any("\u0590" <= each <= "\u1cff" for each in text)
    options = subset.Options(notdef_outline=True, hinting=False, legacy_kern=True, name_IDs=["*"])
    options.drop_tables += ["FFTM", "MATH", *([] if is_joined else ["GPOS", "GSUB", "GDEF"])]
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=text)
    with tempfile.TemporaryDirectory(prefix="forcedprobe-", ignore_cleanup_errors=True) as folder:
        file = Path(folder, _FILE.name)
        with subset.load_font(_FILE, options, dontLoadGlyphNames=True) as font:
            subsetter.subset(font)
            font.save(file)
        # matplotlib remembers where it found a name, so each copy needs a new one.
        fontManager.ttflist.append(entry := FontEntry(str(file), name=file.parent.name, size="scalable"))
        try:
            yield entry.name
        finally:
            fontManager.ttflist.remove(entry)


def _lacking(font: FT2Font, characters: set[str]) -> set[str]:
    return {each for each in characters if not font.get_char_index(ord(each))}


def _plainest_first(file: str) -> tuple[bool, bool, str]:
    return "Sans" not in Path(file).name, "Regular" not in Path(file).name, file
