"""Sharing small systems of equations out among the cores."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_info, threadpool_limits

_MOST_THREADS = 8


@contextmanager
def one_task_a_core() -> Iterator[ThreadPoolExecutor]:
    """These systems are too small for BLAS to share out well.

    Its own count of threads respects OMP_NUM_THREADS and a job's share of the cores.
    """
    threads = min(max((pool["num_threads"] for pool in threadpool_info()), default=1), _MOST_THREADS)
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        yield pool
