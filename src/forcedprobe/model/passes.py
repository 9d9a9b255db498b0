"""One pass for some requests: applying their patches, and reading their sites or gradients."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .prefix_tree import Layout
from .runner import Runner, Tap, as_array
from .sites import Patch, Requests, Values, merged


@dataclass
class _Gather:
    """All that one pass reads of one part at the same layers."""

    part: str
    layers: Sequence[int]
    tokens: list[int] = field(default_factory=list)  # in the flattened ids
    values: np.ndarray | None = None  # (tokens, layers, size)

    def add(self, tokens: np.ndarray) -> slice:
        self.tokens += tokens.tolist()
        return slice(len(self.tokens) - len(tokens), len(self.tokens))

    def take(self, layer: int, values: Tensor) -> None:
        if self.values is None:
            self.values = np.empty((len(self.tokens), len(self.layers), values.shape[-1]), np.float32)
        tokens = torch.tensor(self.tokens, dtype=torch.long).to(values.device)
        self.values[:, self.layers.index(layer)] = as_array(values.flatten(0, 1).index_select(0, tokens))


class Pass:
    """One layout's pass. Add to `taps` or `inputs`, and then call `read` or `gradients`."""

    def __init__(self, runner: Runner, layout: Layout, requests: Requests) -> None:
        self._runner, self._layout = runner, layout
        self.inputs = _mask_and_positions(runner, layout)
        self.taps: dict[tuple[str, int], list[Tap]] = defaultdict(list)
        self._gathers: dict[Any, _Gather] = {}
        self._slices: dict[int, list[tuple[_Gather, slice]]] = {number: [] for number in layout.places}
        for number, tokens in layout.places.items():
            for site in requests[number].sites:
                key = site.part, None if site.layers is None else tuple(site.layers)
                if key not in self._gathers:
                    self._gathers[key] = _Gather(site.part, list(runner.layers_of(site)))
                gather = self._gathers[key]
                self._slices[number].append((gather, gather.add(tokens[site.positions()])))
        self._add_patches(requests)

    def read(self, resume: tuple[int, np.ndarray] | None = None) -> dict[int, Values]:
        for gather in self._gathers.values():
            if gather.part == "attention":  # a block with no attention never calls its tap
                keys = self._layout.ids.shape[1]
                gather.values = np.full((len(gather.tokens), len(gather.layers), keys), np.nan, np.float32)
            for layer in gather.layers:
                self.taps[gather.part, layer].append(gather.take)
        logits = self._gathers.get(("logits", None))
        logits_at = logits.tokens if logits else None
        found = self._runner.run(
            self._layout.ids, self.taps, inputs=self.inputs, logits_at=logits_at, resume=resume
        )
        if logits and found is not None:
            logits.values = found[:, None]
        return self._values()

    def gradients(self, last_layer: int, directions: Mapping[int, np.ndarray]) -> dict[int, Values]:
        """Of each request's last state at `last_layer`, times its direction. No site may lie past there."""
        watched: dict[tuple[str, int], Tensor] = {}

        def watch(part: str, layer: int, values: Tensor) -> Tensor:
            values = values if values.requires_grad else values.detach().requires_grad_()
            watched.setdefault((part, layer), values)  # the backward pass calls this again
            return values.clone()  # Falcon adds to its MLP's output in place

        def backward() -> None:
            last = watched["state", last_layer]
            seed = np.zeros(last.shape, np.float32)
            for number, tokens in self._layout.places.items():
                seed[divmod(tokens[-1], seed.shape[1])] = directions[number]
            slopes = torch.autograd.grad(
                last, list(watched.values()), torch.from_numpy(seed).to(last), materialize_grads=True
            )
            slope_of = dict(zip(watched, slopes, strict=True))
            for gather in self._gathers.values():
                for layer in gather.layers:
                    gather.take(layer, slope_of[gather.part, layer])

        wanted = {(gather.part, layer) for gather in self._gathers.values() for layer in gather.layers}
        for part, layer in wanted | {("state", last_layer)}:
            self.taps[part, layer].append(partial(watch, part))
        self._runner.run(self._layout.ids, self.taps, inputs=self.inputs, backward=backward)
        return self._values()

    def _values(self) -> dict[int, Values]:
        found: dict[int, Values] = {number: [] for number in self._slices}
        for number, slices in self._slices.items():
            own_columns = self._layout.places[number] % self._layout.ids.shape[1]
            for gather, tokens in slices:
                assert gather.values is not None
                values = gather.values[tokens]
                found[number].append(values[..., own_columns] if gather.part == "attention" else values)
        return found

    def _add_patches(self, requests: Requests) -> None:
        # A token that several requests share is patched once, and a kept one was patched when it was run.
        placed = dict.fromkeys(
            (patch, tuple(tokens[list(patch.tokens)].tolist()))
            for number, tokens in self._layout.places.items()
            for patch in requests[number].patches
        )
        by_place = defaultdict(list)
        for patch, tokens in placed:
            for layer in patch.layers if tokens and min(tokens) >= 0 else ():
                by_place[patch.part, layer].append((patch, tokens))
        for place, patches in by_place.items():
            self.taps[place].append(partial(self._patched, patches))

    def _patched(self, patches: list[tuple[Patch, tuple[int, ...]]], layer: int, values: Tensor) -> Tensor:
        """The functions work on the CPU in float32, so the tokens cross over together."""
        tokens = np.unique([token for _, own in patches for token in own])
        patched = values.flatten(0, 1).clone()
        chosen = patched[tokens].float().cpu()
        for patch, own in patches:
            at = tokens.searchsorted(own), self._runner.head_columns(layer, patch.head, chosen.shape[1])
            chosen[at] = patch.function(chosen[at], layer)
        patched[tokens] = chosen.to(values)
        return patched.reshape(values.shape)


def _mask_and_positions(runner: Runner, layout: Layout) -> dict[str, Any]:
    visible, positions = layout.visible, layout.positions
    if visible is None:
        return {}
    own = positions[:, -visible.shape[1] :]

    def additive(allowed: np.ndarray) -> Tensor:
        # Eager attention would add a boolean mask as zeros and ones.
        zeros = torch.zeros(allowed.shape, dtype=runner.dtype, device=runner.device)
        hidden = torch.from_numpy(~allowed).to(runner.device)
        return zeros.masked_fill_(hidden, torch.finfo(runner.dtype).min)[:, None]

    mask: Any = additive(visible)
    window = getattr(runner.config, "sliding_window", None)
    if window and window <= positions.max():
        # Our mask replaces the model's own, window included.
        windowed = additive(visible & (own[:, :, None] - positions[:, None, :] < window))
        mixed = getattr(runner.config, "layer_types", None)
        mask = {"full_attention": mask, "sliding_attention": windowed} if mixed else windowed
    return {"attention_mask": mask, "position_ids": torch.from_numpy(own.copy()).to(runner.device)}


def read_layouts(runner: Runner, layouts: Sequence[Layout], requests: Requests) -> dict[int, Values]:
    return merged(Pass(runner, layout, requests).read() for layout in layouts)
