import asyncio
import contextvars
import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import torch
import transformers
from chat_case import RIGHT_REPLY, WRONG_REPLY, chat_detection, chat_model, familiar_question, questions
from families import family_model, word_tokenizer

from forcedprobe import Detector, ForcedProbeError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def detector():
    return chat_detection().detector


@pytest.fixture(scope="module")
def model():
    return chat_model()


def inputs_for(asked, side="left"):
    tokenizer = copy.deepcopy(word_tokenizer())
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, side
    chats = [[{"role": "user", "content": question}] for question in asked]
    options = {"add_generation_prompt": True, "padding": True, "return_tensors": "pt", "return_dict": True}
    return dict(tokenizer.apply_chat_template(chats, **options)) | {"pad_token_id": tokenizer.eos_token_id}


def saying(replies, inputs):
    """Options with which `generate` writes these replies, and then ends."""
    tokenizer, start = word_tokenizer(), inputs["input_ids"].shape[1]
    wanted = [tokenizer.encode(reply, add_special_tokens=False) for reply in replies]

    def allowed(row, ids):
        return wanted[row][len(ids) - start :][:1] or [tokenizer.eos_token_id]

    return inputs | {"prefix_allowed_tokens_fn": allowed, "eos_token_id": tokenizer.eos_token_id}


def assert_agrees_with_check(detector, watch, asked):
    answers = list(watch.answers["answer"])
    pd.testing.assert_frame_equal(watch.answers, detector.check(asked, answers), atol=1e-5)
    pd.testing.assert_frame_equal(watch.sentences, detector.check(asked, answers, by="sentence"), atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"do_sample": True, "top_k": 5}, {"use_cache": False}])
def test_it_changes_no_token_and_agrees_with_check(detector, model, options):
    asked = [*questions()[:3], "What is the red door of the drug"]
    torch.manual_seed(0)
    alone = model.generate(**inputs_for(asked), max_new_tokens=10, **options)
    torch.manual_seed(0)
    with detector.watch(model) as watch:
        assert torch.equal(model.generate(**inputs_for(asked), max_new_tokens=10, **options), alone)
    assert list(watch.answers["answer"]) == word_tokenizer().batch_decode(
        alone[:, -10:], skip_special_tokens=True
    )
    assert_agrees_with_check(detector, watch, asked)
    assert "generate" not in vars(model)
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in model.modules())


@pytest.mark.parametrize("most_tokens", [40, 9])
def test_verdicts_come_as_sentences_end_from_the_callers_own_passes(
    detector, model, most_tokens, monkeypatch
):
    asked, events = [familiar_question(), "What is the red door"], []
    with detector.watch(model, events.append) as watch, monkeypatch.context() as patch:
        patch.setattr("forcedprobe.detection.recording.rows.Rows.feed", None)
        with model.register_forward_hook(lambda *_: events.append("pass")):
            model.generate(
                **saying([WRONG_REPLY, RIGHT_REPLY], inputs_for(asked)), max_new_tokens=most_tokens
            )
    verdicts = [event for event in events if event != "pass"]
    assert [each.text for each in verdicts[:2]] == ["It is red."] * 2
    assert "pass" in events[events.index(verdicts[1]) :]
    assert len(verdicts) == 4
    assert_agrees_with_check(detector, watch, asked)


def test_a_streamer_in_a_thread_is_followed_and_another_threads_call_is_not(detector, model):
    streamer = transformers.TextIteratorStreamer(word_tokenizer(), skip_prompt=True, skip_special_tokens=True)
    options = saying([RIGHT_REPLY], inputs_for([familiar_question()])) | {"max_new_tokens": 40}
    with detector.watch(model) as watch, ThreadPoolExecutor() as pool:
        pool.submit(model.generate, **inputs_for(["Another"]), max_new_tokens=5).result()
        threading.Thread(target=model.generate, kwargs=options | {"streamer": streamer}).start()
        assert "".join(streamer) == RIGHT_REPLY
    assert watch.answers[["answer", "trusted"]].values.tolist() == [[RIGHT_REPLY, True]]


def streamed(question):
    streamer = transformers.TextIteratorStreamer(word_tokenizer(), skip_prompt=True)
    return {**inputs_for([question]), "max_new_tokens": 3, "streamer": streamer}


def test_a_stream_that_another_user_starts_during_the_block_is_not_read(detector, model):
    def another_user():
        thread = threading.Thread(target=model.generate, kwargs=streamed("Their secret"))
        thread.start()
        thread.join()

    start = threading.Thread.start
    with ThreadPoolExecutor(1) as server, ThreadPoolExecutor(1) as shared_pool:
        server.submit(print).result()
        with detector.watch(model) as watch:
            server.submit(another_user).result()
            shared_pool.submit(model.generate, **streamed("Mine")).result()
            server.submit(shared_pool.submit, model.generate, **streamed("Theirs")).result().result()
    assert watch.answers["prompt"].tolist() == ["Mine"]
    assert threading.Thread.start is start


def test_requests_at_once_each_follow_the_stream_that_they_started(detector, model):
    both_open = threading.Barrier(2)

    def request(question):
        with detector.watch(model) as watch:
            both_open.wait()
            options = streamed(question)
            threading.Thread(target=model.generate, kwargs=options).start()
            list(options["streamer"])
        return watch.answers["prompt"].tolist()

    with ThreadPoolExecutor(2) as server:
        assert list(server.map(request, ["One", "Two"])) == [["One"], ["Two"]]


def test_a_pools_job_belongs_to_whoever_gave_it(detector, model):
    with ThreadPoolExecutor(1) as pool:
        for question in ("One", "Two"):  # only the first starts the pool's thread
            with detector.watch(model) as watch:
                pool.submit(model.generate, **streamed(question)).result()
            assert watch.answers["prompt"].tolist() == [question]


