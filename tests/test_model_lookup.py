"""Naming a model: aliases, folders, revisions, and the Hub's errors, which are mocked."""

import json

import huggingface_hub
import pytest
from hub_errors import hub_error

from forcedprobe import ForcedProbeError
from forcedprobe.model.aliases import ALIASES, expand
from forcedprobe.model.lookup import ModelIdentity, find_model, recorded_model, same_model


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Maps a repository to an error's name, or to its files. A file that is absent raises `absent`."""

    def serve(repositories, absent="EntryNotFoundError"):
        def cached(source, name, revision=None):
            if name not in repositories.get(source, {}):
                return None
            file = tmp_path / source / f"commit-of-{revision or 'main'}" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(repositories[source][name]))
            return str(file)

        def download(source, name, revision):
            if isinstance(repository := repositories.get(source, "RepositoryNotFoundError"), str):
                raise hub_error(repository)
            if name not in repository:
                raise hub_error(absent)
            return cached(source, name, revision)

        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)

        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)

    return serve


def test_the_paper_alias_names_its_four_models():
    assert [ALIASES[name] for name in expand(["paper"])] == [
        "meta-llama/Llama-2-13b-hf",
        "mistralai/Mistral-7B-v0.3",
        "stabilityai/stablelm-2-1_6b",
        "Qwen/Qwen2-1.5B",
    ]


def test_each_model_is_named_once_however_it_is_spelt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("mine", "gpt2"):
        (tmp_path / name).mkdir()
    names = ["openai-community/gpt2", "gpt2", "./gpt2", "mine", "mine/", "Qwen/Qwen2-1.5B@v1", "org/new"]
    assert expand(names) == [
        "gpt2",
        "./gpt2",
        "./mine",
        "qwen2-1.5b@v1",
        "org/new",
    ]


@pytest.mark.parametrize("name", ["pythia-160m@step1000", "EleutherAI/pythia-160m@step1000"])
def test_a_revision_is_pinned_to_its_commit(hub, name):
    hub({"EleutherAI/pythia-160m": {"config.json": {}}})
    location = find_model(name)
    assert (location.name, location.source) == ("pythia-160m@step1000", "EleutherAI/pythia-160m")
    assert location.commit == location.revision == "commit-of-step1000"


def test_a_link_keeps_its_name_when_it_moves(tmp_path, monkeypatch):
    for step in ("1", "2"):
        (tmp_path / "work" / step / "hf").mkdir(parents=True)
        (tmp_path / "work" / step / "hf" / "config.json").write_text(step)
    (tmp_path / "shortcut").symlink_to("work")
    monkeypatch.chdir(tmp_path / "shortcut")
    latest, revisions = tmp_path / "work" / "latest", set()
    for step in ("1", "2"):
        latest.unlink(missing_ok=True)
        latest.symlink_to(step)
        for spelling in ("./latest/hf", "latest/hf/", "../work/latest/hf", f"{tmp_path}/shortcut/latest/hf"):
            location = find_model(spelling)
            assert (location.name, location.pretrained) == ("./latest/hf", str(latest.parent / step / "hf"))
            revisions.add(location.revision)
    assert len(revisions) == 2


@pytest.mark.parametrize(
    "absent", ["EntryNotFoundError", "LocalEntryNotFoundError"], ids=["online", "offline"]
)
def test_an_adapter_on_the_hub_brings_its_base(hub, absent):
    adapter = {"adapter_config.json": {"base_model_name_or_path": "org/base", "revision": "v2"}}
    hub({"org/lora": adapter, "org/base": {"config.json": {}}}, absent)
    location = find_model("org/lora")
    assert (location.base.source, location.revision) == ("org/base", "commit-of-main+commit-of-v2")


