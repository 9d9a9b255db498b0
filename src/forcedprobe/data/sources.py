"""Opening whatever holds the user's rows: a file, a folder, a data set, a DataFrame or a list."""

import json
import os
import posixpath
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..errors import ForcedProbeError, first_line, some_of
from .files import PARQUET_SUFFIXES, SUFFIXES, holds_a_table, read_file, read_json
from .query import NEGATED, Query
from .table import HeaderTest, Sheet, as_object

DEFAULT, EVERYDAY = "bundled:default", "bundled:everyday"
_DEFAULT_FILES = ("transport.jsonl", "medical.jsonl", "financial.jsonl")
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
Downloads = list[tuple[str, str]]  # each file's name in the data set, and its path on this machine
_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e|requirements)(\.txt)?|(config|dataset_infos?|dataset_dict)\.json|.*\.(md|py|cff)"
    r"|thumbs\.db|desktop\.ini|~\$.*",
    re.IGNORECASE,
)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_SPLITS = "train(ing)?|val(idation|id)?|dev|test(ing)?|eval(uation)?"
_SPLIT = re.compile(rf"(^|[-._ \d/])({_SPLITS})[-._ \d/]|-\d{{5}}-of-\d{{5}}")
_NEGATION = re.compile(r"(?:^|(?<=/))neg(?:ated|ations?)?[-_ ]|[-_ ]neg(?:ated|ations?)?$", re.IGNORECASE)
_NOT_READ = "Files that were not read"


def open_source(source: Any, recognizes: HeaderTest) -> Sheet:
    table = Sheet("the list of queries", recognizes)
    if source is None or (isinstance(source, str) and source.startswith("bundled:")):
        _read_bundled(table, source or DEFAULT)
    elif isinstance(source, str | os.PathLike):
        table.name = os.fsdecode(source)
        _read_named(table, may_be_on_hub=isinstance(source, str))
    elif hasattr(source, "itertuples"):
        table.name = "the DataFrame"
        _read_frame(table, source)
    elif hasattr(source, "with_format"):  # any kind of Dataset, without importing that library
        table.name = "the Dataset"
        _read_dataset(table, source)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        table.add_objects(vars(row) if isinstance(row, Query) else row for row in source)
    else:
        raise ForcedProbeError(
            f"Cannot read a {type(source).__name__}: pass a path, Dataset, DataFrame or list."
        )
    table.check_size(rows=sum(len(part.rows) for part in table.parts))
    return table


def _read_bundled(table: Sheet, source: str) -> None:
    root = resources.files("forcedprobe.bundled_queries")
    everyday = (file for file in (root / "everyday").iterdir() if file.name.endswith(".jsonl"))
    sets = {DEFAULT: [root / name for name in _DEFAULT_FILES], EVERYDAY: sorted(everyday, key=str)}
    if source not in sets:
        raise ForcedProbeError(f"{source}: no such set of queries. Choose from {', '.join(sets)}.")
    table.name = "the bundled queries" if source == DEFAULT else source
    read_json(table, "\n".join(file.read_text("utf-8") for file in sets[source]))


def _read_named(table: Sheet, may_be_on_hub: bool) -> None:
    path = os.path.expanduser(table.name)
    if os.path.isdir(path) and not _is_a_dataset(Path(path)):
        return _read_folder(table, Path(path))
    if os.path.isfile(path):
        return read_file(table, Path(path), _suffix(path))
    drive, rest = os.path.splitdrive(path)
    if parts := re.fullmatch(r"([^:]+)(?::([^:]*))?(?::([^:]*))?", rest):
        location, config, split = drive + parts[1], parts[2], parts[3]
        if os.path.isdir(location):
            with _explained(table, "datasets cannot load this folder"):
                return _read_local(table, Path(location).resolve(), config or None, split)
        # OWNER/NAME, unless it is more likely a mistyped path.
        is_a_path = config is None and (_suffix(location)[1:2].isalpha() or Path(location).parent.is_dir())
        if may_be_on_hub and _HUB_NAME.fullmatch(location) and not is_a_path:
            with _explained(table, "no such file, and not loaded from the Hub"):
                return _read_from_hub(table, location, config or None, split)
    raise table.error("no such file or folder.")


def _read_frame(table: Sheet, frame: Any) -> None:
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)  # after set_index("id")
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    table.is_flat = True  # most come from a CSV file
    table.add_objects(as_object(zip(frame.columns, row, strict=True)) for row in cells)


def data_files(folder: Path) -> list[str]:
    """Relative to the folder, without hidden files and those that only describe the data."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    visible = (path for path in paths if not any(part.startswith((".", "__")) for part in path.parts))
    return sorted(path.as_posix() for path in visible if not _ABOUT_THE_DATA.fullmatch(path.name))


def _read_folder(table: Sheet, folder: Path) -> None:
    """Each file is a domain, and neg_cities.csv beside cities.csv holds the negations of that domain."""
    files = data_files(folder)
    readable = [folder / file for file in files if _suffix(file) in SUFFIXES]
    table.check_size(size=sum(path.stat().st_size for path in readable if path.exists()))
    for file in files:
        path, suffix = folder / file, _suffix(file)
        if suffix in SUFFIXES and (suffix != ".txt" or holds_a_table(path, table.recognizes)):
            read_file(table.add_part(file), path, suffix)
        else:
            table.note(_NOT_READ, file)
    topics = {part: os.path.splitext(part.file)[0] for part in table.parts if part.file}
    for part, topic in topics.items() if len(topics) > 1 else ():
        plain = _NEGATION.sub("", topic)
        is_negated = plain != topic and plain in topics.values()
        part.domain, part.category = (plain, NEGATED) if is_negated else (topic, "")


def _suffix(file: str) -> str:
    return Path(file).suffix.lower()


def _is_a_dataset(folder: Path) -> bool:
    """Whether its card, its files' format or their names call for the datasets library."""
    card, files = folder / "README.md", data_files(folder)
    has_card = card.is_file() and re.search(rb"^(configs|dataset_info):", card.read_bytes(), re.MULTILINE)
    if has_card or {*map(_suffix, files)} & {*COMPRESSION_SUFFIXES, ".arrow"}:
        return True
    tables = [file for file in files if _suffix(file) in SUFFIXES and _suffix(file) != ".txt"] or files
    # nq-dev.jsonl and trivia-dev.json are two sets, not parts of one split.
    is_one_set = len({re.sub(rf"{_SPLITS}|-of-|[\W\d_]", "", Path(file).stem) for file in tables}) == 1
    return is_one_set and all(_SPLIT.search(file) or _suffix(file) in PARQUET_SUFFIXES for file in tables)


