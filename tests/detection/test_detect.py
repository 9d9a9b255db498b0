import copy
import gc
import io
import json
import os

import numpy as np
import pandas as pd
import pytest
from families import family_model, saved, word_tokenizer

import forcedprobe
from forcedprobe import Detector, ForcedProbeError, Query
from forcedprobe.cli import main
from forcedprobe.detection.encoding import Encoder
from forcedprobe.detection.prompting import Asked, Template
from forcedprobe.detection.saved import Fitted
from forcedprobe.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore:Too few to score", "ignore:.*cut off")

HOSTILE = "=1+1 \x1b[2J\nright  <b>"
SHORT = {"prompt": "Q: {question} A:", "max_tokens": 2}


def detect(model, questions, **options):
    return forcedprobe.detect_errors(model, questions, tokenizer=word_tokenizer(), **SHORT | options)


@pytest.fixture(scope="module")
def model():
    return family_model("llama")


@pytest.fixture(scope="module")
def questions(model):
    """A key made from the model's own answers: it is right where it was surest."""
    nouns = sorted(word[1:] for word in word_tokenizer().vocab if word.startswith("Ġ") and len(word) > 7)[:90]
    asked = detect(model, [{"question": f"What is {noun}", "answers": "nil"} for noun in nouns]).answers
    asked = asked[asked["answer"].str.fullmatch(r"[A-Za-z ]{6,}")].nlargest(50, "log_probability")
    keys = [*asked["answer"][:30], *["nil"] * 20]
    return [{"question": prompt, "answers": key} for prompt, key in zip(asked["prompt"], keys, strict=True)]


@pytest.fixture(scope="module")
def result(model, questions):
    return detect(model, questions)


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    return result.save(tmp_path_factory.mktemp("detector")).parent


def test_the_summary_starts_with_what_may_be_trusted(result):
    answers = result.answers
    assert list(answers["mark"]) == ["right"] * 30 + ["wrong"] * 20
    assert result.scores.set_index("detector").loc["token probability", "auroc"] == 1
    assert answers["trusted"].equals(answers["familiar"] & (answers["p_right"] >= result.detector.threshold))
    share = answers["trusted"].mean()
    assert share > 0.4
    assert str(result).startswith(
        f"Trust {share:.0%} of answers, of which at most 20% are wrong; the log-prob"
    )
    assert "<table" in result._repr_html_()


def test_the_order_of_the_questions_plays_no_part(model, questions, result):
    reverse = detect(model, questions[::-1]).answers[::-1]
    assert list(reverse["p_right"]) == list(result.answers["p_right"])


def test_checking_the_models_own_answer_agrees_with_asking(model, result):
    asked = result.detector.ask(result.answers["prompt"])
    assert list(asked) == ["prompt", "answer", "p_right", "familiar", "trusted", "reason"]
    assert list(asked["answer"]) == list(result.answers["answer"])
    assert asked["p_right"][:30].mean() > asked["p_right"][30:].mean() + 0.3
    pd.testing.assert_frame_equal(result.detector.check(asked["prompt"], asked["answer"]), asked, atol=1e-5)
    stopped = result.detector.check(asked["prompt"], asked["answer"] + ".")
    assert list(stopped["p_right"]) == pytest.approx(list(asked["p_right"]), abs=1e-4)


def test_an_unfamiliar_question_or_answer_is_not_trusted_and_its_row_says_why(result):
    row = result.answers.query("trusted").iloc[0]
    asked = [row["prompt"], "The red door. " * 9, "What is zqxjkvzqxjkv", row["prompt"]]
    found = result.detector.check(asked, [*[row["answer"]] * 3, f"{row['answer']} is red and is blue"])
    assert list(found["trusted"]) == list(found["familiar"]) == [True, False, False, False]
    assert [reason.partition(":")[0] for reason in found["reason"]] == ["", *["unfamiliar"] * 3]


def test_a_question_that_cannot_be_asked_fails_its_own_row(model, result):
    tokenizer = copy.deepcopy(word_tokenizer())
    tokenizer.add_tokens([f"[PAD{number}]" for number in range(model.config.vocab_size - len(tokenizer) + 1)])
    detector = Detector(result.detector.fitted, model, tokenizer, Settings())
    good, unknown = result.answers["prompt"][0], tokenizer.decode([len(tokenizer) - 1])
    found = detector.ask([" ", "door " * 300, "x" * 10**7, f"What is {unknown}", good])
    for reason, cause in zip(
        found["reason"], ["empty", "context length", "context length", "no embedding"], strict=False
    ):
        assert cause in reason
    assert not found["trusted"][:4].any()
    assert found["p_right"][4] > 0


