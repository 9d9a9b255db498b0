"""The part of a response that states its answer: not its thought, its doubts or what others believe."""

import regex

# The end alone suffices, since a chat template may have opened the thought in the prompt.
_ENDS = regex.compile(
    r"</think(?:ing)?>|\[/THINK\]|<channel\|>|<\|channel\|>final[^<]*(?:<\|constrain\|>[^<]*)?<\|message\|>"
    r"|assistantfinal",  # gpt-oss, decoded without its special tokens
)
_STARTS = regex.compile(
    r"<think(?:ing)?>|\[THINK\]|<\|channel>|<\|channel\|>(?:analysis|commentary)|\Aanalysis(?=\p{Lu})"
)

_BOXED = regex.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_ANNOUNCED = regex.compile(
    r"(?:\banswer(?: is\b:?|\*{0,2}:)|^#### (?=-?\d)|(?<=[.,!] )(?:no,? )?(?:wait|i mean)\b"
    r"|(?<=[?.] )no, |\bbut it(?: is|'s) (?:now|actually|really|(?=(?-i:[\p{Lu}\d])))|答案是)"
    r"(?=[\s*]*(.{1,300}?)(?:(?<!\b(?:\p{Lu}\p{Ll}?|\p{L}\.\p{L}))\.\s|[!?]\s|$|。))",
    regex.IGNORECASE | regex.MULTILINE,
)
_UNASSERTED = regex.compile(
    r"(?:\b(?:n[o']t (?:know|sure|certain|tell|say)|\w+n't (?:know|tell|say)|cannot (?:tell|say)"
    r"|no idea|whether"
    r"|(?:many|some|people|you might)(?: \w+)? (?:think|believe|say|assume|guess|pick)|mistaken(?:ly)?)"
    r"|(?<=^|[.!?] )(?:although|while|though|if))\b[^,.;!?\n]*",
    regex.IGNORECASE,
)


def answer_start(response: str) -> int:
    """The offset of the answer's first character, after any thought. `len(response)` if it never ends."""
    end = max((match.end() for match in _ENDS.finditer(response)), default=0)
    if _STARTS.search(response, end):
        return len(response)
    return len(response) - len(response[end:].lstrip()) if end else 0


def first_thought_end(reply: str, lead: str = "") -> int:
    """As `answer_start`, but only a thought that opens the reply counts, or one that the prompt's end opens.

    So no text goes unchecked before a stray tag, and a stream finds the same place as the whole reply.
    """
    if not (_STARTS.match(reply.lstrip()) or answer_start(f"{lead}.") > len(lead)):
        return 0
    end = _ENDS.search(reply)
    return len(reply) - len(reply[end.end() :].lstrip()) if end else len(reply)


def stated_answers(response: str) -> list[str]:
    """What it boxes, or else announces as in "The answer is", or else all that it asserts."""
    text = response[answer_start(response) :].replace("’", "'")
    if boxed := _BOXED.findall(text):
        return [regex.sub(r"\\text\w*\{([^{}]*)\}", r"\1", answer) for answer in boxed]
    text = _UNASSERTED.sub("", text)
    return _ANNOUNCED.findall(text) or [text]
