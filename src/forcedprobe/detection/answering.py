"""Letting a model answer questions, or reading answers that were given elsewhere."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from ..data.tokens import Ids
from ..model.architecture import longrope_limit
from ..model.checkpoint import Checkpoint
from ..model.loading import loaded
from ..model.placement import naming_lack_of_memory
from .encoding import Encoded, Encoder, likeliest
from .prompting import Asked, Template
from .recording.opening import open_recorder
from .recording.recorder import Writing
from .scoring.features import Answer, Features
from .trace import Trace


@dataclass(frozen=True)
class Assignment:
    """A question to answer, or else the ways in which its given answer could have been written."""

    asked: Encoded
    given: list[Encoded]
    seed: str


def encoder_for(checkpoint: Checkpoint, template: Template) -> Encoder:
    config = checkpoint.config.get_text_config()
    length = longrope_limit(config) or checkpoint.context_length  # no cache follows the change past it
    return Encoder(checkpoint.tokenizer, template, length, config.vocab_size)


def task_for(encoder: Encoder, asked: Asked, answer: str | None, copy: int = 0) -> Assignment:
    """A ForcedProbeError says why it cannot be done. Each `copy` of a question gets its own draws."""
    encoded = encoder.asking(asked, encoder.template.most_tokens if answer is None else 0)
    seed = f"{encoder.template.seed} {copy}" if copy else encoder.template.seed
    given = [] if answer is None else encoder.answering(encoded, answer)
    return Assignment(encoded, given, f"{seed} {encoded.lead}")


class Answerer:
    """Holds the weights for as long as it lives. `every_layer` adds the paper's displacement to features."""

    def __init__(self, checkpoint: Checkpoint, encoder: Encoder, every_layer: bool = False) -> None:
        self.encoder, self.template = encoder, encoder.template
        weakref.finalize(self, (cleanup := ExitStack()).close)
        with naming_lack_of_memory():
            self.network = cleanup.enter_context(loaded(checkpoint))
            self.recorder = open_recorder(self.network, checkpoint, encoder.prefix, every_layer)
        self._endings = _end_tokens(self.network, encoder.tokenizer)

    def batches(self, tasks: Mapping[int, Assignment]) -> Iterator[dict[int, Answer]]:
        """The answers, a batch at a time."""
        yield from self._read({number: task.given for number, task in tasks.items() if task.given}, set())
        numbers = [number for number, task in tasks.items() if not task.given]
        writing = Writing(self.template.most_tokens, self.is_over, self.template.temperature)
        exchanges = [tasks[number].asked.exchange for number in numbers]
        seeds = [tasks[number].seed for number in numbers]
        for batch in self.recorder.write(exchanges, writing, seeds):
            done, again, cut_off = {}, {}, set()
            for place, draft in batch.items():
                number = numbers[place]
                if not self.is_over(draft.tokens):
                    cut_off.add(number)
                # A token that ends the line may hold the answer's last character.
                ends_a_line = number not in cut_off and draft.tokens[-1] not in self._endings
                text = self._text(draft.tokens if ends_a_line else draft.tokens[:-1])
                ways = self.encoder.answering(tasks[number].asked, text, is_bounded=False)
                if len(ways) == 1 and draft.covers(ways[0].exchange):
                    done[number] = self._answer(ways[0], draft.trace(ways[0].exchange), number in cut_off)
                else:
                    again[number] = ways
            yield done
            yield from self._read(again, cut_off)

    def _read(self, given: Mapping[int, list[Encoded]], cut_off: set[int]) -> Iterator[dict[int, Answer]]:
        flat = [(number, way) for number, ways in given.items() for way in ways]
        found: dict[int, list[tuple[Encoded, Trace]]] = {}
        for batch in self.recorder.read([way.exchange for _, way in flat]):
            for place, trace in batch.items():
                found.setdefault(flat[place][0], []).append((flat[place][1], trace))
            whole = [number for number, ways in found.items() if len(ways) == len(given[number])]
            yield {number: self._answer(*likeliest(found.pop(number)), number in cut_off) for number in whole}

    def _answer(self, encoded: Encoded, trace: Trace, is_cut_off: bool) -> Answer:
        spans = self.encoder.sentences(encoded.reply)
        return Answer(encoded.reply, is_cut_off, Features.of(encoded, trace, spans, self.template.replies))

    def _text(self, tokens: Ids) -> str:
        text = self.encoder.text_of(tokens)
        return text.strip() if self.template.replies else self.template.short_answer(text)[0]

    def is_over(self, tokens: Ids) -> bool:
        if tokens[-1] in self._endings:
            return True
        return not self.template.replies and self.template.short_answer(self.encoder.text_of(tokens))[1]


def _end_tokens(network: Any, tokenizer: Any) -> set[int]:
    """A chat model may name its end of turn in its generation_config alone."""
    listed = getattr(network.generation_config, "eos_token_id", None)
    return {tokenizer.eos_token_id, *(listed if isinstance(listed, list | tuple) else [listed])} - {None}
