"""Choosing a device and sharing the weights out. The GPUs here are mocked, and the model has no weights."""

from collections import Counter
from types import SimpleNamespace

import pytest
from families import QUERIES, family_config

import forcedprobe
from forcedprobe import ForcedProbeError
from forcedprobe.settings import Settings

GB = 10**9


@pytest.fixture
def machine(monkeypatch):
    """`gpus` has the free bytes of each, or None for one that is too full to start."""
    import psutil
    import torch

    def equip(gpus=(), mps=False, integrated=False, host=64 * GB):
        asked = set()

        def memory(index):
            asked.add(index)
            if gpus[index] is None:
                raise RuntimeError("CUDA error: out of memory")
            return gpus[index], 80 * GB

        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(gpus))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "mem_get_info", memory)
        monkeypatch.setattr(
            torch.cuda, "get_device_properties", lambda _: SimpleNamespace(is_integrated=integrated)
        )
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=host))
        return asked

    return equip


@pytest.fixture(scope="module")
def skeleton():
    """16 blocks, each 0.44 GB in bfloat16."""
    from forcedprobe.model.pretrained import build_skeleton

    shape = {"hidden_size": 4096, "intermediate_size": 17920, "num_hidden_layers": 16}
    return build_skeleton(family_config("mistral", **shape), Settings())


def placed(skeleton, device="auto", limit=None, reserved=0):
    """The head's device, the number of blocks on each device, and the warning."""
    from forcedprobe.model.placement import place

    warnings = [None]
    places = place(skeleton, 2, Settings(device=device, max_memory=limit), reserved, warnings.append)
    blocks = Counter(places.get("") or places[f"model.layers.{block}"] for block in range(16))
    return places.get("") or places["lm_head"], blocks, warnings[-1]


@pytest.mark.parametrize(
    ("gpus", "mps", "chosen"), [([GB], True, "cuda"), ([], True, "mps"), ([], False, "cpu")]
)
def test_auto_takes_cuda_then_mps_then_the_cpu(machine, gpus, mps, chosen):
    from forcedprobe.model.placement import choose_device

    machine(gpus, mps)
    assert [choose_device(wanted) for wanted in ("auto", "cpu")] == [chosen, "cpu"]


@pytest.mark.parametrize(("gpus", "device"), [([], "cuda"), ([], "mps"), ([GB], "cuda:1")])
def test_a_gpu_that_is_not_there_is_an_error_before_any_download(machine, gpus, device):
    machine(gpus)
    with pytest.raises(ForcedProbeError, match=f"--device={device}: torch finds no such GPU"):
        forcedprobe.measure("./never-looked-for", QUERIES, device=device)


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_model_that_fits_on_one_gpu_takes_the_roomiest_alone(machine, skeleton, device):
    machine([12 * GB, 28 * GB])
    assert placed(skeleton, device) == ("cuda:1", {"cuda:1": 16}, None)


def test_a_larger_model_fills_the_roomiest_gpu_and_then_the_next(machine, skeleton):
    machine([6.2 * GB, 10.5 * GB])
    assert placed(skeleton) == ("cuda:1", {"cuda:1": 14, "cuda:0": 2}, None)


def test_the_states_that_a_job_keeps_count_against_the_hosts_memory(machine, skeleton):
    machine([8 * GB], host=16 * GB)
    assert placed(skeleton)[1] == {"cuda:0": 9, "cpu": 7}
    assert placed(skeleton, reserved=12 * GB)[1] == {"cuda:0": 9, "cpu": 2, "disk": 5}
    assert placed(skeleton, "cpu", "12GB", reserved=6 * GB)[1] == {"cpu": 4, "disk": 12}


def test_states_that_cannot_fit_are_refused_before_the_weights_are_read(machine, llama_folder):
    from forcedprobe.model.checkpoint import open_checkpoint
    from forcedprobe.model.model import load_model

    machine(host=GB)
    checkpoint = open_checkpoint(llama_folder, Settings())
    checkpoint.reserve_states(10**10)
    with pytest.raises(ForcedProbeError, match=r"need 5\.12e\+03 GB"), load_model(checkpoint):
        pass


