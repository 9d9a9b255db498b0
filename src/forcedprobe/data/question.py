"""A question for the detector, with its key."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Question:
    """`context` is the passage. `messages` ends with the last user turn, whose text is `prompt`.

    `response` is an answer that the user brought, and `label` is their own grade for it. `spans` are its
    wrong parts, as offsets with the end excluded: empty if all of it is right, and None if not given.
    """

    id: str
    prompt: str
    answers: tuple[str, ...]
    wrong_answers: tuple[str, ...] = ()
    domain: str = ""
    category: str = ""
    group: str = ""
    response: str | None = None
    label: bool | None = None
    context: str = ""
    messages: tuple[dict[str, str], ...] = field(default=(), hash=False)
    spans: tuple[tuple[int, int], ...] | None = None
