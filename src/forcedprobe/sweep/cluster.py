"""A sweep on Ray, which schedules the models, assigns their GPUs and retries those whose worker dies.

Workers get the queries by value and return each run by value, so they need none of the caller's files.
"""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..data.query import Query
from ..errors import ForcedProbeError, first_line
from ..measuring.reuse import reuse_run
from ..model import provenance
from ..model.lookup import Location
from ..settings import Settings
from ..storage.run import Run
from ..text.terminal import printable
from ..version import __version__
from .jobs import Job, Outcome, Resources, fits, reason_for, request

_RETRIES = 2
PATIENCE_SECONDS = 600  # for a node to answer, which may have to hash a large model first
_Inspected = tuple[str, dict[str, str], dict[str, str]]  # a problem, the revisions and the versions


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    resources: Resources
    fault: str  # why it can measure nothing, if so
    revisions: dict[str, str]  # of the model folders that it has
    versions: dict[str, str]  # of its code and libraries

    def objection_to(self, model: Location) -> str:
        for folder in _folders(model):
            if not self.fault and self.revisions.get(folder.address) != folder.revision:
                problem = "other files in" if folder.address in self.revisions else "no model in"
                return (
                    f"Node {self.name} has {problem} {folder.address}. Copy the folder to that path on the "
                    "nodes, or run the same command without --ray-address to measure it here."
                )
        return self.fault


def measure_on_ray(
    jobs: Sequence[Job], queries: Sequence[Query], address: str, gpus: int | None, cpus: int | None
) -> Iterator[Outcome]:
    """Each run is saved as soon as it arrives."""
    # One attempt, of about half a minute. Ray's default of twenty spends 14 minutes on a mistyped address.
    os.environ.setdefault("RAY_gcs_server_port_wait_time_s", "1")
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:
        raise ForcedProbeError(f"Could not join the Ray cluster at {address}: {first_line(error)}") from error
    try:
        nodes = survey([job.location for job in jobs])
        wanted = request([node.resources for node in nodes], jobs[0].settings.device, gpus, cpus)
        large_enough = [node for node in nodes if fits(node.resources, wanted)]
        yield from _measure_all(jobs, queries, large_enough, wanted)
    finally:
        ray.shutdown()


def _measure_all(
    jobs: Sequence[Job], queries: Sequence[Query], nodes: Sequence[Node], wanted: dict[str, float]
) -> Iterator[Outcome]:
    # A worker ends after one model, which frees its memory and its GPU.
    options = {"max_calls": 1, "max_retries": _RETRIES, "num_cpus": wanted["CPU"], "num_gpus": wanted["GPU"]}
    task, shared = ray.remote(**options)(_measure), ray.put(queries)
    pending: dict[Any, Job] = {}
    settled, barred = [], {}
    able = [node for node in nodes if not node.fault]
    for job in jobs:
        # The nodes' libraries made the saved run, and need not be this machine's.
        if any(reuse_run(job.folder, job.location, queries, job.settings, node.versions) for node in able):
            settled.append(job.reused())
            continue
        unfit = {node.id: why for node in nodes if (why := node.objection_to(job.location))}
        if len(unfit) == len(nodes):
            settled.append(job.failed(f"No node of the cluster can measure it. {unfit[nodes[0].id]}"))
            continue
        barred[job] = set(unfit)
        # By exclusion, so that nodes which join later are used too.
        selector = {"ray.io/node-id": f"!in({','.join(unfit)})"} if unfit else None
        placed = task.options(name=job.folder.name, label_selector=selector)
        pending[placed.remote(job.location.address, shared, job.settings)] = job
    share = f"{wanted['GPU']} GPU and {wanted['CPU']} CPU each"
    print(f"Sent {len(pending)} runs to Ray, with {share}.", file=sys.stderr)
    yield from settled
    yield from _collect(pending, barred, wanted)


def _collect(
    pending: dict[Any, Job], barred: dict[Job, set[str]], wanted: dict[str, float]
) -> Iterator[Outcome]:
    """A run may take hours. But Ray would wait for ever with one whose last node has gone."""
    stranded: set[Job] = set()
    while pending:
        finished, _ = ray.wait(list(pending), timeout=PATIENCE_SECONDS / 2)
        if finished:
            yield _save(pending.pop(finished[0]), finished[0])
            continue
        alive = {node["NodeID"] for node in ray.nodes() if node["Alive"] and fits(node["Resources"], wanted)}
        # Twice in a row, so that a node has the time to be replaced.
        earlier, stranded = stranded, {job for job in pending.values() if not alive - barred[job]}
        for task in [task for task, job in pending.items() if job in earlier & stranded]:
            ray.cancel(task, force=True)
            yield pending.pop(task).failed("The cluster no longer has a node that can measure it.")
        if pending:
            print(f"Still waiting for {len(pending)} runs, with {len(alive)} nodes alive.", file=sys.stderr)


