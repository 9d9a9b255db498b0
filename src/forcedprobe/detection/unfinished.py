"""The answers of a run that has not been saved, kept so that the same call goes on from where it stopped."""

import hashlib
import json
import shutil
import time
import uuid
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np
import safetensors.numpy

from ..errors import ForcedProbeError
from ..storage import atomic
from ..text.paths import cache_folder
from .scoring.features import Answer, Features

_SECONDS_KEPT = 7 * 24 * 3600


class Unfinished:
    """`identity` is everything that the answers depend on.

    They hold users' text, so abandoned ones expire.
    """

    def __init__(self, *identity: Any) -> None:
        self.folder = cache_folder() / "unfinished" / hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
        for folder in self.folder.parent.glob("*"):
            with suppress(OSError):
                if time.time() - folder.stat().st_mtime > _SECONDS_KEPT:
                    shutil.rmtree(folder)

    def answers(self) -> dict[int, Answer]:
        found = {}
        for file in sorted(self.folder.glob("*.safetensors")):
            # A damaged batch is answered again.
            with (
                suppress(OSError, safetensors.SafetensorError),
                safetensors.safe_open(file, "numpy") as opened,
            ):
                for number, text, is_cut_off in json.loads(opened.metadata()["answers"]):
                    arrays = (opened.get_tensor(f"{number}.{field.name}") for field in fields(Features))
                    found[number] = Answer(text, is_cut_off, Features(*arrays))
        return found

    def keep(self, batch: dict[int, Answer]) -> str | None:
        """Gives a warning if the batch could not be written. The run goes on from memory."""
        arrays = {
            f"{number}.{name}": np.ascontiguousarray(values)
            for number, answer in batch.items()
            for name, values in vars(answer.features).items()
        }
        texts = json.dumps([(number, answer.text, answer.is_cut_off) for number, answer in batch.items()])
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            content = safetensors.numpy.save(arrays, {"answers": texts})
            atomic.write_bytes(self.folder / f"{uuid.uuid4().hex}.safetensors", content)
        except (OSError, ForcedProbeError):
            return f"If this run is stopped it must start again, since {cache_folder()} cannot be written to."
        return None

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
