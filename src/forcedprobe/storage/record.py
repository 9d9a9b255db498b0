"""The facts of a run, as run.json holds them. docs/reference/formats.md describes each."""

from dataclasses import field
from typing import Any

from ..model.lookup import ModelIdentity
from .formats import Record
from .naming import DEFAULT_METHOD, label_of

FORMAT_VERSION = 1


class ModelRecord(Record, ModelIdentity):
    family: str
    parameters: int  # tied weights count once
    layers: int
    width: int | None = None


class SettingsRecord(Record):
    device: str = "auto"
    dtype: str  # or "quantized"
    max_memory: str | int | None = None
    batch_tokens: int | None = None
    suffix: str
    chat: bool
    single_token: bool
    paper_literal: bool
    untrained: bool
    edit: str | None = None

    @property
    def method(self) -> dict[str, Any]:
        """The settings that define the figures, as `Settings.method` gives them."""
        edit = {"edit": self.edit} if self.edit else {}
        return {name: getattr(self, name) for name in DEFAULT_METHOD} | edit


class QueriesRecord(Record):
    hash: str
    given: int
    measured: int


class LeftOutQuery(Record):
    id: str
    reason: str


class Hardware(Record):
    device: str
    gpu: str | None = None
    processor: str | None = None


class SavedScores(Record):
    scores: list[dict[str, Any]]  # each as `Score.as_json` gives it
    notes: list[str] = field(default_factory=list)


class RunRecord(Record):
    format_version: int
    model: ModelRecord
    settings: SettingsRecord
    precision: str = ""
    queries: QueriesRecord
    left_out: list[LeftOutQuery]
    probed: list[str]  # the ids of the queries that have states
    self_check: dict[str, Any] = field(default_factory=dict)
    drift_from_float32: dict[str, Any] | None = None
    streamed: bool = False
    versions: dict[str, str]
    hardware: Hardware
    timings: dict[str, float] = field(default_factory=dict)
    scorecard: SavedScores | None = None
    probes_deferred: bool = False
    chat_date: str | None = None
    query_warnings: list[str] = field(default_factory=list)  # on rows that were left out or merged
    warnings: list[str]
    notes: list[str]

    @property
    def label(self) -> str:
        return label_of(self.model.name, self.settings.method)
