"""The detector beside plain transformers in the same precision, with both loaded, and `detect` as a whole."""

import json
import tracemalloc
from functools import cache
from itertools import cycle

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from watched_run import peak_gigabytes

import forcedprobe
from forcedprobe.model.lookup import find_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BATCH_ROWS, MOST_TOKENS = 64, 16
TOPICS = ["Rome", "the Moon", "chess", "whales", "Mozart", "volcanoes", "bread", "the Nile"]


def everyday_facts():
    return [query for query in forcedprobe.load_queries("bundled:everyday") if query.category != "NEGATED"]


def replies_to_fit_on():
    return [
        {
            "question": fact.prompt,
            "response": f"It is {[fact.incorrect, fact.correct][row % 2]}.",
            "label": row % 2,
        }
        for row, fact in enumerate(everyday_facts()[::12])
    ]


@pytest.fixture(scope="module")
def plain(speed_model):
    folder = find_model(speed_model).pretrained
    model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    return model, AutoTokenizer.from_pretrained(folder, padding_side="left")


@pytest.fixture(scope="module")
def detector(speed_model):
    """What it was fitted on makes no difference to its speed."""
    detector = forcedprobe.detect_errors(speed_model, replies_to_fit_on(), device="cpu").detector
    detector.ask("Who wrote Emma?")
    return detector


@pytest.fixture(scope="module")
def of_replies(speed_model, plain):
    detector = forcedprobe.detect_errors(
        speed_model, replies_to_fit_on(), replies=True, device="cpu"
    ).detector
    with detector.watch(plain[0]):
        written(plain, 1, 2)
    return detector


def written(plain, rows, tokens):
    """Sampled replies of exactly so many tokens."""
    model, tokenizer = plain
    chats = [
        [{"role": "user", "content": f"Tell me about {topic}."}]
        for topic, _ in zip(cycle(TOPICS), range(rows))
    ]
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
    )
    torch.manual_seed(0)
    output = model.generate(
        **inputs, do_sample=True, temperature=0.7, min_new_tokens=tokens, max_new_tokens=tokens
    )
    return chats, tokenizer.batch_decode(output[:, -tokens:], skip_special_tokens=True)


def short_answers(plain, prompts):
    """Greedy, with sdpa and a cache. A row ends at the first token that holds a line break."""
    model, tokenizer = plain
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    replies = model.generate(
        **inputs, do_sample=False, eos_token_id=endings(tokenizer), max_new_tokens=MOST_TOKENS
    )
    texts = tokenizer.batch_decode(replies[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
    return [text.partition("\n")[0].strip() for text in texts]


@cache
def endings(tokenizer):
    pieces = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    return [tokenizer.eos_token_id, *(token for token, piece in enumerate(pieces) if "\n" in piece)]


@pytest.fixture(scope="module")
def results():
    """By group. A method that gives another result than the first has no speed."""
    return {}


@pytest.mark.parametrize("method", ["generate", "ask"])
@pytest.mark.parametrize(("count", "at_once"), [(8, 1), (128, 128)], ids=["one at a time", "batched"])
def test_ask(timed, results, detector, plain, shared_data, count, at_once, method):
    rows = (shared_data / "questions" / "nq-open.jsonl").read_text("utf-8").splitlines()[:count]
    questions, size = (
        [json.loads(row)["question"] for row in rows],
        at_once if method == "ask" else min(at_once, BATCH_ROWS),
    )

    def answer(asked):
        if method == "ask":
            return list(detector.ask(asked)["answer"])
        return short_answers(plain, [detector.prompt.replace("{question}", question) for question in asked])

    def answer_all():
        return [reply for start in range(0, count, size) for reply in answer(questions[start : start + size])]

    answer(questions[:1])
    found = timed(
        answer_all, group := f"{count} questions, {at_once} in a call", method, against=["generate"]
    )
    assert found == results.setdefault(group, found)


@pytest.mark.parametrize("method", ["generate", "one bare pass", "check"])
def test_check(timed, results, of_replies, plain, method):
    (chat,), (reply,) = results.get("reply") or results.setdefault("reply", written(plain, 1, 50))
    whole = plain[1].apply_chat_template(
        [*chat, {"role": "assistant", "content": reply}], return_tensors="pt", return_dict=True
    )
    methods = {
        "generate": lambda: written(plain, 1, 50)[1],
        "one bare pass": torch.no_grad()(lambda: plain[0](**whole).logits),
        "check": lambda: of_replies.check(chat, reply).dropna(),
    }
    assert (
        len(timed(methods[method], "a reply of 50 tokens", method, against=["generate", "one bare pass"]))
        == 1
    )


@pytest.mark.parametrize("method", ["generate", "watch"])
@pytest.mark.parametrize("rows", [1, 16])
def test_watch(timed, results, of_replies, plain, rows, method):
    def watched():
        with of_replies.watch(plain[0]) as watch:
            found = written(plain, rows, 100)
        assert watch.answers["p_right"].count() == rows
        return found

    work = watched if method == "watch" else lambda: written(plain, rows, 100)
    found = timed(work, group := f"{rows} replies of 100 tokens", method, against=["generate"])
    assert found == results.setdefault(group, found)


@pytest.mark.parametrize("tokens", [1000, 4000])
def test_a_long_reply(timed, show, of_replies, plain, tokens):
    """Scored as a stream, a sentence at a time. The model's attention is the only part that is not linear."""
    sentences = [f"{fact.prompt} {fact.correct}. " for fact in everyday_facts()]
    reply = plain[1].decode(plain[1].encode("".join(sentences))[:tokens])

    def streamed():
        stream = of_replies.stream("Tell me some facts.")
        for word in reply.split(" "):
            stream.add(f"{word} ")
        stream.finish()
        return stream.verdict

    tracemalloc.start()
    (whole,) = of_replies.verdicts("Tell me some facts.", [reply])
    arrays = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    found = timed(streamed, "a long reply, streamed", f"{tokens} tokens", against=["1000 tokens"])
    show("a long reply, streamed", f"{tokens} tokens", {"peak MB of arrays in check": arrays})
    assert [each.p_right for each in found.sentences] == pytest.approx(
        [each.p_right for each in whole.sentences], abs=1e-3
    )


@pytest.mark.parametrize("way", ["call", "command"])
@pytest.mark.parametrize("count", [300, 3000])
def test_detect(timed, show, tmp_path, count, way):
    rows = (
        {
            "question": f"{number}. {fact.prompt}",
            "answers": fact.correct,
            "domain": fact.domain,
            "group": number,
        }
        for number, fact in zip(range(count), cycle(everyday_facts()[::2]))
    )
    (file := tmp_path / "questions.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in rows), "utf-8"
    )
    ways = {
        "call": lambda: forcedprobe.detect_errors("distilgpt2", file).save(tmp_path / "out"),
        "command": lambda: peak_gigabytes(
            "detect", "--model=distilgpt2", f"--queries={file}", f"--out={tmp_path / 'out'}"
        ),
    }
    found = timed(ways[way], "detect on distilgpt2", name := f"{count} questions, {way}")
    if way == "command":
        show("detect on distilgpt2", name, {"peak GB": found})
    assert (tmp_path / "out" / "detector.safetensors").is_file()
