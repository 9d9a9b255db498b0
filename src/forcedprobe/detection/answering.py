"""Letting a model answer questions, or reading answers that were given elsewhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.tokens import Ids
from ..errors import ForcedProbeError, some_of
from ..model.checkpoint import Checkpoint
from ..model.generation import Continuation, Prompt
from ..model.model import Model
from .features import Features
from .prompting import Template

_THOUGHTS = ("<think>", "[THINK]", "<|channel|>")


@dataclass(frozen=True)
class Answers:
    """Some of the answers. `numbers` are their questions' positions."""

    numbers: np.ndarray
    texts: list[str]
    is_cut_off: np.ndarray
    features: Features

    @classmethod
    def in_order(cls, parts: Sequence["Answers"]) -> "Answers":
        numbers = np.concatenate([part.numbers for part in parts])
        texts, order = [text for part in parts for text in part.texts], np.argsort(numbers)
        return cls(
            numbers[order],
            [texts[row] for row in order],
            np.concatenate([part.is_cut_off for part in parts])[order],
            Features.joined([part.features for part in parts])[order],
        )

    @property
    def is_blank(self) -> np.ndarray:
        return np.array([not text.strip() for text in self.texts])


class Answerer:
    """Made before the weights are loaded, so that a question that cannot be asked is refused early.

    A response of None is one for the model to give.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        template: Template,
        questions: Sequence[str],
        responses: Sequence[str | None],
    ) -> None:
        self._tokenizer, self._template = checkpoint.tokenizer, template
        self._questions, self._responses = questions, responses
        self._endings: set[int] = set()
        self.prompts = [self._prompt(*pair) for pair in zip(questions, responses, strict=True)]
        for question, prompt in zip(questions, self.prompts, strict=True):
            checkpoint.check_text(question.strip(), prompt.ids)
        context = checkpoint.context_length or np.inf
        unfit = [
            repr(question[:40])
            for question, prompt in zip(questions, self.prompts, strict=True)
            if not prompt.ids or prompt.length > context
        ]
        if unfit:
            raise ForcedProbeError(
                f"The prompt and its answer do not fit the model's context length of {context}, for "
                f"{some_of(unfit)}. Shorten or remove those questions."
            )

    def batches(self, model: Model, numbers: Sequence[int]) -> Iterator[Answers]:
        """The answers to the questions at those positions, a batch at a time."""
        self._endings = _end_tokens(model.network, self._tokenizer)
        for batch in model.generate([self.prompts[number] for number in numbers], range(model.layers + 1)):
            yield Answers.in_order([self._answer(numbers[place], found) for place, found in batch.items()])

    def _prompt(self, question: str, response: str | None) -> Prompt:
        if response is None:
            asked = self._template.asking(question, self._tokenizer)
            return Prompt(asked, self._template.most_tokens, self._is_over)
        asked, forced = self._template.answering(question, response, self._tokenizer)
        return Prompt(asked, len(forced), forced=forced)

    def _is_over(self, tokens: list[int]) -> bool:
        return tokens[-1] in self._endings or self._template.first_line(self._text(tokens))[1]

    def _answer(self, number: int, found: Continuation) -> Answers:
        tokens, text, is_cut_off = found.tokens, self._responses[number], False
        if text is None:
            is_cut_off = not self._is_over([*tokens, found.ending])
            # The token that ends the line may hold the answer's last character too.
            spoken = tokens if is_cut_off or found.ending in self._endings else [*tokens, found.ending]
            text = self._template.first_line(self._text(spoken))[0]
            if self._tokenizer.decode(tokens).lstrip().startswith(_THOUGHTS):
                raise ForcedProbeError(
                    "The model opens with a thought, not an answer. Leave out --prompt: ours starts the "
                    "answer for it."
                )
        # So that "Paris" and "Paris." are one answer.
        has_full_stop = len(tokens) > 1 and self._text(tokens[-1:]).strip() == "."
        features = Features.of(found, len(tokens) - has_full_stop, self._questions[number], text)
        return Answers(np.array([number]), [text], np.array([is_cut_off]), features)

    def _text(self, tokens: Ids | list[int]) -> str:
        return str(
            self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        )


def _end_tokens(network: Any, tokenizer: Any) -> set[int]:
    """A chat model may name its end of turn in its generation_config alone."""
    listed = getattr(network.generation_config, "eos_token_id", None)
    return {tokenizer.eos_token_id, *(listed if isinstance(listed, list | tuple) else [listed])} - {None}
