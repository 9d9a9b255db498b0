"""The prefix tree of some sequences, and the ways to lay it out as a model's input."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .sites import Request

Path = tuple[int, ...]  # the node of each token of a sequence
Paths = Mapping[int, Path]  # by the number of the request


@dataclass(frozen=True)
class Layout:
    """The input of one pass."""

    ids: np.ndarray  # (rows, width)
    places: dict[int, np.ndarray]  # for each request, its tokens' indices in the flattened ids: -1 if kept
    nodes: np.ndarray  # (rows, width)
    kept: np.ndarray  # (rows, kept): the earlier nodes that a row sees, whose keys and values were kept
    positions: np.ndarray  # (rows, kept + width): where each stands in its sequences
    visible: np.ndarray | None  # (rows, width, kept + width): what each token attends to. Only if packed.


class Tree:
    """Each distinct prefix is one node. Nodes are numbered depth first, so a node's descendants follow it.

    From its entry of `apart_from` on, a sequence shares no node with any other.
    """

    def __init__(self, requests: Sequence[Request], apart_from: Sequence[int] | None = None) -> None:
        self.requests, keys = requests, _sharing_keys(requests, apart_from)
        self.paths: list[Path] = [()] * len(requests)
        order = sorted(range(len(keys)), key=keys.__getitem__)
        children: dict[tuple[int, Any], int] = {}  # by the parent and the next token's key
        for number in order:
            path = [-1]
            for key in keys[number]:
                path.append(children.setdefault((path[-1], key), len(children)))
            self.paths[number] = tuple(path[1:])
        self.tokens, self.positions, self._last_descendants = np.zeros((3, len(children)), np.int64)
        for number in order:
            nodes = np.array(self.paths[number])
            self.tokens[nodes], self.positions[nodes] = requests[number].ids, np.arange(len(nodes))
            self._last_descendants[nodes] = nodes[-1]

    def packed(self, rows: Sequence[Paths], is_kept: np.ndarray | None = None) -> Layout:
        """Each row holds the nodes of its paths once, but for those that are kept."""
        if is_kept is None:
            is_kept = np.zeros(len(self.tokens), bool)
        needed = [np.array(sorted(set().union(*row.values()))) for row in rows]
        kept, own = [nodes[is_kept[nodes]] for nodes in needed], [nodes[~is_kept[nodes]] for nodes in needed]
        seen, width = max(map(len, kept)), max(map(len, own))

        nodes = np.zeros((len(rows), seen + width), np.int64)
        is_padding = np.ones(nodes.shape, bool)
        places: dict[int, np.ndarray] = {}
        index_of = np.full(len(self.tokens), -1)
        for row, paths in enumerate(rows):
            columns = np.r_[: len(kept[row]), seen : seen + len(own[row])]
            nodes[row] = own[row][-1]  # padding repeats a token that is known to be valid
            nodes[row, columns], is_padding[row, columns] = np.r_[kept[row], own[row]], False
            index_of[own[row]] = row * width + np.arange(len(own[row]))
            places |= {number: index_of[list(path)] for number, path in paths.items()}

        fed = nodes[:, seen:]
        attending, attended = fed[:, :, None], nodes[:, None, :]
        is_ancestor = (attended <= attending) & (attending <= self._last_descendants[attended])
        visible = is_ancestor & ~is_padding[:, None, :]
        return Layout(self.tokens[fed], places, fed, nodes[:, :seen], self.positions[nodes], visible)

    def plain(self, paths: Paths, method: str) -> list[Layout]:
        """Passes with one sequence in each row. A causal model needs no mask for padding on the right.

        "padded" is one pass, and "unpadded" a pass for each length. Both read a sequence in the row of one
        that continues it. "separate" is a pass for each distinct sequence, as in the paper.
        """
        end_after = {node: end for end in sorted(paths.values()) for node in end}  # the last one stays
        passes: dict[Any, dict[Path, dict[int, Path]]] = defaultdict(dict)
        for number, path in paths.items():
            row = path if method == "separate" else end_after[path[-1]]
            kind = {"padded": None, "unpadded": len(row), "separate": row}[method]
            passes[kind].setdefault(row, {})[number] = path
        return [replace(self.packed(list(rows.values())), visible=None) for rows in passes.values()]


def _sharing_keys(requests: Sequence[Request], apart_from: Sequence[int] | None) -> list[list[Any]]:
    """For each token, what must be equal for two sequences to share it: its id, patches and owner."""
    serials: dict[object, int] = {}
    keys = []
    for number, request in enumerate(requests):
        marks: list[tuple[int, ...]] = [(token,) for token in request.ids]
        for patch in request.patches:
            for position in patch.tokens:
                marks[position] += (serials.setdefault(patch, len(serials)),)
        if apart_from is not None:
            marks[apart_from[number]] += (serials.setdefault(number, len(serials)),)
        keys.append(marks)
    return keys
