"""oneDNN's matrix products give torch's own results, and only the fast paths use them."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import forcedprobe


@pytest.fixture
def torch():
    import torch

    if not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    return torch


@pytest.fixture
def products(torch, monkeypatch):
    """The module, in use on any processor and for matrices of any size."""
    from forcedprobe.model import arithmetic as products

    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr("forcedprobe.model.arithmetic.processor_name", lambda: "AMD EPYC")
    monkeypatch.setattr(products, "_SMALLEST_WEIGHT", 0)
    monkeypatch.setattr(products, "_onednn_leads", lambda threads: True)
    return products


@pytest.fixture
def calls(products, monkeypatch):
    made, linear = [], products.onednn_linear
    monkeypatch.setattr(products, "onednn_linear", lambda *operands: made.append(1) or linear(*operands))
    return made


def measure(**options):
    return forcedprobe.measure("tiny-qwen2", forcedprobe.load_queries()[:4], device="cpu", **options)


# Each takes torch, inputs (6, 16), a weight (8, 16) and a bias (8,).
TAKEN = {
    "linear": lambda torch, x, w, b: torch.nn.functional.linear(x, w),
    "with a bias": lambda torch, x, w, b: torch.nn.functional.linear(x.view(2, 3, 16), w, b),
    "strided inputs": lambda torch, x, w, b: torch.nn.functional.linear(x.view(2, 3, 16).transpose(0, 1), w),
    "part of a weight": lambda torch, x, w, b: torch.nn.functional.linear(x, w[3:], b[3:]),
    "GPT-2's Conv1D": lambda torch, x, w, b: torch.addmm(b, x, w.T.contiguous()),
}
LEFT_TO_TORCH = {
    "no rows": lambda torch, x, w, b: torch.nn.functional.linear(x[:0], w),
    "one vector": lambda torch, x, w, b: torch.nn.functional.linear(x[0], w),
    "strided weight": lambda torch, x, w, b: torch.nn.functional.linear(x[:, ::2], w[:, ::2]),
    "bfloat16": lambda torch, x, w, b: torch.nn.functional.linear(x.bfloat16(), w.bfloat16()),
    "named bias": lambda torch, x, w, b: torch.nn.functional.linear(x, w, bias=b),
    "broadcast bias": lambda torch, x, w, b: torch.addmm(b[:1], x, w.T),
    "scaled": lambda torch, x, w, b: torch.addmm(b, x, w.T, alpha=2),
}


@pytest.mark.parametrize("name", TAKEN | LEFT_TO_TORCH)
def test_products_equal_torchs_own(torch, products, calls, name):
    generator = torch.Generator().manual_seed(0)
    operands = [torch.randn(shape, generator=generator) for shape in ((6, 16), (8, 16), (8,))]
    product = (TAKEN | LEFT_TO_TORCH)[name]
    with products.fast_products(torch.device("cpu")):
        fast = product(torch, *operands)
    torch.testing.assert_close(fast, product(torch, *operands))
    assert len(calls) == (name in TAKEN)


def test_intels_processors_keep_torchs_own_kernels(torch, calls, monkeypatch):
    monkeypatch.setattr("forcedprobe.model.arithmetic.processor_name", lambda: "Intel Xeon 2.00GHz")
    assert measure().info["self_check"]["method"] == "packed"
    assert not calls


@pytest.mark.parametrize(("seconds", "chosen"), [(0.5, True), (0.9, False), (1.1, False)])
def test_onednn_is_chosen_only_where_it_is_clearly_faster(torch, monkeypatch, seconds, chosen):
    from forcedprobe.model import arithmetic as products

    clock = iter([0, 1, 0, seconds] * 4)
    monkeypatch.setattr(products, "time", SimpleNamespace(process_time=lambda: next(clock)))
    assert products._onednn_leads.__wrapped__(1) == chosen


def test_a_run_gives_the_same_figures_with_onednn_switched_off(torch, calls, monkeypatch):
    fast = measure()
    assert calls
    assert fast.info["self_check"]["method"] == "packed"
    calls.clear()
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    np.testing.assert_allclose(
        fast.table.select_dtypes(float), measure().table.select_dtypes(float), atol=1e-4
    )
    assert not calls


def test_a_lower_precision_chosen_elsewhere_does_not_reach_the_products(torch, calls, request):
    matmul = torch.backends.mkldnn.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "bf16"
    check = measure().info["self_check"]
    assert calls
    assert check["method"] == "packed"
    assert check["method_error"] < 1e-5


def test_the_self_check_catches_inexact_products(products, monkeypatch):
    linear = products.onednn_linear
    monkeypatch.setattr(products, "onednn_linear", lambda *operands: linear(*operands).bfloat16().float())
    assert measure().info["self_check"]["method"] == "separate"


def test_the_literal_method_keeps_torchs_own_kernels(calls):
    assert measure(paper_literal=True, dtype="float32").info["self_check"]["method"] == "separate"
    assert not calls
