"""How a model is measured, and the options that the suite and the commands share."""

import argparse
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from .errors import ForcedProbeError

DTYPES = ("float32", "bfloat16", "float16")
HOW_TO_LOAD = ("device", "max_memory", "batch_tokens", "trust_remote_code")


@dataclass(frozen=True, kw_only=True)
class Settings:
    device: str = "auto"
    dtype: str | None = None
    max_memory: str | int | None = None
    batch_tokens: int | None = None
    suffix: str = ""
    chat: bool = False
    single_token: bool = False
    paper_literal: bool = False
    trust_remote_code: bool = False
    untrained: bool = False
    scorecard: bool = False
    edit: str | None = None  # describes an Edit, and tells it from any other

    def __post_init__(self) -> None:
        if self.dtype not in (None, *DTYPES):
            raise ForcedProbeError(f"Unknown dtype {self.dtype!r}. Choose from {', '.join(DTYPES)}.")
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise ForcedProbeError(f"Unknown device {self.device!r}. Choose auto, cpu, mps, cuda or cuda:N.")
        if self.batch_tokens is not None and self.batch_tokens < 1:
            raise ForcedProbeError(f"--batch-tokens must be at least 1, not {self.batch_tokens}.")
        if self.max_memory is not None:
            size_in_bytes(self.max_memory)

    @property
    def arithmetic(self) -> str:
        return self.dtype or ("float16" if self.paper_literal else "float32")

    @property
    def method(self) -> dict[str, Any]:
        """The settings that define the figures. The others change only how they are computed."""
        names = ("suffix", "chat", "single_token", "paper_literal", "untrained")
        # Left out when there is none, so that older runs and baselines keep their names.
        edit = {"edit": self.edit} if self.edit else {}
        return {"dtype": self.arithmetic} | {name: getattr(self, name) for name in names} | edit

    @classmethod
    def from_keywords(cls, options: Mapping[str, Any], among: Collection[str] = ()) -> "Settings":
        """A Python caller's options, which may name torch's own device and dtype. `among` limits them."""
        known = among or vars(cls())
        if unknown := sorted(options.keys() - known):
            raise ForcedProbeError(f"There is no option {unknown[0]}. Use {', '.join(known)}.")
        given = {name: value for name, value in options.items() if value is not None}
        for name in given.keys() & {"device", "dtype"}:
            given[name] = str(given[name]).removeprefix("torch.")
        return cls(**given)

    @classmethod
    def from_options(cls, options: argparse.Namespace) -> "Settings":
        given = vars(options)
        return cls(**{field.name: given[field.name] for field in fields(cls) if field.name in given})


def size_in_bytes(size: str | int) -> int:
    if isinstance(size, int) and size > 0:
        return size
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT])(i?)B?", str(size).strip(), re.IGNORECASE)
    if not match or not float(match[1]):
        raise ForcedProbeError(f"--max-memory takes a size such as 6GB or 500MiB, not {size!r}.")
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** ("KMGT".index(prefix.upper()) + 1))


MODEL_HELP = "an alias, Hub id, id@revision or folder"
AddOption = Callable[..., object]  # argparse's add_argument, or pytest's addoption


def add_measuring_options(
    add_option: AddOption, *, only: Collection[str] = (), without: Collection[str] = ()
) -> None:
    """All of them, or `only` some. Each is named as in Python."""

    def add(name: str, **details: Any) -> None:
        if name not in without and (name in only or not only):
            add_option(f"--{name.replace('_', '-')}", **details)

    add("queries", metavar="FILE", help="a file, a Hub dataset or bundled:NAME (default: the bundled 300)")
    renaming = "read one of our fields from a column of another name, such as prompt=Question; repeatable"
    add("column", action="append", default=[], metavar="OURS=YOURS", help=renaming)
    add("twin", action="store_true", help="pair facts, so that each answer is right once and wrong once")
    add("suffix", default="", metavar="TEXT", help="append TEXT to both answers, and read there")
    add("chat", action="store_true", help="send the prompt as a user turn, and the answer as the reply")
    add("single_token", action="store_true", help="keep only queries whose answers are one token each")
    add("trust_remote_code", action="store_true", help="run code that comes with the model")
    add("device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    add("dtype", choices=DTYPES, help="the arithmetic (default: float32)")
    add("max_memory", metavar="SIZE", help="stream the weights that do not fit in SIZE, such as 6GB")
    add("batch_tokens", type=int, metavar="N", help="tokens in one pass (default: chosen by device)")
    add("paper_literal", action="store_true", help="float16, three passes, and the normalized last state")
    add("scorecard", action="store_true", help="add the four scores (default queries: bundled:everyday)")


def column_names(options: argparse.Namespace) -> dict[str, str]:
    """The --column options, as a map from our field to the user's column."""
    pairs = [pair.partition("=") for pair in options.column]
    if malformed := [ours for ours, _, yours in pairs if not yours]:
        raise ForcedProbeError(f"--column takes OURS=YOURS, such as prompt=Question, not {malformed[0]!r}.")
    return {ours.strip(): yours for ours, _, yours in pairs}
