"""Users' text in a figure: fitted to its room, and set in a font that has its characters."""

import textwrap
from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib import patheffects
from matplotlib.font_manager import findfont, findSystemFonts, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from ..text.terminal import printable

FAMILY = "DejaVu Sans"
_FONT = FT2Font(findfont(FAMILY))
_FONT.set_size(100, 72)


def width_of(text: str, size: float) -> float:
    """In points. Our typeface is among the widest, so the text also fits in the one that a browser picks."""
    return size * max(sum(map(_ems, line)) for line in text.split("\n"))


@cache
def _ems(character: str) -> float:
    if not _FONT.get_char_index(ord(character)):
        return 1.25  # as wide as an emoji
    return 1.03 * _FONT.load_char(ord(character)).linearHoriAdvance / 2**16 / 100  # hinting may widen it


def wrapped(text: str, room: float, size: float) -> str:
    """The whole text, in lines that fit the room."""
    for per_line in range(min(len(text), int(4 * room / size)), 0, -1):
        if width_of(lines := textwrap.fill(text, per_line), size) <= room:
            return lines
    return text


def spelt(text: str) -> str:
    """A character that no font has is given by its code point, since empty boxes all look alike."""
    return "".join(letter if _family_with(letter) else f"[U+{ord(letter):04X}]" for letter in printable(text))


def set_in_fonts(text: Text) -> None:
    """Make it plain text that shows in a PNG or a PDF, whatever its script."""
    content = spelt(text.get_text())
    text.set(text=content, parse_math=False, usetex=False)
    if others := sorted({_family_with(letter) for letter in content} - {FAMILY}):
        # As outlines, because matplotlib would embed an OpenType font as if it were TrueType.
        text.set(fontfamily=[FAMILY, *others], path_effects=[patheffects.Normal()])


@cache
def _family_with(character: str) -> str:
    """Empty if no font on this machine has it."""
    if character.isascii() or _FONT.get_char_index(ord(character)):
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
def _installed_fonts() -> list[str]:
    """The plainest first."""
    return sorted(
        findSystemFonts(), key=lambda file: ("Sans" not in Path(file).name, "Regular" not in file, file)
    )
