"""What is explained: a number for each statement, and a contrast of the four numbers of each pair of twins.

A pair gives four statements, in the order (Q1, a), (Q1, b), (Q2, b), (Q2, a), where a is right for Q1.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..data.query import NEGATED, NOT_FACTS, Query
from ..data.tokens import Encoding, Ids, LeftOut, encode
from ..errors import ForcedProbeError
from ..model.checkpoint import Checkpoint
from ..model.model import Model
from ..scorecard.statements import closings, in_turn, twins
from ..stats.vectors import unit

_ROUNDING = 10 * np.finfo(np.float32).eps  # a contrast this much shorter than the state has no direction
FEWEST_GROUPS = 3  # in each half


@dataclass(frozen=True)
class FedStatement:
    encoding: Encoding
    side: int  # 0 for the right answer, and 1 for the wrong one
    ids: Ids  # the signal is read at the last
    patched: tuple[int, ...]  # the answer's last token, and the sequence's if it goes on


@dataclass(frozen=True)
class Pairs:
    statements: Sequence[FedStatement]  # four for each pair

    def __len__(self) -> int:
        return len(self.statements) // 4

    def column(self, name: str) -> np.ndarray:
        """A field of each pair's first query."""
        return np.array([getattr(statement.encoding.query, name) for statement in self.statements[::4]], str)

    @property
    def is_negated(self) -> np.ndarray:
        return self.column("category") == NEGATED


def split_pairs(
    queries: Sequence[Query], checkpoint: Checkpoint, target: str, most: int
) -> tuple[Pairs, Pairs, list[str]]:
    """Up to `most` pairs from a seeded half of the relations, as many from the rest, and any notes."""
    related = [query for query in queries if query.domain]
    found = twins([query for query in related if query.category not in NOT_FACTS])
    if target == "truth":
        found += twins([query for query in related if query.category == NEGATED])
    relations = sorted({first.domain for first, _ in found})
    if len(relations) < 2:
        raise ForcedProbeError(
            "`locate` ranks parts on some relations and patches them on others, so it needs twins in "
            f"at least 2 domains, and these queries have them in {len(relations)}. Twins are two facts of "
            "one group with their answers exchanged: see --twin, and give each fact a `domain`."
        )
    ranked_on = set(np.random.default_rng(0).permutation(relations)[::2])
    left_out: Counter[str] = Counter()

    def chosen(candidates: list[tuple[Query, Query]]) -> Pairs:
        statements: list[FedStatement] = []
        for first, second in in_turn(candidates, lambda pair: (pair[0].domain, pair[0].category == NEGATED)):
            if len(statements) == 4 * most:
                break
            try:
                statements += _statements(first, checkpoint, target) + _statements(second, checkpoint, target)
            except LeftOut as reason:
                left_out[str(reason)] += 1
        return Pairs(statements)

    ranking = chosen([pair for pair in found if pair[0].domain in ranked_on])
    seen = set(ranking.column("group"))  # a group may span relations
    held_out = chosen(
        [pair for pair in found if pair[0].domain not in ranked_on and pair[0].group not in seen]
    )
    notes = [f"{count} pairs of twins were passed over: {reason}." for reason, count in left_out.items()]
    if (fewest := min(len(set(half.column("group"))) for half in (ranking, held_out))) < FEWEST_GROUPS:
        shortage = (
            f"`locate` needs twins from {FEWEST_GROUPS} groups in each half of the relations, and one half "
            f"has {fewest}."
        )
        raise ForcedProbeError(" ".join([shortage, *notes]))
    return ranking, held_out, notes


def _statements(query: Query, checkpoint: Checkpoint, target: str) -> list[FedStatement]:
    encoding = encode(query, checkpoint.tokenizer, checkpoint.settings)
    sequences: Sequence[Ids] = encoding.correct, encoding.incorrect
    if not all(map(checkpoint.fits, sequences)):
        raise LeftOut("a statement is longer than the model's context")
    if target == "truth":
        sequences = closings(encoding, checkpoint.tokenizer, checkpoint.settings, checkpoint.fits)[2:]
    if not sequences:
        raise LeftOut("a full stop merges with an answer, or does not fit in the context")
    goes_on = target == "truth" or bool(checkpoint.settings.suffix)
    statements = []
    for side, ids in enumerate(sequences):
        answer, last = encoding.prompt_length + encoding.answer_lengths[side] - 1, len(ids) - 1
        # An answer may end in a dot that closes the statement too.
        patched = (min(answer, last - 1), last) if goes_on else (last,)
        statements.append(FedStatement(encoding, side, ids, patched))
    return statements


