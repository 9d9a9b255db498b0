"""`forcedprobe sweep`"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from ..data.query import Query
from ..data.readers import queries_from
from ..errors import ForcedProbeError
from ..model.aliases import expand
from ..report.publishing import require_free
from ..settings import MODEL_HELP, Settings, add_measuring_options
from ..storage.atomic import require_writable
from ..sweep.jobs import Task, measure_here, plan
from ..sweep.model_list import read_models
from ..text.paths import without_paths
from ..text.terminal import tell
from ..text.wording import remarks
from .options import user_path
from .report import report_on


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", action="append", default=[], help=f"{MODEL_HELP}; repeatable")
    listing = "one model a line, or a CSV with the columns model and revision; repeatable"
    add("--models-file", action="append", default=[], type=user_path, metavar="FILE", help=listing)
    add("--out", required=True, type=user_path, metavar="DIR", help="the folder for the runs and the report")
    add("--controls", action="store_true", help="also measure each model's untrained copy")
    add_measuring_options(add)
    add = parser.add_argument_group("on a Ray cluster").add_argument
    add("--ray-address", metavar="ADDRESS", help="the head's HOST:PORT, or auto on one of the nodes")
    add("--gpus-per-model", type=int, metavar="N", help="default: 1 if the cluster has GPUs")
    add("--cpus-per-model", type=int, metavar="N", help="default: a GPU's share of its node, or a whole node")


def main(arguments: argparse.Namespace) -> int:
    _check_ray_options(arguments)
    models = expand(
        [*arguments.model, *(name for file in arguments.models_file for name in read_models(file))]
    )
    if not models:
        raise ForcedProbeError("Name the models with --model=M, or with --models-file=FILE.")
    settings = Settings.from_options(arguments)
    warnings: list[str] = []
    queries = queries_from(arguments, warnings.append)
    tell(*remarks(warnings))
    out = arguments.out.resolve()
    require_writable(out / "runs")
    require_free(out)
    variants = [settings, replace(settings, untrained=True)] if arguments.controls else [settings]

    # Every name is looked up first, so that a misspelt one shows before hours of work.
    planned = [plan(model, queries, variant, out / "runs") for model in models for variant in variants]
    ended: dict[Path, Task] = {}
    try:
        for task in _carry_out(planned, queries, arguments):
            ended[task.folder] = task
            tell(f"[{len(ended)}/{len(planned)}] {task}")
    except KeyboardInterrupt:
        tell("Stopped. The finished runs are saved, and the same command does the rest.")
        return 130
    return _conclude([ended[task.folder] for task in planned], out, warnings)


def _check_ray_options(arguments: argparse.Namespace) -> None:
    for name in ("gpus", "cpus"):
        count = getattr(arguments, f"{name}_per_model")
        if count is not None and (count < 1 or not arguments.ray_address):
            raise ForcedProbeError(f"--{name}-per-model must be at least 1, and needs --ray-address.")
    if arguments.ray_address is None:
        return
    # An unset variable in a script must not put the whole sweep on a login node.
    if not arguments.ray_address.strip():
        raise ForcedProbeError("--ray-address is empty. Give the head's HOST:PORT, or auto.")
    if arguments.device.startswith("cuda:"):
        raise ForcedProbeError("Ray chooses each model's GPU. Use --device=cuda, or leave it out.")
    if not find_spec("ray"):
        raise ForcedProbeError(
            "--ray-address needs forcedprobe's `ray` extra. In the checkout, run: pip install -e '.[ray]'"
        )


def _carry_out(
    tasks: Sequence[Task], queries: Sequence[Query], arguments: argparse.Namespace
) -> Iterator[Task]:
    yield from (task for task in tasks if task.state != "waiting")
    waiting = [task for task in tasks if task.state == "waiting"]
    if waiting and arguments.ray_address:
        from ..sweep.cluster import measure_on_ray

        share = arguments.gpus_per_model, arguments.cpus_per_model
        yield from measure_on_ray(waiting, queries, arguments.ray_address, *share)
    else:
        yield from measure_here(waiting, queries)


def _conclude(tasks: Sequence[Task], out: Path, warnings: list[str]) -> int:
    failures = [task for task in tasks if task.state == "failed"]
    # An untrained copy is a control, and is not judged without its model.
    absent = {task.location.name for task in failures if not task.settings.untrained}
    folders = [task.folder for task in tasks if task not in failures and task.location.name not in absent]
    problem = "" if folders else "No report was written."
    try:
        if folders:
            report_on(folders, out, [without_paths(str(line)) for line in (*warnings, *failures)])
    except (ForcedProbeError, OSError) as error:
        problem = f"The runs are saved, but judging them failed: {error}"
    counts = Counter(task.state for task in tasks)
    tell(f"Sweep: {counts['measured']} measured, {counts['reused']} reused, {counts['failed']} failed.")
    tell(*(f"  {task}" for task in failures), *filter(None, [problem]))
    return int(bool(failures or problem))
