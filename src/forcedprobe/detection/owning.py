"""Which `with` block owns a call of `generate`. Another user's call is not a block's to read."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar
from functools import partial, wraps
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

from .recording.following import cannot_follow

Call = Callable[..., Any]
_lock = threading.RLock()
_patches: dict[Any, Any] = {}
_open: dict[object, tuple[Any, Call]] = {}  # by each block's key: its model, and what follows its calls
# The keys of the blocks that this code is in. Unlike a thread, a context tells asyncio's tasks apart.
_inside = ContextVar[frozenset]("blocks", default=frozenset())
# Python does not say whose work a thread is doing.
_handed = WeakKeyDictionary[threading.Thread, frozenset]()


@contextmanager
def owning(network: Any, follow: Call) -> Iterator[None]:
    """`follow(generate, args, kwargs)` stands in for the block's own calls."""
    with _lock:
        _open[key := object()] = network, follow
        _inside.set(_inside.get().intersection(_open) | {key})
        for owner, name, wrapper in (
            (threading.Thread, "start", _start),
            (ThreadPoolExecutor, "submit", _submit),
            (network, "generate", partial(_generate, network)),
        ):
            if owner not in _patches:
                _patches[owner] = patch.object(owner, name, wrapper(getattr(owner, name)))
                _patches[owner].start()
    try:
        yield
    finally:
        with _lock:
            del _open[key]
            if all(other is not network for other, _ in _open.values()):
                _patches.pop(network).stop()
            while _patches and not _open:
                _patches.popitem()[1].stop()


def _start(start: Call) -> Call:
    def handing_over(thread: threading.Thread) -> None:
        _handed[thread] = _inside.get()
        start(thread)

    return handing_over


def _submit(submit: Call) -> Call:
    """A pool's thread works for whoever gave it the job, and not for whoever made it start."""

    def handing_over(pool: ThreadPoolExecutor, work: Call, /, *args: Any, **kwargs: Any) -> Any:
        def job(keys: frozenset) -> Any:
            _handed[threading.current_thread()] = keys
            return work(*args, **kwargs)

        return Context().run(submit, pool, job, _inside.get())

    return handing_over


def _generate(network: Any, generate: Call) -> Call:
    @wraps(generate)
    def followed(*args: Any, **kwargs: Any) -> Any:
        # Only a thread's first call was handed over: a worker goes on to other users' calls.
        handed, streamer = _handed.pop(threading.current_thread(), frozenset()), kwargs.get("streamer")
        keys = _inside.get() | handed if streamer else _inside.get()
        with _lock:
            own = [follow for key, (model, follow) in _open.items() if key in keys and model is network]
        try:
            if len(own) > 1:
                raise cannot_follow("it is inside several watches of this model")
            return own[0](generate, args, kwargs) if own else generate(*args, **kwargs)
        except BaseException:
            if own and streamer:  # or its reader would wait for ever
                streamer.end()
            raise

    return followed
