"""Reusing a saved run when nothing that could change it has changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..data.query import Query, hash_queries
from ..errors import ForcedProbeError
from ..model import provenance
from ..model.lookup import Location, find_model
from ..settings import Settings
from ..storage import atomic
from ..storage.folders import read_record, require_replaceable
from ..storage.naming import file_stem
from ..text.terminal import tell

# These should change no figure, which is just what a user who sets them may be checking.
_HOW_COMPUTED = ("device", "batch_tokens", "max_memory")


def run_folder(runs: Path, model: str, queries: Sequence[Query], settings: Settings) -> Path:
    return runs / file_stem(model, settings.method, hash_queries(queries))


def reuse_run(
    folder: Path,
    location: Location,
    queries: Sequence[Query],
    settings: Settings,
    versions: Mapping[str, str] | None = None,
) -> bool:
    """Whether `folder` holds a whole run of these weights, queries and settings, by this code and libraries.

    `versions` are those of the machine that would measure, if it is not this one. The queries' `source`
    changes no figure, so the run takes the present one: text that a user has deleted must not live on.
    """
    try:
        saved = read_record(folder)
        model = saved.model
        if not (
            (model.name, model.source, model.revision) == (location.name, location.source, location.revision)
            and saved.queries.hash == hash_queries(queries)
            and saved.versions == (versions or provenance.versions())
            and saved.settings.method
            == settings.method | ({"dtype": "quantized"} if model.quantization else {})
            and all(getattr(saved.settings, name) == getattr(settings, name) for name in _HOW_COMPUTED)
            and (saved.scorecard or not settings.scorecard)
        ):
            return False
        from ..storage.run import load

        run = load(folder)
        for layer in range(len(run.states)):
            run.states[layer]  # reading them checks them
    except ForcedProbeError:
        return False
    source_of = {query.id: query.source for query in queries}
    sources = [source_of.get(name, "") for name in run.queries["id"]]
    notes = list(getattr(queries, "notes", ()))  # on rows that were left out or merged
    if sources != list(run.queries["source"]) or notes != saved.query_warnings:
        record = run.record.changed(query_warnings=notes)
        replace(run, record=record, queries=run.queries.assign(source=sources)).save(folder)
    return True


def ensure_run(runs: Path, model: str, queries: Sequence[Query], settings: Settings) -> tuple[Path, bool]:
    """The folder of a current run, measured now if need be, and whether an earlier one was reused."""
    location = find_model(model)
    folder = run_folder(runs, location.name, queries, settings)
    return folder, ensure_folder(folder, location, queries, settings)


def ensure_folder(
    folder: Path,
    location: Location,
    queries: Sequence[Query],
    settings: Settings,
    *,
    defer_probes: bool = False,
) -> bool:
    """Measure into `folder`, unless it holds a current run. True if that run was reused."""
    with atomic.locked(folder):
        if reuse_run(folder, location, queries, settings):
            return True
        require_replaceable(folder)
        from ..model.placement import choose_device
        from .pipeline import measure_with

        if (device := choose_device(settings.device)) == "cpu":
            device = "the CPU" + (", as no GPU was found" if settings.device == "auto" else "")
        tell(f"Measuring {location.name}{' (untrained)' if settings.untrained else ''} on {device}.")
        run = measure_with(location.address, queries, settings, defer_probes=defer_probes)
        run.save(folder, defer_probes=defer_probes)
    return False
