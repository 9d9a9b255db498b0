"""How torch computes while a model is measured: with no shortcut that rounds, and by its fastest kernels."""

import platform
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers.integrations import hub_kernels

from .architecture import attention_modules, swapped
from .isolation import LOCK, in_this_thread

# These fail under the lens, as a router's loss does, or keep every layer's output.
_EXTRA_OUTPUTS = ("output_router_logits", "_output_attentions", "output_hidden_states")
# With these, cuBLAS sums 16-bit products in 16 bits, by an order that depends on the batch's shape.
_NARROW_SUMS = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)
# Torch's switches for TF32, each after the one that it follows unless it has been set.
_TF32_SWITCHES = (
    ("generic", "all"),
    ("cuda", "all"),
    ("cuda", "matmul"),
    ("mkldnn", "all"),
    ("mkldnn", "matmul"),
    ("mkldnn", "conv"),
)
# oneDNN compiles a kernel for each shape, which a small matrix does not repay.
_SMALLEST_WEIGHT = 2**16
# Catching each call and compiling the kernels take time too, so a narrow win is no win.
_LEAD = 1.15


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """No TF32, narrow sums, autocast, fused or compiled code. The caller's settings return afterwards."""
    products = torch.backends.cuda.matmul
    # Compiled code would miss our hooks.
    with LOCK, without_fused_kernels(), torch.compiler.set_stance("force_eager"), ExitStack() as restore:
        _turn_off_tf32(restore)
        # Writing one that is already off would turn on split-K, which the caller may have turned off.
        for name in (name for name in _NARROW_SUMS if getattr(products, name)):
            restore.callback(setattr, products, name, True)
            setattr(products, name, False)
        for device in ("cpu", "cuda", "mps", "xpu"):
            restore.callback(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
            torch.set_autocast_enabled(device, False)
        # Trainer and accelerate wrap a model's own `forward` in autocast, so it must also stay off.
        restore.enter_context(in_this_thread(torch, "set_autocast_enabled", lambda *_: None))
        yield


def _turn_off_tf32(restore: ExitStack) -> None:
    older = "highest"
    with suppress(RuntimeError):  # torch raises on reading the older switch if it disagrees with the newer
        older = torch.get_float32_matmul_precision()
    if hasattr(torch.backends, "fp32_precision"):  # from torch 2.9
        read, write = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter
        # A switch reads as unset only once those that it follows are cleared.
        for switch in _TF32_SWITCHES:
            restore.callback(write, *switch, read(*switch))
            write(*switch, "none")
        write("generic", "all", "ieee")
        # This one cannot be unset again, so it is written only if the caller has set it.
        if (convolutions := read("cuda", "conv")) != "ieee":
            restore.callback(write, "cuda", "conv", convolutions)
            write("cuda", "conv", "ieee")
    else:
        restore.callback(setattr, torch.backends.cudnn, "allow_tf32", torch.backends.cudnn.allow_tf32)
        torch.backends.cudnn.allow_tf32 = False
    if older != "highest":
        restore.callback(torch.set_float32_matmul_precision, older)
        torch.set_float32_matmul_precision("highest")


def without_fused_kernels() -> AbstractContextManager[None]:
    """Hybrid models use fla or mamba-ssm if installed, which may refuse float32, but never while exported."""
    return in_this_thread(hub_kernels, "is_torchdynamo_exporting", lambda: True)


@contextmanager
def plain_behaviour(model: Any, attention: str) -> Iterator[None]:
    """The model's own code, in evaluation mode. Other implementations include kernels from the Hub."""
    wanted = dict.fromkeys(_EXTRA_OUTPUTS, False) | {
        "return_dict": True,
        "_attn_implementation_internal": attention,
        "_experts_implementation_internal": "eager",
    }
    configs = {id(module.config): module.config for module in model.modules() if hasattr(module, "config")}
    with ExitStack() as stack:
        for module in model.modules():
            stack.enter_context(swapped(vars(module), "training", False))
        for config in configs.values():
            for key in wanted.keys() & getattr(config, "__dict__", {}).keys():
                stack.enter_context(swapped(vars(config), key, wanted[key]))
        for module in attention_modules(model):
            stack.enter_context(module.register_forward_pre_hook(_ask_for_weights, with_kwargs=True))
        yield


def _ask_for_weights(_: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """In transformers 4, StableLM and OPT return none otherwise. Asking the model would keep them all."""
    return (args, kwargs | {"output_attentions": True}) if "output_attentions" in kwargs else None


def fast_products(device: torch.device) -> AbstractContextManager[Any]:
    """Faster float32 matrix products on a CPU.

    torch gives them to MKL. On some of AMD's processors oneDNN, its other library, is up to twice as fast,
    and on others it is slower, so the two are timed once. The self-check compares their results.
    """
    onednn: Any = torch.backends.mkldnn
    suitable = (
        device.type == "cpu"
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and "AMD" in processor_name()
    )
    return OneDnnProducts() if suitable and onednn.is_available() and onednn.enabled else nullcontext()


class OneDnnProducts(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (nn.functional.linear, torch.addmm) and not kwargs:
            # GPT-2's layers call addmm(bias, inputs, weight), with the weight transposed.
            operands = (args[1], args[2].T, args[0]) if func is torch.addmm else args
            if _suit_onednn(*operands) and _onednn_leads(torch.get_num_threads()):
                return onednn_linear(*operands)
        return func(*args, **kwargs or {})


@cache
def _onednn_leads(threads: int) -> bool:
    """By the best of four rounds each, in CPU time, which other programs hardly disturb."""
    inputs, weight = (torch.ones(rows, 1536, dtype=torch.float32, device="cpu") for rows in (1024, 768))
    seconds = []
    for product in (nn.functional.linear, onednn_linear) * 4:
        start = time.process_time()
        product(inputs, weight)
        seconds.append(time.process_time() - start)
    return min(seconds[0::2]) > _LEAD * min(seconds[1::2])


def _suit_onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    plain = all(
        type(each) in (Tensor, nn.Parameter)
        and (each.dtype, each.layout, each.device.type) == (torch.float32, torch.strided, "cpu")
        for each in (inputs, weight, bias)
        if each is not None
    )
    return (
        plain
        and inputs.ndim >= weight.ndim == 2
        and inputs.numel() > 0  # an expert that no token chose
        and weight.numel() >= _SMALLEST_WEIGHT
        and (weight.is_contiguous() or weight.T.is_contiguous())
        and (bias is None or (bias.shape == weight.shape[:1] and bias.is_contiguous()))
    )


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")


def processor_name() -> str:
    if hasattr(torch.cpu, "get_capabilities") and (name := torch.cpu.get_capabilities().get("cpu_name")):
        return str(name)
    with suppress(OSError):  # older versions of torch do not say, but Linux does
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
