"""Other ways to catch errors, on the very answers that a saved detection scored.

They need `pip install lm-polygraph==0.7.0`. Of a reply, each is given the first sentence, as the detector is.
"""

import hashlib
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from forcedprobe.data.marking import RIGHT, mark
from forcedprobe.data.questions import Question
from forcedprobe.data.tokens import Ids
from forcedprobe.detection.answering import Answerer, encoder_for, task_for
from forcedprobe.detection.prompting import Asked
from forcedprobe.detection.recording.recorder import Writing
from forcedprobe.detection.results import Detection
from forcedprobe.model.checkpoint import open_checkpoint
from forcedprobe.settings import Settings

SAMPLES = 5


def chosen_answers(found: Detection, count: int) -> pd.DataFrame:
    """By a hash of the question, taking the sets in turn, so that any first part is a balanced sample."""
    first = found.sentences.drop_duplicates("reply").set_index("reply")
    answers = found.answers.assign(answer=first["text"], p_right=first["p_right"]).query("answer != ''")
    hashes = [hashlib.sha256(prompt.encode()).hexdigest() for prompt in answers["prompt"]]
    shuffled = answers.assign(order=hashes).sort_values("order").drop_duplicates("prompt")
    return shuffled.assign(order=shuffled.groupby("domain").cumcount()).sort_values(["order", "domain"])[
        :count
    ]


def generations(found: Detection, answers: pd.DataFrame) -> list[dict[str, Any]]:
    """Each answer's token figures, and samples at temperature 1, with the seconds that one sample takes."""
    checkpoint = open_checkpoint(found.record.model.name, Settings(dtype="bfloat16"))
    encoder = encoder_for(checkpoint, replace(found.record.template, seed=1))
    answerer, template = Answerer(checkpoint, encoder), encoder.template

    def described(tokens: Ids, figures: np.ndarray) -> dict[str, Any]:
        text = encoder.text_of(tokens)
        first = encoder.sentences(text)[:1] if template.replies else []
        return {
            "text": text[slice(*first[0])] if first else template.short_answer(text)[0],
            "tokens": list(tokens) or [0],
            "log_probabilities": figures[:, 0].tolist() or [0.0],
            "entropies": figures[:, 2].tolist() or [0.0],
        }

    def is_over(tokens: Ids) -> bool:
        return answerer.is_over(tokens) or len(encoder.sentences(encoder.text_of(tokens))) > 1

    given = [
        task_for(encoder, Asked(row.prompt), row.answer).given[0].exchange for row in answers.itertuples()
    ]
    own = {
        number: described(given[number].reply, trace.figures)
        for batch in answerer.recorder.read(given)
        for number, trace in batch.items()
    }
    tasks = [
        task_for(encoder, Asked(prompt), None, copy)
        for prompt in answers["prompt"]
        for copy in range(SAMPLES)
    ]
    exchanges, seeds = [task.asked.exchange for task in tasks], [task.seed for task in tasks]
    start, batches = (
        time.process_time(),
        answerer.recorder.write(exchanges, Writing(template.most_tokens, is_over, 1), seeds),
    )
    drawn = {
        number: described(draft.tokens[:-1], np.array(draft.figures)[:-1])
        for batch in batches
        for number, draft in batch.items()
    }
    seconds = (time.process_time() - start) / len(tasks)
    return [
        {
            "greedy": own[row],
            "samples": [drawn[row * SAMPLES + copy] for copy in range(SAMPLES)],
            "seconds": seconds,
        }
        for row in range(len(answers))
    ]


def peer_scores(folder: Path, count: int) -> pd.DataFrame:
    """A row for each answer and method. Its `cost` is the extra time, where writing one answer costs 1."""
    if (file := folder / "peers.csv").exists():
        return pd.read_csv(file)
    from polygraph import Polygraph

    answers = chosen_answers(found := Detection.read(folder), count)
    written, polygraph, rows = generations(found, answers), Polygraph(), []
    for row, own in zip(answers.itertuples(), written, strict=True):
        key = Question("", row.prompt, (row.answer,))
        share = np.mean([mark(key, sample["text"]) == RIGHT for sample in own["samples"]])
        agreement = {"method": "Agreement with the samples", "score": share, "needs": "samples", "seconds": 0}
        for score in (agreement, *polygraph.scores(row.prompt, own)):
            cost = SAMPLES * ("samples" in score["needs"]) + score["seconds"] / own["seconds"]
            rows.append(score | {"reply": row.Index, "cost": cost})
    pd.DataFrame(rows).to_csv(file, index=False)
    return pd.DataFrame(rows)
