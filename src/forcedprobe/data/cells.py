"""One cell's value as the text, label, list or keywords that the user meant."""

import ast
import json
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from ..errors import ForcedProbeError
from .query import ALL, HABIT, NEGATED, PAPERS
from .wording import character_spans, loosely

MOST_CHARACTERS = 100_000  # in one cell; below the csv module's own limit, which is global
FORMULA_ERROR = re.compile(r"#(NAME\?|REF!|VALUE!|DIV/0!|NUM!|N/A|ERROR!)")
SURROGATE = re.compile("[\ud800-\udfff]")
# With the words that spreadsheets write in other languages.
_TRUE = re.compile(r"1(\.0+)?(e\+0+)?|true|t|yes|y|correct|right|wahr|vrai|verdadero|vero")
_FALSE = re.compile(r"0(\.0+)?(e\+0+)?|false|f|no|n|incorrect|wrong|falsch|faux|falso")
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
# NumPy's `array([...], dtype=object)` and `np.str_("...")` are read as what they wrap.
_TOKEN = re.compile(
    rf"({_QUOTED})|np\.str_\(({_QUOTED})\)|array\(\[|\](?:,\s*dtype=[^)]*)?\)|[-+\w.]+|[^\s,]"
)
_CONSTANTS = {"True": True, "False": False, "None": None, "nan": None}


class BadRow(ForcedProbeError):
    """The message is the cause. Whoever catches it adds the file and the row."""


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, Real) and value != value)


def as_text(value: Any, field: str) -> str:
    if is_blank(value):
        return ""
    if isinstance(value, Integral | Decimal) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str):
        # 1.5 may have been typed as 1.50, and true as True. The tokens would differ.
        raise BadRow(f"{field} is a {type(value).__name__}, not text: store it as one string, spelt as meant")
    if len(value) > MOST_CHARACTERS:
        raise BadRow(f"{field} is over the limit of {MOST_CHARACTERS:,} characters")
    if SURROGATE.search(value):
        raise BadRow(f"{field} holds half of a character (a lone surrogate)")
    # Tokenizers learn composed accents, and keywords have to match the prompt's.
    return unicodedata.normalize("NFC", str(value)).replace("\N{NO-BREAK SPACE}", " ")


def as_label(value: Any, field: str) -> str:
    # pandas turns a column of integers into floats when one is missing.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return as_text(value, field).strip()


def as_passage(value: Any, field: str) -> str:
    """Text, or a list of texts. An object of lists, as in HotpotQA, is read across."""
    is_text = isinstance(value, str) and not re.match(r"""\s*[\[{]+\s*['"\]]""", value)
    found = None if is_text else as_collection(value)
    if isinstance(found, dict):
        columns = [as_list(found[name]) for name in sorted(found, key=lambda name: name != "title")]
        if len(set(map(len, columns))) > 1 or not all(map(as_collection, found.values())):
            return as_label(value, field)  # a record, which is text if it was given as text
        found = list(zip(*columns, strict=True))
    return as_label(value if found is None else "\n".join(as_passage(item, field) for item in found), field)


def as_category(value: Any) -> str:
    """Ours change how their queries count, so they get our spelling."""
    category = as_label(value, "category")
    if (name := loosely(category)) == ALL:
        raise BadRow(f"the category {category!r} is reserved for all the queries together: rename it")
    if re.fullmatch(r"(not|neg|negat(ed|ions?))([-_ ](facts?|statements?|quer(y|ies)))?", name):
        return NEGATED
    return name.upper() if name.upper() in (*PAPERS, HABIT) else category


def as_keywords(value: Any, field: str, prompt: str) -> tuple[str, ...]:
    """What stands whole in the prompt, such as "Paris, Texas", is one keyword."""
    if (listed := as_collection(value)) is None:
        listed = []
        for piece in re.split(r"[;|\n]", as_text(value, field).strip()):
            if piece.startswith(("[", "('", '("')) and piece not in prompt:
                raise BadRow(f'{field} is not a well-formed list: write one; two, or ["one", "two"]')
            listed += [piece] if "," not in piece or character_spans(prompt, piece) else piece.split(",")
    keywords = (as_text(keyword, f"an item of {field}").strip() for keyword in listed)
    return tuple(keyword for keyword in keywords if keyword)


def as_truth(value: Any, field: str) -> bool:
    if (truth := truth_of(value)) is None:
        found = "empty" if is_blank(value) else repr(str(value)[:30])
        raise BadRow(f"{field} is {found}, not 1 or 0, true or false, or yes or no")
    return truth


def truth_of(value: Any) -> bool | None:
    word = loosely(str(value))
    return True if _TRUE.fullmatch(word) else False if _FALSE.fullmatch(word) else None


def as_collection(value: Any) -> list[Any] | dict[Any, Any] | None:
    """None for any other value, and for text that is not a well-formed list or mapping."""
    if isinstance(value, str):
        return _parsed(value.strip()) if value.lstrip().startswith(("[", "{", "(")) else None
    if isinstance(value, Mapping):
        return dict(value.items())
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple) else None


def is_written_list(value: Any) -> bool:
    """Text such as `['a', 'b']`. Without the quotes, as in `[0, 1]`, it may well be an answer itself."""
    opens = isinstance(value, str) and re.match(r"""\s*[\[(]\s*(np\.str_\()?['"]""", value)
    return bool(opens) and isinstance(as_collection(value), list)


def as_list(value: Any) -> list[Any]:
    """A list's items, or else the one value."""
    listed = as_collection(value) if is_written_list(value) or not isinstance(value, str) else None
    return listed if isinstance(listed, list) and listed else [value]


def _parsed(text: str) -> Any:
    for translate in (str, _python_as_json):
        try:
            # A number keeps its spelling: 1.50 and 1.5 are different answers.
            return json.loads(translate(text), parse_int=str, parse_float=str)
        except (ValueError, SyntaxError, RecursionError):
            pass
    return None


def _python_as_json(text: str) -> str:
    """Not `literal_eval`: an array is printed with no commas, and Python would join its strings."""
    parts: list[str] = []
    for match in _TOKEN.finditer(text):
        token = match[0]
        if quoted := match[1] or match[2]:
            token = json.dumps(ast.literal_eval(quoted))
        elif token in _CONSTANTS:
            token = json.dumps(_CONSTANTS[token])
        elif token in ("(", "array([") or token.endswith(")"):
            token = "]" if token.endswith(")") else "["
        if token not in ("]", "}", ":") and parts and parts[-1] not in ("[", "{", ":"):
            parts.append(",")
        parts.append(token)
    return "".join(parts)
