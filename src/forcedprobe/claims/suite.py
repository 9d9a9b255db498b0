"""The claims and controls to judge: the paper's, and a user's own."""

import runpy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import ForcedProbeError, first_line
from .definitions import Check, Claim, Control, check_of

Source = str | PathLike[str] | Callable[..., object]  # a file, or a decorated function


@dataclass(frozen=True)
class Cell:
    """One thing to judge: a claim in one category, or a control beside it."""

    claim: Claim
    category: str | None
    control: Control | None = None

    @property
    def key(self) -> tuple[str, str | None, str | None]:
        return self.claim.name, self.category, self.control.title if self.control else None


@dataclass(frozen=True)
class Suite:
    claims: tuple[Claim, ...] = ()
    controls: tuple[Control, ...] = ()

    def plus(self, checks: Sequence[Check]) -> "Suite":
        claims = (*self.claims, *(check for check in checks if isinstance(check, Claim)))
        controls = (*self.controls, *(check for check in checks if isinstance(check, Control)))
        _require_distinct("claims named", [(check.name, check) for check in claims])
        for claim in claims:
            beside = [
                (check.title, check) for check in controls if check.of is None or claim.name in check.of
            ]
            _require_distinct(f"controls of {claim.name} named", beside)
        return Suite(claims, controls)

    def require_known_claims(self) -> None:
        names = [claim.name for claim in self.claims]
        for control in self.controls:
            if unknown := [name for name in control.of or () if name not in names]:
                raise ForcedProbeError(
                    f"The control {control.title!r} in {control.file.name} is of an unknown claim, "
                    f"{unknown[0]!r}. The claims are {', '.join(names)}."
                )

    def cells(self, categories: Sequence[str] | None, *, with_untrained: bool) -> Iterator[Cell]:
        """Those of one model whose queries have `categories`, or with None, those that span the models."""
        controls = [one for one in self.controls if with_untrained or "untrained" not in one.parameters]
        for claim in self.claims:
            if claim.spans_models == (categories is None):
                for category in claim.categories_among(categories or ()):
                    yield Cell(claim, category)
                    yield from (Cell(claim, category, one) for one in controls if one.covers(claim, category))


@cache
def paper_suite() -> Suite:
    folder = Path(str(files("forcedprobe.benchmark")))
    return Suite().plus([check for file in sorted(folder.glob("test_*.py")) for check in checks_at(file)])


def suite_with(sources: Source | Iterable[Source] | None) -> Suite:
    """The paper's suite, with the claims and controls of some Python files, or those given themselves."""
    checks: list[Check] = []
    for source in [sources] if isinstance(sources, str | PathLike) or callable(sources) else sources or ():
        found = [check_of(source)] if callable(source) else checks_at(Path(source).expanduser())
        if not any(found):
            raise ForcedProbeError(f"{source} has no function decorated with @claim or @control.")
        checks += filter(None, found)
    suite = paper_suite().plus(checks)
    suite.require_known_claims()
    return suite


def checks_in(module: Mapping[str, Any]) -> list[Check]:
    """Those that a module defines, and not those that it imports."""
    checks = filter(None, map(check_of, module.values()))
    return [check for check in checks if check.function.__module__ == module["__name__"]]


def checks_at(file: Path) -> list[Check]:
    try:
        return checks_in(runpy.run_path(str(file), run_name=f"claims in {file}"))
    except Exception as error:
        raise ForcedProbeError(f"Could not load the claims in {file}: {first_line(error)}") from error


def _require_distinct(kind: str, named: Iterable[tuple[str, Check]]) -> None:
    seen: dict[str, Check] = {}
    for name, check in named:
        if name in seen:
            raise ForcedProbeError(
                f"There are two {kind} {name!r}, in {seen[name].file.name} and {check.file.name}. Rename one."
            )
        seen[name] = check
