"""Changing a model's states while it is measured: steering, ablating or patching."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.query import Query
from ..data.tokens import Encoding, Ids
from ..errors import ForcedProbeError, first_line
from ..settings import Settings
from .fingerprint import fingerprint
from .model import Model
from .placement import is_out_of_memory
from .sites import Patch, Request, Site

_PLACES = ("answer", "prompt", "deep")
_PARTS = ("state", "mlp", "head")
_ANSWERS = ("correct", "incorrect")


@dataclass(frozen=True)
class Edit:
    """Replaces the output of each block in `layers` with `function(state, query, answer, layer)`.

    `at` is "answer" (each answer's last token), "prompt" (the prompt's last token) or "deep" (the deep
    keywords' tokens). `state` is a float32 tensor (tokens, d), and mixes freely with NumPy arrays and with
    tensors on any device. `answer` is "correct", "incorrect", or None inside the prompt. The function may be
    called more than once for the same tokens, and should give the same result each time.

    With `part="mlp"`, `state` is the MLP's output. With `part="head"` it is the output (tokens, head size) of
    the one `head`, counted from 0, before the output projection.
    """

    function: Callable[[Tensor, Query, str | None, int], Any]
    layers: Sequence[int]
    at: str = "answer"
    part: str = "state"
    head: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ForcedProbeError("An Edit takes a function of (state, query, answer, layer) first.")
        for name, given, known in (("at", self.at, _PLACES), ("part", self.part, _PARTS)):
            if given not in known:
                raise ForcedProbeError(f"An Edit's `{name}` is one of {', '.join(known)}, not {given!r}.")
        is_number = isinstance(self.head, Integral) and int(self.head) >= 0
        if not (is_number if self.part == "head" else self.head is None):
            raise ForcedProbeError("part='head' needs head=, counted from 0. No other part takes one.")
        layers = list(self.layers) if isinstance(self.layers, Iterable) else [self.layers]
        if not layers or not all(isinstance(layer, Integral) and int(layer) >= 1 for layer in layers):
            raise ForcedProbeError(
                f"An Edit's layers are block numbers, counted from 1, such as [8], not {self.layers!r}."
            )
        object.__setattr__(self, "layers", tuple(sorted(set(map(int, layers)))))

    def describe(self) -> str:
        """For the run's record. The last word changes with the function's code and the values it uses."""
        name = getattr(self.function, "__name__", type(self.function).__name__).strip("<>")
        layers = "+".join(map(str, self.layers))
        part = {"state": "", "mlp": "the MLP of ", "head": f"head {self.head} of "}[self.part]
        return f"{name} at {self.at} in {part}layer {layers} #{fingerprint(self.function)}"


def with_edit(settings: Settings, edit: Edit | None) -> Settings:
    """The settings that name the edit, for the record."""
    if not isinstance(edit, Edit | None):
        raise ForcedProbeError("`edit` takes a forcedprobe.Edit, such as Edit(function, layers=[8]).")
    return replace(settings, edit=settings.edit or edit.describe()) if edit else settings


class Editor:
    """Makes a query's requests, with the patches that carry out an Edit. `edit` may be None."""

    def __init__(self, edit: Edit | None, model: Model) -> None:
        self.edit = edit
        self._patches: dict[tuple[Query, str | None, Ids], Patch] = {}
        if edit:
            _require_reachable(edit, model)

    def request(self, encoding: Encoding, side: int, ids: Ids, sites: Sequence[Site] = ()) -> Request:
        """`ids` begins as the right answer's sequence does (side 0) or the wrong one's (side 1)."""
        edit, query = self.edit, encoding.query
        if edit is None:
            return Request(query.id, ids, sites)
        tokens = {
            "answer": (encoding.prompt_length + encoding.answer_lengths[side] - 1,),
            "prompt": (encoding.prompt_length - 1,),
            "deep": encoding.deep,
        }[edit.at]
        if not tokens:  # an unedited query would dilute every mean
            raise ForcedProbeError(
                f"An Edit at 'deep' needs deep_keywords that occur in the prompt, and query {query.id} has "
                "none. Give it some, or leave it out."
            )
        if max(tokens) >= len(ids):
            return Request(query.id, ids, sites)
        answer = _ANSWERS[side] if edit.at == "answer" else None
        patch = Patch(partial(_edited, edit, query, answer), tokens, edit.layers, edit.part, edit.head)
        # One Patch for all of a query's sequences lets them share the edited tokens.
        return Request(query.id, ids, sites, [self._patches.setdefault((query, answer, tokens), patch)])


def _require_reachable(edit: Edit, model: Model) -> None:
    if edit.layers[-1] > model.layers:
        raise ForcedProbeError(
            f"The Edit names layer {edit.layers[-1]}, and this model's blocks are 1 to {model.layers}."
        )
    for layer in edit.layers if edit.part != "state" else ():
        model.runner.module(edit.part, layer)
        if edit.head is not None and edit.head >= (heads := model.runner.parts[layer - 1].heads):
            raise ForcedProbeError(
                f"The Edit names head {edit.head}, and the heads of layer {layer} are 0 to {heads - 1}."
            )


def _edited(edit: Edit, query: Query, answer: str | None, state: Tensor, layer: int) -> Tensor:
    subject = f"At layer {layer} of query {query.id}, the Edit's function"
    try:
        result = edit.function(state.as_subclass(_MixingTensor), query, answer, layer)
    except Exception as error:  # as our own error, so that it is not taken for a fault of packing
        if is_out_of_memory(error):
            raise
        raise ForcedProbeError(f"{subject} raised {type(error).__name__}: {first_line(error)}") from error
    if not isinstance(result, Tensor | np.ndarray) or result.shape != state.shape:
        given = f"shape {tuple(result.shape)}" if hasattr(result, "shape") else type(result).__name__
        raise ForcedProbeError(f"{subject} returned {given}. It must return shape {tuple(state.shape)}.")
    changed = torch.as_tensor(result).to("cpu", torch.float32).as_subclass(Tensor)
    if not changed.isfinite().all() and state.isfinite().all():
        raise ForcedProbeError(f"{subject} returned values that are not finite.")
    return changed


class _MixingTensor(Tensor):
    """What an edit's function is given, so that `state + 3 * direction` works for any array or tensor."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            if (result := super().__torch_function__(func, types, args, kwargs)) is not NotImplemented:
                return result
        except RuntimeError:
            pass
        return super().__torch_function__(func, (cls,), [_aligned(each) for each in args], kwargs)


def _aligned(value: Any) -> Any:
    if not isinstance(value, Tensor | np.ndarray):
        return value
    with torch._C.DisableTorchFunctionSubclass():
        tensor = torch.tensor(value.copy()) if isinstance(value, np.ndarray) else value
        return tensor.to("cpu", torch.float32 if tensor.is_floating_point() else tensor.dtype)


def _accepting_arrays(name: str) -> Callable[..., Any]:
    """torch refuses an array before it would ask a subclass."""
    return lambda self, *others: getattr(Tensor, name)(self, *map(_aligned, others))


for _operation in ("add", "sub", "mul", "truediv", "matmul"):
    for _name in (f"__{_operation}__", f"__r{_operation}__", f"__i{_operation}__"):
        if hasattr(Tensor, _name):
            setattr(_MixingTensor, _name, _accepting_arrays(_name))
_MixingTensor.__setitem__ = _accepting_arrays("__setitem__")  # type: ignore[method-assign]
