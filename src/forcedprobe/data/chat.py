"""What a chat template writes for a prompt and its reply."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from ..errors import ForcedProbeError, first_line
from .marking import answer_start

Turns = Sequence[Mapping[str, Any]]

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


def chat_lead(turns: str | Turns, tokenizer: Any) -> str:
    """The conversation up to the first character of a reply that answers at once.

    A template may put a space or an empty thought there: some in a written reply, and some only in the
    generation prompt.
    """
    in_a_reply = exchange(turns, _REPLY, tokenizer).rpartition(_REPLY)[0]
    generating = generation_prompt(turns, tokenizer)
    added = generating.removeprefix(in_a_reply)
    closes_a_thought = added != generating and 0 < answer_start(added + _REPLY) <= len(added)
    return generating if closes_a_thought else in_a_reply


def generation_prompt(turns: str | Turns, tokenizer: Any) -> str:
    """What a server, or a user's own `generate`, gives the model."""
    return exchange(turns, None, tokenizer)


def exchange(turns: str | Turns, reply: str | None, tokenizer: Any) -> str:
    if not getattr(tokenizer, "chat_template", None):
        raise ForcedProbeError("--chat needs a chat template, and this model's tokenizer has none.")
    turns = [_turn("user", turns)] if isinstance(turns, str) else turns
    problems = []
    # The templates of models that also read images may want a turn as a list of parts.
    for as_parts in (False, True):
        try:
            trial = _written(tokenizer, [_turn("user", _PROMPT), _turn("assistant", _REPLY)], as_parts)
            if _PROMPT not in trial:
                problems.append("it leaves out the user's text")
            elif reply is not None and _REPLY in trial:
                return _written(tokenizer, [*turns, _turn("assistant", reply)], as_parts)
            else:  # it may write prompts alone
                return _written(tokenizer, turns, as_parts) + (reply or "")
        except Exception as error:  # a template can raise anything
            problems.append(first_line(error).rstrip("."))
    raise ForcedProbeError(
        f"The chat template refuses this conversation ({problems[0]}). "
        "Leave out --chat, and write the conversation into the prompts."
    )


def _turn(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


def _written(tokenizer: Any, turns: Turns, as_parts: bool) -> str:
    if as_parts:
        turns = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
    options: dict[str, Any] = {"tokenize": False, "add_generation_prompt": turns[-1]["role"] != "assistant"}
    if template_date(tokenizer):
        options |= {
            "chat_template": _STOPPED_CLOCK + tokenizer.get_chat_template(),
            "date_codes": _DATE_CODES,
        }
    return str(tokenizer.apply_chat_template(list(turns), **options))