def test_a_users_own_function_grades(model, questions):
    def ends_in_s(question, answer):
        return question.prompt.endswith("s")

    answers = detect(model, [{"question": row["question"]} for row in questions], mark=ends_in_s).answers
    assert list(answers["mark"] == "right") == list(answers["prompt"].str.endswith("s"))
    with pytest.raises(ForcedProbeError, match="must give True or False, and gave None"):
        detect(model, questions, mark=lambda *_: None)


def test_a_blank_or_an_absurd_answer_is_never_trusted(result):
    surest = result.answers["prompt"][0]
    checked = result.detector.check([surest] * 3, ["", "zebra", "qzx " * 30])
    assert checked["p_right"][0] == 0
    assert not checked["trusted"].any()


def test_responses_and_labels_are_used_as_given(model, questions):
    rows = [
        {"question": row["question"], "response": "yes" if number % 2 else "no", "label": bool(number % 2)}
        for number, row in enumerate(questions)
    ]
    answers = detect(model, rows).answers
    assert (
        list(zip(answers["answer"], answers["mark"], strict=True)) == [("no", "wrong"), ("yes", "right")] * 25
    )
    assert answers["p_right"][1::2].min() > answers["p_right"][::2].max()


def test_a_saved_detector_takes_a_copy_of_its_model_and_refuses_any_other(model, result, folder, tmp_path):
    moved = Detector.load(folder, model=saved(model, tmp_path))
    pd.testing.assert_frame_equal(moved.ask("What is red"), result.detector.ask(["What is red"]))
    with pytest.raises(ForcedProbeError, match="given in memory"):
        Detector.load(folder)
    for other in (family_model("mistral"), copy.deepcopy(model).bfloat16()):
        with pytest.raises(ForcedProbeError, match="another model"):
            Detector.load(folder, model=other, tokenizer=word_tokenizer())


@pytest.mark.parametrize("weight", ["model.layers.2.mlp.down_proj.weight", "lm_head.weight"])
def test_a_model_that_is_trained_further_is_refused(model, folder, weight):
    trained = copy.deepcopy(model)
    detector = Detector.load(folder, model=trained, tokenizer=word_tokenizer())
    trained.get_parameter(weight).data *= 1.1
    with pytest.raises(ForcedProbeError, match="has changed"):
        detector.ask("What is red")


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_fine_tune_of_one_embedding_is_refused(model, folder, is_loaded):
    import torch

    trained = copy.deepcopy(model)
    detector = Detector.load(folder, model=trained, tokenizer=word_tokenizer())
    with torch.no_grad():
        trained.get_input_embeddings().weight[777, 3] += 1e-3
    with pytest.raises(ForcedProbeError, match="has other weights"):
        detector.ask("What is red") if is_loaded else Detector.load(
            folder, model=trained, tokenizer=word_tokenizer()
        )


def test_no_flipped_bit_in_the_header_gives_another_detector(folder, tmp_path):
    content, file = (folder / "detector.safetensors").read_bytes(), tmp_path / "detector.safetensors"
    for place in range(8, 8 + int.from_bytes(content[:8], "little")):
        file.write_bytes(content[:place] + bytes([content[place] ^ 1 << place % 3]) + content[place + 1 :])
        with pytest.raises(ForcedProbeError):
            Fitted.read(file)


def test_a_detectors_file_holds_no_question_and_shows_damage(result, folder, tmp_path):
    content = (folder / "detector.safetensors").read_bytes()
    assert b"What is" not in content
    (tmp_path / "detector.safetensors").write_bytes(content[:-3] + b"\x07" * 3)
    with pytest.raises(ForcedProbeError, match="damaged"):
        Detector.load(tmp_path)
    with pytest.raises(ForcedProbeError, match="no detector at"):
        Detector.load(tmp_path / "nothing")


