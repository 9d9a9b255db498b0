"""A detection with made-up answers."""

from functools import cache

import numpy as np
from planted_answers import World
from report_cases import HOSTILE

from forcedprobe.data.questions import Question
from forcedprobe.detection.concluding import conclude
from forcedprobe.detection.prompting import Template
from forcedprobe.detection.record import DetectionRecord
from forcedprobe.detection.scoring.features import Answer
from forcedprobe.model.lookup import ModelIdentity
from forcedprobe.storage.record import LeftOutQuery


@cache
def made_up_detection():
    """400 answers in two domains, of which the first has troublesome text."""
    graded, _ = World(base=0.5, by_probability=2, by_states=2).answers(400, seed=0)
    prompts = [HOSTILE[0], *(f"Question {index}?" for index in range(1, 400))]
    questions = [
        Question(f"q{index}", prompt, ("known", "also known"), domain=str(domain), group=str(index))
        for index, (prompt, domain) in enumerate(zip(prompts, graded.domains, strict=True))
    ]
    answers = [
        Answer("given" if index else HOSTILE[1], False, graded.features[np.arange(400) == index])
        for index in range(400)
    ]
    record = DetectionRecord(
        model=ModelIdentity("model", "model", "abc123"),
        label="model",
        settings={"dtype": "float32"},
        template=Template("Q: {question}", " A:", False, 16),
        max_error=0.2,
        left_out=[LeftOutQuery(id="lost-1", reason=HOSTILE[0])],
        warnings=["it drifts"],
        notes=["some were cut off"],
        versions={"torch": "2.13"},
    )
    return conclude(record, questions, answers, [[bool(right)] for right in graded.right], range(400))[0]
