"""Users' text in a figure: fitted to its room, and set in a font that has its characters."""

import hashlib
import io
import textwrap
import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib
from fontTools import subset
from matplotlib import patheffects
from matplotlib.font_manager import FontEntry, findSystemFonts, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from ..storage import atomic
from ..text.terminal import printable

FAMILY = "DejaVu Sans"
_FILE = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
_COMMON = "".join(map(chr, range(32, 127))) + "αηκρστℓ−–±×≤≥…’"


def width_of(text: str, size: float) -> float:
    """In points, and generous for any sans-serif font: the reader's browser chooses its own."""
    return size * max(sum(map(_ems, line)) for line in text.split("\n"))


def _ems(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%":
        return 1.0
    return 0.75 if character.isupper() else 0.6


def wrapped(text: str, room: float, size: float, most_lines: int = 2) -> str:
    """What still does not fit is cut in the middle, since checkpoints' names differ at the end."""
    text = text.replace("\n", " ")
    if width_of(text, size) <= room:
        return text
    per_line = max(4, int(len(text) * room / width_of(text, size)))
    lines = textwrap.wrap(text, per_line)
    if len(lines) > most_lines:
        lines[most_lines - 1 :] = ["…" + text[1 - per_line :]]
    return "\n".join(lines)


def spelt(text: str) -> str:
    """A character that no font has is given by its code point, since empty boxes all look alike."""
    return "".join(letter if _family_with(letter) else f"[U+{ord(letter):04X}]" for letter in printable(text))


def set_in_fonts(text: Text) -> None:
    """Make it plain text that shows in a PNG or a PDF, whatever its script."""
    content = spelt(text.get_text())
    text.set(text=content, parse_math=False, usetex=False)
    if others := sorted({_family_with(letter) for letter in content} - {FAMILY}):
        text.set_fontfamily([FAMILY, *others])
        # As outlines, because matplotlib would embed an OpenType font as if it were TrueType.
        text.set_path_effects([patheffects.Normal()])
    elif not set(content) <= {"\n", *_COMMON}:
        text.set_fontfamily(FAMILY)


@cache
def small_family() -> str:
    """Our typeface with only the common characters. Most of a PDF's cost is in reading its font."""
    name = "forcedprobe-" + hashlib.sha256(f"{matplotlib.__version__} {_COMMON}".encode()).hexdigest()[:8]
    file = Path(matplotlib.get_cachedir(), f"{name}.ttf")
    if not file.exists():
        options = subset.Options(notdef_outline=True, hinting=False, legacy_kern=True)
        options.drop_tables += ["FFTM", "MATH", "GPOS", "GSUB", "GDEF"]
        subsetter = subset.Subsetter(options)
        subsetter.populate(text=_COMMON)
        with subset.load_font(_FILE, options, dontLoadGlyphNames=True) as font:
            subsetter.subset(font)
            font.save(content := io.BytesIO())
        atomic.write_bytes(file, content.getvalue())
    fontManager.ttflist.append(FontEntry(str(file), name=name, size="scalable"))
    return name


@cache
def _family_with(character: str) -> str:
    """Empty if no font on this machine has it."""
    if character.isascii() or _own_font().get_char_index(ord(character)):
        return FAMILY
    # matplotlib's own list of fonts is not renewed when one is installed.
    for file in _installed_fonts():
        with suppress(RuntimeError, OSError):  # not a font that FreeType can scale
            font = FT2Font(file)
            if font.scalable and font.get_char_index(ord(character)):
                if all(known.fname != file for known in fontManager.ttflist):
                    fontManager.addfont(file)
                return font.family_name
    return ""


@cache
def _own_font() -> FT2Font:
    return FT2Font(str(_FILE))


@cache
def _installed_fonts() -> list[str]:
    """The plainest first."""
    files = sorted(map(Path, findSystemFonts()))
    files.sort(key=lambda file: ("Sans" not in file.name, "Regular" not in file.name))
    return list(map(str, files))
