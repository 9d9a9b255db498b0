def test_processors_with_the_same_vector_instructions_are_told_apart(monkeypatch):
    import torch

    from forcedprobe.model.provenance import hardware

    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    for name in ("AMD EPYC", "Intel Xeon"):
        monkeypatch.setattr(
            torch.cpu, "get_capabilities", lambda name=name: {"cpu_name": name}, raising=False
        )
        assert hardware(torch.device("cpu"))["processor"] == f"{name} AVX512"
