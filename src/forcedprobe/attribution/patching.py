"""Giving parts the output that they have in a donor statement: for real, or as a gradient estimates it."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import ForcedProbeError
from ..model.edits import Editor
from ..model.model import Model
from ..model.sites import Patch, Site
from ..scorecard.pairs import PairContrast, Pairs
from .signals import Readout


class Part(NamedTuple):
    layer: int
    part: str  # "head" or "mlp"
    head: int | None = None


PatchPlan = tuple[frozenset[Part], ...]  # the parts to patch in each pair
Ranked = dict[Part, np.ndarray]  # each part's estimated share at each patched token, the best first


def _parts_of(model: Model) -> list[Part]:
    """Every head and MLP, by layer."""
    runner, parts = model.runner, []
    kinds = {kind for found in runner.parts for kind in found.modules}
    if "head" not in kinds:
        raise ForcedProbeError(
            f"{model.checkpoint.location.name} has no heads to locate: none of its blocks holds one "
            "attention module with an output projection."
        )
    for layer, found in enumerate(runner.parts, start=1):
        # Parts that cannot be told apart would leave a gap in the ranking, so `module` refuses them.
        if found.attends:
            runner.module("head", layer)
        parts += [Part(layer, "head", head) for head in range(found.heads)]
        if "mlp" in found.modules or "mlp" not in kinds:
            runner.module("mlp", layer)
            parts.append(Part(layer, "mlp"))
    return parts


class Patcher:
    """Holds the states and the parts' outputs of some pairs, up to `last_layer`."""

    def __init__(self, model: Model, editor: Editor, pairs: Pairs, last_layer: int, resumable: bool) -> None:
        self.pairs, self.parts, self._runner = pairs, _parts_of(model), model.runner
        self._everyone = range(len(pairs.statements))
        self._tokens = [statement.patched for statement in pairs.statements]
        resume_at = range(1, last_layer) if resumable else ()
        self.cache = pairs.cache(model, editor, resume_at=resume_at, last_layer=last_layer)
        sites = self._sites(last_layer)
        # (statements, layers from 0, d), at the last token
        self.states, *outputs = self.cache.read(
            self._everyone, [Site(layers=range(last_layer + 1)), *sites.values()]
        )
        self._outputs = dict(zip(sites, map(self._by_statement, outputs), strict=True))

    def signal(self, readout: Readout, contrast: PairContrast) -> np.ndarray:
        """Each pair's G."""
        return contrast.of(readout.values(self.pairs, self.states[:, readout.layer]))

    def rankings(self, readout: Readout) -> list[Ranked]:
        """Every part for each contrast, from one backward pass."""
        sites = self._sites(readout.layer)
        if not any(kind == "head" for kind, _ in sites):
            raise ForcedProbeError(
                f"No head lies at or before layer {readout.layer}. Choose a later `layer`."
            )
        directions = readout.slopes(self.pairs, self.states[:, readout.layer])
        slopes = self.cache.gradients(self._everyone, readout.layer, directions, list(sites.values()))
        rankings = []
        for contrast in readout.contrasts:
            # By its size, so that a signal that is mere noise cannot turn the ranking upside down.
            twice = 2 * abs(self.signal(readout, contrast).sum())
            weights, by_place = np.tile(contrast.weights, len(self.pairs)) / (twice or np.inf), {}
            for place, slope in zip(sites, slopes, strict=True):
                own = self._outputs[place]
                change = self._by_statement(slope) * (own - contrast.donated(own))
                by_place[place] = np.tensordot(weights, change, axes=1)  # (patched tokens, width)
            shares = {part: np.zeros(len(self._tokens[0])) for part in self.parts}
            for part in self.parts:
                if part.layer <= readout.layer:
                    shares[part] = by_place[part.part, part.layer][:, self._columns(part)].sum(axis=1)
            rankings.append(dict(sorted(shares.items(), key=lambda item: -item[1].sum())))
        return rankings

    def patched(self, readout: Readout, contrast: PairContrast, plan: PatchPlan) -> np.ndarray:
        """Each pair's G′."""

        def swap(kind: str, donor: int, masks: dict[int, np.ndarray], own: Tensor, layer: int) -> Tensor:
            return torch.from_numpy(np.where(masks[layer], self._outputs[kind, layer][donor], own.numpy()))

        patches = []
        for pair, parts in enumerate(plan):
            masks: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
            for part in parts:
                width = self._outputs[part.part, part.layer].shape[-1]
                masks[part.part].setdefault(part.layer, np.zeros(width, bool))[self._columns(part)] = True
            for statement, donor in enumerate(contrast.donors, start=4 * pair):
                tokens, own = self._tokens[statement], []
                for kind, by_layer in masks.items():
                    own.append(
                        Patch(partial(swap, kind, 4 * pair + donor, by_layer), tokens, [*by_layer], kind)
                    )
                patches.append(own)
        (states,) = self.cache.read(self._everyone, [Site(layers=[readout.layer])], patches)
        return contrast.of(readout.values(self.pairs, states[:, 0]))

    def _columns(self, part: Part) -> slice:
        width = self._outputs[part.part, part.layer].shape[-1]
        return self._runner.head_columns(part.layer, part.head, width)

    def _sites(self, last_layer: int) -> dict[tuple[str, int], Site]:
        """One for each kind of part and layer, since heads may differ in size between layers."""
        return {
            (kind, layer): Site(self._tokens, [layer], kind)
            for layer, kind, _ in self.parts
            if layer <= last_layer
        }

    def _by_statement(self, values: np.ndarray) -> np.ndarray:
        """(statements, patched tokens, width)"""
        return values.reshape(len(self._tokens), -1, values.shape[-1])
