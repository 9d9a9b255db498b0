"""The prefix tree of some sequences, and the ways to lay it out as a model's input."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.tokens import shared_length
from .sites import Request

Path = tuple[int, ...]  # the node of each token of a sequence
Paths = Mapping[int, Path]  # by the number of the request


@dataclass(frozen=True)
class Layout:
    """The input of one pass."""

    ids: np.ndarray  # (rows, width)
    places: dict[int, tuple[int, np.ndarray]]  # a request's row, and each token's column: negative if kept
    # Only if packed. A row sees some nodes whose keys and values were kept, and then its own.
    nodes: np.ndarray | None = None  # (rows, kept + width)
    visible: np.ndarray | None = None  # (rows, width, kept + width): whether a token attends to another
    positions: np.ndarray | None = None  # (rows, kept + width): where each stands in its sequences


class Tree:
    """Each distinct prefix is one node. Nodes are numbered depth first, so a node's descendants follow it.

    From its entry of `apart_from` on, a sequence shares no node with any other.
    """

    def __init__(self, requests: Sequence[Request], apart_from: Sequence[int] | None = None) -> None:
        self.requests, keys = requests, _sharing_keys(requests, apart_from)
        self.paths: list[Path] = [()] * len(requests)
        tokens: list[int] = []
        positions: list[int] = []
        last_descendants: list[int] = []
        path: Path = ()
        previous: Sequence[Any] = ()
        for number in sorted(range(len(keys)), key=lambda number: tuple(keys[number])):
            ids, shared = requests[number].ids, shared_length(previous, keys[number])
            added = range(len(tokens), len(tokens) + len(ids) - shared)
            self.paths[number] = path = (*path[:shared], *added)
            previous = keys[number]
            if added:
                tokens += ids[shared:]
                positions += range(shared, len(ids))
                last_descendants += added
                for node in path:
                    last_descendants[node] = path[-1]
        self.tokens, self.positions = np.array(tokens), np.array(positions)
        self._last_descendants = np.array(last_descendants)

    def packed(self, rows: Sequence[Paths], is_kept: np.ndarray | None = None) -> Layout:
        """Each row holds the nodes of its paths once, but for those that are kept."""
        needed = [np.array(sorted(set().union(*row.values()))) for row in rows]
        kept = [nodes[:0] if is_kept is None else nodes[is_kept[nodes]] for nodes in needed]
        own = [nodes if is_kept is None else nodes[~is_kept[nodes]] for nodes in needed]
        seen, width = max(map(len, kept)), max(map(len, own))

        nodes = np.zeros((len(rows), seen + width), np.int64)
        is_padding = np.ones(nodes.shape, bool)
        places = {}
        for row, paths in enumerate(rows):
            columns = np.r_[: len(kept[row]), seen : seen + len(own[row])]
            nodes[row] = own[row][-1]  # padding repeats a token that is known to be valid
            nodes[row, columns], is_padding[row, columns] = np.r_[kept[row], own[row]], False
            column_of = columns[np.argsort(nodes[row, columns])] - seen  # for each of the needed nodes
            for number, path in paths.items():
                places[number] = row, column_of[needed[row].searchsorted(path)]

        attending, attended = nodes[:, seen:, None], nodes[:, None, :]
        is_ancestor = (attended <= attending) & (attending <= self._last_descendants[attended])
        visible = is_ancestor & ~is_padding[:, None, :]
        return Layout(self.tokens[nodes[:, seen:]], places, nodes, visible, self.positions[nodes])

    def padded(self, paths: Paths) -> list[Layout]:
        """One pass, with a row for each end, padded on the right. That needs no mask in a causal model."""
        return [self._side_by_side(_by_end(paths))]

    def unpadded(self, paths: Paths) -> list[Layout]:
        """A row for each end, with no mask or padding: only rows of one length share a pass."""
        by_length: dict[int, dict[Path, list[int]]] = defaultdict(dict)
        for end, numbers in _by_end(paths).items():
            by_length[len(end)][end] = numbers
        return [self._side_by_side(rows) for rows in by_length.values()]

    def separate(self, paths: Paths) -> list[Layout]:
        """A pass for each distinct sequence, as in the paper."""
        by_path: dict[Path, list[int]] = defaultdict(list)
        for number, path in paths.items():
            by_path[path].append(number)
        return [self._side_by_side({path: numbers}) for path, numbers in by_path.items()]

    def _side_by_side(self, rows: Mapping[Path, list[int]]) -> Layout:
        width = max(map(len, rows))
        nodes = [path + path[-1:] * (width - len(path)) for path in rows]
        places = {
            number: (row, np.arange(len(self.paths[number])))
            for row, numbers in enumerate(rows.values())
            for number in numbers
        }
        return Layout(self.tokens[np.array(nodes)], places)


def ends_of(paths: Iterable[Path]) -> list[Path]:
    """The paths that are not the beginning of another, sorted."""
    ordered = sorted(set(paths))
    following = [*ordered[1:], ()]
    return [path for path, after in zip(ordered, following, strict=True) if after[: len(path)] != path]


def _by_end(paths: Paths) -> dict[Path, list[int]]:
    """Each end, with the requests that are read in its row."""
    rows: dict[Path, list[int]] = {end: [] for end in ends_of(paths.values())}
    holder = {node: numbers for end, numbers in rows.items() for node in end}
    for number, path in paths.items():
        holder[path[-1]].append(number)
    return rows


def _sharing_keys(requests: Sequence[Request], apart_from: Sequence[int] | None) -> list[Sequence[Any]]:
    """For each token, what must be equal for two sequences to share it: its id, patches and owner."""
    if apart_from is None and not any(request.patches for request in requests):
        return [request.ids for request in requests]
    serials: dict[object, int] = {}
    keys: list[Sequence[Any]] = []
    for number, request in enumerate(requests):
        marks: list[tuple[int, ...]] = [(token,) for token in request.ids]
        for patch in request.patches:
            for position in patch.tokens:
                marks[position] += (serials.setdefault(patch, len(serials)),)
        if apart_from is not None:
            marks[apart_from[number]] += (serials.setdefault(number, len(serials)),)
        keys.append(marks)
    return keys
