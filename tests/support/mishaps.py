"""Writes that are killed, meet a full disk or race. As a script, it plays them all, each in its own process.

    python mishaps.py RUN ROOT

leaves ROOT/<run or text>/<mishap>/<n>/ for the tests to inspect.
"""

import errno
import itertools
import os
import resource
import shutil
import signal
import sys
import traceback
from dataclasses import replace
from pathlib import Path

from forcedprobe import ForcedProbeError, load
from forcedprobe.storage import atomic

WRITERS = 3


def edition(run, number):
    """A run whose every file tells which edition it belongs to."""
    return replace(
        run,
        record=run.info | {"notes": [str(number)]},
        states=[layer * 0 + number for layer in run.states],
        **{part: getattr(run, part).assign(edition=number) for part in _TABLES},
    )


def edition_of(run):
    numbers = {int(run.info["notes"][0]), *(int(layer.max()) for layer in run.states)}
    (number,) = numbers.union(*(getattr(run, part)["edition"] for part in _TABLES))
    return number


def text(number):
    return f"{number}\n" * 20_000


_TABLES = ("table", "queries", "probe_scores", "transfer_scores")
_CHANGES = ("os.rename", "os.mkdir", "os.remove", "os.rmdir")


def _start(work):
    if child := os.fork():
        return child
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _wait(child):
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), status
    return status


def _before_step(step, mishap):
    """A step is any call that changes the disk."""
    steps = itertools.count()

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and next(steps) == step:
            mishap()

    sys.addaudithook(hook)
    return steps


def _kill():
    os.kill(os.getpid(), signal.SIGKILL)


def _no_space():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _attempt(write, scene):
    try:
        write(scene, 2)
    except ForcedProbeError as error:
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        (scene / "error").write_text(str(error))


def _at_every_step(write, earlier, root, mishap):
    for step in itertools.count():
        scene = shutil.copytree(earlier, root / f"{step:02}")

        def work(step=step, scene=scene):
            steps = _before_step(step, mishap)
            _attempt(write, scene)
            if next(steps) <= step:
                os.symlink("last", scene / "undisturbed")

        _wait(_start(work))
        if (scene / "undisturbed").is_symlink():
            return


def _within_a_file(write, earlier, root):
    """The kernel refuses to let a file grow, part of the way through a table and through the states."""
    for limit in (100, 35_000):
        scene = shutil.copytree(earlier, root / str(limit))

        def work(limit=limit, scene=scene):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            _attempt(write, scene)

        _wait(_start(work))


def _race(write, read, earlier, root):
    scene = shutil.copytree(earlier, root / "0")
    writers = [
        _start(lambda number=number: [write(scene, number) for _ in range(5)])
        for number in range(2, 2 + WRITERS)
    ]
    seen = {read(scene)}
    for writer in writers:
        while not os.waitid(os.P_PID, writer, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            seen.add(read(scene))
        _wait(writer)
    (scene / "seen").write_text(" ".join(map(str, seen)))


def _read_text(scene):
    found = (scene / "baseline.json").read_text()
    assert found == text(found[0])
    return int(found[0])


def main(source, root):
    editions = {number: edition(load(source), number) for number in range(1, 2 + WRITERS)}
    kinds = {
        "run": (
            lambda scene, n: editions[n].save(scene / "run"),
            lambda scene: edition_of(load(scene / "run")),
        ),
        "text": (lambda scene, n: atomic.write_text(scene / "baseline.json", text(n)), _read_text),
    }
    for kind, (write, read) in kinds.items():
        earlier = root / kind / "earlier"
        write(earlier, 1)
        if kind == "run":
            (earlier / "run" / "notes.txt").write_text("mine")
        _at_every_step(write, earlier, root / kind / "killed", _kill)
        _at_every_step(write, earlier, root / kind / "no-space", _no_space)
        _within_a_file(write, earlier, root / kind / "too-large")
        _race(write, read, earlier, root / kind / "race")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
