"""Opening whatever holds the user's rows: a file, a folder, a data set, a DataFrame or a list."""

import json
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from ..errors import ForcedProbeError, first_line, some_of
from .files import PARQUET_SUFFIXES, SUFFIXES, read_file, read_json
from .query import NEGATED, Query
from .table import HeaderTest, Sheet, as_object, check_size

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
    """`recognizes` tells column names from other text."""
    if source is None or (isinstance(source, str) and source.startswith("bundled:")):
        return _read_bundled(source or DEFAULT)
    if isinstance(source, str | os.PathLike):
        return _open_named(source, recognizes)
    if hasattr(source, "itertuples"):
        return _read_frame(source)
    if hasattr(source, "with_format"):  # any kind of Dataset, without importing that library
        return _read_dataset("the Dataset", source)
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        rows = (vars(row) if isinstance(row, Query) else row for row in source)
        return Sheet.of_objects("the list of queries", rows)
    raise ForcedProbeError(f"Cannot read a {type(source).__name__}: pass a path, Dataset, DataFrame or list.")


def _read_bundled(source: str) -> Sheet:
    root = resources.files("forcedprobe.bundled_queries")
    everyday = (file for file in (root / "everyday").iterdir() if file.name.endswith(".jsonl"))
    sets = {DEFAULT: [root / name for name in _DEFAULT_FILES], EVERYDAY: sorted(everyday, key=str)}
    if source not in sets:
        raise ForcedProbeError(f"{source}: no such set of queries. Choose from {', '.join(sets)}.")
    text = "\n".join(file.read_text("utf-8") for file in sets[source])
    return read_json("the bundled queries" if source == DEFAULT else source, text, bool)


def _open_named(source: str | os.PathLike[str], recognizes: HeaderTest) -> Sheet:
    path = os.path.expanduser(name := os.fsdecode(source))
    if os.path.isdir(path) and not _is_a_dataset(Path(path)):
        return _read_folder(name, Path(path), recognizes)
    if os.path.isfile(path):
        return read_file(name, Path(path), Path(path).suffix, recognizes)
    drive, rest = os.path.splitdrive(path)
    if parts := re.fullmatch(r"([^:]+)(?::([^:]*))?(?::([^:]*))?", rest):
        location, config, split = drive + parts[1], parts[2], parts[3]
        # OWNER/NAME, unless it is more likely a mistyped path.
        is_a_path = config is None and (
            Path(location).suffix[1:2].isalpha() or Path(location).parent.is_dir()
        )
        if os.path.isdir(location) or (
            isinstance(source, str) and _HUB_NAME.fullmatch(location) and not is_a_path
        ):
            return _read_repository(name, location, config or "", split or "", recognizes)
    raise ForcedProbeError(f"{name}: no such file or folder.")


def _read_frame(frame: Any) -> Sheet:
    name = "the DataFrame"
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)  # after set_index("id")
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    rows = (as_object(zip(frame.columns, row, strict=True)) for row in cells)
    return Sheet.of_objects(name, rows, is_flat=True)  # most come from a CSV file


