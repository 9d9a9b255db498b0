"""Where a reasoning model's thought ends and its answer begins."""

import regex

# The end alone suffices, since a chat template may have opened the thought in the prompt.
_ENDS = regex.compile(
    r"</think(?:ing)?>|\[/THINK\]|<channel\|>|<\|channel\|>final[^<]*(?:<\|constrain\|>[^<]*)?<\|message\|>"
    r"|(?<=\Aanalysis.*)assistantfinal",  # gpt-oss, decoded without its special tokens
    regex.DOTALL,
)
_STARTS = regex.compile(
    r"<think(?:ing)?>|\[THINK\]|<\|channel>|<\|channel\|>(?:analysis|commentary)|\Aanalysis(?=\p{Lu})"
)


def answer_start(response: str) -> int:
    """The offset of the answer's first character, after any thought. `len(response)` if it never ends."""
    end = max((match.end() for match in _ENDS.finditer(response)), default=0)
    if _STARTS.search(response, end):
        return len(response)
    return len(response) - len(response[end:].lstrip()) if end else 0
