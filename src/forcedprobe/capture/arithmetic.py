"""Turning off torch's shortcuts, which trade digits for speed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

# With these, cuBLAS sums 16-bit products in 16 bits, by an order that depends on the batch's shape.
_NARROW_SUMS = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """No TF32, narrow sums, autocast or compiled code. The caller's settings return afterwards."""
    backends: Any = torch.backends
    switches: list[tuple[Any, str, Any]] = [(backends.cuda.matmul, name, False) for name in _NARROW_SUMS]
    if hasattr(backends, "fp32_precision"):  # from torch 2.9
        operations = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
        switches += [(operation, "fp32_precision", "ieee") for operation in operations]
    else:
        switches.append((backends.cudnn, "allow_tf32", False))
    with ExitStack() as stack:
        for owner, name, _ in switches:
            stack.callback(setattr, owner, name, getattr(owner, name))
        # torch raises on reading this older switch while it disagrees with the newer ones.
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for owner, name, value in switches:
            setattr(owner, name, value)
        for device in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
            stack.enter_context(torch.autocast(device, enabled=False))
        stack.enter_context(torch.compiler.set_stance("force_eager"))  # compiled code would miss our hooks
        yield