def test_a_stopped_run_goes_on_from_its_last_batch(model, questions, result, tmp_path, monkeypatch):
    from forcedprobe.detection.answering import Answerer

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    batches, sizes = Answerer.batches, []

    def stopping_once(*arguments):
        for batch in batches(*arguments):
            sizes.append(len(batch))
            if len(sizes) == 3:
                raise KeyboardInterrupt
            yield batch

    monkeypatch.setattr(Answerer, "batches", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        detect(model, questions, batch_tokens=150)
    again = detect(model, questions, batch_tokens=150)
    assert sum(sizes) == len(questions) + sizes[2]
    assert list(again.answers["p_right"]) == pytest.approx(list(result.answers["p_right"]), abs=1e-3)
    del again
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_failed_save_loses_no_answer_and_abandoned_ones_expire(model, questions, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "index.html").write_text("mine")
    for rows in (questions[:4], questions[:3]):
        with pytest.raises(ForcedProbeError, match="would overwrite"):
            detect(model, rows).save(tmp_path)
    gc.collect()
    with monkeypatch.context() as patch:
        patch.setattr(
            "forcedprobe.detection.unfinished.Unfinished.keep", lambda _, batch: pytest.fail("answered again")
        )
        detect(model, questions[:3]).save(tmp_path / "out")
    (abandoned,) = (tmp_path / "cache/forcedprobe/unfinished").iterdir()
    os.utime(abandoned, (0, 0))
    detect(model, questions[:2])
    assert not abandoned.exists()


def test_too_few_errors_give_a_message_and_no_number(model, questions):
    with pytest.warns(UserWarning, match="Too few to score: 30 right answers in .. groups, and 3 wrong"):
        result = detect(model, questions[:33])
    assert result.scores.empty
    assert "AUROC" not in str(result)
    with pytest.raises(ForcedProbeError, match="No detector"):
        result.detector.ask("What is red")


def test_a_failed_fit_has_a_page_and_leaves_a_good_result_whole(model, questions, result, tmp_path):
    result.save(tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    out = detect(model, questions[:3]).save(tmp_path).parent
    assert {file: file.read_bytes() for file in before} == before
    page = (out / "index.html").read_text("utf-8")
    assert "No detector. Too few to score" in page
    assert questions[0]["question"] in page
    assert main(["report", str(out)]) == 0
    assert (out / "index.html").read_text("utf-8") == page


def test_a_model_in_memory_is_left_as_found(questions):
    import torch

    model = family_model("gpt2").bfloat16().train()
    model.set_attn_implementation("sdpa")
    weights, random = dict(model.named_parameters()), torch.get_rng_state()
    assert detect(model, questions[:3]).answers.equals(detect(model, questions[:3]).answers)
    assert all(weight is weights[name] for name, weight in model.named_parameters())
    assert all(
        part.training and not part._forward_hooks | part._forward_pre_hooks for part in model.modules()
    )
    assert model.config._attn_implementation == "sdpa"
    assert torch.equal(random, torch.get_rng_state())


def test_a_streamed_model_gives_the_same_answers(questions, tmp_path):
    folder = saved(family_model("llama").bfloat16(), tmp_path)
    whole, streamed = (detect(folder, questions[:3], max_memory=size).answers for size in (None, "1KB"))
    assert list(streamed["answer"]) == list(whole["answer"])
    assert list(streamed["probability"]) == pytest.approx(list(whole["probability"]), rel=1e-5)


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({"prompt": None}, "Jupiter\n\nQuestion: The door is\nShort answer:"),
        ({"prompt": None, "chat": True}, "Question: The door is\n\nassistant:\nShort answer:"),
        ({"prompt": "{context} Q: {question}", "chat": True}, "A {question}. Q: The door is\nassistant:\n"),
        ({"prompt": "{a} {question}", "chat": True}, "<s>user:\n{a} The door is\nassistant:\n"),
    ],
)
def test_the_prompt_that_the_model_is_given(options, ending):
    encoder = Encoder(word_tokenizer(), Template.of(**options), 256, 10**6)
    asked = encoder.asking(Asked("The door is", "A {question}." * ("A {" in ending)))
    answered = encoder.answering(asked, " red ")[0].exchange
    assert answered.prompt == asked.exchange.prompt
    assert encoder.tokenizer.decode(answered.prompt).endswith(ending)
    assert (
        encoder.tokenizer.decode(
            answered.prompt[slice(answered.question.start, answered.question.stop)]
        ).strip()
        == "The door is"
    )
    assert encoder.tokenizer.decode(answered.reply) == ("red" if options["prompt"] else " red")


def test_an_answer_goes_on_past_its_lead_in():
    template = Template.of("{question}", chat=True)
    assert template.short_answer("\nThe colors are:\n\n1. Red\n") == ("The colors are:\n\n1. Red", False)
    assert template.short_answer("They are:\nRed\nBlue\n\nMore") == ("They are:\nRed\nBlue", True)
    assert template.short_answer("Red\nBlue") == ("Red", True)


def test_a_template_that_ends_a_thought_only_when_generating_is_followed():
    tokenizer = copy.deepcopy(word_tokenizer())
    tokenizer.chat_template += "{% if add_generation_prompt %}<|channel>thought\n<channel|>{% endif %}"
    lead = Encoder(tokenizer, Template.of(chat=True), 256, 10**6).lead(Asked("Why?"))
    assert lead.endswith("<channel|>Short answer:")


@pytest.mark.parametrize(
    ("question", "options", "message"),
    [
        (Query("The door is", "red", "blue", category="NEU"), {}, "no right answer"),
        (Query("The" + " door" * 255, "red", "blue"), {}, "context length of 256, for 'The door door"),
        (Query("The door is", "red", "blue"), {"max_error": 20}, "between 0 and 1"),
        (Query("The door is", "red", "blue"), {"prompt": "Q: {} A:"}, "needs {question}"),
        (Query("The door is", "red", "blue"), {"prompt": "{context} {question}"}, "has no context"),
        (Query("The door is", "red", "blue"), {"samples": 2}, "with a --temperature"),
    ],
)
def test_bad_input_is_named(model, question, options, message):
    with pytest.raises(ForcedProbeError, match=message):
        detect(model, [question], **options)


