"""The suite with models to load."""

import csv
import json
import subprocess
import sys
import weakref
from pathlib import Path

import pytest

import forcedprobe
from forcedprobe.cli.test import suite_arguments

ROOT = Path(__file__).parents[2]
FEW = "--queries=few.jsonl"


@pytest.fixture
def few(pytester):
    queries = [query for query in forcedprobe.load_queries() if query.group[-2:] in ("01", "02")]
    (pytester.path / "few.jsonl").write_text("".join(json.dumps(query.as_row()) + "\n" for query in queries))
    return queries


@pytest.fixture
def loads(monkeypatch):
    """The name of each model that is loaded. No earlier one may still be in memory."""
    from contextlib import contextmanager

    from forcedprobe.model import model as loading

    names, networks, loaded = [], [], loading.loaded

    @contextmanager
    def watched(checkpoint):
        assert not any(network() for network in networks)
        names.append(checkpoint.location.name + "*" * checkpoint.settings.untrained)
        with loaded(checkpoint) as network:
            networks.append(weakref.ref(network))
            yield network

    monkeypatch.setattr(loading, "loaded", watched)
    return names


def test_each_model_is_loaded_once_and_its_run_reused(suite, few, loads, verdicts):
    arguments = ["-m", "gpu", "--model=tiny-qwen2", "--model=tiny-llama", FEW, "--controls", "-k", "rotation"]
    result = suite(*arguments)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["forcedprobe *: tiny-qwen2, tiny-llama", "tiny-qwen2: *float32 on *"])
    controls = {row["control"]: row for row in verdicts()["rotation", "all"]["controls"]}
    assert "untrained" in controls["untrained"]["run"]
    result.stdout.no_fnmatch_line("Reused*")
    suite(*arguments).stdout.fnmatch_lines(["Reused a saved run*"] * 2)
    assert loads == ["tiny-qwen2", "tiny-qwen2*", "tiny-llama", "tiny-llama*"]


def test_only_named_models_carry_the_gpu_mark(suite):
    suite("--model=mistral7b", "-m", "not gpu").assert_outcomes()
    suite("-m", "not (gpu or other)", "-o", "markers=other", "--collect-only", "-q").stdout.fnmatch_lines(
        ["*test_isometry[[]tiny-llama-DC]"]
    )


def test_a_model_that_fails_is_one_attempt_and_one_error(suite, few, monkeypatch, verdicts):
    from forcedprobe.measuring import reuse as cache

    attempts, find_model = [], cache.find_model
    monkeypatch.setattr(cache, "find_model", lambda name: attempts.append(name) or find_model(name))
    result = suite(
        "--model=./missing", "--model=tiny-qwen2", FEW, "-k", "test_rotation or test_scale and models"
    )
    assert attempts == ["./missing", "tiny-qwen2"]
    assert (result.ret, result.parseoutcomes()["errors"]) == (1, 1)
    assert result.stdout.str().count("./missing: error: There is no model folder") == 1
    assert "exception" not in result.stdout.str().lower()
    assert verdicts()["rotation", "all"]["model"] == "tiny-qwen2"


