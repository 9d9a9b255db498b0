"""The runs that a sweep needs, what each asks of a cluster, and measuring them on this machine."""

import multiprocessing
import signal
import sys
import threading
import traceback
from _thread import interrupt_main
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ..data.query import Query
from ..errors import ForcedProbeError, first_line
from ..measuring.reuse import ensure_folder, reuse_run, run_folder
from ..model.lookup import Location, find_model
from ..settings import Settings
from ..storage.folders import require_replaceable
from ..text.terminal import guard_streams, log_progress

_CONTEXT: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
# Imported once for all the workers. None of them starts CUDA, which would not survive the fork.
_PRELOADED = ["pandas", "scipy.stats", "torch", "torch._dynamo", "torch.distributed.tensor"]
_SECONDS_TO_CLEAR_UP = 10
MEMORY_HINT = "If memory ran out, try --max-memory."
Resources = Mapping[str, float]  # in Ray's names: CPU and GPU


@dataclass(frozen=True)
class Task:
    """One run of a sweep, and how far it has come."""

    location: Location
    settings: Settings
    folder: Path
    state: Literal["waiting", "measured", "reused", "failed"] = "waiting"
    reason: str = ""

    def done(self, reused: bool) -> "Task":
        return replace(self, state="reused" if reused else "measured")

    def failed(self, cause: str | BaseException) -> "Task":
        if not isinstance(cause, str | ForcedProbeError):
            cause = f"{type(cause).__name__}: {first_line(cause)}"
        return replace(self, state="failed", reason=str(cause))

    def __str__(self) -> str:
        label = self.location.name + (" (untrained)" if self.settings.untrained else "")
        return f"{label}: {self.state}" + (f". {self.reason}" if self.reason else "")


def plan(model: str, queries: Sequence[Query], settings: Settings, runs: Path) -> Task:
    """Waiting, unless the run is saved already or its model cannot be found."""
    task = Task(Location(model, model, None, ""), settings, run_folder(runs, model, queries, settings))
    try:
        task = replace(task, location=find_model(model))
        if reuse_run(task.folder, task.location, queries, settings):
            return task.done(reused=True)
        require_replaceable(task.folder)
    except Exception as error:
        return task.failed(error)
    return task


def measure_here(tasks: Sequence[Task], queries: Sequence[Query]) -> Iterator[Task]:
    """One model after another, each in a process of its own.

    That frees a model's memory for certain, and lets the sweep outlive one that the kernel kills, that
    crashes a native library, or that leaves CUDA unusable.
    """
    _CONTEXT.set_forkserver_preload(_PRELOADED)
    for task in tasks:
        receiver, sender = _CONTEXT.Pipe(duplex=False)
        child = _CONTEXT.Process(target=_measure, args=(task, queries, sender))
        child.start()
        sender.close()
        try:
            outcome = receiver.recv()
        except EOFError:
            child.join()
            outcome = task.failed(f"Its process died (status {child.exitcode}). {MEMORY_HINT}")
        finally:
            child.join(_SECONDS_TO_CLEAR_UP)
            child.kill()
        yield outcome


def _measure(task: Task, queries: Sequence[Query], sender: Any) -> None:
    guard_streams()
    log_progress()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        try:
            reused = ensure_folder(task.folder, task.location, queries, task.settings)
        except Exception as error:
            if not isinstance(error, ForcedProbeError):
                traceback.print_exc()
            sender.send(task.failed(error))
        else:
            sender.send(task.done(reused))


def _stop_with_parent() -> None:
    """A killed sweep must not leave a model holding the GPU."""
    if parent := multiprocessing.parent_process():
        parent.join()
        interrupt_main()


def request(nodes: Sequence[Resources], device: str, gpus: int | None, cpus: int | None) -> dict[str, float]:
    """By default a GPU and its share of the cores, or else a whole node, since models are large."""
    if gpus is None:
        gpus = int(device == "cuda" or (device == "auto" and any(node.get("GPU") for node in nodes)))
    elif device not in ("auto", "cuda"):
        raise ForcedProbeError(f"--gpus-per-model does not go with --device={device}.")
    able = [node for node in nodes if fits(node, {"GPU": gpus, "CPU": cpus or 1})]
    if not able:
        remedy = "Leave --device out to use the CPUs." if device == "cuda" else "Add nodes, or ask for less."
        raise ForcedProbeError(f"No node of the Ray cluster has {gpus} GPU and {cpus or 1} CPU. {remedy}")
    shares = (node["CPU"] * gpus // node["GPU"] if gpus else node["CPU"] for node in able)
    return {"GPU": gpus, "CPU": cpus or max(1, int(min(shares)))}


def fits(node: Resources, wanted: Resources) -> bool:
    return all(node.get(name, 0) >= amount for name, amount in wanted.items())
