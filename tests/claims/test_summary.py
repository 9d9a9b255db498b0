"""What a reader is told of a model's verdicts, in a terminal and in a notebook."""

import json
import re
from dataclasses import replace

import pandas as pd
import pytest
from planted import Effects, as_twin, changed, knowing, planted_run

import forcedprobe
from forcedprobe import ForcedProbeError
from forcedprobe.claims.definitions import check_of
from forcedprobe.claims.engine import Verdicts, judge_subject
from forcedprobe.claims.subjects import subjects_of
from forcedprobe.claims.suite import Suite, paper_suite
from forcedprobe.claims.summary import Account, fails_on
from forcedprobe.scorecard.score import Score

DESIGN = {"pairs": {"DC": 12}, "layers": 6, "with_probes": False}
EARLY = Effects(
    cosine=(1, 0.6, 0.7, 0.8, 0.8, 0.8, 0.8), kappa_incorrect=(0.5, 0.1, 0.3, 0.4, 0.4, 0.4, 0.4), noise=0.2
)
LATE = Effects(cosine=(1, 0.9, 0.8, 0.6, 0.8, 0.8, 0.8), kappa_incorrect=(0.5, 0.1), noise=0.2)


@pytest.fixture(scope="module")
def run():
    return planted_run(EARLY, **DESIGN)


@pytest.fixture(scope="module")
def still():
    return planted_run(Effects(cosine=0.95, noise=0.2), **DESIGN)


def judged(run, untrained=None, names=("rotation", "suppression", "commitment", "attention")):
    claims = tuple(claim for claim in paper_suite().claims if claim.name in names)
    controls = tuple(control for control in paper_suite().controls if control.title == "untrained")
    return Verdicts((judge_subject(*subjects_of(run, untrained), Suite(claims, controls)),))


def prose(verdicts):
    return " ".join(str(verdicts).split())


def with_info(run, **changes):
    return replace(run, record=run.info | changes)


def test_the_line_says_where_a_minimum_lies(run):
    early, late = prose(judged(run)), prose(judged(planted_run(LATE, **DESIGN)))
    assert "at layer 1 of 6, whereas the paper has it at mid-depth" in early
    assert "at layer 1 of 6, whereas the paper has it in the last third" in early
    assert re.findall(r"at layer (\d) of 6, as in the paper", late) == ["3", "6"]


def test_the_count_of_claims_is_that_of_the_rows_and_no_symbol_is_left_unexplained(run):
    verdicts = forcedprobe.judge(run)
    sections = re.findall(
        r"^Claims that (hold|fail|are undecided).*\n((?:  .*\n?)+)", str(verdicts), re.MULTILINE
    )
    rows = [heading for heading, body in sections for _ in re.findall(r"^  \w+: ", body, re.MULTILINE)]
    counts = [len(rows), *map(rows.count, ("hold", "fail", "are undecided"))]
    assert re.findall(r"\d+", Account(verdicts.models[0]).sentences[1]) == list(map(str, counts))
    assert verdicts._repr_html_().count("<tr>") == len(rows) == 16
    assert not set(str(verdicts)) & set("τηκσαρ")


def test_in_a_long_list_a_claim_that_holds_keeps_its_objection_and_where_it_lies(run):
    text = str(forcedprobe.judge(run, untrained=as_twin(run)))
    explained = text.partition("may have a simpler cause than knowledge:\n")[2].partition("Claims that")[0]
    assert re.search(
        r"  rotation: .*\n    but an untrained copy shows it too\n    strongest at layer 1 of", explained
    )


def test_a_control_that_could_not_be_decided_is_not_counted_as_survived(run, still):
    assert "rotation and suppression survive them." in prose(judged(run, as_twin(still)))
    all_known = knowing(planted_run(Effects(cosine=(1, 0.6), noise=0.2), **DESIGN), True)
    answer = Account(forcedprobe.judge(all_known).models[0]).sentences[-1]
    assert re.search(r"rotation[\w, ]* survives? those that these queries could decide", answer), answer


def test_random_weights_get_no_word_of_training_or_survival(run, still):
    assert "Claims that hold, and survive the controls: rotation" in prose(judged(run, as_twin(still)))
    tiny = {"model": run.info["model"] | {"source": "tiny-llama"}}
    verdicts = judged(with_info(run, **tiny), as_twin(with_info(still, **tiny)))
    assert "Its weights are random" in prose(verdicts)
    assert not re.search("train|surviv", prose(verdicts))
    assert {control.reason for verdict in verdicts for control in verdict.controls} == {
        "the model's own weights are random"
    }


