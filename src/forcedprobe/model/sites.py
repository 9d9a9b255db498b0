"""What a model is asked for: where it is read, and where it is changed.

A *part* is one of these, at a layer. Layer 0 is the first block's input, and has only a state.

| part      | its values at a token                                                             |
|-----------|-----------------------------------------------------------------------------------|
| state     | the block's output (d)                                                            |
| mlp       | the MLP's output (d)                                                              |
| head      | the output projection's input: all heads side by side, of which a patch picks one |
| attention | read only: the weight on each token of the sequence, averaged over heads, or NaN  |
| logits    | read only: the model's own, at the last layer                                     |
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from torch import Tensor

from ..data.tokens import Ids

Values = list[np.ndarray]  # for each site of a request, (tokens, layers, width) in float32


@dataclass(frozen=True)
class Site:
    """What to read. It gives an array (tokens, layers, width), with the tokens in their sequences' order.

    `tokens` is a position or several, the same in every sequence, or else a list of positions for each.
    Negative ones count from the end. `layers=None` is every layer that has the part.
    """

    tokens: int | Sequence[int] | Sequence[Sequence[int]] = -1
    layers: Sequence[int] | None = None
    part: str = "state"

    def in_sequence(self, number: int) -> "Site":
        if isinstance(self.tokens, Sequence | np.ndarray) and len(self.tokens) and np.ndim(self.tokens[0]):
            return replace(self, tokens=self.tokens[number])
        return self

    def positions(self) -> np.ndarray:
        return np.array(self.tokens, np.int64, ndmin=1)


@dataclass(frozen=True, eq=False)
class Patch:
    """Replaces a part's values (tokens, width) at `tokens` of one sequence with `function(values, layer)`.

    Two sequences share a patched token, and what follows it, only if they are given the very same Patch.
    They must then agree up to its last token.
    """

    function: Callable[[Tensor, int], Tensor]
    tokens: Sequence[int]
    layers: Sequence[int]
    part: str = "state"
    head: int | None = None


@dataclass(frozen=True)
class Request:
    """One sequence, with what is read and changed in it. Requests of one `name` share a batch."""

    name: str
    ids: Ids
    sites: Sequence[Site] = ()
    patches: Sequence[Patch] = ()


Requests = Sequence[Request] | Mapping[int, Request]  # by number


class Job(Protocol):
    """Work that takes its values batch by batch, so that it need not hold them all."""

    @property
    def requests(self) -> Sequence[Request]: ...

    def keep(self, numbers: list[int], values: list[Values]) -> None:
        """The values of the requests with these rising `numbers`."""


def joined(values: Sequence[Values]) -> Values:
    """The values of several requests, as one array for each site."""
    return [np.concatenate(arrays) for arrays in zip(*values, strict=True)]


def merged(passes: Iterable[dict[int, Values]]) -> dict[int, Values]:
    return {number: values for found in passes for number, values in found.items()}
