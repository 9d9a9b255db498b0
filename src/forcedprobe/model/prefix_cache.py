"""Running the ends of sequences many times, without the tokens before them or the blocks before a patch."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from ..data.tokens import shared_length
from . import selfcheck
from .arithmetic import fast_products
from .batching import Bundle, into_batches, into_rows, paths_of
from .model import Model
from .passes import Pass, read_layouts
from .prefix_tree import Layout, Paths, Tree
from .runner import as_array
from .sites import Patch, Request, Site, Values, joined, merged

_ROW_WIDTHS = range(24, 49, 4)  # narrow, since a row also attends to the beginnings of all its sequences
_MOST_KEPT_TOKENS = 4096  # their keys and values take 1.6 MB each in a model of 13B parameters
_Work = Callable[[Layout], dict[int, Values]]


class PrefixCache:
    """The sequences' beginnings are run once, and their keys and values are kept for the ends to attend to.

    A sequence's end begins at its entry of `starts`, and only ends can be read or patched. A pass starts
    from the last layer of `resume_at` before its first patch. No pass goes past `last_layer`. On a model
    where this differs from whole passes, each sequence is run whole, and `slow_because` says why.
    """

    def __init__(
        self,
        model: Model,
        requests: Sequence[Request],
        starts: Sequence[int],
        resume_at: Sequence[int] = (),
        last_layer: int | None = None,
    ) -> None:
        self._model, self._runner, self._requests = model, model.runner, requests
        self._last_layer = last_layer or model.layers
        starts = [
            _before_any_cut_patch(request, start) for request, start in zip(requests, starts, strict=True)
        ]
        self._tree = Tree(requests, apart_from=starts)
        self._slots = np.full(len(self._tree.tokens), -1)  # where a kept node's keys and values are
        self._kept: dict[int, list[Tensor]] = {}  # for each block, keys and values (slots, heads, size)
        self._states: dict[int, dict[int, np.ndarray]] = {layer: {} for layer in resume_at}  # by node

        bundles = [Bundle(str(number), {number: path}) for number, path in enumerate(self._tree.paths)]
        sample = paths_of(selfcheck.sample_of(bundles))
        if not model.check.method:  # a first reading finds out whether the model can be packed
            model.read([replace(requests[number], sites=[Site()]) for number in sample])
        is_packed = model.methods(max(map(len, sample.values())))[0] == "packed"
        self.slow_because = None if is_packed else "this run is not packed"
        if is_packed:
            try:
                self._keep_beginnings(starts)
                self.slow_because = self._difference_from_whole_passes(sample)
            except selfcheck.REFUSALS as error:
                self.slow_because = selfcheck.refusal(error)

    def read(
        self, members: Sequence[int], sites: Sequence[Site], edits: Sequence[Sequence[Patch]] = ()
    ) -> Values:
        """Each site's values in the sequences numbered `members`. `edits` act after their own patches."""
        asked = self._asked(members, sites, edits)
        start = self._start(members, sites, [patch for own in edits for patch in own])

        def read_layout(layout: Layout) -> dict[int, Values]:
            one_pass = self._pass(layout, asked)
            if start:
                states = [[self._states[start][node] for node in row] for row in layout.nodes.tolist()]
                return one_pass.read(resume=(start, np.array(states)))
            if not edits and not self.slow_because:
                deepest = max(layer for site in sites for layer in self._runner.layers_of(site))
                for layer in (layer for layer in self._states if layer <= deepest):
                    # Before the sequences' own patches, which act again when a pass resumes here.
                    one_pass.taps["state", layer].insert(0, partial(self._save, layout.nodes))
            return one_pass.read()

        with fast_products(self._model.device):
            return self._gathered(asked, read_layout)

    def gradients(
        self, members: Sequence[int], layer: int, directions: np.ndarray, sites: Sequence[Site]
    ) -> Values:
        """Of each member's last state at `layer`, times its row of `directions`. Shaped as by `read`."""
        asked, by_number = self._asked(members, sites), dict(zip(members, directions, strict=True))
        return self._gathered(asked, lambda layout: self._pass(layout, asked).gradients(layer, by_number))

    def _asked(
        self, members: Sequence[int], sites: Sequence[Site], edits: Sequence[Sequence[Patch]] = ()
    ) -> dict[int, Request]:
        asked = {}
        for place, number in enumerate(members):
            own = self._requests[number]
            patches = [*own.patches, *edits[place]] if edits else own.patches
            asked[number] = Request(own.name, own.ids, [site.in_sequence(place) for site in sites], patches)
        return asked

    def _start(self, members: Sequence[int], sites: Sequence[Site], patches: Sequence[Patch]) -> int:
        """The last layer with saved states that leaves every site and patch to come."""
        places = {(site.part, layer) for site in sites for layer in self._runner.layers_of(site)}
        places |= {(patch.part, layer) for patch in patches for layer in patch.layers}
        latest = min(layer if part == "state" else layer - 1 for part, layer in places)
        ends = [self._tree.paths[number][-1] for number in members]
        saved = [layer for layer, states in self._states.items() if all(end in states for end in ends)]
        return 0 if self.slow_because else max((layer for layer in saved if layer <= latest), default=0)

    def _gathered(self, asked: dict[int, Request], work: _Work) -> Values:
        found = self._each_layout({number: self._tree.paths[number] for number in asked}, work)
        selfcheck.require_sound(self._runner, found, asked, zeros_allowed=True)
        return joined([found[number] for number in asked])

    def _each_layout(self, paths: Paths, work: _Work) -> dict[int, Values]:
        is_kept = (self._slots >= 0) & (not self.slow_because)
        bundles = [
            Bundle(self._requests[number].name, {number: rest})
            for number, path in paths.items()
            if (rest := path[is_kept[list(path)].sum() :])
        ]

        def on_batch(batch: Sequence[Bundle]) -> list[dict[int, Values]]:
            if self.slow_because:
                return [work(layout) for layout in self._tree.plain(paths_of(batch), "unpadded")]
            rows = [{number: paths[number] for number in row} for row in into_rows(batch, _ROW_WIDTHS)]
            return [work(self._tree.packed(rows, is_kept))]

        plan = partial(into_batches, packed=not self.slow_because)
        with self._runner.exact():
            batches = self._model.budget.batches(bundles, plan, on_batch)
            return merged(found for _, passes in batches for found in passes)

    def _pass(
        self, layout: Layout, requests: Mapping[int, Request], made: dict[int, Any] | None = None
    ) -> Pass:
        one_pass = Pass(self._runner, layout, requests)
        if layout.visible is not None:
            # The argument has two names, and a model ignores the wrong one.
            is_renamed = "cache" in inspect.signature(self._runner.network.forward).parameters
            past = _KeptKeys(self._kept, self._slots[layout.kept], made)
            one_pass.inputs |= {"cache" if is_renamed else "past_key_values": past, "use_cache": True}
        return one_pass

    def _save(self, nodes: np.ndarray, layer: int, states: Tensor) -> None:
        distinct, first = np.unique(nodes, return_index=True)  # the first, since padding repeats a node
        self._states[layer].update(zip(distinct.tolist(), as_array(states.flatten(0, 1)[first]), strict=True))

    def _keep_beginnings(self, starts: Sequence[int]) -> None:
        """What all the sequences share comes first, so that no row repeats it."""
        beginnings = {number: path[: starts[number]] for number, path in enumerate(self._tree.paths)}
        self._keep({0: beginnings[0][: shared_length(*beginnings.values())]})
        if len(set().union(*beginnings.values())) <= _MOST_KEPT_TOKENS:
            self._keep(beginnings)
        else:  # the states of so many tokens would not fit either
            self._states.clear()

    def _keep(self, paths: Paths) -> None:
        asked = {number: _shortened(self._requests[number], len(path)) for number, path in paths.items()}

        def keep_layout(layout: Layout) -> dict[int, Values]:
            made: dict[int, list[Tensor]] = {}
            one_pass = self._pass(layout, asked, made)
            one_pass.taps.setdefault(("state", self._last_layer), [])
            one_pass.read()
            nodes, first = np.unique(layout.nodes, return_index=True)
            count = self._slots.max() + 1
            for block in list(made):
                pair = [tensor.transpose(1, 2).flatten(0, 1)[first] for tensor in made.pop(block)]
                if count:  # anything past it is from an attempt that ran out of memory
                    pair = [
                        torch.cat([old[:count], new])
                        for old, new in zip(self._kept[block], pair, strict=True)
                    ]
                self._kept[block] = pair
            self._slots[nodes] = count + np.arange(len(nodes))
            return {}

        with fast_products(self._model.device):
            self._each_layout(paths, keep_layout)

    def _difference_from_whole_passes(self, sample: Paths) -> str | None:
        """Like the packed path, this way must first give what plain passes give."""
        members, sites = list(sample), [Site(layers=[self._last_layer])]
        asked = self._asked(members, sites)
        with self._runner.exact():
            reference = read_layouts(self._runner, self._tree.plain(sample, "unpadded"), asked)
        attempts = self.read(members, sites)
        if resumable := [layer for layer in self._states if layer < self._last_layer]:
            unchanged = Patch(lambda states, _: states, [-1], [resumable[len(resumable) // 2]])
            attempts += self.read(members, sites, [[unchanged]] * len(members))
        for states in attempts:
            found = {number: [state[None]] for number, state in zip(members, states, strict=True)}
            if (error := selfcheck.disagreement(found, reference, asked)) > self._model.tolerance:
                return f"a resumed pass differs from a whole one by {error:.2g}"
        return None


class _KeptKeys(DynamicCache):
    """Puts kept keys and values before a pass's own. Unlike a model's cache, it is not changed by use."""

    def __init__(self, kept: dict[int, list[Tensor]], slots: np.ndarray, made: dict[int, Any] | None) -> None:
        super().__init__()
        self._kept, self._slots, self._made = kept, torch.from_numpy(slots), made

    def update(self, keys: Tensor, values: Tensor, layer_idx: int, *_: Any, **__: Any) -> tuple[Tensor, ...]:
        if self._made is not None:
            self._made[layer_idx] = [keys.cpu(), values.cpu()]
        if not self._slots.numel():
            return keys, values
        return tuple(
            torch.cat([kept.to(own.device)[self._slots].transpose(1, 2), own], dim=2)
            for kept, own in zip(self._kept[layer_idx], (keys, values), strict=True)
        )


def _before_any_cut_patch(request: Request, start: int) -> int:
    """A patch's function must see all its tokens at once."""
    cut = [min(patch.tokens) for patch in request.patches if min(patch.tokens) < start <= max(patch.tokens)]
    return _before_any_cut_patch(request, min(cut)) if cut else start


def _shortened(request: Request, length: int) -> Request:
    patches = [patch for patch in request.patches if max(patch.tokens) < length]
    return Request(request.name, request.ids[:length], (), patches)
