"""`forcedprobe locate`"""

import argparse
from pathlib import Path

from ..attribution import PAIRS, TARGETS
from ..data.sources import EVERYDAY
from ..settings import Settings, add_measuring_options
from ..text.terminal import say
from .options import add_model_option, user_path

_PARTS = Path("parts")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_model_option(add)
    add("--target", choices=TARGETS, default="truth", help="(default: truth)")
    add(
        "--out",
        type=user_path,
        metavar="DIR",
        help=f"the folder for the report (default: a folder in {_PARTS}/)",
    )
    add("--layer", type=int, metavar="N", help="where the target is read (default: where it is clearest)")
    add(
        "--pairs",
        type=int,
        default=PAIRS,
        metavar="N",
        help=f"pairs of twins to rank on, and to patch on (default: {PAIRS})",
    )
    add("--controls", action=argparse.BooleanOptionalAction, default=True, help="add an untrained copy")

    add("--queries", default=EVERYDAY, metavar="FILE", help=f"twins with domains (default: {EVERYDAY})")
    add_measuring_options(add, without=("queries", "scorecard", "paper_literal"))


def main(arguments: argparse.Namespace) -> int:
    from ..attribution.results import FILE
    from ..attribution.search import Search, locate_with
    from ..data.query import hash_queries
    from ..data.readers import queries_from
    from ..model.lookup import find_model
    from ..report.publishing import PAGE, require_free
    from ..storage.naming import file_stem

    search = Search(arguments.target, arguments.layer, arguments.pairs, arguments.controls)
    settings, name = Settings.from_options(arguments), arguments.model
    queries = queries_from(arguments)
    stem = file_stem(
        find_model(name).name, settings.method, hash_queries(queries), search.layer, search.pairs
    )
    out = arguments.out or _PARTS / f"{stem}-{search.target}"
    require_free(out, [PAGE, FILE])  # before the work, not after it

    found = locate_with(name, queries, settings, search)
    say(found, "")
    say(f"Report: {found.save(out)}")
    return 0
