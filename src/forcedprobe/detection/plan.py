"""What a fit asks, and how it grades the answers. Bad options are refused here, before any work."""

from dataclasses import replace
from typing import Any

from ..data.questions import QuestionReading
from ..errors import ForcedProbeError
from .grading import Mark, can_be_judged, is_gradable
from .prompting import Template
from .remote import Endpoint
from .scoring.threshold import require_share


class DetectionPlan:
    """`prompting` has the options of `Template.of`."""

    def __init__(
        self,
        reading: QuestionReading,
        max_error: float,
        samples: int = 1,
        upstream: Endpoint | None = None,
        judge: Endpoint | None = None,
        mark: Mark | None = None,
        **prompting: Any,
    ) -> None:
        require_share(max_error)
        self.reading, self.max_error, given = reading, float(max_error), reading.questions
        self.upstream, self.judge, self.mark = upstream, judge, mark
        if upstream and all(each.response is not None for each in given):
            raise ForcedProbeError("--upstream has nothing to answer: every row has its response.")
        if judge and (mark or not any(map(can_be_judged, given))):
            raise ForcedProbeError("A judge needs rows with a key or passage, and no label, spans or `mark`.")
        if judge:
            judge.choose_model()
        if upstream or any(each.messages or each.spans is not None for each in given):
            prompting["replies"] = True
        self.template = Template.of(**prompting)
        if samples < 1 or (samples > 1 and not self.template.temperature):
            raise ForcedProbeError("--samples must be 1, or more than that with a --temperature above 0.")
        self.questions = [
            replace(question, id=f"{question.id} sample {copy}") if copy > 1 else question
            for question in given
            for copy in range(1, 1 + (samples if question.response is None else 1))
        ]
        self.is_ungraded = not (judge or any(is_gradable(question, mark) for question in given))