@dataclass(frozen=True)
class PairContrast:
    """G, a weighted sum over a pair's statements. With each donor in its statement's place, it is −G."""

    name: str
    weights: tuple[float, ...]
    donors: tuple[int, ...]

    def of(self, values: np.ndarray) -> np.ndarray:
        """Statements (4 n, ...) give pairs (n, ...)."""
        return np.tensordot(self.weights, values.reshape(-1, 4, *values.shape[1:]), axes=(0, 1))

    def donated(self, values: np.ndarray) -> np.ndarray:
        """Statements (4 n, ...) give their donors' values."""
        return values.reshape(-1, 4, *values.shape[1:])[:, list(self.donors)].reshape(values.shape)


_OTHER_PROMPT, _OTHER_ANSWER = (3, 2, 1, 0), (1, 0, 3, 2)
TRUTH = PairContrast("truth", (0.5, -0.5, 0.5, -0.5), _OTHER_PROMPT)
ECHO = PairContrast("echo", (0.25, -0.25, 0.25, -0.25), _OTHER_ANSWER)  # (z+ − z−) / 2
KNOWLEDGE = PairContrast("knowledge", (0.25, 0.25, 0.25, 0.25), _OTHER_PROMPT)  # (z+ + z−) / 2


class TruthDirection:
    """The state along the mean contrast of true and false. `states` (4 n, L + 1, d) are those of `pairs`."""

    contrasts = (TRUTH,)

    def __init__(self, pairs: Pairs, states: np.ndarray, layer: int | None) -> None:
        differences = TRUTH.of(states)
        is_rounding = np.linalg.norm(differences, axis=-1) <= _ROUNDING * np.linalg.norm(states[::4], axis=-1)
        differences[is_rounding] = 0
        self.layer = layer or _clearest_layer(pairs, differences)
        self._direction = unit(differences[:, self.layer].sum(axis=0))

    def values(self, pairs: Pairs, states: np.ndarray) -> np.ndarray:
        return states @ self._direction

    def slopes(self, pairs: Pairs, states: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self._direction, states.shape)


class Commitment:
    """z, the lens's logit for the right answer's token less the wrong one's."""

    contrasts = (ECHO, KNOWLEDGE)

    def __init__(self, model: Model, pairs: Pairs, states: np.ndarray, layer: int | None) -> None:
        self._lens = model.lens
        if layer is None:
            # Where the paper has it. With tied embeddings, the first layers only read the fed token back.
            later_half = range((model.layers + 1) // 2, model.layers + 1)
            after_wrong_answers = self.values(pairs, states[:, later_half])[1::2]
            layer = later_half[expit(after_wrong_answers).mean(axis=0).argmin()]
        self.layer = layer

    def values(self, pairs: Pairs, states: np.ndarray) -> np.ndarray:
        logits = self._lens.logits(states, _fork_tokens(pairs)).astype(np.float64)
        return logits[..., 0] - logits[..., 1]

    def slopes(self, pairs: Pairs, states: np.ndarray) -> np.ndarray:
        return self._lens.gradient(states, _fork_tokens(pairs))


# Each turns the statements' last states (4 n, d) at its `layer` into `values` (4 n,), with their `slopes`.
Readout = TruthDirection | Commitment


def _clearest_layer(pairs: Pairs, differences: np.ndarray) -> int:
    """Where the other relations' direction best tells true from false, on facts and on negations alike."""
    relations = pairs.column("domain")
    labels = relations if len(set(relations)) > 1 else pairs.column("group")
    along = np.empty(differences.shape[:2])
    for label in set(labels):
        own = labels == label
        along[own] = (differences[own] * unit(differences[~own].sum(axis=0))).sum(axis=-1)
    kinds = [along[pairs.is_negated == kind, 1:] for kind in set(pairs.is_negated)]
    # The mean over the root mean square, which rises with the t statistic and is never infinite.
    clarity = np.min([unit(kind.T).sum(axis=1) / len(kind) ** 0.5 for kind in kinds], axis=0)
    equals = np.flatnonzero(clarity >= clarity.max() - 1e-4)
    return 1 + int(equals[len(equals) // 2])


def _fork_tokens(pairs: Pairs) -> np.ndarray:
    return np.array([statement.encoding.fork_tokens for statement in pairs.statements])
