"""Telling a lack of memory from other failures."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..errors import ForcedProbeError


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


@contextmanager
def naming_lack_of_memory() -> Iterator[None]:
    """For the steps that have no batch to halve, such as the self-check."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise ForcedProbeError(
            "Out of memory in a step that cannot be made smaller. Set a lower --max-memory."
        ) from error
