"""The decorators that make a function a claim, or a control on claims."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from ..data.query import ALL, NEUTRAL, PAPERS
from ..errors import ForcedProbeError
from ..stats.estimates import Estimate
from .evidence import Evidence
from .sample import Sample

Function = TypeVar("Function", bound=Callable[..., object])
Model = Mapping[str, Any]  # run.json's "model"
Samples = Sample | tuple[Sample, ...]  # one model's sample, or every model's

EVERY_CATEGORY = (ALL, *PAPERS)
SCALE_THRESHOLD = 1_600_000_000
_ATTRIBUTE = "forcedprobe"


def is_large(model: Model) -> bool:
    return bool(model["parameters"] >= SCALE_THRESHOLD)


@dataclass(eq=False)
class Check:
    """A function that gives a verdict."""

    function: Callable[..., object]
    definition: int  # raised whenever the same run can get another verdict or figure

    def __post_init__(self) -> None:
        self.name = self.function.__name__.removeprefix("test_")
        self.statement = " ".join((inspect.getdoc(self.function) or "").split("\n\n")[0].split())
        self.file = Path(self.function.__code__.co_filename)
        self.parameters = list(inspect.signature(self.function).parameters)

    def _evidence(self, **offered: object) -> Evidence:
        given: list[Evidence] = []

        def verdict(*parts: Estimate, says: str | tuple[str, str] = "", **more: Any) -> Evidence:
            """True if every condition holds. `says` is one phrase, or a pair for holding and for failing."""
            evidence = Evidence(parts, **more)
            if not isinstance(says, str):
                says = {True: says[0], False: says[1], None: ""}[evidence.holds]
            given.append(replace(evidence, words=says))
            return given[-1]

        offered["verdict"] = verdict
        if unknown := [name for name in self.parameters if name not in offered]:
            raise ForcedProbeError(
                f"{self.function.__name__} takes {unknown[0]!r}, but can only take {', '.join(offered)}."
            )
        try:
            self.function(**{name: offered[name] for name in self.parameters})
        except AssertionError:
            if all(given):  # otherwise `assert verdict(...)` has stopped at a verdict that does not hold
                raise
        if len(given) != 1:
            hint = " `python -O` removes `assert verdict(...)`." if sys.flags.optimize else ""
            raise ForcedProbeError(
                f"{self.function.__name__} called verdict() {len(given)} times. "
                f"End it with one `return verdict(...)` that has all its conditions.{hint}"
            )
        return given[0]


@dataclass(eq=False)
class Claim(Check):
    gist: str
    section: str
    paper: str
    categories: Sequence[str]
    also: Sequence[str]
    predicted_for: Callable[[Model], bool]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.gist = self.gist or self.statement
        self.spans_models = "samples" in self.parameters

    @property
    def as_found(self) -> str:
        return f" The paper (§{self.section}) found {self.paper}." if self.paper else ""

    def categories_among(self, present: Sequence[str]) -> list[str | None]:
        """The paper's claims are judged on users' categories too, and on all if their own are missing."""
        if not self.categories:
            return [None]
        if not self.paper:  # a category that is missing or misspelt must show as undecided
            return list(dict.fromkeys((*self.categories, *self.also)))
        whole = ALL in self.categories or not set(self.categories) & set(present)
        named = [
            category
            for category in present
            if category in (*self.categories, *self.also) or category not in PAPERS
        ]
        return [*([ALL] if whole else []), *named]

    def is_predicted(self, model: Model, category: str | None) -> bool:
        return (category is None or category in self.categories) and self.predicted_for(model)

    def judge(self, sample: Sample | Sequence[Sample]) -> Evidence:
        return _claim_evidence(self, sample if isinstance(sample, Sample) else tuple(sample))


@lru_cache(maxsize=128)  # most controls judge their claim again
def _claim_evidence(claim: Claim, sample: Samples) -> Evidence:
    return claim._evidence(**{"samples" if claim.spans_models else "sample": sample})


@dataclass(eq=False)
class Control(Check):
    title: str
    of: Sequence[str] | None
    facts_only: bool

    def covers(self, claim: Claim, category: str | None) -> bool:
        if self.facts_only and (category == NEUTRAL or claim.spans_models):
            return False
        return self.of is None or claim.name in self.of

    def judge(self, claim: Claim, sample: Samples, untrained: Samples | None = None) -> Evidence:
        return self._evidence(claim=claim, sample=sample, untrained=untrained)


def claim(
    function: Callable[..., object] | None = None,
    *,
    gist: str = "",
    section: str = "",
    paper: str = "",
    categories: Sequence[str] = (),
    also: Sequence[str] = (),
    predicted_for: Callable[[Model], bool] | None = None,
    definition: int = 1,
) -> Any:
    """For `test_NAME(sample, verdict)`, or `test_NAME(samples, verdict)` if it is about several models.

    The claim is expected in `categories`, and is run in those of `also` too. With neither, it is run once, on
    all the queries. `gist` says it in a few words. A claim of the paper gives its `section` and the `paper`'s
    figure, and is expected from 1.6B parameters. Any other is expected of every model. Raise `definition`
    when you change what the claim tests, so that baselines do not take that for a change in the model.
    """
    predicted = predicted_for or (is_large if paper else lambda _: True)
    names = _names(categories), _names(also)

    def decorate(function: Function) -> Function:
        return _decorated(Claim(function, definition, gist, section, paper, *names, predicted), function)

    return decorate(function) if function else decorate


claim_on_facts = partial(claim, categories=(ALL, "DC", "CTRL"), also=[NEUTRAL])


def control(
    title: str, *, of: Sequence[str] | None = None, facts_only: bool = False, definition: int = 1
) -> Callable[[Function], Function]:
    """For a test of each claim named in `of`, or else of every claim. It holds if the claim survives it.

    The function takes `verdict`, and any of `claim`, `sample` and `untrained`.
    """
    if not isinstance(title, str):
        raise ForcedProbeError('A control needs a title, as in @control("length", of=["rotation"]).')
    claims = None if of is None else _names(of)
    return lambda function: _decorated(Control(function, definition, title, claims, facts_only), function)


def check_of(candidate: object) -> Check | None:
    """The claim or control that a function was decorated as."""
    return vars(candidate).get(_ATTRIBUTE) if inspect.isfunction(candidate) else None


def _decorated(check: Check, function: Function) -> Function:
    module, line = function.__globals__, function.__code__.co_firstlineno
    # A notebook has no file, and runs a cell again on purpose.
    earlier = check_of(module.get(function.__name__)) if "__file__" in module else None
    if earlier and earlier.file == check.file and earlier.function.__code__.co_firstlineno < line:
        raise ForcedProbeError(f"There are two functions named {function.__name__} in {check.file.name}.")
    setattr(function, _ATTRIBUTE, check)
    return function


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
