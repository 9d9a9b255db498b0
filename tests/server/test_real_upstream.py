"""The `openai` client, through `forcedprobe serve`, to a real `transformers serve`."""

import json

import openai
import pytest
from servers import REAL_MODEL, as_sent, facts, real_upstream, serving, written

from forcedprobe import Detector
from forcedprobe.cli import main


@pytest.mark.upstream
def test_from_a_question_file_to_a_guarded_endpoint(tmp_path):
    rows, out = facts(64), str(tmp_path / "out")
    asked = [{name: row[name] for name in ("question", "answers")} for row in rows[:4]]
    # The rest bring their responses, since generating them all would take minutes.
    files = written(tmp_path / "asked.jsonl", asked), written(tmp_path / "given.jsonl", rows[4:])
    messages = [{"role": "user", "content": "Say two short sentences about France."}]
    request = {"model": REAL_MODEL, "messages": messages, "temperature": 0, "max_tokens": 40}

    with real_upstream(tmp_path / "log") as upstream:
        options = [*(f"--queries={file}" for file in files), "--max-tokens=12"]
        options += [f"--upstream={upstream.url}", f"--out={out}"]
        assert main(["detect", "--model=smollm2-135m", *options]) == 0
        with (
            serving(out, f"--upstream={upstream.url}") as server,
            openai.OpenAI(base_url=upstream.url, api_key="none") as direct,
            openai.OpenAI(base_url=f"{server.base_url}/v1", api_key="none", timeout=300) as guarded,
        ):
            first = request | {
                "messages": [{"role": "user", "content": rows[0]["question"]}],
                "max_tokens": 12,
            }
            served = direct.chat.completions.create(**first).choices[0].message.content
            plain = direct.chat.completions.create(**request)
            whole = guarded.chat.completions.create(**request)
            chunks = list(guarded.chat.completions.create(**request, stream=True))
            refusals = []
            for client in (direct, guarded):
                with pytest.raises(openai.APIStatusError) as refusal:
                    client.chat.completions.create(**request, extra_body={"no_such_field": 1})
                refusals.append((refusal.value.status_code, refusal.value.body))

    assert json.loads((tmp_path / "out" / "detection.json").read_text())["answers"][0]["answer"] == served
    reply, streamed = plain.choices[0].message.content, [each for chunk in chunks for each in chunk.choices]
    assert (whole.choices[0].message.content, whole.usage) == (reply, plain.usage)
    assert "".join(choice.delta.content or "" for choice in streamed) == reply
    (verdict,) = Detector.load(out).verdicts([messages], [reply])
    assert len(verdict.sentences) > 1
    assert whole.choices[0].forcedprobe == as_sent(verdict)
    assert streamed[-1].forcedprobe == as_sent(verdict)
    assert refusals[0] == refusals[1]
