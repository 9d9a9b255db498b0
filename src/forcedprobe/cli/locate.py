"""`forcedprobe locate`"""

import argparse
from pathlib import Path
from typing import Any

from ..data.bundled import EVERYDAY
from ..errors import ForcedProbeError
from ..settings import MODEL_HELP, Settings, add_measuring_options
from ..text.terminal import printable

_PARTS = Path("parts")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, action="append", help=MODEL_HELP)
    add(
        "--target", choices=("truth", "suppression"), default="truth", help="what to explain (default: truth)"
    )
    add("--out", type=Path, metavar="DIR", help=f"the folder for the report (default: a folder in {_PARTS}/)")
    add("--layer", type=int, metavar="N", help="where the target is read (default: where it is clearest)")
    add("--pairs", type=int, metavar="N", help="pairs of twins to rank on, and to patch on (default: 60)")
    add("--controls", action=argparse.BooleanOptionalAction, default=True, help="add an untrained copy")

    def add_if_it_applies(name: str, **how: Any) -> None:
        if name == "--queries":
            how |= {"default": EVERYDAY, "help": f"twins with domains (default: {EVERYDAY})"}
        if name not in ("--scorecard", "--paper-literal"):
            add(name, **how)

    add_measuring_options(add_if_it_applies)


def main(arguments: argparse.Namespace) -> int:
    from ..attribution.results import FILE, PAIRS
    from ..attribution.search import Search, locate_with
    from ..data.query import hash_queries
    from ..data.readers import queries_from
    from ..model.lookup import find_model
    from ..report.publishing import PAGE, require_free
    from ..storage.atomic import require_writable
    from ..storage.naming import file_stem

    if len(arguments.model) > 1:
        raise ForcedProbeError("`locate` takes one --model.")
    pairs = PAIRS if arguments.pairs is None else arguments.pairs
    search = Search(arguments.target, arguments.layer, pairs, arguments.controls)
    settings, (name,) = Settings.from_options(arguments), arguments.model
    queries = queries_from(arguments)
    stem = file_stem(find_model(name).name, settings.method, hash_queries(queries), search.layer, pairs)
    out = arguments.out.expanduser() if arguments.out else _PARTS / f"{stem}-{search.target}"
    require_free(out, [PAGE, FILE])  # before the work, not after it
    require_writable(out)

    found = locate_with(name, queries, settings, search)
    print(found, end="\n\n")
    print(printable(f"Report: {found.save(out)}"))
    return 0
