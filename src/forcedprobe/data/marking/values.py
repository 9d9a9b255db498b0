"""Numbers, dates and formulas, which are compared by value.

The libraries are imported where they are used, so that measuring runs on a machine without them.
"""

from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from math import gcd, prod
from threading import Lock

import regex

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in MONTHS)
NUMBER = r"\d+(?:,\d{3}(?!\d))*(?:[.,:/]\d+)*"
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "k": 1000, "million": 10**6, "billion": 10**9}
_SCALED = regex.compile(rf"(?<![\d.,])(\d{{1,9}}(?:\.\d{{1,9}})?)( ?({'|'.join(_SCALES)})\b)+")
_FRACTION = regex.compile(r"(?<![\d./])(?:(\d{1,9}) )?(\d{1,9})/([1-9]\d{0,8})(?![\d/])")
_DATE = regex.compile(
    r"\b(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?-\p{L}{3}-\d\d(?:\d\d)?)"
    r"(?:[T ]0?0:00(?::00)?Z?)?\b"
)
_RESPELT = {
    r"\{,\}|(?<=(?<![\d.])\d{1,3})(?: |\\,)(?=\d{3}\b(?!/))": ",",
    r" ?\\[dt]?frac\{(\d+)\}\{(\d+)\}": r" \1/\2",
    rf"(?i)\b({_MONTH})\.? (\d\d?)(?:st|nd|rd|th)?\b,?": r"\2 \1",
    r"(?<=\p{Lu}\w{1,9}) the (?=\d+(?:st|nd|rd|th)|First|Second)": " ",
    rf"(?i)(?<=\d(?:st|nd|rd|th)) of (?=(?:{_MONTH})\b)": " ",
    r" and a half\b": " 1/2",
    r"(?<![\w.])\.(?=\d)": "0.",
    r"\b(?:[Mm]inus|[Nn]egative) (?=\p{Sc}?\d)|(?<!\w ?)– ?(?=\p{Sc}?\d)|(?<=\p{L} )–(?=\p{Sc}?\d)": "-",
    r"(?<!\w)- (?=\d+/)": "-",
    r"(?<=\d) ?([AaPp])\.?[Mm]\b": r" \1.m.",
}
_FORMULA = regex.compile(
    r"\\[a-z]{2}|\^|^(?=.*\d)(?=[(\[]|.*(?<![\d.]E)[+*=<>]|.*\d[a-z] ?- ?\d)(?!.*\p{L}{2})"
)
_DECORATION = regex.compile(r"\\left|\\right|\\[,!;()\[\]]|\$|\.\s*$")
# No sum, factorial or tower of powers, which can take for ever, and no name that could be taken for code.
_ARITHMETIC = regex.compile(
    r"(?!.*\d ?\\d?frac)(?:\\(?:[dt]?frac|sqrt|pi|cdot|times)"
    r"|\^(?:\w|\{-?\w{1,3}\})(?!\^)|[a-z\d.+\-*/(){} ]){1,80}+",
    regex.ASCII | regex.IGNORECASE,
)
_PARSER_LOCK = Lock()  # its caches are shared


def with_plain_values(text: str) -> str:
    """Numbers in digits with their signs, and dates as in "9 november 1989"."""
    from text_to_num import alpha2digit

    text = regex.sub(r"(?<=\p{Sc}[\d.]{1,9})m\b", " million", text)
    text = _SCALED.sub(_scaled, _DATE.sub(lambda date: _spelt_date(date[0]), text))
    # "Hundreds" is no number, and a lone "one" or "second" often is none.
    pieces = regex.split(r"(?i)((?:hundred|thousand|[mb]illion)s)", text)
    pieces[::2] = [alpha2digit(piece, "en", threshold=3) for piece in pieces[::2]]
    text = "".join(pieces)
    for pattern, plain in _RESPELT.items():
        text = regex.sub(pattern, plain, text)
    text = _FRACTION.sub(_decimal, text)
    return regex.sub(rf"([$£€¥])(-?{NUMBER})", r"\2 \1", text)


def _scaled(match: regex.Match) -> str:
    value = Decimal(match[1]) * prod(_SCALES[scale] for scale in match.captures(3)[:3])
    return f"{value.normalize():f}"


def _decimal(match: regex.Match) -> str:
    """6/8 stays as it is, since a time signature or a score is not 3/4."""
    whole, top, bottom = (int(part or 0) for part in match.groups())
    return f"{whole + Decimal(top) / bottom:f}" if gcd(top, bottom) == 1 or whole else match[0]


@lru_cache(maxsize=2**12)
def _spelt_date(text: str) -> str:
    """01/02/2024 may be either of two days, and so stays as it is."""
    import dateparser

    orders = ("YMD",) if text[:4].isdigit() else ("DMY", "MDY")
    options = [{"DATE_ORDER": order, "PREFER_DATES_FROM": "past"} for order in orders]
    with _PARSER_LOCK:
        dates = {dateparser.parse(text, languages=["en"], settings=option) for option in options} - {None}
    return f"{(date := dates.pop()).day} {MONTHS[date.month - 1]} {date.year}" if len(dates) == 1 else text


@lru_cache(maxsize=2**14)
def plain_number(text: str) -> str:
    """1.000 may be one or a thousand, and so stays as it is."""
    from babel.numbers import NumberFormatError, parse_decimal

    if regex.fullmatch(r"-?[1-9]\d{0,2}\.\d\d0", text):
        return text
    locale = "de" if regex.fullmatch(r"-?[\d.]+,\d\d?", text) else "en"
    with suppress(NumberFormatError):
        digits = f"{parse_decimal(text, locale):f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return text


def is_formula(text: str) -> bool:
    return _FORMULA.search(text) is not None


def same_formula(key: str, stated: str) -> bool:
    """Written alike, or equal where their variables take two arbitrary sets of values."""
    texts = [regex.sub(r"\^(\d+)", r"^{\1}", _DECORATION.sub("", text)) for text in (key, stated)]
    if texts[0].replace(" ", "") == texts[1].replace(" ", ""):
        return True
    if not all(map(_ARITHMETIC.fullmatch, texts)):
        return False
    # math-verify's parser alone: its comparison needs signals to stop, and rounds to six decimals.
    from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy

    config = ConversionConfig(interpret_as_mixed_fractions=False, lowercase_symbols=False)
    with _PARSER_LOCK, suppress(Exception):  # it raises plain Exceptions for text that is no formula
        pair = [latex2sympy(text, normalization_config=None, conversion_config=config) for text in texts]
        names = sorted(pair[0].free_symbols | pair[1].free_symbols, key=str)
        points = [{name: (at + start) ** 0.5 for at, name in enumerate(names)} for start in (2.1, 7.3)]
        values = [[formula.evalf(40, subs=point) for formula in pair] for point in points]
        return all(abs(one - other) <= abs(one) * 1e-14 for one, other in values)
    return False
