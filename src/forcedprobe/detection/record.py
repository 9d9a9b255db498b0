"""The facts of a detection, as detection.json holds them."""

from dataclasses import field
from typing import Any

from ..model.lookup import ModelIdentity
from ..storage.formats import Record
from ..storage.record import LeftOutQuery
from .prompting import Template

FORMAT_VERSION = 3


class Limit(Record):
    """The shares that can be trusted, certified, if at most `max_error` of them may be wrong."""

    max_error: float
    detector: float
    log_probability: float


class DetectionRecord(Record):
    format_version: int = FORMAT_VERSION
    label: str
    model: ModelIdentity
    settings: dict[str, Any]
    template: Template
    max_error: float
    left_out: list[LeftOutQuery]
    warnings: list[str]
    notes: list[str]
    versions: dict[str, str]
    headline: str = ""
    unscored: dict[str, str] = field(default_factory=dict)  # under "wrong", why there is no detector
    unit: str = "answer"  # what the promise and the scores are about: each answer, or each sentence
    threshold: float | None = None
    trusted: float = 0.0
    trusted_by_log_probability: float = 0.0
    calibration_error: float | None = None
    limits: list[Limit] = field(default_factory=list)
