"""The text that a question is put into, and where the model's answer ends."""

from dataclasses import dataclass
from typing import Any

from ..data.chat import chat_lead
from ..data.tokens import Ids, tokenize
from ..errors import ForcedProbeError

SLOT = "{question}"
# Examples make base and chat models alike answer in a few words. After a bare "A:", many leave a blank.
_EXAMPLES = (
    "Question: who painted the night watch\nShort answer: Rembrandt\n\n"
    "Question: The number of sides of a hexagon is\nShort answer: Six\n\n"
    "Question: Which planet has the Great Red Spot?\nShort answer: Jupiter\n\n"
)
_TOKENS_FOR_OUR_PROMPT, _TOKENS_FOR_OTHERS = 16, 64


@dataclass(frozen=True)
class Template:
    """`text` holds {question}. With `chat` it is a user's turn. `opening` starts the reply."""

    text: str
    opening: str
    chat: bool
    most_tokens: int

    @classmethod
    def of(cls, prompt: str | None, chat: bool, max_tokens: int | None) -> "Template":
        if max_tokens is not None and max_tokens < 1:
            raise ForcedProbeError(f"--max-tokens must be at least 1, not {max_tokens}.")
        if prompt is None:
            text = f"{_EXAMPLES}Question: {SLOT}\n"
            return cls(text, "Short answer:", chat, max_tokens or _TOKENS_FOR_OUR_PROMPT)
        if SLOT not in prompt:
            raise ForcedProbeError(f"The prompt needs {SLOT} where the question goes, as in 'Q: {SLOT} A:'.")
        return cls(prompt, "", chat, max_tokens or _TOKENS_FOR_OTHERS)

    def asking(self, question: str, tokenizer: Any) -> Ids:
        # A token usually carries the space before it, so a prompt must not end on one.
        return tokenize(self._lead(question, tokenizer).rstrip(" "), tokenizer, self.chat)[0]

    def answering(self, question: str, answer: str, tokenizer: Any) -> tuple[Ids, Ids]:
        """The prompt's tokens, and those of an answer that follows it."""
        lead, asked = self._lead(question, tokenizer), self.asking(question, tokenizer)
        if not answer.strip():
            return asked, ()
        starts_reply = self.chat and not self.opening
        space = "" if starts_reply or lead[-1:].isspace() else " "
        whole = tokenize(lead + space + answer.strip(), tokenizer, self.chat)[0]
        shared = len(asked)
        while whole[:shared] != asked[:shared]:  # the answer's first token took in the prompt's last
            shared -= 1
        return whole[:shared], whole[shared:]

    def first_line(self, reply: str) -> tuple[str, bool]:
        """The answer in a reply, and whether its line has ended. Only our examples rule out a blank line."""
        answer, line_break, _ = (reply if self.opening else reply.lstrip()).partition("\n")
        return answer.strip(), bool(line_break)

    def _lead(self, question: str, tokenizer: Any) -> str:
        text = self.text.replace(SLOT, question.strip())
        return (chat_lead(text, tokenizer) if self.chat else text) + self.opening
