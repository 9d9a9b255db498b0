"""Between texts and tokens: a prompt, where its question lies, and each token's place in the reply."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import regex

from ..data.chat import chat_lead, generation_prompt
from ..data.tokens import Ids, shared_length, spells, tokenize
from ..errors import ForcedProbeError
from .prompting import CONTEXT_SLOT, Asked, Template
from .sentences import Span, Splitter
from .trace import Exchange, Trace

# A word, a number, or one character of a script that has no spaces.
WORD = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]\p{M}*|\d+(?:[.,]\d+)+|[\w--\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]+",
    regex.V1,
)
_QUESTION_TOKENS = 128  # the end of the user's turn that is searched for strange words
_STAND_IN, _OTHER_STAND_IN = "QZXQUESTION", "QZXCONTEXT"


@dataclass(frozen=True)
class Encoded:
    """A question and its reply, as tokens and as text."""

    lead: str  # the whole prompt
    question: str  # the user's part of it
    question_words: np.ndarray  # (Q,): which word of the question each of its tokens belongs to
    exchange: Exchange
    reply: str = ""
    offsets: Any = None  # (T, 2): each token's characters in the reply

    def up_to(self, end: int) -> "Encoded":
        """Without the tokens that start at this character or later."""
        count = int((self.offsets[:, 0] < end).sum())
        exchange = replace(self.exchange, reply=self.exchange.reply[:count])
        return replace(self, exchange=exchange, offsets=self.offsets[:count])


def likeliest(ways: Sequence[tuple[Encoded, Trace]]) -> tuple[Encoded, Trace]:
    return max(ways, key=lambda way: way[1].figures[:, 0].sum())


class Encoder:
    """It has its own copy of the tokenizer, since a fast one changes its settings as it is called."""

    def __init__(
        self, tokenizer: Any, template: Template, context_length: int | None, embeddings: int
    ) -> None:
        self.tokenizer, self.template = copy.deepcopy(tokenizer), template
        self._context_length, self._embeddings = context_length or np.inf, embeddings
        if template.replies and not (getattr(tokenizer, "chat_template", None) and tokenizer.is_fast):
            raise ForcedProbeError(
                "Checking replies needs a chat model: one whose tokenizer has a chat template and a "
                "tokenizer.json. This model can give short answers."
            )
        context = _OTHER_STAND_IN if CONTEXT_SLOT in template.text else ""
        before, _, self.closing = self.lead(Asked(_STAND_IN, context)).partition(_STAND_IN)
        history = [{"role": role, "content": "y"} for role in ("user", "assistant")] * template.chat
        later = Asked(_STAND_IN, context and "y", [*history, {"role": "user", "content": _STAND_IN}])
        try:
            before_later = self.lead(later).partition(_STAND_IN)[0]
        except ForcedProbeError:  # a template for single turns
            before_later = before
        self._opening = before[len(before) - shared_length(before[::-1], before_later[::-1]) :]
        # Its last token may merge with the question's first, and the one before that predicts it.
        self.prefix = self._tokenize(before)[0][:-2] if before else ()

    def lead(self, asked: Asked) -> str:
        template, turns = self.template, self.template.turns(asked)
        if template.replies:
            return generation_prompt(turns, self.tokenizer)
        text = chat_lead(turns, self.tokenizer) if template.chat else turns[0]["content"]
        return text + template.opening

    def asking(self, asked: Asked, room: int = 0) -> Encoded:
        """A ForcedProbeError says why it cannot be asked, with `room` for so many tokens after it."""
        if not asked.text.strip():
            raise ForcedProbeError("the question is empty")
        encoded = self.of_lead(self.lead(asked))
        fed = self.tokenizer.decode(encoded.exchange.prompt, clean_up_tokenization_spaces=False)
        if not spells(fed, asked.text):
            raise ForcedProbeError("the model's tokens do not spell the question")
        self._require_fitting(encoded.exchange.prompt, room)
        return encoded

    def of_lead(self, lead: str) -> Encoded:
        """The question is found from the text alone, which is all that a watched `generate` shows."""
        self._require_short(lead)
        # A token usually carries the space before it, so a prompt must not end on one.
        ids, offsets = self._tokenize(lead.rstrip(" "))
        end = len(lead.rstrip(" ").removesuffix(self.closing.rstrip(" ")))
        found = lead.rfind(self._opening, 0, end) if self._opening else -1
        start = found + len(self._opening) if found >= 0 else 0
        before_passage, is_before, _ = self.closing.partition(_OTHER_STAND_IN)
        if is_before and before_passage:  # the prompt has {context} after {question}
            end = max(lead.find(before_passage, start), start)
        places = np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < end))
        places = places[places > 0][-_QUESTION_TOKENS:]
        question = range(places[0], places[-1] + 1) if len(places) else range(len(ids), len(ids))
        starts = [word.start() for word in WORD.finditer(lead, start, end)]
        words = np.searchsorted(starts, offsets[question, 1])
        return Encoded(lead, lead[start:end], words, Exchange(ids, question))

    def of_prompt(self, prompt: Ids) -> Encoded:
        """A caller's own tokens, less any that the tokenizer adds by itself, such as a second BOS."""
        first = [] if self.template.chat else self._tokenize("y")[0][:-1]
        own = prompt[shared_length(prompt, [token for token in first if token in self.special_ids]) :]
        return self.of_lead(self.tokenizer.decode(own, clean_up_tokenization_spaces=False))

    def answering(self, asked: Encoded, reply: str, is_bounded: bool = True) -> list[Encoded]:
        """Each way in which the model could have written the reply: they differ in the space before it."""
        self._require_short(reply)
        ways = [self._joined(asked, gap, reply) for gap in self._gaps(asked.lead)]
        for way in ways if is_bounded else ():
            self._require_fitting(way.exchange.ids, 0)
        return list({way.exchange: way for way in ways}.values())

    def sentences(self, reply: str, splitter: Splitter | None = None) -> list[Span]:
        """What is scored: each sentence that the splitter has yet to give, or a short answer as a whole."""
        spans = (splitter or Splitter(self.closing)).new_sentences(reply, is_whole=True)
        return [Span(spans[0].start, spans[-1].end)] if spans and not self.template.replies else spans

    def is_plain(self, tokens: Sequence[int]) -> bool:
        """A reply that opens with a special token keeps them all in its text: they set off its thought."""
        return not tokens or tokens[0] not in self.special_ids

    def text_of(self, tokens: Sequence[int]) -> str:
        options = {"skip_special_tokens": self.is_plain(tokens), "clean_up_tokenization_spaces": False}
        return str(self.tokenizer.decode(list(tokens), **options))

    @cached_property
    def special_ids(self) -> set[int]:
        added = self.tokenizer.added_tokens_decoder if getattr(self.tokenizer, "is_fast", False) else {}
        return {*self.tokenizer.all_special_ids, *(index for index, token in added.items() if token.special)}

    def _gaps(self, lead: str) -> Sequence[str]:
        if self.template.replies:
            return [self._gap_in_chat]
        if lead[-1:].isspace() or (self.template.chat and not self.template.opening):
            return [""]
        return [" "] if self.template.opening else [" ", "\n", "\n\n", ""]

    @cached_property
    def _gap_in_chat(self) -> str:
        added = chat_lead("y", self.tokenizer).removeprefix(generation_prompt("y", self.tokenizer))
        return added if added.isspace() else ""

    def _joined(self, asked: Encoded, gap: str, reply: str) -> Encoded:
        prompt, said = asked.exchange.prompt, reply.strip()
        if not said:
            return replace(asked, reply=reply, offsets=np.empty((0, 2), int))
        ids, offsets = self._tokenize(asked.lead + gap + said)
        # The reply's first token may have taken in the prompt's last.
        shared = max(shared_length(prompt, ids[:-1]), 1)
        question = range(
            min(asked.exchange.question.start, shared), min(asked.exchange.question.stop, shared)
        )
        indent = len(reply) - len(reply.lstrip())
        return replace(
            asked,
            question_words=asked.question_words[: len(question)],
            exchange=Exchange(ids[:shared], question, ids[shared:]),
            reply=reply,
            offsets=offsets[shared:] + indent - len(asked.lead + gap),
        )

    def _tokenize(self, text: str) -> tuple[Ids, np.ndarray]:
        ids, offsets = tokenize(text, self.tokenizer, self.template.chat)
        return ids, np.array(offsets, int).reshape(-1, 2)

    def _require_short(self, text: str) -> None:
        """Before tokenizing, which would take long. No token stands for a hundred characters of prose."""
        if len(text) > 100 * self._context_length:
            raise self._too_long(f"{len(text):,} characters")
        if regex.search(r"\p{Cs}", text):
            raise ForcedProbeError("it holds half of a character (a lone surrogate)")

    def _require_fitting(self, ids: Ids, room: int) -> None:
        if len(ids) + room > self._context_length:
            raise self._too_long(f"{len(ids) + room:,} tokens")
        if max(ids) >= self._embeddings:
            raise ForcedProbeError(
                f"the model has no embedding for the token {self.tokenizer.decode([max(ids)])!r}"
            )

    def _too_long(self, size: str) -> ForcedProbeError:
        return ForcedProbeError(
            f"the prompt and its answer take {size}, past the model's context length of "
            f"{self._context_length}"
        )
