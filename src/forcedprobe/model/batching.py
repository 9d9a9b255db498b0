"""Grouping sequences into batches and rows, so that those with a common prefix stay together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

from ..data.tokens import shared_length
from ..errors import ForcedProbeError
from .placement import free_memory, is_out_of_memory
from .prefix_tree import Path, Paths, Tree, ends_of

# Attention costs the square of a row's width, and narrow rows waste more on padding.
_ROW_WIDTHS = range(64, 193, 4)
_CLUSTER_TOKENS = 48  # relatives that cost no more than this are never parted
_LONG_START, _LONG_PROMPT = 16, 128
_ATTENTION_BREAK_EVEN = 1500  # the width at which attention costs as much as all else
Item = TypeVar("Item")
Made = TypeVar("Made")


@dataclass(frozen=True)
class Bundle:
    """The requests of one name, which share a batch and a row."""

    name: str
    paths: Paths

    @cached_property
    def ends(self) -> list[Path]:
        return ends_of(self.paths.values())

    @cached_property
    def length(self) -> int:
        return max(map(len, self.ends))


Cost = Callable[[Iterable[Bundle]], int]
_Row = tuple[int, list[Bundle]]  # a bit for each of its nodes, and its bundles


def bundles_of(tree: Tree) -> list[Bundle]:
    by_name: dict[str, dict[int, Path]] = defaultdict(dict)
    for number, request in enumerate(tree.requests):
        by_name[request.name][number] = tree.paths[number]
    return [Bundle(name, paths) for name, paths in by_name.items()]


def paths_of(bundles: Iterable[Bundle]) -> dict[int, Path]:
    return {number: path for bundle in bundles for number, path in bundle.paths.items()}


def distinct_prefixes(bundles: Iterable[Bundle]) -> int:
    """How many tokens must be computed if no prefix is computed twice."""
    return len(_nodes(bundles))


def padded_tokens(bundles: Iterable[Bundle]) -> int:
    lengths = [len(end) for bundle in bundles for end in bundle.ends]
    return len(lengths) * max(lengths)


def into_batches(bundles: Sequence[Bundle], budget: int, cost: Cost) -> list[list[Bundle]]:
    """Batches of about equal cost, the longest first. Each is within `budget` tokens, or is one bundle."""
    clusters = _clusters(bundles, min(budget, _CLUSTER_TOKENS), cost)
    # Like lengths together, so that one long prompt does not widen many short rows.
    clusters.sort(key=lambda cluster: -_longest(cluster).bit_length())
    costs = [cost(cluster) for cluster in clusters]
    fewest_batches = -(-sum(costs) // budget)
    even_share = min(budget, sum(costs) // fewest_batches + max(costs))

    result, spent = [clusters[0]], costs[0]
    for cluster, price in zip(clusters[1:], costs[1:], strict=True):
        is_much_shorter = result[-1][0].length > max(4 * cluster[0].length, _LONG_PROMPT)
        if spent + price > even_share or is_much_shorter:
            result.append([])
            spent = 0
        result[-1] += cluster
        spent += price
    return sorted(result, key=_longest, reverse=True)


def into_rows(batch: Sequence[Bundle], widths: range = _ROW_WIDTHS) -> list[Paths]:
    """The paths in each row, at the one of `widths` that wastes the fewest tokens."""
    common = shared_length(*(end for bundle in batch for end in bundle.ends))  # every row repeats it
    clusters = _clusters(batch, common + _CLUSTER_TOKENS, distinct_prefixes)
    bits = {node: 1 << place for place, node in enumerate(_nodes(batch))}
    pieces = [(sum(map(bits.__getitem__, _nodes(cluster))), cluster) for cluster in clusters]
    pieces.sort(key=lambda piece: -piece[0].bit_count())
    largest = pieces[0][0].bit_count()
    stretch = 1 + max(common, largest - common - 1) // _LONG_PROMPT
    tried = widths[:: 1 + len(pieces) // 100]  # with many rows, the width matters little

    def expense(rows: list[_Row]) -> float:
        width = max(nodes.bit_count() for nodes, _ in rows)
        return len(rows) * width * (1 + width / _ATTENTION_BREAK_EVEN)

    best = min((_first_fit(pieces, max(largest, common + width * stretch)) for width in tried), key=expense)
    return [paths_of(bundles) for _, bundles in best]


def _first_fit(pieces: Sequence[_Row], width: int) -> list[_Row]:
    """A prefix that pieces share takes room in their row only once."""
    rows: list[_Row] = []
    for nodes, bundles in pieces:
        for at, (held, members) in enumerate(rows):
            if (held | nodes).bit_count() <= width:
                rows[at] = held | nodes, members + bundles
                break
        else:
            rows.append((nodes, bundles))
    return rows


def _nodes(bundles: Iterable[Bundle]) -> set[int]:
    return {node for bundle in bundles for end in bundle.ends for node in end}


def _longest(bundles: Iterable[Bundle]) -> int:
    return max(bundle.length for bundle in bundles)


def _clusters(bundles: Sequence[Bundle], limit: int, cost: Cost) -> list[list[Bundle]]:
    """Branches of the prefix tree, cut where least is shared, until each costs `limit` at most."""
    ordered = sorted(bundles, key=lambda bundle: bundle.ends[0])
    shared = [shared_length(left.ends[0], right.ends[0]) for left, right in pairwise(ordered)]
    clusters, pending = [], [(0, len(ordered))]
    while pending:
        start, end = pending.pop()
        members = ordered[start:end]
        least = min(shared[start : end - 1], default=0)
        # Twins with a long common start are worth a wide row.
        are_long_twins = len(members) == 2 and least > _LONG_START and limit >= _CLUSTER_TOKENS
        if len(members) == 1 or are_long_twins or (len(members) <= limit and cost(members) <= limit):
            clusters.append(members)
        else:
            cuts = [at + 1 for at in range(start, end - 1) if shared[at] == least]
            pending += reversed(list(pairwise([start, *cuts, end])))
    return clusters


@dataclass
class Budget:
    """The tokens in one pass, which are halved whenever memory runs out."""

    tokens: int

    def batches(
        self,
        items: Sequence[Item],
        plan: Callable[[Sequence[Item], int], Sequence[Sequence[Item]]],
        cost: Callable[[Sequence[Item]], int],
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
            self.tokens = max(1, min(self.tokens, cost(batch)) // 2)
            pending = list(plan([item for waiting in pending for item in waiting], self.tokens))
