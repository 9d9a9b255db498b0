"""The measurements: what is read for each query, and the table that is made of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ..data.tokens import Encoding
from ..model.edits import Editor
from ..model.model import Model
from ..model.selfcheck import not_finite
from ..model.sites import Request, Site, Values
from . import metrics

Measured = dict[str, np.ndarray]  # a column's name, and its values (queries, L + 1)


class Point(IntEnum):
    """The positions at which a query's states are read."""

    PROMPT = 0
    FORK = 1  # the token just before the fork
    CORRECT = 2
    INCORRECT = 3


@dataclass(frozen=True)
class Batch:
    """What a measurement is given, for n queries."""

    encodings: Sequence[Encoding]
    prompt: np.ndarray  # (n, L + 1, d): the states at its last token, as are the next two
    correct: np.ndarray
    incorrect: np.ndarray
    attention: np.ndarray  # (n, Point, L + 1, 2): the weight on deep and on surface tokens, or NaN
    logits: np.ndarray  # (n, 3, L + 1, 2): the lens before the fork and on each answer, for t+ and t−


def similarity(batch: Batch) -> Measured:
    return {"tau": metrics.trajectory_similarity(batch.correct, batch.incorrect)}


def displacement(batch: Batch) -> Measured:
    cosine, eta = metrics.displacement_geometry(batch.prompt, batch.correct, batch.incorrect)
    return {"displacement_cosine": cosine, "rho": 1 - cosine, "eta": eta}


def commitment(batch: Batch) -> Measured:
    return {f"kappa{name[1:]}": metrics.commitment(z) for name, z in logit_differences(batch).items()}


def attention(batch: Batch) -> Measured:
    alpha = metrics.attention_ratio(batch.attention[..., 0], batch.attention[..., 1])
    alpha[[not (encoding.deep and encoding.surface) for encoding in batch.encodings]] = np.nan
    return {"alpha_correct": alpha[:, Point.CORRECT], "alpha_incorrect": alpha[:, Point.INCORRECT]}


def logit_differences(batch: Batch) -> Measured:
    z = batch.logits[..., 0].astype(np.float64) - batch.logits[..., 1]
    return dict(zip(("z_query", "z_correct", "z_incorrect"), z.swapaxes(0, 1), strict=True))


# A function that is listed here adds its columns to the table of every new run.
MEASUREMENTS = [similarity, displacement, commitment, attention, logit_differences]


def measure_batch(batch: Batch) -> Measured:
    return {name: values for measurement in MEASUREMENTS for name, values in measurement(batch).items()}


class Measurer:
    """A job for `Model.run`. It fills in `measured`, and `states` (L + 1, probed, 2, d)."""

    def __init__(
        self, model: Model, editor: Editor, encodings: Sequence[Encoding], probed: Sequence[str] = ()
    ) -> None:
        self.model, self.encodings = model, encodings
        self.rows = {encoding.query.id: row for row, encoding in enumerate(encodings)}
        self.slots = {name: slot for slot, name in enumerate(probed)}
        self.requests = [request for encoding in encodings for request in _requests(editor, encoding)]
        self.measured: Measured = {}
        self.states = np.empty((model.layers + 1, len(probed), 2, model.width), np.float32)

    def keep(self, numbers: list[int], values: list[Values]) -> None:
        rows = [number // len(Point) for number in numbers[:: len(Point)]]
        model, encodings = self.model, [self.encodings[row] for row in rows]
        shape = (len(rows), len(Point), len(self.states))
        states = np.concatenate([read[0] for read in values]).reshape(*shape, -1)
        if model.settings.paper_literal:
            states[:, :, -1] = model.lens.normalized(states[:, :, -1])

        attention = np.full((*shape, 2), np.nan, np.float32)
        for row, encoding in enumerate(encodings):
            if (slot := self.slots.get(encoding.query.id)) is not None:
                self.states[:, slot] = states[row, Point.CORRECT :].swapaxes(0, 1)
            for point in (Point.CORRECT, Point.INCORRECT):
                _, (weights,) = values[row * len(Point) + point]
                for kind, positions in enumerate((encoding.deep, encoding.surface)):
                    attention[row, point, 1:, kind] = weights[:, list(positions)].sum(axis=1)

        fork_tokens = np.array([encoding.fork_tokens for encoding in encodings])
        logits = model.lens.layer_logits(states[:, Point.FORK :], fork_tokens)
        if not (finite := np.isfinite(logits).all(axis=(1, 3))).all():
            layer, row = np.argwhere(~finite.T)[0]
            raise not_finite(model.runner, f"The lens at layer {layer}", encodings[row].query.id)

        prompt, _, correct, incorrect = states.swapaxes(0, 1)
        batch = Batch(encodings, prompt, correct, incorrect, attention, logits)
        for name, column in measure_batch(batch).items():
            if name not in self.measured:
                self.measured[name] = np.full((len(self.rows), len(self.states)), np.nan)
            self.measured[name][rows] = column

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A run's `table` and `queries`."""
        queries, layers = _query_table(self.encodings, self.model.tokenizer), np.arange(len(self.states))
        labels = queries[["id", "category", "domain", "group"]].rename(columns={"id": "query_id"})
        table = labels.loc[labels.index.repeat(len(layers))].reset_index(drop=True)
        table.insert(1, "layer", np.tile(layers, len(queries)))
        return table.assign(**{name: values.ravel() for name, values in self.measured.items()}), queries


def _requests(editor: Editor, encoding: Encoding) -> list[Request]:
    """One for each Point, which is read at its last token."""
    state, with_attention = [Site()], [Site(), Site(part="attention")]
    return [
        editor.request(encoding, 0, encoding.correct[: encoding.prompt_length], state),
        editor.request(encoding, 0, encoding.correct[: encoding.fork], state),
        editor.request(encoding, 0, encoding.correct, with_attention),
        editor.request(encoding, 1, encoding.incorrect, with_attention),
    ]


def _query_table(encodings: Sequence[Encoding], tokenizer: Any) -> pd.DataFrame:
    """Each query with its two whole sequences, as ids and as text."""

    @cache
    def spelt(token: int) -> str:
        piece, text = tokenizer.convert_ids_to_tokens(token), str(tokenizer.decode([token]))
        # SentencePiece drops the space of a token that is decoded alone.
        return " " + text if piece.startswith("▁") and not text.startswith(" ") else text

    return pd.DataFrame(
        encoding.query.as_row()
        | {
            "correct_ids": list(encoding.correct),
            "incorrect_ids": list(encoding.incorrect),
            "correct_tokens": list(map(spelt, encoding.correct)),
            "incorrect_tokens": list(map(spelt, encoding.incorrect)),
            "prompt_length": encoding.prompt_length,
            "fork": encoding.fork,
            "deep_positions": list(encoding.deep),
            "surface_positions": list(encoding.surface),
        }
        for encoding in encodings
    )