def data_files(folder: Path) -> list[str]:
    """Relative to the folder, without hidden files and those that only describe the data."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    visible = (path for path in paths if not any(part.startswith((".", "__")) for part in path.parts))
    return sorted(path.as_posix() for path in visible if not _ABOUT_THE_DATA.fullmatch(path.name))


def _read_folder(name: str, folder: Path, recognizes: HeaderTest) -> Sheet:
    """A file of another kind, or a .txt file that is no table of ours, is passed over."""
    table, files, parts = Sheet(name), data_files(folder), {}
    readable = [file for file in files if _suffix(file) in SUFFIXES]
    check_size(name, size=sum(path.stat().st_size for file in readable if (path := folder / file).exists()))
    for file in readable:
        with suppress(*[ForcedProbeError] if _suffix(file) == ".txt" else []):
            part = read_file(f"{name}, {file}", folder / file, _suffix(file), recognizes)
            if _suffix(file) != ".txt" or recognizes(part.names_by_file.get("", ())):
                parts[file] = part
    for file in files:
        if file in parts:
            table.add_file(file, parts[file])
        else:
            table.note(_NOT_READ, file)
    table.labels_by_file = _labels(parts) if len(parts) > 1 else {}
    return table


def _suffix(file: str) -> str:
    return PurePosixPath(file).suffix.lower()


def _labels(files: Collection[str]) -> dict[str, dict[str, str]]:
    """Each file is a domain, and neg_cities.csv beside cities.csv holds the negations of that domain."""
    topics = {file: str(PurePosixPath(file).with_suffix("")) for file in files}
    labels = {}
    for file, topic in topics.items():
        plain = _NEGATION.sub("", topic)
        is_negated = plain != topic and plain in topics.values()
        labels[file] = {"domain": plain, "category": NEGATED} if is_negated else {"domain": topic}
    return labels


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


def _read_repository(name: str, location: str, config: str, split: str, recognizes: HeaderTest) -> Sheet:
    """What the datasets library opens: a folder, or a name on the Hub."""
    is_local = os.path.isdir(location)
    try:
        return (_read_local if is_local else _read_from_hub)(name, location, config, split, recognizes)
    except ForcedProbeError:
        raise
    except Exception as error:  # datasets passes on the errors of whichever parser or HTTP client it used
        lead = "datasets cannot load this folder" if is_local else "no such file, and not loaded from the Hub"
        raise ForcedProbeError(f"{name}: {lead} ({first_line(error.__cause__ or error)})") from error


def _read_local(name: str, location: str, config: str, split: str, recognizes: HeaderTest) -> Sheet:
    import datasets

    folder = Path(location).resolve()
    if any((folder / marker).is_file() for marker in ("state.json", "dataset_dict.json")):
        saved = datasets.load_from_disk(str(folder))
        if config or (split and not isinstance(saved, Mapping)):
            raise ForcedProbeError(f"{name}: this saved dataset has no {config or split!r} to choose.")
        return _read_dataset(name, saved, split)
    # The usual cache would return stale rows after a folder's files change.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        builder = datasets.load_dataset_builder(str(folder), config or None, cache_dir=cache)
        downloads = _text_files(name, builder, split, cache)
        table = (
            _read_downloads(name, downloads, recognizes)
            if downloads
            else _read_prepared(name, builder, split)
        )
    used = {Path(path).resolve() for paths in (builder.config.data_files or {}).values() for path in paths}
    for file in data_files(folder):
        if not config and (folder / file).resolve() not in used:
            table.note(f"{_NOT_READ}, as datasets puts them in none of its splits", file)
    return table


def _read_from_hub(name: str, location: str, config: str, split: str, recognizes: HeaderTest) -> Sheet:
    """Offline, datasets finds only what it parsed itself. So we keep a list of the text files it fetched."""
    import datasets

    listing = Path(datasets.config.HF_DATASETS_CACHE, "forcedprobe", quote(name, safe="") + ".json")
    with suppress(*[ConnectionError] if listing.is_file() else []):
        builder = datasets.load_dataset_builder(location, config or None)
        if builder.name != "cache" or not listing.is_file():
            if not (downloads := _text_files(name, builder, split, None)):
                return _read_prepared(name, builder, split)
            with suppress(OSError):  # a shared cache may be read-only
                listing.parent.mkdir(parents=True, exist_ok=True)
                listing.write_text(json.dumps(downloads), "utf-8")
            return _read_downloads(name, downloads, recognizes)
    table = _read_downloads(name, json.loads(listing.read_text("utf-8")), recognizes)
    table.note("The Hub cannot be reached, so the files of the last download were read", location)
    return table


def _text_files(name: str, builder: Any, split: str, cache: str | None) -> Downloads:
    """datasets would read "007" as 7, so we read CSV and JSON ourselves, unless the card's options matter."""
    import datasets

    check_size(name, size=builder.info.download_size or 0)
    options = [getattr(builder.config, key, None) for key in ("field", "column_names", "names", "skiprows")]
    has_classes = any(hasattr(kind, "names") for kind in (builder.info.features or {}).values())
    if builder.name not in ("csv", "json") or has_classes or any(options):
        return []
    fetch = datasets.DownloadManager(
        download_config=datasets.DownloadConfig(cache_dir=cache)
    ).download_and_extract
    return [
        (PurePosixPath(url).name, str(fetch(url))) for url in _chosen(name, builder.config.data_files, split)
    ]


def _read_downloads(name: str, downloads: Downloads, recognizes: HeaderTest) -> Sheet:
    table = Sheet(name)
    for file, path in downloads:
        unpacked = Path(file).stem if file.endswith(COMPRESSION_SUFFIXES) else file
        table.add_file(file, read_file(f"{name}, {file}", Path(path), Path(unpacked).suffix, recognizes))
    return table


def _read_prepared(name: str, builder: Any, split: str) -> Sheet:
    if builder.name == "csv" and not builder.info.features:
        raise ForcedProbeError(
            f"{name}: its card sets CSV options but no column types, so datasets would read 007 as 7. "
            "Declare the features in the card, or save the file with a header and pass its path."
        )
    builder.download_and_prepare()
    return _read_dataset(name, builder.as_dataset(), split)


def _read_dataset(name: str, dataset: Any, split: str = "") -> Sheet:
    """A ClassLabel column holds numbers that stand for the user's text."""
    dataset = _chosen(name, dataset, split) if isinstance(dataset, Mapping) else dataset
    classes = {key: kind.names for key, kind in (dataset.features or {}).items() if hasattr(kind, "names")}

    def named(row: dict[str, Any]) -> dict[str, Any]:
        numbered = [key for key in classes if isinstance(row.get(key), int)]
        return row | {key: classes[key][row[key]] if row[key] >= 0 else None for key in numbered}

    is_transformed = getattr(dataset, "format", {}).get("type") == "custom"
    return Sheet.of_objects(name, map(named, dataset if is_transformed else dataset.with_format(None)))


def _chosen(name: str, by_split: Mapping[Any, Any], split: str) -> Any:
    splits = {str(known): rows for known, rows in by_split.items()}
    if split in splits or (not split and len(splits) == 1):
        return splits[split or next(iter(splits))]
    raise ForcedProbeError(
        f"{name}: choose one of the splits {some_of(list(splits), 20)}, "
        "as in NAME:CONFIG:SPLIT or NAME::SPLIT."
    )
