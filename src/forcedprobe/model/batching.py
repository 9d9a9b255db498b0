"""Grouping sequences into batches and rows, so that those with a common prefix stay together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from ..errors import ForcedProbeError
from .placement import free_memory, is_out_of_memory
from .prefix_tree import Path, Paths, Tree

# Attention costs the square of a row's width, and narrow rows waste more on padding.
_ROW_WIDTHS = range(64, 193, 4)
_CLUSTER_TOKENS = 48  # relatives stay together if they cost no more than this, beyond what they share
_LONG_PROMPT = 128
_ATTENTION_BREAK_EVEN = 1500  # the width at which attention costs as much as all else
Item = TypeVar("Item")
Made = TypeVar("Made")


@dataclass(frozen=True)
class Bundle:
    """The requests of one name, which share a batch and a row."""

    name: str
    paths: Paths

    @cached_property
    def length(self) -> int:
        return max(map(len, self.paths.values()))

    @cached_property
    def nodes(self) -> set[int]:
        return set().union(*self.paths.values())

    @property
    def rows(self) -> int:
        """If it is not packed: one for each sequence that no other continues."""
        return len(self.nodes.difference(*(path[:-1] for path in self.paths.values())))


_Row = tuple[int, list[Bundle]]  # a bit for each of its nodes, and its bundles


def bundles_of(tree: Tree) -> list[Bundle]:
    by_name: dict[str, dict[int, Path]] = defaultdict(dict)
    for number, request in enumerate(tree.requests):
        by_name[request.name][number] = tree.paths[number]
    return [Bundle(name, paths) for name, paths in by_name.items()]


def paths_of(bundles: Iterable[Bundle]) -> dict[int, Path]:
    return {number: path for bundle in bundles for number, path in bundle.paths.items()}


def into_batches(bundles: Sequence[Bundle], budget: int, packed: bool) -> list[list[Bundle]]:
    """The longest first. Each is one bundle, or fits in `budget` tokens but for the gaps in packed rows."""

    def order(bundle: Bundle) -> tuple[int, ...]:
        """Like lengths together, so that one long prompt does not widen many short rows."""
        if packed:
            return -(bundle.length // _LONG_PROMPT).bit_length(), max(bundle.nodes)
        return (-bundle.length,)

    def cost(bundle: Bundle, batch: list[Bundle]) -> float:
        """The tokens that it adds. Never none, so that any batch can be divided."""
        if not packed:
            return bundle.rows * (batch[0] if batch else bundle).length
        shared = len(bundle.nodes & batch[-1].nodes) if batch else 0
        # Each row repeats what is shared, and has about this much room beside it.
        room = shared + _LONG_PROMPT
        return max(1, len(bundle.nodes) - shared) * (1 + shared / room)

    batches: list[list[Bundle]] = [[]]
    spent = 0.0
    for bundle in sorted(bundles, key=order):
        batch = batches[-1]
        spent += cost(bundle, batch)
        if batch and (spent > budget or batch[0].length > max(4 * bundle.length, _LONG_PROMPT)):
            batches.append([])
            spent = cost(bundle, [])
        batches[-1].append(bundle)
    return sorted(batches, key=lambda batch: -max(bundle.length for bundle in batch))


def into_rows(batch: Sequence[Bundle], widths: range = _ROW_WIDTHS) -> list[Paths]:
    """The paths in each row, at the one of `widths` that wastes the fewest tokens."""
    common = len(set.intersection(*(bundle.nodes for bundle in batch)))  # every row repeats it
    bits = {node: 1 << place for place, node in enumerate(set().union(*(bundle.nodes for bundle in batch)))}
    clusters: list[_Row] = []
    for bundle in batch:  # in the tree's order, so relatives are neighbours
        nodes = sum(map(bits.__getitem__, bundle.nodes))
        held, members = clusters[-1] if clusters else (0, [])
        if (held & nodes).bit_count() > common and (held ^ nodes).bit_count() <= _CLUSTER_TOKENS:
            clusters[-1] = held | nodes, [*members, bundle]
        else:
            clusters.append((nodes, [bundle]))
    clusters.sort(key=lambda cluster: -cluster[0].bit_count())
    largest = clusters[0][0].bit_count()
    stretch = 1 + max(common, largest - common - 1) // _LONG_PROMPT
    tried = widths[:: 1 + len(clusters) // 100]  # with many rows, the width matters little

    def expense(rows: list[_Row]) -> float:
        width = max(nodes.bit_count() for nodes, _ in rows)
        return len(rows) * width * (1 + width / _ATTENTION_BREAK_EVEN)

    best = min((_first_fit(clusters, max(largest, common + width * stretch)) for width in tried), key=expense)
    return [paths_of(bundles) for _, bundles in best]


def _first_fit(clusters: Sequence[_Row], width: int) -> list[_Row]:
    """A prefix that clusters share takes room in their row only once."""
    rows: list[_Row] = []
    for nodes, bundles in clusters:
        for at, (held, members) in enumerate(rows):
            if (held | nodes).bit_count() <= width:
                rows[at] = held | nodes, members + bundles
                break
        else:
            rows.append((nodes, bundles))
    return rows


@dataclass
class Budget:
    """The tokens in one pass, which are halved whenever memory runs out."""

    tokens: int

    def batches(
        self,
        items: Sequence[Item],
        plan: Callable[[Sequence[Item], int], Sequence[Sequence[Item]]],
        work: Callable[[Sequence[Item]], Made],
    ) -> Iterator[tuple[Sequence[Item], Made]]:
        """Each batch, with what `work` made of it. `plan` divides items into batches of so many tokens."""
        pending = list(plan(items, self.tokens)) if items else []
        while pending:
            batch = pending[0]
            try:
                made = work(batch)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    named = f" ({batch[0].name})" if isinstance(batch[0], Bundle) else ""
                    raise ForcedProbeError(
                        f"Out of memory on one query{named}. Set a lower --max-memory."
                    ) from error
            else:
                yield pending.pop(0), made
                continue
            # Outside the handler, whose traceback holds the failed pass's tensors.
            free_memory()
            left = [item for waiting in pending for item in waiting]
            while batch in pending:
                self.tokens = max(1, self.tokens // 2)
                pending = list(plan(left, self.tokens))
