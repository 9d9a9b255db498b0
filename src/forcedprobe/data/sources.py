"""Opening whatever holds the user's rows: a file, a folder, a data set, a DataFrame or a list."""

import hashlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from ..errors import ForcedProbeError, first_line, some_of
from . import bundled
from .categories import NEGATED
from .cells import JsonObject
from .files import PARQUET_SUFFIXES, SUFFIXES, read_file
from .query import Query
from .table import HeaderTest, Table, check_size, columns_found

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
Downloads = list[tuple[str, str]]  # each file's name in the data set, and its path on this machine
_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e|requirements)(\.txt)?|(config|dataset_infos?|dataset_dict)\.json|.*\.(md|py|cff)"
    r"|thumbs\.db|desktop\.ini|~\$.*",
    re.IGNORECASE,
)
_SPLIT = re.compile(
    r"(^|[-._ \d/])(train(ing)?|val(id|idation)?|dev|test(ing)?|eval(uation)?)[-._ \d/]|-\d{5}-of-\d{5}"
)
_NEGATION = re.compile(r"(?:^|(?<=/))neg(?:ated|ations?)?[-_ ]|[-_ ]neg(?:ated|ations?)?$", re.IGNORECASE)


def open_source(source: Any, recognizes: HeaderTest) -> Table:
    """`recognizes` tells column names from other text."""
    if source is None or (isinstance(source, str) and source.startswith(bundled.PREFIX)):
        return bundled.read_bundled(source or bundled.DEFAULT)
    if isinstance(source, str | os.PathLike):
        return _open_named(os.fsdecode(source), recognizes, may_be_on_hub=isinstance(source, str))
    if _is_instance(source, "pandas", "DataFrame"):
        return _read_frame(source)
    if _is_instance(source, "datasets", "Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict"):
        return _read_dataset("the Dataset", source)
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        rows = (vars(row) if isinstance(row, Query) else row for row in source)
        return Table.of_objects("the list of queries", rows)
    raise ForcedProbeError(
        f"Cannot read queries from a {type(source).__name__}. "
        "Pass a path, a Dataset, a DataFrame, or a list of Query objects or dicts."
    )


def _is_instance(source: object, module: str, *classes: str) -> bool:
    """Without importing the module: if nobody has, the source cannot be one of its objects."""
    return any(isinstance(source, getattr(sys.modules.get(module), kind, ())) for kind in classes)


def _open_named(name: str, recognizes: HeaderTest, *, may_be_on_hub: bool) -> Table:
    path = os.path.expanduser(name)
    if os.path.isdir(path) and not _is_a_dataset(Path(path)):
        return read_folder(name, Path(path), recognizes)
    if os.path.isdir(path):
        return _read_repository(name, path, "", "", recognizes)
    if os.path.exists(path):
        return read_file(name, Path(path), Path(path).suffix, recognizes)
    drive, rest = os.path.splitdrive(path)
    if parts := re.fullmatch(r"([^:]+)(?::([^:]*))?(?::([^:]*))?", rest):
        location, config, split = drive + parts[1], parts[2], parts[3]
        if os.path.isdir(location) or (
            may_be_on_hub and _is_hub_name(location, has_config=config is not None)
        ):
            return _read_repository(name, location, config or "", split or "", recognizes)
    raise ForcedProbeError(f"{name}: no such file or folder.")


def _is_hub_name(location: str, *, has_config: bool) -> bool:
    """OWNER/NAME, unless it is more likely a mistyped path."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", location, re.ASCII):
        return False
    return has_config or not (Path(location).suffix[1:2].isalpha() or Path(location).parent.is_dir())


def _read_frame(frame: Any) -> Table:
    name = "the DataFrame"
    check_size(name, rows=len(frame))
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)  # after set_index("id")
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    rows = (JsonObject(list(zip(frame.columns, row, strict=True))) for row in cells)
    return Table.of_objects(name, rows, is_flat=True)  # most come from a CSV file


def data_files(folder: Path) -> list[str]:
    """Relative to the folder, without hidden files and those that only describe the data."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    visible = (path for path in paths if not any(part.startswith((".", "__")) for part in path.parts))
    return sorted(path.as_posix() for path in visible if not _ABOUT_THE_DATA.fullmatch(path.name))


