"""The scorecard from end to end: what it reads, on awkward queries and devices, and its command."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from families import family_model, saved, word_tokenizer
from matplotlib.figure import Figure
from wired import TRUTH, WIDTH, wired_model, wired_queries, wired_tokenizer

import forcedprobe
from forcedprobe import Query
from forcedprobe.cli import main
from forcedprobe.scorecard import probing
from forcedprobe.scorecard.card import Scorecard


@pytest.fixture
def statements(monkeypatch):
    """What the probes were given, for each run."""
    given, notices = [], probing.notices
    monkeypatch.setattr(probing, "notices", lambda found: given.append(found) or notices(found))
    return given


def card(model, queries, tokenizer=None, **options):
    return forcedprobe.score(model, queries, tokenizer=tokenizer or word_tokenizer(), device="cpu", **options)


@pytest.mark.parametrize(("family", "options"), [("llama", {}), ("llama", {"suffix": "!"}), ("mpt", {})])
def test_the_probes_read_the_answer_and_the_full_stop(few_facts, statements, family, options):
    import torch

    model = family_model(family)
    card(model, [*few_facts, Query("A door is", "green.", "blue", id="z", domain="colors")], **options)
    (found,) = statements
    assert found.closed.all()
    assert "NEU" not in found.column("category")
    texts = [
        f"{query.prompt} {answer}" for query in found.queries for answer in (query.correct, query.incorrect)
    ]
    for states, ending in ((found.at_answer, ""), (found.at_stop, ".")):
        ended = [text.removesuffix(ending) + ending for text in texts]
        expected = forcedprobe.read_states(model, ended, tokenizer=word_tokenizer())
        np.testing.assert_allclose(states.reshape(4, -1, WIDTH).swapaxes(0, 1), expected, atol=1e-4)
    for query, (_, chance) in zip(found.queries[::5], found.log_probabilities[::5], strict=True):
        ids = word_tokenizer()(f"{query.prompt} {query.incorrect}").input_ids
        table = model(torch.tensor([ids]), use_cache=False).logits[0].detach().log_softmax(-1).numpy()
        answer = range(len(word_tokenizer()(query.prompt).input_ids), len(ids))
        assert chance == pytest.approx(sum(table[at - 1, ids[at]] for at in answer), abs=1e-3)


def test_the_scorecard_changes_no_measurement_and_order_changes_no_score(few_facts):
    model = family_model("llama")
    found, plain = card(model, few_facts), forcedprobe.measure(model, few_facts, tokenizer=word_tokenizer())
    np.testing.assert_allclose(*(run.table.select_dtypes(float) for run in (found.run, plain)), atol=1e-4)
    assert Scorecard.of(plain) is None
    np.testing.assert_allclose(
        *(either.table.iloc[:, 1:] for either in (found, card(model, few_facts[::-1]))), atol=1e-3
    )
    assert max(map(len, str(found).splitlines())) <= 80
    assert max(map(len, found.lines(60))) <= 60
    assert "--controls" in str(found)
    assert f"in {found['notices'].weakest.name}, its weakest relation" in str(found)
    json.dumps(found.run.info["scorecard"], allow_nan=False)


def test_a_score_leads_to_its_relations_and_to_the_facts_that_are_wrong(few_facts):
    marked = [replace(query, prompt=f"<b>\x1b {query.prompt}") for query in few_facts]
    found = card(family_model("llama"), marked)
    last = found.run.table.query("layer == 3 and category not in ('NEU', 'NEGATED', 'HABIT')")
    wrong = last[last["z_query"] <= 0].sort_values("z_query")
    assert list(found.mistakes["id"]) == list(wrong["query_id"]) != []
    assert {"prompt", "correct", "incorrect", "domain"} <= set(found.mistakes)
    assert found.queries["kind"].value_counts().to_dict() == {"fact": 12, "negation": 12, "habit": 4}
    assert found.queries[["knows", "notices", "truth"]].notna().all(axis=None)
    capitals = found.queries.query("domain == 'capitals' and knows <= 0")["kind"].tolist()
    counts = capitals.count("fact"), capitals.count("negation")
    assert found.tallies["capitals"] == "{} of 4 facts, and {} of 4 negations".format(*counts)
    by_relation = (last["z_query"] > 0).groupby(last["domain"]).mean()
    knows = found.relations.query("score == 'knows'").set_index("relation")["observed"]
    assert knows.to_dict() == pytest.approx(by_relation.to_dict())
    assert knows.is_monotonic_increasing
    assert f"in {knows.index[0]}, its weakest relation" in str(found)
    assert "<b>\\x1b " in str(found)
    assert "&lt;b&gt;" in found._repr_html_()
    assert "<b>" not in found._repr_html_()
    figure = Figure()
    assert found.plot("truth", ax=figure.subplots()) is figure
    drawn = [tuple(line.get_ydata()) for line in figure.axes[0].lines]
    assert found["truth"].curves["negations"] in drawn


def test_an_answer_that_swallows_its_full_stop_leaves_truth_with_its_twin(few_facts, statements):
    from copy import deepcopy

    tokenizer = deepcopy(word_tokenizer())
    tokenizer.add_tokens([" Paris."])
    found = card(family_model("llama"), few_facts, tokenizer)
    assert {
        query.group
        for query, closed in zip(statements[0].queries, statements[0].closed, strict=True)
        if not closed
    } == {"capitals-00"}
    assert (found["notices"].n, found["truth"].n, found["uses"].n) == (12, 20, 10)
    assert "`truth` leaves out 4 queries" in str(found)


@pytest.mark.parametrize(
    ("keep", "change", "undecided"),
    [
        (lambda query: query.category != "NEGATED", {}, {"truth"}),
        (lambda query: query.category != "HABIT" and "-a" in query.id, {}, set()),
        (lambda query: True, {"domain": ""}, {"notices", "truth"}),
        (lambda query: query.category == "NEU", {}, {"knows", "notices", "truth"}),
    ],
)
def test_any_queries_give_the_scores_that_they_can(few_facts, keep, change, undecided):
    found = card(family_model("llama"), [replace(query, **change) for query in few_facts if keep(query)])
    assert {score.name for score in found.scores[:3] if score.reason} == undecided
    assert all(score.reason in " ".join(str(found).split()) for score in found.scores if score.reason)


@pytest.fixture(scope="module")
def wired_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wired")
    wired_model(noise=0.04).save_pretrained(folder)
    wired_tokenizer().save_pretrained(folder)
    return str(folder)


def scores_with_an_edit(folder, to_device=np.asarray, **options):
    direction = np.eye(WIDTH)[TRUTH]
    along = to_device(direction)
    edit = forcedprobe.Edit(lambda state, *_: state - (state @ along)[:, None] * direction / 2, layers=[3])
    queries = [query for query in wired_queries() if query.group[-1] in "012" and query.group[0] in "012"]
    found = forcedprobe.score(folder, queries, edit=edit, **options)
    assert not any("slower" in note for note in found.notes)
    return [score.observed for score in (found["uses"], *found["uses"].parts, found["uses"]["whole_state"])]


@pytest.fixture(scope="module")
def on_the_cpu(wired_folder):
    return scores_with_an_edit(wired_folder, device="cpu")


@pytest.mark.parametrize("place", ["a GPU", "streamed", "bfloat16"])
@pytest.mark.filterwarnings("ignore:bfloat16 drifts")
def test_every_device_gives_the_same_scores_with_an_edit(wired_folder, on_the_cpu, place):
    import torch
    from simulated_gpu import simulated_gpus

    if place == "a GPU":
        with simulated_gpus(10**10):
            found = scores_with_an_edit(
                wired_folder, lambda values: torch.tensor(values).to("cuda"), device="cuda"
            )
    else:
        how = {"max_memory": "1KB"} if place == "streamed" else {"dtype": "bfloat16"}
        found = scores_with_an_edit(wired_folder, device="cpu", **how)
    assert found == pytest.approx(on_the_cpu, abs=0.05 if place == "bfloat16" else 1e-3)


def test_the_command_saves_prints_and_reuses(few_facts, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.jsonl").write_text("".join(json.dumps(query.as_row()) + "\n" for query in few_facts))
    command = ["score", f"--model={saved(family_model('llama'), tmp_path / 'llama')}", "--queries=mine.jsonl"]
    assert main(command) == 0
    (folder,) = (entry for entry in (tmp_path / "runs").iterdir() if entry.is_dir())
    assert capsys.readouterr().out.startswith(str(Scorecard.of(forcedprobe.load(folder))))
    deferred = forcedprobe.load(folder)
    assert pd.read_parquet(folder / "probes.parquet").empty
    measured = forcedprobe.measure(command[1].partition("=")[2], few_facts, scorecard=True)
    for run in (deferred, forcedprobe.load(deferred.save(tmp_path / "whole"))):
        pd.testing.assert_frame_equal(run.probe_scores, measured.probe_scores)
        pd.testing.assert_frame_equal(run.transfer_scores, measured.transfer_scores)
    assert len(pd.read_parquet(tmp_path / "whole" / "probes.parquet")) == len(measured.probe_scores) > 0
    assert main([*command, "--controls", f"--out={folder}"]) == 0
    printed = capsys.readouterr().out
    assert f"Reused the run saved in {folder}\nSaved the run to {folder}-untrained" in printed
    assert f"forcedprobe report {folder} {folder}-untrained --out" in printed
    assert "an untrained copy of the model:" in printed
    assert "--controls" not in printed


@pytest.mark.real
def test_truth_on_other_peoples_statements(shared_data):
    """Marks and Tegmark's cities, and Bürger, Hamprecht and Nadler's other statements and negations."""
    loaded = forcedprobe.load_queries(shared_data / "statements", twin=True)
    groups = {
        domain: sorted({q.group for q in loaded if q.domain == domain})[:20]
        for domain in {q.domain for q in loaded}
    }
    found = forcedprobe.score(
        "smollm2-135m", [query for query in loaded if query.group in groups[query.domain]]
    )
    print(found, [(score.name, score.figures) for score in found["truth"].relations])
    notices, truth = found["notices"], found["truth"]
    assert len(truth.relations) == 3
    assert found["knows"].holds
    # Negation turns over both the answer's probability and a probe that knows facts alone, but not `truth`.
    assert truth["log_probability"].observed < 0.4
    assert notices["facts_on_negations"].observed < 0.4 < 0.6 < notices.observed
    assert truth["negations"].observed > truth["facts_on_negations"].observed