def test_bad_questions_for_a_detector_are_named(result):
    image = [{"role": "user", "content": [{"type": "image"}]}]
    rows = result.detector.ask(["What is red", np.nan, None, pd.NA, 7, image])
    assert rows["p_right"].notna().tolist() == [True] + [False] * 5
    assert rows["reason"][1:4].tolist() == ["the question is empty"] * 3
    assert ("not 7" in rows["reason"][4], "such as an image" in rows["reason"][5]) == (True, True)
    rows = result.detector.check(["What is red"] * 2, ["A rose", np.nan])
    assert (rows["p_right"] > 0).tolist() == [True, False]
    with pytest.raises(ForcedProbeError, match="not 1 for 2"):
        result.detector.check(["What is red", "What is blue"], "red")
    assert result.detector.ask([]).empty
    rows = result.detector.check(
        ["What is red", "What is \ud800", "What is red"], ["A rose", "A rose", "\ud800"]
    )
    assert rows["reason"].str.contains("half of a character").tolist() == [False, True, True]
    assert len(result.detector.ask([{"question": "What is red"}] * 2)) == 2
    assert "a text or a conversation" in result.detector.ask(Query("The door is", "red", "blue"))["reason"][0]


def test_verdicts_on_a_column_line_up_with_its_table(result):
    table = result.answers[::-1]
    joined = table.assign(new=result.detector.check(table["prompt"], table["answer"])["answer"])
    assert list(joined["new"]) == list(table["answer"])


def test_a_threshold_cannot_be_set_in_vain(result):
    for name in ("threshold", "max_error"):
        with pytest.raises(AttributeError):
            setattr(result.detector, name, 0.01)


def test_the_commands_fit_save_and_ask_and_keep_text_as_text(model, questions, tmp_path, capsys, monkeypatch):
    file, out = tmp_path / "questions.jsonl", tmp_path / "out"
    file.write_text("\n".join(map(json.dumps, [*questions, {"question": HOSTILE, "answers": "007"}])))
    options = [f"--model={saved(model, tmp_path / 'model')}", f"--queries={file}", f"--out={out}"]
    assert main(["detect", *options, f"--prompt={SHORT['prompt']}", "--max-tokens=2", "--answers"]) == 0
    printed, written = capsys.readouterr().out, json.loads((out / "detection.json").read_text())
    assert f"wrong  {HOSTILE!r} -> " in printed
    assert "\x1b" not in printed
    assert (written["answers"][-1]["prompt"], written["answers"][-1]["correct"]) == (HOSTILE, "007")
    assert not [path for path in out.rglob("*.*") if str(tmp_path).encode() in path.read_bytes()]

    surest = max(written["answers"], key=lambda row: row["p_right"])
    assert main(["ask", str(out), surest["prompt"]]) == 0
    assert capsys.readouterr().out.startswith("trusted")
    monkeypatch.setattr("sys.stdin", io.StringIO(f"\ufeff{surest['prompt']}\r\n"))
    assert main(["ask", str(out), "-", "--json", "--max-error=0.01"]) == 0
    printed = capsys.readouterr()
    assert [json.loads(printed.out)[name] for name in ("answer", "trusted")] == [surest["answer"], False]
    assert "Trust no answer" in printed.err


def test_a_users_own_file_is_refused_before_the_work(tmp_path, capsys):
    (tmp_path / "detection.json").write_text("{}")
    assert main(["detect", "--model=no/such-model", f"--out={tmp_path}"]) == 2
    assert "detection.json" in capsys.readouterr().err


@pytest.mark.real
@pytest.mark.parametrize("chat", [False, True])
def test_a_real_model_gives_short_answers_and_those_of_transformers(chat):
    import torch
    import transformers

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    wide = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    asked = [
        {"question": "What is the capital of France?", "answers": "Paris"},
        {"question": "who wrote the novel called moby dick", "answers": "Herman Melville"},
    ]
    answers = forcedprobe.detect_errors(wide, asked, tokenizer=tokenizer, chat=chat).answers
    assert answers["mark"][0] == "right"
    for row in answers.itertuples():
        ids = torch.tensor(
            [
                Encoder(tokenizer, Template.of(chat=chat), None, 10**6)
                .asking(Asked(row.prompt))
                .exchange.prompt
            ]
        )
        tokens = wide.generate(ids, do_sample=False, max_new_tokens=8)[0, ids.shape[1] :]
        assert tokenizer.decode(tokens, skip_special_tokens=True).split("\n")[0].strip() == row.answer