@pytest.mark.parametrize(
    ("base", "message"),
    [
        (None, "must name another model"),
        ("", "must name another model"),
        (".", "must name another model"),
        ("/moved/away", r"is an adapter on /moved/away\. There is no model folder"),
    ],
)
def test_an_adapter_without_a_usable_base_says_so(tmp_path, monkeypatch, base, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": base}))
    with pytest.raises(ForcedProbeError, match=message):
        find_model(str(tmp_path))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "mistral7b",
            r"is gated: accept its terms at https://huggingface.co/mistralai/Mistral-7B-v0.3.*login",
        ),
        ("org/misspelt", r"Could not fetch org/misspelt .*Check the spelling.*hf auth login"),
        ("mistral-7b", r"Did you mean mistral7b\?"),
        ("zzz", "The aliases are llama2-13b, mistral7b"),
        ("", "The aliases are"),
        ("z" * 300, "The aliases are"),
        ("gpt2@v9", "openai-community/gpt2 has no revision 'v9'"),
        ("org/gguf", r"Could not fetch org/gguf .*not GGUF"),
        ("org/unreachable", r"Could not fetch org/unreachable \(Connection failed\)\. Check.*the network"),
        ("paper", "stands for several models"),
        ("./missing", "no model folder ./missing"),
        ("~nobody-by-this-name/model", "no model folder"),
    ],
    ids=lambda value: value[:20],
)
def test_a_gated_missing_or_misspelt_model_gets_one_line_that_says_what_to_do(hub, name, message):
    hub(
        {
            "mistralai/Mistral-7B-v0.3": "GatedRepoError",
            "openai-community/gpt2": "RevisionNotFoundError",
            "org/unreachable": "LocalEntryNotFoundError",
            "org/gguf": {},
        }
    )
    with pytest.raises(ForcedProbeError, match=message) as error:
        find_model(name)
    assert "\n" not in str(error.value)


def test_a_folder_that_is_no_model_says_so(tmp_path):
    with pytest.raises(ForcedProbeError, match=r"not a folder with a config\.json"):
        find_model(str(tmp_path))


@pytest.mark.parametrize("name", ["model.gguf", "", "model.bin"])
def test_a_file_or_gguf_weights_are_named_as_the_cause(tmp_path, name):
    (tmp_path / "model.gguf").write_bytes(b"GGUF1234")
    (tmp_path / "model.bin").write_bytes(b"PK")
    with pytest.raises(ForcedProbeError, match=r"not a folder with.*not GGUF"):
        find_model(str(tmp_path / name))


@pytest.mark.parametrize(
    ("weights", "base"), [("model.safetensors", None), ("adapter_model.safetensors", "org/base")]
)
def test_a_repository_with_both_configs_is_what_its_weights_are(hub, weights, base):
    both = {"config.json": {}, "adapter_config.json": {"base_model_name_or_path": "org/base"}, weights: {}}
    hub({"org/both": both, "org/base": {"config.json": {}}})
    location = find_model("org/both")
    assert (location.base and location.base.source) == base


def test_a_recorded_model_is_found_again_from_any_folder_and_by_a_later_process(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder := tmp_path / "work" / "models" / "final").mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    monkeypatch.chdir(tmp_path / "work")
    first = find_model("models/final")
    monkeypatch.chdir(tmp_path / "cache")
    monkeypatch.setattr("forcedprobe.text.paths._hidden_starts", {})
    again = find_model(recorded_model(first))
    assert again.folder == folder
    assert same_model(first, again)
    on_the_hub = ModelIdentity("gpt2", "openai-community/gpt2", "a" * 40)
    assert recorded_model(on_the_hub) == "openai-community/gpt2@" + "a" * 40


def test_models_are_the_same_only_when_that_is_known():
    llama, qwen2 = find_model("tiny-llama"), find_model("tiny-qwen2")
    unhashed = ModelIdentity("gpt2", None, "in-memory")
    assert same_model(llama, llama)
    assert not same_model(llama, qwen2)
    assert not same_model(unhashed, unhashed)
