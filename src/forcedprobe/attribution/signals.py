"""What is explained: the pairs of twins, a number for each statement, and its contrasts."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import expit

from ..data.query import NEGATED, NOT_FACTS, Query
from ..data.tokens import LeftOut, encode
from ..errors import ForcedProbeError
from ..model.checkpoint import Checkpoint
from ..model.model import Model
from ..scorecard.pairs import (
    OTHER_ANSWER,
    OTHER_PROMPT,
    TRUTH,
    FedStatement,
    PairContrast,
    Pairs,
    chosen_pairs,
    leans,
)
from ..scorecard.probing import best_layer
from ..scorecard.statements import closings, twins
from ..stats.vectors import unit

_ROUNDING = 10 * np.finfo(np.float32).eps  # a contrast this much shorter than the state has no direction
FEWEST_GROUPS = 3  # in each half


def split_pairs(
    queries: Sequence[Query], checkpoint: Checkpoint, target: str, most: int
) -> tuple[Pairs, Pairs]:
    """Up to `most` pairs from a seeded half of the relations, and as many from the rest."""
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
    feed = partial(_statements, checkpoint, target)
    ranking, left_out = chosen_pairs([pair for pair in found if pair[0].domain in ranked_on], most, feed)
    seen = set(ranking.column("group"))  # a group may span relations
    rest = [pair for pair in found if pair[0].domain not in ranked_on and pair[0].group not in seen]
    held_out, more = chosen_pairs(rest, most, feed)
    notes = [f"{count} pairs of twins were passed over: {why}." for why, count in (left_out + more).items()]
    if (fewest := min(len(set(half.column("group"))) for half in (ranking, held_out))) < FEWEST_GROUPS:
        shortage = (
            f"`locate` needs twins from {FEWEST_GROUPS} groups in each half of the relations, and one half "
            f"has {fewest}."
        )
        raise ForcedProbeError(" ".join([shortage, *notes]))
    checkpoint.notes += notes
    return ranking, held_out


def _statements(checkpoint: Checkpoint, target: str, query: Query) -> list[FedStatement]:
    encoding = encode(query, checkpoint.tokenizer, checkpoint.settings)
    sequences = [encoding.correct, encoding.incorrect]
    if not all(map(checkpoint.fits, sequences)):
        raise LeftOut("a statement is longer than the model's context")
    if target == "truth":
        _, sequences = closings(encoding, checkpoint)
    if not sequences:
        raise LeftOut("a full stop merges with an answer, or does not fit in the context")
    goes_on = target == "truth" or bool(checkpoint.settings.suffix)
    statements = []
    for side, ids in enumerate(sequences):
        answer, last = encoding.prompt_length + encoding.answer_lengths[side] - 1, len(ids) - 1
        # An answer may end in a dot that closes the statement too.
        patched = (min(answer, last - 1), last) if goes_on else (last,)
        statements.append(FedStatement(encoding, side, ids, patched, encoding.fork_tokens))
    return statements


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

    contrasts = (
        PairContrast("echo", (0.25, -0.25, 0.25, -0.25), OTHER_ANSWER),  # (z+ − z−) / 2
        PairContrast("knowledge", (0.25, 0.25, 0.25, 0.25), OTHER_PROMPT),  # (z+ + z−) / 2
    )

    def __init__(self, model: Model, pairs: Pairs, states: np.ndarray, layer: int | None) -> None:
        self._model = model
        if layer is None:
            # Where the paper has it. With tied embeddings, the first layers only read the fed token back.
            later_half = range((model.layers + 1) // 2, model.layers + 1)
            after_wrong_answers = self.values(pairs, states[:, later_half])[1::2]
            layer = later_half[expit(after_wrong_answers).mean(axis=0).argmin()]
        self.layer = layer

    def values(self, pairs: Pairs, states: np.ndarray) -> np.ndarray:
        return leans(self._model, pairs.statements, states)

    def slopes(self, pairs: Pairs, states: np.ndarray) -> np.ndarray:
        return self._model.lens.gradient(states, np.array([one.rivals for one in pairs.statements]))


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
    return best_layer(clarity, rounding=1e-4)
