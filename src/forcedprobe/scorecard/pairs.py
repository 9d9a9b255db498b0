"""Pairs of twins for activation patching, and the contrast that a patch should reverse.

A pair gives four statements, in the order (Q1, a), (Q1, b), (Q2, b), (Q2, a), where a is right for Q1.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.query import NEGATED, Query
from ..data.tokens import Encoding, Ids, LeftOut
from ..model.edits import Editor
from ..model.model import Model
from ..model.prefix_cache import PrefixCache
from ..model.selfcheck import not_finite
from ..stats.intervals import student_interval
from .score import Figure
from .statements import column, in_turn

OTHER_PROMPT, OTHER_ANSWER = (3, 2, 1, 0), (1, 0, 3, 2)


@dataclass(frozen=True)
class FedStatement:
    encoding: Encoding  # where an Edit finds its tokens
    side: int  # 0 for the right answer, and 1 for the wrong one
    ids: Ids  # the signal is read at the last
    patched: tuple[int, ...]  # the positions of the answer's last token, and of any stop or suffix's
    rivals: tuple[int, int]  # the tokens whose logits are compared


@dataclass(frozen=True)
class Pairs:
    statements: Sequence[FedStatement]  # four for each pair

    def __len__(self) -> int:
        return len(self.statements) // 4

    def column(self, name: str) -> np.ndarray:
        """A field of each pair's first query."""
        return column([statement.encoding.query for statement in self.statements[::4]], name)

    @property
    def is_negated(self) -> np.ndarray:
        return self.column("category") == NEGATED

    def cache(self, model: Model, editor: Editor, **options: Any) -> PrefixCache:
        requests = [editor.request(one.encoding, one.side, one.ids) for one in self.statements]
        return PrefixCache(model, requests, [one.patched[0] for one in self.statements], **options)


def chosen_pairs(
    twins: Sequence[tuple[Query, Query]], most: int, feed: Callable[[Query], list[FedStatement]]
) -> tuple[Pairs, Counter[str]]:
    """Any beginning is spread over the relations. Those for which `feed` raises LeftOut are counted."""
    statements: list[FedStatement] = []
    left_out: Counter[str] = Counter()
    for first, second in in_turn(twins, lambda pair: (pair[0].domain, pair[0].category == NEGATED)):
        if len(statements) == 4 * most:
            break
        try:
            statements += feed(first) + feed(second)
        except LeftOut as reason:
            left_out[str(reason)] += 1
    return Pairs(statements), left_out


def leans(model: Model, statements: Sequence[FedStatement], states: np.ndarray) -> np.ndarray:
    """States (n, ..., d) give the lens's logit for the first rival less the second's: (n, ...)."""
    logits = model.lens.logits(states, np.array([one.rivals for one in statements])).astype(np.float64)
    if len(broken := np.argwhere(~np.isfinite(logits))):
        raise not_finite(model.runner, "A statement's logit", statements[broken[0, 0]].encoding.query.id)
    return logits[..., 0] - logits[..., 1]


@dataclass(frozen=True)
class PairContrast:
    """G, a weighted sum over a pair's statements. With each donor in its statement's place, it is −G."""

    name: str
    weights: tuple[float, ...]
    donors: tuple[int, ...]

    def of(self, values: np.ndarray) -> np.ndarray:
        """Statements (4 n, ...) give pairs (n, ...), in float64 so that equal states cancel."""
        return np.tensordot(self.weights, values.reshape(-1, 4, *values.shape[1:]), axes=(0, 1))

    def donated(self, values: np.ndarray) -> np.ndarray:
        """Statements (4 n, ...) give their donors' values."""
        return values.reshape(-1, 4, *values.shape[1:])[:, list(self.donors)].reshape(values.shape)


TRUTH = PairContrast("truth", (0.5, -0.5, 0.5, -0.5), OTHER_PROMPT)


def mean_signal(signal: np.ndarray, groups: np.ndarray) -> Figure:
    """The pairs' mean G, for these relations."""
    mean = float(signal.mean())
    return Figure(mean, *student_interval(mean, (signal - mean) / len(signal), groups))
