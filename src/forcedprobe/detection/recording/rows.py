"""Sequences that grow together on one cache."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...data.tokens import Ids
from .replica import Replica
from .taps import Seen, Taps

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


def cache_name(module: Any) -> str:
    accepted = inspect.signature(type(module).forward).parameters
    return next((name for name in _CACHE_NAMES if name in accepted), "past_key_values")


class Rows:
    """Starts as one empty row. Without `caches`, each step runs the whole of every row again."""

    def __init__(self, replica: Replica, taps: Taps, caches: bool) -> None:
        self._replica, self._taps, self._caches = replica, taps, caches
        self._cache_name = cache_name(replica.decoder)
        self._takes_positions = "position_ids" in inspect.signature(type(replica.decoder).forward).parameters
        self._cache: Any = None
        self._ids = self._mask = torch.zeros((1, 0), dtype=torch.long, device=replica.device)

    def copy(self) -> "Rows":
        """A cache is changed in place, so rows that are used again must be copied first."""
        rows = copy.copy(self)
        rows._cache = copy.deepcopy(self._cache)
        return rows

    def keep(self, rows: Sequence[int]) -> None:
        """Drop the other rows, and repeat any that is named twice."""
        if list(rows) != list(range(len(self._ids))):
            index = self._ids.new_tensor(rows)
            self._ids, self._mask = self._ids[index], self._mask[index]
            if self._cache is not None:
                self._cache.reorder_cache(index)

    def feed(self, sequences: Sequence[Ids], goes_on: bool = True) -> list[Seen]:
        """Add a sequence to each row. A short one is padded before if its row goes on, and else after."""
        width = max(map(len, sequences))
        places = [slice(width - len(ids), width) if goes_on else slice(len(ids)) for ids in sequences]
        ids = torch.zeros((len(sequences), width), dtype=torch.long)
        mask = torch.full_like(ids, not goes_on)  # no token sees the padding that follows it
        for row, (own, place) in enumerate(zip(sequences, places, strict=True)):
            ids[row, place], mask[row, place] = torch.tensor(own, dtype=torch.long), 1
        self._ids = torch.cat([self._ids, ids.to(self._ids)], dim=1)
        self._mask = torch.cat([self._mask, mask.to(self._mask)], dim=1)
        columns = width if self._caches else self._ids.shape[1]
        inputs = {"attention_mask": self._mask, "use_cache": self._caches}
        if self._cache is not None:
            inputs[self._cache_name] = self._cache
        if self._takes_positions:
            inputs["position_ids"] = (self._mask.cumsum(dim=1) - 1).clamp(min=0)[:, -columns:]
        with self._taps.attached() as passes:
            output = self._replica.decode(self._ids[:, -columns:].contiguous(), **inputs)
        if self._caches:
            self._cache = output[self._cache_name]
        seen = passes[0].at(np.s_[:, -width:])
        return [seen.at(index) for index in enumerate(places)]
