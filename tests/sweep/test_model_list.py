"""A file of models, as people and spreadsheets save it."""

import pytest

from forcedprobe import ForcedProbeError
from forcedprobe.sweep.model_list import read_models

MODELS = ["gpt2", "org/model@step1000"]


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "models.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_models(tmp_path / "models.txt")

    return read


@pytest.mark.parametrize(
    "content",
    [
        "gpt2\norg/model@step1000",
        "\ufeffgpt2\r\norg/model@step1000\r\n",
        "gpt2\rorg/model@step1000\r",
        "# model, revision\n\n  gpt2\xa0 # the smallest\n#absent\norg/model@step1000\t\n\n",
        "\"gpt2\",\n'org/model@step1000',\n",
        "gpt2;;\n;;\norg/model@step1000;;\n",
        "Models\ngpt2\norg/model@step1000\n",
        "model,revision\ngpt2,\norg/model,step1000\n",
        "model,revision\ngpt2\nmodel,revision\norg/model@step1000\n",
        '# My ladder;;\n;;\nNotes; Model ID ;REVISION\n"small; old";gpt2;\n;org/model;step1000\n',
        '"model"\t"size"\n"gpt2"\t124M\n""\t""\norg/model@step1000\t1,4B\n',
        'model,notes\ngpt2,"two\nlines"\norg/model@step1000,\n',
        ",model\n0,gpt2\n1,org/model@step1000\n",
    ],
)
def test_every_form_gives_the_same_models(read, content):
    assert read(content) == MODELS


def test_a_folder_may_have_any_name(read, tmp_path):
    (folder := tmp_path / "my modèl, (final)#2").mkdir()
    assert read(f"{folder}\n") == read(f'model\n"{folder}"\n') == [str(folder)]


def test_a_revision_stays_text(read):
    assert read("model,revision\norg/a,0012e45\norg/a,1.50\n") == ["org/a@0012e45", "org/a@1.50"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "names no model"),
        ("# nothing\nmodel\n", "names no model"),
        ("gpt2\n".encode("utf-16"), "not UTF-8"),
        ("gpt2\n".encode("utf-16-le"), "names no model"),
        ("x" * 200_000, "field limit"),
        ("My models\ngpt2\na,b\n", "'My models', 'a,b' names no model"),
        ('model,notes\ngpt2,"open\norg/model,\n', "unexpected end of data"),
        ("org/model@\n", "'org/model@' names no model"),
        ("model,revision\norg/model@main,step1\n", "'org/model@main@step1' names no model"),
        ("model,step\norg/model,1\norg/model,2\n", "two rows name org/model.*named revision"),
        ("model,revision\norg/model,step1\n,step2\n", "'@step2' names no model"),
        ("model\norg/model,step1\n", "org/model has more cells"),
        ("model,model\na,b\n", "two columns of one name"),
        ("gpt2,\nmodel,revision\norg/model,\n", "'model,revision' names no.*start a table with its header"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_ambiguous_is_refused_with_its_cause(read, content, message):
    with pytest.raises(ForcedProbeError, match=rf"models\.txt.*{message}"):
        read(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(ForcedProbeError, match="No such file"):
        read_models(tmp_path / "absent.txt")
