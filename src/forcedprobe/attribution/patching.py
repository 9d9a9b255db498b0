"""Giving parts the output that they have in a donor statement: for real, or as a gradient estimates it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import ForcedProbeError
from ..model.edits import Editor
from ..model.model import Model
from ..model.prefix_cache import PrefixCache
from ..model.sites import Patch, Site, Target
from .signals import PairContrast, Pairs, Readout


class Part(NamedTuple):
    layer: int
    part: str  # "head" or "mlp"
    head: int | None = None


PatchPlan = tuple[frozenset[Part], ...]  # the parts to patch in each pair


def parts_of(model: Model) -> list[Part]:
    """Every head and MLP, by layer."""
    parts: list[Part] = []
    for layer, found in enumerate(model.runner.parts, start=1):
        parts += [Part(layer, "head", head) for head in range(found.heads)]
        parts += [Part(layer, "mlp")] if found.mlp is not None else []
    if not any(part.part == "head" for part in parts):
        raise ForcedProbeError(
            f"{model.checkpoint.location.name} has no heads to locate: none of its blocks holds one "
            "attention module with an output projection."
        )
    # Parts that cannot be told apart would leave a gap in the ranking, so asking for them is refused.
    for layer, found in enumerate(model.runner.parts, start=1):
        if found.attends:
            model.runner.module("head", layer)
    if not any(part.part == "mlp" for part in parts):
        model.runner.module("mlp", 1)
    return parts


class Patcher:
    """Holds the states and the parts' outputs of some pairs, up to `last_layer`."""

    def __init__(self, model: Model, editor: Editor, pairs: Pairs, last_layer: int, resumable: bool) -> None:
        self.pairs, self._runner = pairs, model.runner
        self._everyone = range(len(pairs.statements))
        self._tokens = [statement.patched for statement in pairs.statements]
        self.cache = PrefixCache(
            model,
            [editor.request(one.encoding, one.side, one.ids) for one in pairs.statements],
            starts=[tokens[0] for tokens in self._tokens],
            resume_at=range(1, last_layer) if resumable else (),
            last_layer=last_layer,
        )
        places = [
            (part, layer)
            for part in ("head", "mlp")
            for layer in model.runner.layers_with(part)
            if layer <= last_layer
        ]
        # (statements, layers from 0, d), at the last token
        self.states, *outputs = self.cache.read(
            self._everyone, [Site(layers=range(last_layer + 1)), *self._sites(places)]
        )
        self._outputs = dict(zip(places, map(self._by_statement, outputs), strict=True))

    def signal(self, readout: Readout, contrast: PairContrast) -> np.ndarray:
        """Each pair's G."""
        return contrast.of(readout.values(self.pairs, self.states[:, readout.layer]))

    def estimates(self, readout: Readout, parts: Sequence[Part]) -> dict[str, np.ndarray]:
        """For each contrast, the pairs' summed G − G′ (parts, patched tokens), from one backward pass."""
        places = [(part, layer) for part, layer in self._outputs if layer <= readout.layer]
        target = Target(readout.layer, readout.slopes(self.pairs, self.states[:, readout.layer]))
        slopes = self.cache.gradients(self._everyone, target, self._sites(places))
        found = {}
        for contrast in readout.contrasts:
            weights, by_place = np.tile(contrast.weights, len(self.pairs)), {}
            for place, slope in zip(places, slopes, strict=True):
                own = self._outputs[place]
                change = self._by_statement(slope) * (own - contrast.donated(own))
                by_place[place] = np.tensordot(weights, change, axes=1)  # (patched tokens, width)
            lost = found[contrast.name] = np.zeros((len(parts), len(self._tokens[0])))
            for row, part in enumerate(parts):
                if part.layer <= readout.layer:
                    lost[row] = by_place[part.part, part.layer][:, self._columns(part)].sum(axis=1)
        return found

    def lost(self, readout: Readout, contrast: PairContrast, plan: PatchPlan) -> np.ndarray:
        """Each pair's G − G′."""
        patches: list[list[Patch]] = [[] for _ in self._everyone]
        for pair, parts in enumerate(plan):
            masks: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
            for part in parts:
                width = self._outputs[part.part, part.layer].shape[-1]
                masks[part.part].setdefault(part.layer, np.zeros(width, bool))[self._columns(part)] = True
            for place, donor in enumerate(contrast.donors):
                for kind, by_layer in masks.items():
                    swap = partial(self._swapped, kind, 4 * pair + donor, by_layer)
                    statement = 4 * pair + place
                    patches[statement].append(Patch(swap, self._tokens[statement], list(by_layer), kind))
        (states,) = self.cache.read(self._everyone, [Site(layers=[readout.layer])], patches)
        patched = contrast.of(readout.values(self.pairs, states[:, 0]))
        return self.signal(readout, contrast) - patched

    def _swapped(
        self, kind: str, donor: int, masks: dict[int, np.ndarray], own: Tensor, layer: int
    ) -> Tensor:
        return torch.from_numpy(np.where(masks[layer], self._outputs[kind, layer][donor], own.numpy()))

    def _columns(self, part: Part) -> slice:
        width = self._outputs[part.part, part.layer].shape[-1]
        return self._runner.head_columns(part.layer, part.head, width)

    def _sites(self, places: Sequence[tuple[str, int]]) -> list[Site]:
        """One for each layer, since heads may differ in size between layers."""
        return [Site(self._tokens, [layer], part) for part, layer in places]

    def _by_statement(self, values: np.ndarray) -> np.ndarray:
        """(statements, patched tokens, width)"""
        return values.reshape(len(self._tokens), -1, values.shape[-1])
