"""Sharing the layers' small systems of equations out among the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from ..text.terminal import progress

_MOST_THREADS = 8
Made = TypeVar("Made")


def each_layer(work: Callable[[Any], Made], layers: Sequence[Any] | Any, label: str) -> list[Made]:
    """One layer a core, since these systems are too small for BLAS to share out well.

    BLAS's own count of threads respects OMP_NUM_THREADS and a job's share of the cores.
    """
    libraries = ThreadpoolController()
    threads = min(max((pool["num_threads"] for pool in libraries.info()), default=1), _MOST_THREADS)
    found = []
    with (
        libraries.limit(limits=1),
        ThreadPoolExecutor(threads) as pool,
        progress(label, len(layers), "layer") as bar,
    ):
        # By index, so that a saved run's layers are read one at a time.
        for made in pool.map(lambda layer: work(layers[layer]), range(len(layers))):
            found.append(made)
            bar.update()
    return found
