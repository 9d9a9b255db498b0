"""The batches of a run that has not finished, kept so that the same call goes on from where it stopped."""

import hashlib
import json
import shutil
import uuid
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import safetensors.numpy

from ..errors import ForcedProbeError
from ..storage import atomic
from ..text.paths import cache_folder
from .answering import Answers
from .features import Features


class Unfinished:
    """`identity` is everything that the answers depend on."""

    def __init__(self, *identity: Any) -> None:
        self._folder = (
            cache_folder() / "unfinished" / hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
        )

    def batches(self) -> list[Answers]:
        """Two runs of one call may have kept the same answers, which count once."""
        found: list[Answers] = []
        seen: set[int] = set()
        for file in sorted(self._folder.glob("*.safetensors")):
            # A damaged batch is answered again.
            with (
                suppress(OSError, safetensors.SafetensorError),
                safetensors.safe_open(file, "numpy") as opened,
            ):
                arrays = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
                numbers, is_cut_off = arrays.pop("numbers"), arrays.pop("is_cut_off")
                if seen.isdisjoint(numbers):
                    seen.update(numbers)
                    texts = json.loads(opened.metadata()["texts"])
                    found.append(Answers(numbers, texts, is_cut_off, Features(**arrays)))
        return found

    def keep(self, batch: Answers) -> str | None:
        """Gives a warning if the batch could not be written. The run goes on from memory."""
        arrays = asdict(batch.features) | {"numbers": batch.numbers, "is_cut_off": batch.is_cut_off}
        content = safetensors.numpy.save(arrays, {"texts": json.dumps(batch.texts)})
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            atomic.write_bytes(self._folder / f"{uuid.uuid4().hex}.safetensors", content)
        except (OSError, ForcedProbeError):
            return f"If this run is stopped it must start again, since {cache_folder()} cannot be written to."
        return None

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
