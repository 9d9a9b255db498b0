"""The facts of a detection, and their form in detection.json."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

from ..model.lookup import ModelIdentity
from .prompting import Template

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Limit:
    """The shares that can be trusted, certified, if at most `max_error` of them may be wrong."""

    max_error: float
    detector: float
    log_probability: float


@dataclass(frozen=True, kw_only=True)
class Record:
    model: ModelIdentity
    dtype: str
    template: Template
    max_error: float
    left_out: dict[str, str]  # the reason, by id
    warnings: list[str]
    notes: list[str]
    versions: dict[str, str]
    headline: str = ""
    shortage: str | None = None  # why there is no detector
    unit: str = "answer"  # what the promise and the scores are about: each answer, or each sentence
    threshold: float | None = None
    trusted: float = 0.0
    trusted_by_log_probability: float = 0.0
    calibration_error: float | None = None
    limits: list[Limit] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        facts = asdict(self)
        return (
            {"format_version": FORMAT_VERSION, "label": self.model.name}
            | facts
            | {
                "settings": {"dtype": self.dtype},
                "left_out": [{"id": name, "reason": reason} for name, reason in self.left_out.items()],
                "unscored": {"wrong": self.shortage} if self.shortage else {},
            }
        )

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Record":
        """Format 2 has no `limits`."""
        known = {field.name: saved[field.name] for field in fields(cls) if field.name in saved}
        converted = {
            "model": ModelIdentity(**saved["model"]),
            "dtype": saved["settings"]["dtype"],
            "template": Template(**saved["template"]),
            "left_out": {row["id"]: row["reason"] for row in saved["left_out"]},
            "shortage": saved["unscored"].get("wrong"),
            "limits": [Limit(**limit) for limit in saved.get("limits", ())],
        }
        return cls(**known | converted)
