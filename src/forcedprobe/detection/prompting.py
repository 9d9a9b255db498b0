"""How a question is put to the model, and where its answer ends."""

import math
import re
from dataclasses import dataclass

from ..data.chat import Turns
from ..errors import ForcedProbeError

SLOT, CONTEXT_SLOT = "{question}", "{context}"
# Examples make base and chat models alike answer in a few words. After a bare "A:", many leave a blank.
_EXAMPLES = (
    "Question: who painted the night watch\nShort answer: Rembrandt\n\n"
    "Question: The number of sides of a hexagon is\nShort answer: Six\n\n"
    "Question: Which planet has the Great Red Spot?\nShort answer: Jupiter\n\n"
)
_TOKENS_FOR_OUR_PROMPT, _TOKENS_FOR_OTHERS, _TOKENS_FOR_REPLIES = 16, 64, 256
# One line, or a lead-in such as "The three colors are:" and the paragraph after it.
_SHORT_ANSWER = re.compile(r"\s*+(?:(.*:[ \t]*\n\s*+(?s:.*?))(?:(\n[ \t]*\n)|\Z)|(.*)(\n)?)")


@dataclass(frozen=True)
class Asked:
    """`text` is the question. In a conversation, it is the last of the `messages` that is the user's."""

    text: str
    context: str = ""
    messages: Turns = ()


@dataclass(frozen=True)
class Template:
    """`text` holds {question}. With `chat` it is a user's turn. `opening` starts a short answer.

    With `replies` the model answers in its own way, and each sentence is scored.
    """

    text: str
    opening: str
    chat: bool
    most_tokens: int
    replies: bool = False
    system: str | None = None
    temperature: float = 0.0
    seed: int = 0

    @classmethod
    def of(
        cls,
        prompt: str | None = None,
        chat: bool = False,
        max_tokens: int | None = None,
        replies: bool = False,
        system: str | None = None,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> "Template":
        if max_tokens is not None and max_tokens < 1:
            raise ForcedProbeError(f"--max-tokens must be at least 1, not {max_tokens}.")
        if not 0 <= temperature < math.inf:
            raise ForcedProbeError(f"--temperature must be 0 or more, not {temperature}.")
        if prompt is not None and SLOT not in prompt:
            raise ForcedProbeError(f"The prompt needs {SLOT} where the question goes, as in 'Q: {SLOT} A:'.")
        if replies:
            text, opening, tokens = prompt or SLOT, "", _TOKENS_FOR_REPLIES
        elif prompt:
            text, opening, tokens = prompt, "", _TOKENS_FOR_OTHERS
        else:
            text, opening, tokens = f"{_EXAMPLES}Question: {SLOT}\n", "Short answer:", _TOKENS_FOR_OUR_PROMPT
        is_chat = chat or replies or system is not None
        return cls(text, opening, is_chat, max_tokens or tokens, replies, system, float(temperature), seed)

    def turns(self, asked: Asked) -> list[dict[str, str]]:
        """A conversation is used as it is given, so it brings its own system prompt."""
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        turns = [dict(turn) for turn in asked.messages] or [*system, {"role": "user", "content": asked.text}]
        if len(turns) > 1 and not self.chat:
            raise ForcedProbeError("it is a conversation, and the detector's prompt is not a chat")
        if turns[-1]["role"] == "assistant":
            raise ForcedProbeError(
                "the conversation ends with the assistant's turn, which leaves nothing to answer"
            )
        last = [turn for turn in turns if turn["role"] == "user"][-1]
        last["content"] = self._filled(
            last["content"] if asked.messages else asked.text.strip(), asked.context
        )
        return turns

    def short_answer(self, reply: str) -> tuple[str, bool]:
        """The answer in a reply, and whether it has ended. Only our examples rule out a blank line."""
        if self.opening:
            answer, line_break, _ = reply.partition("\n")
            return answer.strip(), bool(line_break)
        found = _SHORT_ANSWER.match(reply)
        assert found
        return (found[1] or found[3]).strip(), bool(found[2] or found[4])

    def _filled(self, question: str, context: str) -> str:
        if CONTEXT_SLOT not in self.text:
            question = ("\n\n" if self.replies else "\n").join(filter(None, [context, question]))
        elif not context:
            raise ForcedProbeError(f"the prompt has {CONTEXT_SLOT}, and this question has no context")
        # In one sweep, since a user's text may hold braces too.
        return re.sub(
            r"\{question\}|\{context\}", lambda slot: question if slot[0] == SLOT else context, self.text
        )