@pytest.mark.parametrize(("host", "streamed"), [(64 * GB, 7), (6 * GB, 12)])
def test_on_mps_the_plan_keeps_within_what_is_free(machine, skeleton, monkeypatch, host, streamed):
    machine(mps=True, host=host)
    monkeypatch.setattr("torch.mps.recommended_max_memory", lambda: 8 * GB)
    assert placed(skeleton)[1] == {"mps": 16 - streamed, "disk": streamed}


def test_a_named_gpu_is_the_only_one_touched_and_max_memory_caps_it(machine, skeleton):
    asked = machine([24 * GB, 24 * GB])
    assert placed(skeleton, "cuda:1", "8GB")[:2] == ("cuda:1", {"cuda:1": 9, "cpu": 7})
    assert asked == {1}


@pytest.mark.parametrize(("free", "limit"), [(3.5 * 2**30, None), (24 * GB, "3GB")])
def test_with_little_room_the_gpu_still_does_the_work_and_a_warning_says_how(machine, skeleton, free, limit):
    machine([free])
    head, blocks, warning = placed(skeleton, limit=limit)
    assert (head, blocks) == ("cuda:0", {"cpu": 16})
    assert "16 of 16 blocks do not fit" in warning


@pytest.mark.parametrize(
    ("free", "limit", "cause"),
    [(GB, None, "free is 1 GB"), (None, None, "free is 0 GB"), (24 * GB, "1GB", "--max-memory allows 1 GB")],
)
def test_with_no_room_auto_warns_and_cuda_refuses(machine, skeleton, free, limit, cause):
    machine([free])
    head, _, warning = placed(skeleton, limit=limit)
    assert head == "cpu"
    assert f"{cause}. It runs on the CPU" in warning
    with pytest.raises(ForcedProbeError, match=f"{cause}. Make room"):
        placed(skeleton, "cuda", limit)


def test_a_gpu_too_full_to_start_is_passed_over(machine, skeleton):
    machine([None, 24 * GB])
    assert placed(skeleton) == ("cuda:1", {"cuda:1": 16}, None)


@pytest.mark.parametrize(
    ("host", "rest"), [({"integrated": True}, {"disk": 7}), ({"host": 4 * GB}, {"cpu": 2, "disk": 5})]
)
def test_what_the_host_cannot_hold_stays_on_disk(machine, skeleton, host, rest):
    machine([8 * GB], **host)
    assert placed(skeleton)[1] == {"cuda:0": 9} | rest


def test_a_quantized_model_is_refused_if_it_would_be_offloaded(machine, skeleton):
    from forcedprobe.model.loading import _place_quantized

    machine([8 * GB])
    opened = SimpleNamespace(settings=Settings(), reserved_bytes=0, warn=print)
    assert _place_quantized(skeleton, 2 * GB, opened) == {"": "cuda:0"}
    with pytest.raises(ForcedProbeError, match=r"cannot be streamed.*Make room on the GPU"):
        _place_quantized(skeleton, 6 * GB, opened)


@pytest.mark.parametrize(("limit", "streamed"), [(None, 0), ("12GB", 0), ("6GB", 12), ("1GB", 16)])
def test_on_the_cpu_only_the_blocks_that_do_not_fit_are_streamed(machine, skeleton, limit, streamed):
    machine()
    assert placed(skeleton, "cpu", limit) == ("cpu", Counter(cpu=16 - streamed, disk=streamed), None)


@pytest.mark.parametrize(
    ("message", "is_memory"),
    [
        ("MPS backend out of memory (MPS allocated: 17.9 GB)", True),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes", True),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_a_lack_of_memory_is_recognized_on_every_device(message, is_memory):
    from forcedprobe.model.placement import is_out_of_memory

    assert is_out_of_memory(RuntimeError(message)) == is_memory
