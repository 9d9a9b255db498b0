"""`audit`, on files with a planted share of wrong answers."""

import json
import math
from functools import cache

import pytest
from chat_case import RIGHT_REPLY, WRONG_REPLY, chat_detection, detect_replies, questions
from scipy.stats import binomtest
from servers import Mock

import forcedprobe
from forcedprobe.cli import main

FIRST, SECOND = ({"start": 6, "end": 9},), ({"start": 23, "end": 30},)


@cache
def trusted_questions():
    """No two are in one group."""
    alone = chat_detection().answers.drop_duplicates("group", keep=False)["prompt"]
    table = chat_detection().detector.check(alone, [RIGHT_REPLY] * len(alone))
    return table.query("trusted")["prompt"].tolist()


def traffic(count, wrong, reply="It is red.", spans=FIRST, **more):
    """The detector trusts all of it."""
    assert count <= len(trusted_questions())
    return [
        {"question": question, "response": reply, "spans": list(spans) * (number < wrong)} | more
        for number, question in enumerate(trusted_questions()[:count])
    ]


def audit(rows, **options):
    return forcedprobe.audit(chat_detection().detector, rows, **options)


@pytest.mark.parametrize(
    ("count", "wrong", "holds"),
    [
        (50, 0, True),
        (50, 10, True),  # at the limit
        (50, 16, False),
        (5, 5, False),
        (14, 0, True),  # the interval lies below the limit
        (8, 0, None),  # 40% wrong would not have been significant
        (20, 7, None),  # not significant, but 40% is not ruled out
    ],
)
def test_a_file_passes_only_if_it_could_have_failed(count, wrong, holds):
    result, exact = audit(traffic(count, wrong)), binomtest(wrong, count).proportion_ci(0.9)
    assert (result.holds, result.familiar, result.trusted) == (holds, 1, 1)
    assert (result.error, *result.interval) == pytest.approx((wrong / count, *exact))


def test_a_group_counts_once():
    assert audit(traffic(50, 50, group="one")).holds is None
    assert audit(traffic(2, 0) * 50).holds is None


def test_errors_that_are_not_trusted_do_not_count():
    result = audit(traffic(50, 50, WRONG_REPLY, [{"start": 23, "end": 27}]))
    assert (result.holds, result.trusted, result.error) == (True, 0.5, 0)


def test_whole_replies_can_break_the_promise_that_their_sentences_keep():
    result = audit(traffic(50, 20, RIGHT_REPLY, SECOND))
    assert (result.holds, result.error) == (False, pytest.approx(0.2))
    assert "whole replies" in repr(result)


def test_a_key_vouches_for_no_later_sentence_but_a_judge_does():
    def keyed(key):
        return [{"question": each, "response": RIGHT_REPLY, "answers": key} for each in trusted_questions()]

    assert (result := audit(keyed("red"))).holds is None
    assert "first sentence" in repr(result)
    assert audit(keyed("green")).holds is False
    with Mock(lambda exchange: exchange.say("right")) as judge:
        assert (result := audit(keyed("red"), judge=judge.url)).holds
    assert "model-labelled" in repr(result)


def test_a_detector_of_first_sentences_is_audited_on_those():
    replies = ["The drug is aspirin. It is red.", "The door is blue. It is red."]
    rows = [
        {"question": each, "response": replies[at % 2], "answers": "aspirin"}
        for at, each in enumerate(questions())
    ]
    detector = detect_replies(rows, replies=True).detector
    result = forcedprobe.audit(detector, rows)
    assert (result.holds, result.error, result.trusted) == (True, 0, pytest.approx(0.5, abs=0.05))
    assert forcedprobe.audit(detector, rows, mark=lambda question, answer: False).holds is False


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_rows_with_no_response_are_asked_and_shares_need_no_grades():
    asked = [[{"role": "user", "content": each}] for each in trusted_questions()[:4]]
    answered = [*asked[0], {"role": "assistant", "content": RIGHT_REPLY}]
    result = audit([{"messages": each} for each in (*asked, answered)])
    own = chat_detection().detector.ask(asked, by="sentence")["familiar"]
    assert result.familiar == pytest.approx((own.sum() + 2) / (len(own) + 2))
    assert f"Of {len(own) + 2} sentences" in repr(result)
    assert (result.holds, math.isnan(result.error)) == (None, True)
    assert "no row has a key" in repr(result)


def test_the_commands_status_gates(tiny, tmp_path, capsys):
    nothing_trusted = traffic(50, 0, "qzx " * 30)
    for status, rows in (0, traffic(50, 2)), (1, traffic(50, 25)), (2, traffic(3, 0)), (2, nothing_trusted):
        (file := tmp_path / "traffic.jsonl").write_text("\n".join(map(json.dumps, rows)))
        assert main(["audit", tiny[0], str(file), tiny[1]]) == status
        assert ["held", "is broken", "cannot be tested"][status] in capsys.readouterr().out
