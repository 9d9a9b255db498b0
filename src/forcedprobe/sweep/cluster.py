"""A sweep on Ray, which schedules the models, assigns their GPUs and retries those whose worker dies.

Workers get the queries by value and return each run by value, so they need none of the caller's files.
"""

import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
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
from ..text.terminal import tell
from ..version import __version__
from .jobs import MEMORY_HINT, Resources, Task, fits, request

_RETRIES = 2
PATIENCE_SECONDS = 600  # for a node to answer, which may have to hash a large model first


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    resources: Resources
    fault: str = ""  # why it can measure nothing, if so
    revisions: Mapping[str, str] = field(default_factory=dict)  # of the model folders that it has
    versions: Mapping[str, str] = field(default_factory=dict)  # of its code and libraries

    def objection_to(self, model: Location) -> str:
        for folder in _folders(model):
            if self.revisions.get(folder.address) != folder.revision:
                problem = "other files in" if folder.address in self.revisions else "no model in"
                return (
                    f"Node {self.name} has {problem} {folder.address}. Copy the folder to that path on the "
                    "nodes, or run the same command without --ray-address to measure it here."
                )
        return ""


def measure_on_ray(
    tasks: Sequence[Task], queries: Sequence[Query], address: str, gpus: int | None, cpus: int | None
) -> Iterator[Task]:
    """Each run is saved as soon as it arrives."""
    # One attempt, of about half a minute. Ray's default of twenty spends 14 minutes on a mistyped address.
    os.environ.setdefault("RAY_gcs_server_port_wait_time_s", "1")
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:
        raise ForcedProbeError(f"Could not join the Ray cluster at {address}: {first_line(error)}") from error
    try:
        nodes = survey([task.location for task in tasks])
        wanted = request([node.resources for node in nodes], tasks[0].settings.device, gpus, cpus)
        able = [node for node in nodes if fits(node.resources, wanted)]
        yield from _measure_all(tasks, queries, able, wanted)
    finally:
        ray.shutdown()


def _measure_all(
    tasks: Sequence[Task], queries: Sequence[Query], nodes: Sequence[Node], wanted: dict[str, float]
) -> Iterator[Task]:
    # A worker ends after one model, which frees its memory and its GPU.
    options = {"max_calls": 1, "max_retries": _RETRIES, "num_cpus": wanted["CPU"], "num_gpus": wanted["GPU"]}
    remote, shared = ray.remote(**options)(_measure), ray.put(queries)
    pending = {}
    for task in tasks:
        unfit = {node.id: why for node in nodes if (why := node.fault or node.objection_to(task.location))}
        # The nodes' libraries made the saved run, and need not be this machine's.
        libraries = [node.versions for node in nodes if not node.fault]
        if any(reuse_run(task.folder, task.location, queries, task.settings, each) for each in libraries):
            yield task.done(reused=True)
        elif len(unfit) == len(nodes):
            yield task.failed(f"No node of the cluster can measure it. {unfit[nodes[0].id]}")
        else:  # by exclusion, so that nodes which join later are used too
            selector = {"ray.io/node-id": f"!in({','.join(unfit)})"} if unfit else None
            placed = remote.options(name=task.folder.name, label_selector=selector)
            pending[placed.remote(task.location.address, shared, task.settings)] = task, set(unfit)
    tell(f"Sent {len(pending)} runs to Ray, with {wanted['GPU']} GPU and {wanted['CPU']} CPU each.")
    yield from _collect(pending, wanted)