@contextmanager
def _explained(table: Sheet, lead: str) -> Iterator[None]:
    """datasets passes on the errors of whichever parser or HTTP client it used."""
    try:
        yield
    except ForcedProbeError:
        raise
    except Exception as error:
        raise table.error(f"{lead} ({first_line(error.__cause__ or error)})") from error


def _read_local(table: Sheet, folder: Path, config: str | None, split: str | None) -> None:
    import datasets

    if any((folder / marker).is_file() for marker in ("state.json", "dataset_dict.json")):
        saved = datasets.load_from_disk(str(folder))
        if config or (split and not isinstance(saved, Mapping)):
            raise table.error(f"this saved dataset has no {config or split!r} to choose.")
        _read_dataset(table, saved, split)
        return
    # The usual cache would return stale rows after a folder's files change.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        builder = datasets.load_dataset_builder(str(folder), config, cache_dir=cache)
        _read_built(table, builder, split, cache)
    used = {Path(path).resolve() for paths in (builder.config.data_files or {}).values() for path in paths}
    for file in data_files(folder):
        if not config and (folder / file).resolve() not in used:
            table.note(f"{_NOT_READ}, as datasets puts them in none of its splits", file)


def _read_from_hub(table: Sheet, location: str, config: str | None, split: str | None) -> None:
    """Offline, datasets finds only what it parsed itself. So we keep a list of the text files it fetched."""
    import datasets

    listing = Path(datasets.config.HF_DATASETS_CACHE, "forcedprobe", quote(table.name, safe="") + ".json")
    with suppress(*[ConnectionError] if listing.is_file() else []):
        builder = datasets.load_dataset_builder(location, config)
        if builder.name != "cache" or not listing.is_file():
            if downloads := _read_built(table, builder, split, None):
                with suppress(OSError):  # a shared cache may be read-only
                    listing.parent.mkdir(parents=True, exist_ok=True)
                    listing.write_text(json.dumps(downloads), "utf-8")
            return
    _read_downloads(table, json.loads(listing.read_text("utf-8")))
    table.note("The Hub cannot be reached, so the files of the last download were read", location)


def _read_built(table: Sheet, builder: Any, split: str | None, cache: str | None) -> Downloads:
    """datasets would read "007" as 7, so we fetch and read CSV and JSON, unless the card's options matter."""
    import datasets

    table.check_size(size=builder.info.download_size or 0)
    options = [getattr(builder.config, key, None) for key in ("field", "column_names", "names", "skiprows")]
    if builder.name in ("csv", "json") and not (_classes(builder.info.features) or any(options)):
        manager = datasets.DownloadManager(download_config=datasets.DownloadConfig(cache_dir=cache))
        urls = _chosen(table, builder.config.data_files, split)
        root = posixpath.commonpath([posixpath.dirname(url) for url in urls])  # en/a.csv is not de/a.csv
        downloads = [(posixpath.relpath(url, root), str(manager.download_and_extract(url))) for url in urls]
        _read_downloads(table, downloads)
        return downloads
    if builder.name == "csv" and not builder.info.features:
        raise table.error(
            "its card sets CSV options but no column types, so datasets would read 007 as 7. "
            "Declare the features in the card, or save the file with a header and pass its path."
        )
    builder.download_and_prepare()
    _read_dataset(table, builder.as_dataset(), split)
    return []


def _read_downloads(table: Sheet, downloads: Downloads) -> None:
    for file, path in downloads:
        unpacked = Path(file).stem if file.endswith(COMPRESSION_SUFFIXES) else file
        read_file(table.add_part(file), Path(path), _suffix(unpacked))


def _classes(features: Any) -> dict[str, list[str]]:
    """A ClassLabel column holds numbers that stand for the user's text."""
    return {key: kind.names for key, kind in (features or {}).items() if hasattr(kind, "names")}


def _read_dataset(table: Sheet, dataset: Any, split: str | None = None) -> None:
    dataset = _chosen(table, dataset, split) if isinstance(dataset, Mapping) else dataset
    classes = _classes(dataset.features)

    def named(row: dict[str, Any]) -> dict[str, Any]:
        numbered = [key for key in classes if isinstance(row.get(key), int)]
        return row | {key: classes[key][row[key]] if row[key] >= 0 else None for key in numbered}

    is_transformed = getattr(dataset, "format", {}).get("type") == "custom"
    table.add_objects(map(named, dataset if is_transformed else dataset.with_format(None)))


def _chosen(table: Sheet, by_split: Mapping[Any, Any], split: str | None) -> Any:
    splits = {str(known): rows for known, rows in by_split.items()}
    if split in splits or (not split and len(splits) == 1):
        return splits[split or next(iter(splits))]
    raise table.error(
        f"choose one of the splits {some_of(list(splits), 20)}, as in NAME:CONFIG:SPLIT or NAME::SPLIT."
    )