def test_tasks_of_one_event_loop_see_only_their_own_replies(detector, model):
    async def stream(question):
        options = streamed(question)
        threading.Thread(target=model.generate, kwargs=options).start()
        await asyncio.to_thread(list, options["streamer"])

    async def watched(question):
        with detector.watch(model) as watch:
            await asyncio.sleep(0)
            await stream(question)
        return watch.answers["prompt"].tolist()

    async def requests():
        return await asyncio.gather(watched("One"), watched("Two"), stream("Their secret"))

    assert asyncio.run(requests()) == [["One"], ["Two"], None]


def test_a_paused_generator_does_not_read_what_its_thread_does_next(detector, model):
    def response():
        with detector.watch(model) as watch:
            model.generate(**streamed("Mine"))
            yield
        yield watch.answers["prompt"].tolist()

    # A web framework runs each step in a copy of the request's context, on a thread that others share.
    steps = response()
    contextvars.copy_context().run(next, steps)
    model.generate(**streamed("Their secret"))
    assert contextvars.copy_context().run(next, steps) == ["Mine"]


def test_a_block_that_saw_no_reply_says_so(detector, model):
    with pytest.warns(UserWarning, match="saw no reply"), detector.watch(model) as watch:
        pass
    assert list(watch.answers[watch.answers["trusted"]]) == list(detector.check("Why", "red"))


def test_answers_keep_their_numbers_after_a_failed_call(detector, model):
    def fail(ids, scores):
        return scores if ids.shape[1] == inputs["input_ids"].shape[1] else 1 / 0

    inputs = saying([RIGHT_REPLY], inputs_for(["What"])) | {"max_new_tokens": 3}
    with detector.watch(model) as watch:
        with pytest.raises(ZeroDivisionError):
            model.generate(**inputs, logits_processor=[fail])
        model.generate(**inputs)
    assert list(watch.answers.index) == list(watch.sentences["reply"]) == [1]


def test_a_cache_that_the_caller_keeps_is_as_it_would_be(detector, model):
    inputs = inputs_for([familiar_question()]) | {"max_new_tokens": 4, "return_dict_in_generate": True}
    with detector.watch(model):
        found = model.generate(**inputs)
    assert found.past_key_values.get_seq_length() == found.sequences.shape[1] - 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"num_beams": 2}, "beam search"),
        ({"generation_config": transformers.GenerationConfig(num_beams=2)}, "beam search"),
        ({"prompt_lookup_num_tokens": 2}, "assisted decoding"),
        ({"cache_implementation": "static"}, "compiles"),
        ({"inputs_embeds": torch.zeros(1, 2, 8)}, "tokens are unknown"),
        (inputs_for(["What", "What is red"], "right"), "padded on the right"),
    ],
)
def test_what_cannot_be_followed_is_refused_with_the_cause(detector, model, options, cause):
    with pytest.raises(ForcedProbeError, match=cause), detector.watch(model):
        model.generate(**inputs_for(["What"]) | options, max_new_tokens=2)
    assert "generate" not in vars(model)


def test_a_compiled_model_a_loop_of_ones_own_and_another_model_are_refused(detector, model):
    with pytest.raises(ForcedProbeError, match="without a call of"), detector.watch(model):
        model(torch.tensor([[1, 2]]))
    compiled = copy.deepcopy(model)
    compiled.forward = torch.compile(compiled.forward, backend="eager")
    with pytest.raises(ForcedProbeError, match="compiled"), detector.watch(compiled):
        compiled.generate(**inputs_for(["What"]), max_new_tokens=2)
    training = copy.deepcopy(model).train()
    training.model.layers[0].self_attn.attention_dropout = 0.1
    with pytest.raises(ForcedProbeError, match="training mode"), detector.watch(training):
        training.generate(**inputs_for(["What"]), max_new_tokens=2)
    with pytest.raises(ForcedProbeError, match="has changed"), detector.watch(training.eval()):  # noqa: PT012
        training.lm_head.weight.data *= 2
        training.generate(**inputs_for(["What"]), max_new_tokens=2)
    with pytest.raises(ForcedProbeError, match="another model"):
        detector.watch(family_model("mistral"))


def test_the_same_model_in_bfloat16_can_be_watched(detector, model):
    narrow = copy.deepcopy(model).bfloat16()
    with detector.watch(narrow) as watch:
        narrow.generate(**saying([WRONG_REPLY], inputs_for([familiar_question()])), max_new_tokens=40)
    expected = detector.check(familiar_question(), WRONG_REPLY, by="sentence")
    assert list(watch.sentences["p_right"]) == pytest.approx(list(expected["p_right"]), abs=0.02)


def test_threads_share_detectors_and_a_model_without_disturbing_each_other(detector, model, tmp_path):
    def switches():
        return (
            torch.set_autocast_enabled,
            torch.get_float32_matmul_precision(),
            torch.backends.cudnn.allow_tf32,
        )

    def generated(question):
        return model.generate(**inputs_for([question]), max_new_tokens=8).tolist()

    def watched(question):
        with detector.watch(model) as watch:
            generated(question)
        return watch.answers["p_right"].round(4).tolist()

    def loaded(question):
        return Detector.load(file, model=model, tokenizer=word_tokenizer()).ask(question)["answer"][0]

    file, before = detector.save(tmp_path), switches()
    kinds = (
        generated,
        watched,
        loaded,
        lambda question: detector.check(question, RIGHT_REPLY)["p_right"].round(4)[0],
    )
    jobs = [(kind, question) for question in questions()[:6] for kind in kinds]
    alone = [kind(question) for kind, question in jobs]
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(lambda job: job[0](job[1]), jobs)) == alone
    assert switches() == before