def read_folder(name: str, folder: Path, recognizes: HeaderTest) -> Table:
    parts, unread, size = {}, {}, 0
    for file in data_files(folder):
        try:
            parts[file] = _read_part(f"{name}, {file}", folder / file, recognizes)
            size += (folder / file).stat().st_size
        except ForcedProbeError as error:
            unread[file] = str(error)
        check_size(name, size=size)
    # A file of another kind, such as notes.txt, is passed over. One of the same kind must be mended.
    kinds = set(map(_suffix, parts or [file for file in unread if _suffix(file) != ".txt"] or unread))
    if faulty := [cause for file, cause in unread.items() if _suffix(file) in kinds]:
        raise ForcedProbeError("\n".join(faulty))
    table = Table(name, labels_by_file=_labels(parts) if len(parts) > 1 else {})
    for cause in unread.values():
        table.note("Files that were not read", cause.removeprefix(f"{name}, "))
    for file, part in parts.items():
        table.add_file(file, part)
    return table


def _read_part(name: str, path: Path, recognizes: HeaderTest) -> Table:
    part = read_file(name, path, path.suffix, recognizes)
    names = part.names_by_file.get("", {})
    if (names or not part.faults) and not recognizes(names):
        raise ForcedProbeError(
            f"{name}: its columns are not known. {columns_found(names)} Name them with --column=OURS=YOURS."
        )
    return part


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


def needs_datasets(folder: Path) -> bool:
    """Whether its card or its files' format call for the datasets library."""
    with suppress(OSError):
        if re.search(rb"^(configs|dataset_info):", (folder / "README.md").read_bytes(), re.MULTILINE):
            return True
    is_packed = any(_suffix(file) in (*COMPRESSION_SUFFIXES, ".arrow") for file in data_files(folder))
    return is_packed or _was_saved_to_disk(folder)


def _is_a_dataset(folder: Path) -> bool:
    if needs_datasets(folder):
        return True
    tables = [file for file in data_files(folder) if _suffix(file) in SUFFIXES]
    tables = [file for file in tables if _suffix(file) != ".txt"] or tables
    return all(map(_SPLIT.search, tables)) or all(_suffix(file) in PARQUET_SUFFIXES for file in tables)


def _was_saved_to_disk(folder: Path) -> bool:
    return any((folder / marker).is_file() for marker in ("state.json", "dataset_dict.json"))


def _read_repository(name: str, location: str, config: str, split: str, recognizes: HeaderTest) -> Table:
    """What the datasets library opens: a folder, or a name on the Hub."""
    is_local = os.path.isdir(location)
    try:
        if is_local:
            return _read_local(name, Path(os.path.abspath(location)), config, split, recognizes)
        return _read_from_hub(name, location, config, split, recognizes)
    except ForcedProbeError:
        raise
    except Exception as error:  # datasets passes on the errors of whichever parser or HTTP client it used
        lead = "datasets cannot load this folder" if is_local else "no such file, and not loaded from the Hub"
        raise ForcedProbeError(f"{name}: {lead} ({first_line(error.__cause__ or error)})") from error


def _read_local(name: str, folder: Path, config: str, split: str, recognizes: HeaderTest) -> Table:
    import datasets

    if _was_saved_to_disk(folder):
        saved = datasets.load_from_disk(str(folder))
        if config or (split and not isinstance(saved, Mapping)):
            raise ForcedProbeError(f"{name}: this saved dataset has no {config or split!r} to choose.")
        return _read_dataset(name, saved, split)
    # The usual cache would return stale rows after a folder's files change.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        builder = datasets.load_dataset_builder(str(folder), config or None, cache_dir=cache)
        if _is_plain_text(builder):
            table = _read_downloads(name, _download(name, builder, split, cache), recognizes)
        else:
            table = _read_prepared(name, builder, split)
    used = {Path(path).resolve() for paths in (builder.config.data_files or {}).values() for path in paths}
    for file in data_files(folder):
        if not config and (folder / file).resolve() not in used:
            table.note("Files that were not read, as datasets puts them in none of its splits", file)
    return table


