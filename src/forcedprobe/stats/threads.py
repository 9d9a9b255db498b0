"""Sharing the layers' small systems of equations out among the cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from ..text.terminal import progress

_MOST_THREADS = 8
_LIMITING = threading.RLock()
Made = TypeVar("Made")


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Gives how many BLAS had. The limit is the process's, so two at once would leave it in force."""
    with _LIMITING:
        libraries = ThreadpoolController()
        threads = max((pool["num_threads"] for pool in libraries.info()), default=1)
        with libraries.limit(limits=1):
            yield threads


def each_layer(work: Callable[[Any], Made], layers: Sequence[Any] | Any, label: str) -> list[Made]:
    """One layer a core, since these systems are too small for BLAS to share out well.

    BLAS's own count of threads respects OMP_NUM_THREADS and a job's share of the cores.
    """
    found = []
    with (
        one_blas_thread() as threads,
        ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool,
        progress(label, len(layers), "layer") as bar,
    ):
        # By index, so that a saved run's layers are read one at a time.
        for made in pool.map(lambda layer: work(layers[layer]), range(len(layers))):
            found.append(made)
            bar.update()
    return found
