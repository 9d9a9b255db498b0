"""The statements that the probes read: each answer of a query, alone and closed by a full stop."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ..data.query import HABIT, NEGATED, NEUTRAL, NOT_FACTS, Query, alike_by
from ..data.tokens import Encoding, Ids, LeftOut, encode
from ..data.twins import twin_pairs
from ..model.checkpoint import Checkpoint

MOST_QUERIES = 2000
Unit = TypeVar("Unit")


@dataclass(frozen=True)
class Statements:
    """n queries. Each has its right answer first."""

    queries: Sequence[Query]
    at_answer: np.ndarray  # (L + 1, n, 2, d)
    at_stop: np.ndarray  # (L + 1, n, 2, d)
    closed: np.ndarray  # (n,): whether `at_stop` was read
    log_probabilities: np.ndarray  # (n, 2)

    def column(self, name: str) -> np.ndarray:
        return column(self.queries, name)

    def kinds(self) -> dict[str, np.ndarray]:
        """Masks of the facts and of the negations that have a relation, and of the habits."""
        categories, related = self.column("category"), self.column("domain") != ""
        return {
            "facts": related & ~np.isin(categories, NOT_FACTS),
            "negations": related & (categories == NEGATED),
            "habits": categories == HABIT,
        }


def column(queries: Sequence[Query], name: str) -> np.ndarray:
    return np.array([getattr(query, name) for query in queries], str)


def chosen_queries(queries: Sequence[Query]) -> list[Query]:
    """All but the neutral ones, or a seeded sample of their groups."""
    candidates = sorted((query for query in queries if query.category != NEUTRAL), key=lambda query: query.id)
    groups = alike_by(candidates, lambda query: query.group)
    chosen: list[Query] = []
    for members in in_turn(list(groups.values()), lambda members: (members[0].domain, members[0].category)):
        chosen += members if len(chosen) + len(members) <= MOST_QUERIES else []
    return sorted(chosen, key=lambda query: query.id)


def in_turn(units: Sequence[Unit], kind: Callable[[Unit], Any]) -> list[Unit]:
    """A seeded order in which the kinds take turns, so that any beginning is spread evenly over them."""
    shuffled = [units[index] for index in np.random.default_rng(0).permutation(len(units))]
    taken: Counter[Any] = Counter()
    turns = []
    for unit in shuffled:
        turns.append(taken[kind(unit)])
        taken[kind(unit)] += 1
    return [shuffled[index] for index in np.argsort(turns, kind="stable")]


def without_stop(answer: str) -> str:
    """An answer that ends in a full stop closes its own statement."""
    return answer.strip().removesuffix(".")


def closings(encoding: Encoding, checkpoint: Checkpoint) -> tuple[list[Ids], list[Ids]]:
    """The two answers with no suffix, and each with a full stop, unless that is no token of its own."""
    query, tokenizer, settings = encoding.query, checkpoint.tokenizer, checkpoint.settings
    plain = encode(query, tokenizer, replace(settings, suffix="")) if settings.suffix else encoding
    answers = [plain.correct, plain.incorrect]
    bare = Query(query.prompt, without_stop(query.correct), without_stop(query.incorrect))
    try:
        closed = encode(bare, tokenizer, replace(settings, suffix=".", single_token=False))
    except LeftOut:
        return answers, []
    stops = [closed.correct, closed.incorrect]
    goes_on = all(stop[: len(ids)] == ids for ids, stop in zip(answers, stops, strict=True))
    return answers, stops if goes_on and all(map(checkpoint.fits, stops)) else []


def twins(queries: Sequence[Query]) -> list[tuple[Query, Query]]:
    """Pairs from one group and relation, with different prompts and each other's answers."""
    by_id = {query.id: query for query in queries}
    pairs = twin_pairs(replace(by_id[name], category=by_id[name].domain) for name in sorted(by_id))
    return [(by_id[one.id], by_id[other.id]) for one, other in pairs]