def _read_from_hub(name: str, location: str, config: str, split: str, recognizes: HeaderTest) -> Table:
    """Offline, datasets finds only what it parsed itself. So we keep a list of the text files it fetched."""
    import datasets

    key = hashlib.sha256(f"{location}:{config}:{split}".encode()).hexdigest()
    listing = Path(datasets.config.HF_DATASETS_CACHE, "forcedprobe", f"{key}.json")
    try:
        builder = datasets.load_dataset_builder(location, config or None)
    except ConnectionError:
        if not listing.is_file():
            raise
        builder = None
    if listing.is_file() and (builder is None or builder.name == "cache"):
        table = _read_downloads(name, json.loads(listing.read_text("utf-8")), recognizes)
        table.note("The Hub cannot be reached, so the files of the last download were read", location)
        return table
    if not _is_plain_text(builder):
        return _read_prepared(name, builder, split)
    downloads = _download(name, builder, split, None)
    with suppress(OSError):  # a shared cache may be read-only
        listing.parent.mkdir(parents=True, exist_ok=True)
        listing.write_text(json.dumps(downloads), "utf-8")
    return _read_downloads(name, downloads, recognizes)


def _is_plain_text(builder: Any) -> bool:
    """CSV or JSON whose meaning does not hang on options in the dataset's card."""
    options = [getattr(builder.config, name, None) for name in ("field", "column_names", "names", "skiprows")]
    has_classes = any(hasattr(kind, "names") for kind in (builder.info.features or {}).values())
    return builder.name in ("csv", "json") and not has_classes and not any(options)


def _download(name: str, builder: Any, split: str, cache: str | None) -> Downloads:
    """datasets only finds the files. Its own parsers would read "007" as 7, and "NA" as missing."""
    import datasets

    check_size(name, size=builder.info.download_size or 0)
    by_split = {str(known): addresses for known, addresses in builder.config.data_files.items()}
    manager = datasets.DownloadManager(download_config=datasets.DownloadConfig(cache_dir=cache))
    addresses = by_split[_choose_split(name, list(by_split), split)]
    return [
        (PurePosixPath(address).name, str(manager.download_and_extract(address))) for address in addresses
    ]


def _read_downloads(name: str, downloads: Downloads, recognizes: HeaderTest) -> Table:
    table = Table(name)
    for file, path in downloads:
        unpacked = Path(file).stem if file.endswith(COMPRESSION_SUFFIXES) else file
        table.add_file(file, read_file(f"{name}, {file}", Path(path), Path(unpacked).suffix, recognizes))
    return table


def _read_prepared(name: str, builder: Any, split: str) -> Table:
    if builder.name == "csv" and not builder.info.features:
        raise ForcedProbeError(
            f"{name}: its card sets CSV options but no column types, so datasets would read 007 as 7. "
            "Declare the features in the card, or save the file with a header and pass its path."
        )
    check_size(name, size=builder.info.download_size or 0)
    builder.download_and_prepare()
    return _read_dataset(name, builder.as_dataset(), split)


def _read_dataset(name: str, dataset: Any, split: str = "") -> Table:
    if isinstance(dataset, Mapping):
        dataset = dataset[_choose_split(name, list(dataset), split)]
    check_size(name, rows=len(dataset) if hasattr(dataset, "__len__") else 0)
    return Table.of_objects(name, _with_class_names(dataset))


def _with_class_names(dataset: Any) -> Iterator[dict[str, Any]]:
    """A ClassLabel column holds numbers that stand for the user's text."""
    classes = {name: kind.names for name, kind in (dataset.features or {}).items() if hasattr(kind, "names")}
    is_transformed = getattr(dataset, "format", {}).get("type") == "custom"
    for row in dataset if is_transformed else dataset.with_format(None):
        numbered = [column for column in classes if isinstance(row.get(column), int)]
        yield row | {
            column: classes[column][row[column]] if row[column] >= 0 else None for column in numbered
        }


def _choose_split(name: str, splits: list[str], split: str) -> str:
    if split in splits or (not split and len(splits) == 1):
        return split or splits[0]
    raise ForcedProbeError(
        f"{name}: choose one of the splits {some_of(list(map(str, splits)), 20)}, "
        "as in NAME:CONFIG:SPLIT or NAME::SPLIT."
    )
