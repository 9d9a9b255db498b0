"""The one way in for rows: open a source, and choose by each file's column names the shape that reads it."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from ..errors import ForcedProbeError, some_of
from .query import FIELDS
from .shape import OPTIONAL, Header, Shape
from .sources import open_source
from .table import Sheet, column_key

# Losing one of these to a typing slip would change the statistics and raise no error.
_CONSEQUENTIAL = ("category", "domain", "group", "deep_keywords", "surface_keywords")
_RELATIONS = "relation_id predicate_id relation predicate pred prop"
_BEFORE_A_PROMPT = re.compile(
    r".*(context|passage|paragraph|article|story|premise|dialog(ue)?)|question|prompt|(targetscores|mc\dtargets).*"
)

Part = tuple[Shape, Sheet]  # one file's


class Schema(NamedTuple):
    """A kind of file: the shapes that it may have, and the roles that `--column` can give."""

    noun: str  # in the plural
    finders: Sequence[Callable[[Header], Shape | None]]
    roles: Sequence[str]
    required: Sequence[str]  # in its plainest shape
    advice: str = ""  # for a file that fits no shape


def load(
    source: Any, schema: Schema, columns: Mapping[str, str] | None, twin: bool
) -> tuple[Sheet, list[Part]]:
    """The caller converts each part's rows, and then refuses the table if any of them is faulty."""
    ours = {column_key(role): role for role in schema.roles}
    if unknown := [repr(name) for name in columns or {} if column_key(name) not in ours]:
        raise ForcedProbeError(
            f"Our {schema.noun} have no field {some_of(unknown)}. Write --column=OURS=YOURS, "
            f"where OURS is one of {', '.join(schema.roles)}."
        )
    chosen = {ours[column_key(name)]: str(yours) for name, yours in (columns or {}).items()}

    def sureness(names: Iterable[str]) -> int:
        shapes = _fitting_shapes(Header(names, chosen), schema)
        return 1 + shapes[0].is_fixed if shapes else 0

    table = open_source(source, sureness)
    headers = {part: Header(part.names, chosen, twin=twin) for part in table.parts if part.names}
    met = {role for header in headers.values() for role in header.chosen}
    if headers and (absent := {role: name for role, name in chosen.items() if role not in met}):
        raise _missing_columns(table, {name: None for part in headers for name in part.names}, absent)
    parts = []
    for part, header in headers.items():
        shape = _shape_of(part, header, schema)
        part.columns = dict(shape.columns)
        if part.rows:
            parts.append((shape, part))
    if not parts:
        table.refuse_if_faulty()
        raise table.error(f"no {schema.noun}.")
    return table, parts


def _fitting_shapes(header: Header, schema: Schema) -> list[Shape]:
    """Each way to read the columns that gives the user's `--column` options their roles."""
    chosen = set(header.chosen).difference(OPTIONAL)
    shapes = [shape for find in schema.finders if (shape := find(header)) and chosen.issubset(shape.columns)]
    if fixed := [shape for shape in shapes if shape.is_fixed]:
        return fixed[:1]
    shapes = [shape for shape in shapes if not shape.is_last_resort] or shapes[:1]
    # `sentence, label` beside `choices` is a question with its key, not a statement.
    read = [set(filter(shape.reads, header.names)) for shape in shapes]
    return [shape for shape, own in zip(shapes, read, strict=True) if not any(own < other for other in read)]


def _shape_of(table: Sheet, header: Header, schema: Schema) -> Shape:
    if not (shapes := _fitting_shapes(header, schema)):
        lacking = {role: role for role in schema.required if not header.find(role, role)}
        if not lacking:
            raise table.error(f"no shape of data has {' and '.join(header.chosen)} together.")
        raise _missing_columns(table, table.names, lacking, schema.advice)
    if shapes[1:]:
        ways = "; or as ".join(map(_how_to_choose, shapes))
        raise ForcedProbeError(f"{table.name} can be read in more than one way. Choose one: as {ways}.")
    shape = _with_optional_columns(shapes[0], header)
    unread = {key: name for key, name in header.names.items() if not shape.reads(name)}
    for field in _CONSEQUENTIAL:
        if field not in shape.columns and (near := get_close_matches(column_key(field), unread, 1, 0.85)):
            raise table.error(
                f"is the column {unread[near[0]]!r} meant as {field}? "
                f"Rename it, or pass --column={field}={unread[near[0]]!r}."
            )
    lost = [name for key, name in unread.items() if _BEFORE_A_PROMPT.fullmatch(key)]
    if lost and not shape.is_fixed and not set(header.chosen).difference(OPTIONAL):
        raise table.error(
            f"the answers may depend on the column {lost[0]!r}, which would not reach the model. "
            f"Put its text before the prompt, or read the file without it as {_how_to_choose(shapes[0])}."
        )
    return shape


def _with_optional_columns(shape: Shape, header: Header) -> Shape:
    own = set(map(column_key, shape.also_reads))
    found = {field: field for field in FIELDS[3:] if column_key(field) in set(header.names) - own}
    if (header.twin or shape.name == "facts") and (relation := header.find("relation", _RELATIONS)):
        found["relation"] = relation
    found |= {role: name for role, name in header.chosen.items() if role in OPTIONAL}
    return shape._replace(columns={**shape.columns, **found})


def _how_to_choose(shape: Shape) -> str:
    options = (f"--column={role}={shlex.quote(name)}" for role, name in shape.columns.items())
    return f"{shape.name}, with {' '.join(options)}"


def _missing_columns(
    table: Sheet, names: Collection[str], missing: Mapping[str, str], advice: str = ""
) -> ForcedProbeError:
    found = some_of([repr(name[:60]) for name in names if name], 30) or "no names"
    return table.error(
        f"no column named {' or '.join(map(repr, missing.values()))}. Found {found}. "
        f"Name the right one with --column={next(iter(missing))}=YOURS. {advice}".rstrip()
    )