def _measure(model: str, queries: Sequence[Query], settings: Settings) -> Run:
    from ..measuring.pipeline import measure_with

    return measure_with(model, queries, settings)


def _save(job: Job, finished: Any) -> Outcome:
    try:
        run = ray.get(finished, timeout=PATIENCE_SECONDS)
        # The node may have joined after the survey, or the model may have changed since.
        found = _origin(run.info["model"]["revision"], run.info["versions"])
        if found != (expected := _origin(job.location.revision, provenance.versions())):
            return job.failed(f"Its node measured {found}, but this machine expects {expected}.")
        run.save(job.folder)
    except ray.exceptions.RayTaskError as error:
        return job.failed(reason_for(error.cause))
    except ray.exceptions.WorkerCrashedError:
        return job.failed(f"Its worker died {1 + _RETRIES} times. If memory ran out, try --max-memory.")
    except Exception as error:
        return job.failed(reason_for(error))
    return job.measured()


def _origin(revision: str, versions: dict[str, str]) -> str:
    return f"revision {revision} with forcedprobe {versions['forcedprobe']} (code {versions.get('code')})"


def survey(models: Sequence[Location]) -> list[Node]:
    """The nodes that run tasks. Those that lack this version of forcedprobe are named in a warning.

    Ray knows only their cores and GPUs, so a broken one would take model after model, and fail each at once.
    """
    folders = sorted({folder.address for model in models for folder in _folders(model)})
    task = ray.remote(num_cpus=0, max_calls=1)(_inspection(provenance.versions(), folders))
    asked = []
    for described in ray.nodes():
        if described["Alive"] and described["Resources"].get("CPU"):
            on_that_node = NodeAffinitySchedulingStrategy(described["NodeID"], soft=False)
            asked.append((described, task.options(scheduling_strategy=on_that_node).remote()))
    deadline = time.monotonic() + PATIENCE_SECONDS
    nodes = [node for described, answer in asked if (node := _node(described, answer, deadline))]
    if nodes and all(node.fault for node in nodes):
        raise ForcedProbeError(f"No node of the Ray cluster can measure. {nodes[0].fault}")
    for node in nodes:
        if node.fault:
            print(printable(f"warning: {node.fault} It is left out."), file=sys.stderr)
    return nodes


def _node(described: dict[str, Any], answer: Any, deadline: float) -> Node | None:
    name = described["NodeName"]
    node = Node(described["NodeID"], name, described["Resources"], "", {}, {})
    try:
        problem, revisions, versions = ray.get(answer, timeout=max(deadline - time.monotonic(), 1))
        node = replace(node, revisions=revisions, versions=versions)
    except (ray.exceptions.TaskUnschedulableError, ray.exceptions.NodeDiedError):
        return None  # Ray lists a dead node for a while
    except ray.exceptions.GetTimeoutError:
        return replace(node, fault=f"Node {name} did not answer in {PATIENCE_SECONDS} seconds.")
    except ray.exceptions.RayError as error:
        problem = f"it failed with {first_line(getattr(error, 'cause', None) or error)!r}"
    fault = f"Node {name} needs forcedprobe {__version__} installed where Ray runs, but {problem}."
    return replace(node, fault=fault) if problem else node


def _folders(model: Location) -> list[Location]:
    """The model and an adapter's base, where they are folders."""
    return [part for part in (model, model.base) if part and part.folder]


def _inspection(ours: dict[str, str], folders: list[str]) -> Callable[[], _Inspected]:
    """Ray sends a nested function whole, so this one runs even on a node with no forcedprobe."""

    def inspect_node() -> _Inspected:
        from contextlib import suppress
        from pkgutil import resolve_name

        # Until the version is known, the node's package may be laid out in any way.
        if (version := resolve_name("forcedprobe:__version__")) != ours["forcedprobe"]:
            return f"it has {version}", {}, {}
        versions = {}
        with suppress(ImportError):
            versions = resolve_name("forcedprobe.model.provenance:versions")()
        if versions.get("code") != ours["code"]:
            return "its measuring code differs from this machine's", {}, {}
        from forcedprobe.errors import ForcedProbeError
        from forcedprobe.model.lookup import find_model

        revisions = {}
        for folder in folders:
            with suppress(ForcedProbeError, OSError):
                revisions[folder] = find_model(folder).revision
        return "", revisions, versions

    return inspect_node