def _collect(pending: dict[Any, tuple[Task, set[str]]], wanted: dict[str, float]) -> Iterator[Task]:
    """Each task has its unfit nodes. It may take hours, but Ray would wait for ever if no other is left."""
    stranded: set[Any] = set()
    while pending:
        finished, _ = ray.wait(list(pending), timeout=PATIENCE_SECONDS / 2)
        if finished:
            yield _save(pending.pop(finished[0])[0], finished[0])
            continue
        alive = {node["NodeID"] for node in _living_nodes() if fits(node["Resources"], wanted)}
        # Twice in a row, so that a node has the time to be replaced.
        earlier, stranded = stranded, {sent for sent, (_, unfit) in pending.items() if not alive - unfit}
        for sent in earlier & stranded:
            ray.cancel(sent, force=True)
            yield pending.pop(sent)[0].failed("The cluster no longer has a node that can measure it.")
        if pending:
            tell(f"Still waiting for {len(pending)} runs, with {len(alive)} nodes alive.")


def _measure(model: str, queries: Sequence[Query], settings: Settings) -> Run:
    from ..measuring.pipeline import measure_with

    return measure_with(model, queries, settings)


def _save(task: Task, finished: Any) -> Task:
    try:
        run = ray.get(finished, timeout=PATIENCE_SECONDS)
        # The node may have joined after the survey, or the model may have changed since.
        ours, theirs = provenance.versions(), run.info["versions"]
        expected = task.location.revision, ours["forcedprobe"], ours["code"]
        if (found := (run.info["model"]["revision"], theirs["forcedprobe"], theirs.get("code"))) != expected:
            return task.failed(f"Its node had the revision, version and code {found}, not {expected}.")
        run.save(task.folder)
    except ray.exceptions.RayTaskError as error:
        return task.failed(error.cause)
    except ray.exceptions.WorkerCrashedError:
        return task.failed(f"Its worker died {1 + _RETRIES} times. {MEMORY_HINT}")
    except Exception as error:
        return task.failed(error)
    return task.done(reused=False)


def survey(models: Sequence[Location]) -> list[Node]:
    """The nodes that run tasks. Those that lack this version of forcedprobe are named in a warning.

    Ray knows only their cores and GPUs, so a broken one would take model after model, and fail each at once.
    """
    folders = sorted({folder.address for model in models for folder in _folders(model)})

    def inspect_node(ours: dict[str, str]) -> dict[str, Any]:
        """Ray sends a nested function whole, so this one starts even on a node with no forcedprobe."""
        from forcedprobe.model.lookup import find_model
        from forcedprobe.model.provenance import versions

        if any(versions()[key] != ours[key] for key in ("forcedprobe", "code")):
            raise ImportError(f"it has {versions()['forcedprobe']}, with other measuring code")
        revisions = {}
        for folder in folders:
            with suppress(Exception):
                revisions[folder] = find_model(folder).revision
        return {"revisions": revisions, "versions": versions()}

    inspection, asked = ray.remote(num_cpus=0, max_calls=1)(inspect_node), []
    for node in (Node(each["NodeID"], each["NodeName"], each["Resources"]) for each in _living_nodes()):
        on_that_node = inspection.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
        )
        asked.append((node, on_that_node.remote(provenance.versions())))
    deadline, nodes = time.monotonic() + PATIENCE_SECONDS, []
    for node, answer in asked:
        try:
            nodes.append(replace(node, **ray.get(answer, timeout=max(deadline - time.monotonic(), 1))))
        except (ray.exceptions.TaskUnschedulableError, ray.exceptions.NodeDiedError):
            continue  # Ray lists a dead node for a while
        except ray.exceptions.RayError as error:
            problem = first_line(getattr(error, "cause", None) or error)
            fault = f"Node {node.name} did not answer with forcedprobe {__version__} ({problem})."
            nodes.append(replace(node, fault=fault))
    faults = [node.fault for node in nodes if node.fault]
    if faults and len(faults) == len(nodes):
        raise ForcedProbeError(f"No node of the Ray cluster can measure. {faults[0]}")
    tell(*(f"Warning: {fault} It is left out." for fault in faults))
    return nodes


def _living_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def _folders(model: Location) -> list[Location]:
    """The model and an adapter's base, where they are folders."""
    return [part for part in (model, model.base) if part and part.folder]
