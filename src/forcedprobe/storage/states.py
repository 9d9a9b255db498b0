"""The probed states on disk: one tensor for each layer, with a checksum."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ..errors import ForcedProbeError
from .formats import checksum, reading


def save_states(states: Sequence[np.ndarray], file: Path) -> None:
    layers = {f"layer_{layer}": np.ascontiguousarray(values) for layer, values in enumerate(states)}
    try:
        save_file(layers, file, metadata={name: checksum(values) for name, values in layers.items()})
    except SafetensorError as error:
        raise OSError(str(error)) from error


def open_states(file: Path, layers: int, queries: int) -> "LazyStates":
    """The file stays mapped, so a later save cannot mix two runs."""
    names = [f"layer_{layer}" for layer in range(layers)]
    with reading(file):
        opened = safe_open(file, framework="numpy")
        saved = opened.keys()
        shapes = {name: opened.get_slice(name).get_shape()[:2] for name in saved}
        if shapes != {name: [queries, 2] for name in names}:
            raise ValueError("it does not have two states for each probed query and layer")

    def read(layer: int) -> np.ndarray:
        values: np.ndarray = opened.get_tensor(names[layer])
        if checksum(values) != (opened.metadata() or {}).get(names[layer]):
            raise ForcedProbeError(f"{file} is damaged: {names[layer]} fails its checksum. Measure it again.")
        return values

    return LazyStates(read, layers)


class LazyStates(Sequence[np.ndarray]):
    """Reads a layer when it is asked for."""

    def __init__(self, read: Callable[[int], np.ndarray], layers: int) -> None:
        self._read, self._layers = read, range(layers)

    def __len__(self) -> int:
        return len(self._layers)

    def __getitem__(self, at: Any) -> Any:
        chosen = self._layers[at]
        return list(map(self._read, chosen)) if isinstance(at, slice) else self._read(chosen)