def test_a_copy_that_the_user_randomized_has_its_own_name_and_a_warning(run, still):
    with pytest.warns(UserWarning, match="not measured with untrained=True"):
        verdicts = judged(run, with_info(still, warnings=["It overflowed."]))
    subject = verdicts.models[0].subject
    assert (subject.label, subject.untrained.label) == ("planted", "planted (untrained)")
    assert subject.warnings[0] == "planted (untrained): It overflowed."
    assert len(subject.warnings) == 2
    assert all(f"Warning: {warning}" in prose(verdicts) for warning in subject.warnings)


def test_a_model_that_knows_the_facts_cannot_stand_as_the_untrained_copy(run):
    with pytest.raises(ForcedProbeError, match="no untrained copy: it prefers the right answer in 100%"):
        judged(run, knowing(run, True))


def test_a_notebook_gets_a_table_in_which_text_stays_text(run):
    named = with_info(run, model=run.info["model"] | {"name": "<b>m</b>"}, warnings=["<script>"])
    page = judged(named)._repr_html_()
    assert "<td>rotation</td>" in page
    assert "&lt;b&gt;m" in page
    assert "Warning: &lt;script&gt;" in page


def with_scores(run):
    """Each score is above chance, and only `notices` is no better than the log-probability."""

    def score(name, rival):
        control = Score("log_probability", 0.5, rival, rival - 0.05, rival + 0.05)
        return Score(name, 0.5, 0.8, 0.7, 0.9, 24, controls=(control,)).as_json()

    rivals = {"knows": 0.5, "notices": 0.85, "truth": 0.5, "uses": 0.5}
    return with_info(run, scorecard={"scores": [score(*pair) for pair in rivals.items()]})


def test_a_scores_caveat_is_in_the_account_the_terminal_and_the_notebook(run):
    verdicts, caveat = judged(with_scores(run)), "but not clearly better than the answer"
    card = Account(verdicts.models[0]).card
    assert (card["notices"].in_words.startswith(f"yes, {caveat}"), card["truth"].in_words) == (True, "yes")
    for text in (str(verdicts), verdicts._repr_html_(), str(card), card._repr_html_()):
        assert " ".join(text.split()).count(caveat) == 1


def test_with_a_domain_each_figure_says_which_domains_it_is_of(run):
    verdicts = forcedprobe.judge(with_scores(run), domains=["a"])
    said = Account(verdicts.models[0])
    assert said.warnings == ["The claims are judged and drawn on a alone. The scores are of all domains."]
    assert "of 8 facts of a (" in said.sentences[0]
    assert said.warnings[0] in prose(verdicts)


@pytest.mark.parametrize(
    ("failing", "words"),
    [
        (4, "k0 queries, k1 queries, k2 queries, k3 queries"),
        (5, "k0 queries, k1 queries, k2 queries, k3 queries and 1 more"),
    ],
)
def test_the_categories_that_fail_are_named_or_counted(failing, words):
    run = planted_run(Effects(cosine=0.2, noise=0.1), **DESIGN | {"pairs": {"DC": 40}})
    category = pd.Series([f"k{row // 10}" for row in range(80)], run.queries["id"])
    fails = run.table["query_id"].map(category) < f"k{failing}"
    run = changed(run, displacement_cosine=run.table["displacement_cosine"].mask(fails, 0.95))
    verdicts = judged(replace(run, queries=run.queries.assign(category=list(category))), names=["rotation"])
    assert fails_on(verdicts.models[0].leads[0], verdicts.models[0]) == words
    assert f"but it fails on {words}" in prose(verdicts)


def test_verdicts_json_has_the_definition_and_no_absolute_path(run, tmp_path):
    folder = run.save(tmp_path / "runs/model")
    content = judged(folder, names=("rotation", "mid_depth_divergence")).to_json(tmp_path / "report")
    assert str(tmp_path).encode() not in content
    definitions = {entry["claim"]: entry["definition"] for entry in json.loads(content)}
    assert definitions == {"rotation": 1, "mid_depth_divergence": 2}


@pytest.mark.parametrize(("bound", "holds"), [(0, True), (2, False)])
def test_a_claim_may_return_its_verdict_or_assert_it(run, bound, holds):
    went_on = []

    @forcedprobe.claim
    def test_returned(sample, verdict):
        return verdict(sample.curve("tau").final.above(bound))

    @forcedprobe.claim
    def test_asserted(sample, verdict):
        assert verdict(sample.curve("tau").final.above(bound))
        went_on.append(True)

    sample = subjects_of(run)[0].sample
    assert [check_of(claim).judge(sample).holds for claim in (test_returned, test_asserted)] == [holds] * 2
    assert bool(went_on) is holds


def test_another_assert_in_a_claim_is_not_taken_for_its_verdict(run):
    @forcedprobe.claim
    def test_mine(sample, verdict):
        assert verdict(sample.curve("tau").final.above(0))
        assert len(sample) > 1000, "too few"

    with pytest.raises(AssertionError, match="too few"):
        check_of(test_mine).judge(subjects_of(run)[0].sample)
