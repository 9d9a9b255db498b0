"""What a chat template writes for a prompt and its reply."""

from datetime import datetime
from typing import Any

from ..errors import ForcedProbeError, first_line

# A template that wrote today's date would give other figures every day.
TEMPLATE_DATE = datetime(2024, 7, 26)
_DATE_CODES = {f"%{code}": TEMPLATE_DATE.strftime(f"%{code}") for code in "aAbBdeFHIjmMpSTwyYzZ"}
_DATE_CODES |= {"%-d": str(TEMPLATE_DATE.day), "%-m": str(TEMPLATE_DATE.month)}
# transformers passes a template no functions, so a macro takes the place of its clock.
_STOPPED_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}"
    "{% for code, part in date_codes.items() %}{% set date.text = date.text | replace(code, part) %}"
    "{% endfor %}{{ date.text }}{% endmacro %}\n"
)
# Stand-ins that no template's own text contains, and that none has cause to alter.
_PROMPT, _REPLY = "QZXPROMPT", "QZXREPLY"


def template_date(tokenizer: Any) -> str | None:
    """The date that stands for today in the tokenizer's chat template, if the template asks for one."""
    asks = "strftime_now" in str(getattr(tokenizer, "chat_template", ""))
    return TEMPLATE_DATE.date().isoformat() if asks else None


def chat_lead(prompt: str, tokenizer: Any) -> str:
    """The conversation up to the first character of the reply.

    That is not always the generation prompt: a template may put a space or an empty thought before a reply.
    """
    return exchange(prompt, _REPLY, tokenizer).rpartition(_REPLY)[0]


def exchange(prompt: str, reply: str, tokenizer: Any) -> str:
    if not getattr(tokenizer, "chat_template", None):
        raise ForcedProbeError("--chat needs a chat template, and this model's tokenizer has none.")
    problems = []
    # The templates of models that also read images may want a turn as a list of parts.
    for as_parts in (False, True):
        try:
            trial = _written(tokenizer, [_PROMPT, _REPLY], as_parts)
            if _PROMPT not in trial:
                problems.append("it leaves out the user's text")
            elif _REPLY in trial:
                return _written(tokenizer, [prompt, reply], as_parts)
            else:  # it writes prompts alone
                return _written(tokenizer, [prompt], as_parts) + reply
        except Exception as error:  # a template can raise anything
            problems.append(first_line(error).rstrip("."))
    raise ForcedProbeError(
        f"The chat template refuses one user turn and its reply ({problems[0]}). "
        "Leave out --chat, and write the conversation into the prompts."
    )


def _written(tokenizer: Any, texts: list[str], as_parts: bool) -> str:
    turns = [
        {"role": role, "content": [{"type": "text", "text": text}] if as_parts else text}
        for role, text in zip(("user", "assistant"), texts, strict=False)
    ]
    options: dict[str, Any] = {"tokenize": False, "add_generation_prompt": len(texts) == 1}
    if template_date(tokenizer):
        options |= {
            "chat_template": _STOPPED_CLOCK + tokenizer.get_chat_template(),
            "date_codes": _DATE_CODES,
        }
    return str(tokenizer.apply_chat_template(turns, **options))