def test_own_categories_are_judged_and_the_rest_skipped_with_reasons(suite, few, pytester, verdicts):
    with (pytester.path / "mine.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [[query.prompt, query.correct, query.incorrect, "law \x1b[31m"] for query in few]
        csv.writer(file).writerows([["Question", "correct", "incorrect", "category"], *rows])
    result = suite(
        "--model=tiny-qwen2", "--queries=mine.csv", "--column=prompt=Question", "--record-baseline"
    )
    assert result.ret == 0
    assert "\x1b" not in result.stdout.str()
    found = verdicts()
    assert {category for _, category in found} == {None, "all", "law \x1b[31m"}
    assert found["rotation", "law \x1b[31m"]["n"] == len(few)
    assert "keyword" in found["attention", "all"]["reason"]
    assert found["neu_attenuation", "all"]["reason"] == "no neutral queries"


def test_noise_in_one_block_or_a_lost_bos_fails_and_a_rerun_passes(suite, few, pytester):
    import torch
    from tokenizers.processors import TemplateProcessing

    from forcedprobe.model.checkpoint import open_checkpoint
    from forcedprobe.model.loading import loaded
    from forcedprobe.settings import Settings

    checkpoint = open_checkpoint("tiny-llama", Settings())
    check = ["--model=./mine", FEW, "-k", "test_rotation or test_drift"]
    with loaded(checkpoint) as model:
        model.save_pretrained("mine")
        checkpoint.tokenizer.save_pretrained("mine")
        assert suite(*check, "--record-baseline").ret == 0
        assert '"model": "./mine"' in next(Path("reports/baselines").iterdir()).read_text("utf-8")
        assert suite(*check, "--require-baseline", "--batch-tokens=40").ret == 0

        words = Path("mine/tokenizer.json")
        intact = words.read_bytes()
        checkpoint.tokenizer.backend_tokenizer.post_processor = TemplateProcessing(single="$A")
        checkpoint.tokenizer.backend_tokenizer.save(str(words))
        suite(*check).stdout.fnmatch_lines(["Regression: * drifted."])
        words.write_bytes(intact)

        noise = torch.Generator().manual_seed(0)
        for weight in model.model.layers[3].parameters():
            weight.data += 0.05 * weight.data.std() * torch.randn(weight.shape, generator=noise)
        model.save_pretrained("mine")
        result = suite(*check)
        assert result.ret == 1
        result.stdout.re_match_lines([r"Inside: first differs at layer 4,"])


@pytest.mark.slow
def test_xdist_loads_each_model_once_and_gives_the_same_results(suite, few, pytester, monkeypatch):
    arguments = ["--model=tiny-qwen2", "--model=tiny-llama", "--model=tiny-mistral", FEW, "-q"]
    arguments += ["-k", "rotation or test_scale and models"]
    serial = suite(*arguments, "--report-dir=serial")
    pytester.makepyfile(
        watcher="""
        from forcedprobe.storage.run import Run

        def save(self, folder, save=Run.save, **options):
            with open("measured.txt", "a") as log:
                print(self.label, file=log)
            return save(self, folder, **options)

        Run.save = save
        """
    )
    parallel = [
        "-p",
        "xdist",
        "-p",
        "watcher",
        "-n",
        "2",
        "-p",
        "no:cacheprovider",
    ]
    result = pytester.runpytest_subprocess(*suite_arguments([*arguments, *parallel, "--report-dir=parallel"]))
    assert sorted(Path("measured.txt").read_text().split()) == ["tiny-llama", "tiny-mistral", "tiny-qwen2"]
    first, second = (run.stdout.get_lines_after("*= forcedprobe =*")[:-2] for run in (serial, result))
    assert first == second
    assert Path("serial/verdicts.json").read_text() == Path("parallel/verdicts.json").read_text()


@pytest.mark.slow
def test_a_reused_run_needs_no_torch(suite, few, pytester):
    arguments = ["--model=tiny-qwen2", FEW, "-k", "test_rotation", "--require-baseline"]
    suite(*arguments)
    for library in ("torch", "transformers"):
        pytester.makepyfile(**{library: "raise SystemExit(99)"})
    command = [
        sys.executable,
        "-m",
        "pytest",
        *suite_arguments(arguments),
    ]
    Path("forcedprobe-reports/verdicts.json").unlink()
    assert subprocess.run(command, capture_output=True).returncode == 1
    assert json.loads(Path("forcedprobe-reports/verdicts.json").read_text())[0]["holds"] is not None


@pytest.mark.parametrize(
    "code",
    [
        "import pytest; assert pytest.main('benchmark --collect-only -qq -p no:cacheprovider'.split()) == 0",
        "from forcedprobe.cli import main\ntry: main(['--help'])\nexcept SystemExit: pass",
        "from forcedprobe.cli import main\n"
        "assert main(['test', '--run={run}', '--report-dir={out}', '-k', 'test_rotation']) == 0\n"
        "assert main(['compare', '{run}', '{run}']) == main(['report', '{run}', '--out={out}']) == 0",
    ],
    ids=["collecting", "help", "judging"],
)
@pytest.mark.slow
def test_torch_is_not_imported(code, saved, tmp_path):
    code = code.format(run=saved().as_posix(), out=tmp_path.as_posix())
    check = f"{code}\nimport sys; assert not {{'torch', 'transformers', 'scipy.stats'}} & set(sys.modules)"
    result = subprocess.run([sys.executable, "-c", check], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
