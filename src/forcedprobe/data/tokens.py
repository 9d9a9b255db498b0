"""Joining a prompt to its answers, and finding the positions at which states are read."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

from ..errors import ForcedProbeError, some_of
from ..settings import Settings
from .chat import chat_lead, exchange
from .query import LeftOut, Query
from .wording import Span, character_spans

Ids = tuple[int, ...]

_SUFFIX_MERGES = "the suffix merges with an answer, so the two passes end on different tokens"


@dataclass(frozen=True)
class Encoding:
    """A query as one tokenizer sees it. Each answer is read at the last token of its sequence."""

    query: Query
    correct: Ids
    incorrect: Ids
    prompt_length: int  # the prompt's tokens that joining left unchanged
    fork: int  # the first position at which the two sequences differ
    answer_lengths: tuple[int, int]  # without any suffix
    deep: tuple[int, ...]
    surface: tuple[int, ...]

    @property
    def length(self) -> int:
        return max(len(self.correct), len(self.incorrect))

    @property
    def fork_tokens(self) -> tuple[int, int]:
        """The paper's t+ and t−."""
        return self.correct[self.fork], self.incorrect[self.fork]


def shared_length(*sequences: Sequence[object]) -> int:
    """The length of the prefix that all the sequences share."""
    for position, tokens in enumerate(zip(*sequences, strict=False)):
        if len(set(tokens)) > 1:
            return position
    return min(map(len, sequences))


def encode(query: Query, tokenizer: Any, settings: Settings) -> Encoding:
    prompt = query.prompt.rstrip(" ")
    lead = chat_lead(prompt, tokenizer) if settings.chat else prompt + " "
    texts = [lead + answer.strip() for answer in (query.correct, query.incorrect)]
    for text in texts:
        reply = text.removeprefix(lead) + settings.suffix
        if settings.chat and not exchange(prompt, reply, tokenizer).startswith((lead + reply).rstrip()):
            raise LeftOut("the chat template rewrites an answer, or the text before it")
    split = partial(tokenize, tokenizer=tokenizer, chat=settings.chat)
    (correct, offsets), (incorrect, _) = map(split, texts)
    prompt_length = shared_length(split(lead.rstrip(" "))[0], correct, incorrect)
    answer_lengths = (len(correct) - prompt_length, len(incorrect) - prompt_length)
    _find_fork(correct, incorrect)  # a suffix must not supply the fork that the answers lack
    if prompt_length == 0:
        raise LeftOut("the whole prompt merges with an answer's first token")
    if settings.single_token and answer_lengths != (1, 1):
        raise LeftOut("an answer has several tokens")
    if settings.suffix:
        (correct, offsets), (incorrect, _) = (split(text + settings.suffix) for text in texts)
        if correct[-1] != incorrect[-1]:
            raise LeftOut(_SUFFIX_MERGES)
    fork = _find_fork(correct, incorrect)

    # A chat template may trim the prompt, and puts text before it.
    prompt = prompt.strip()
    start = lead.rfind(prompt)
    offsets = [(first - start, last - start) for first, last in offsets[:fork]] if start >= 0 else []
    deep, surface = (
        token_positions(keywords, prompt, offsets)
        for keywords in (query.deep_keywords, query.surface_keywords)
    )
    spans = tuple(sorted(deep)), tuple(sorted(surface - deep))
    return Encoding(query, correct, incorrect, prompt_length, fork, answer_lengths, *spans)


def encode_all(
    queries: Sequence[Query], tokenizer: Any, settings: Settings, context_length: int | None
) -> tuple[list[Encoding], dict[str, str]]:
    """The queries that can be measured, and for each of the others its id and the reason.

    It is an error if nothing is left, or if a query is too long.
    """
    encodings, left_out = [], {}
    for query in queries:
        try:
            encodings.append(encode(query, tokenizer, settings))
        except LeftOut as reason:
            left_out[query.id] = str(reason)
    # A twin on its own would show each answer only as right, or only as wrong.
    twins = {(q.group, q.incorrect, q.correct) for q in queries if left_out.get(q.id) == _SUFFIX_MERGES}
    for query in queries:
        if (query.group, query.correct, query.incorrect) in twins:
            left_out.setdefault(query.id, "the suffix merges with an answer of its twin")
    encodings = [encoding for encoding in encodings if encoding.query.id not in left_out]
    if not encodings:
        reasons = some_of([f"{name} ({reason})" for name, reason in left_out.items()], 3)
        raise ForcedProbeError(f"No query can be measured with this tokenizer: {reasons}.")
    if context_length and (long := [encoding for encoding in encodings if encoding.length > context_length]):
        named = some_of([f"{encoding.query.id} ({encoding.length} tokens)" for encoding in long], 20)
        raise ForcedProbeError(
            f"Longer than the model's context length of {context_length} tokens: {named}. "
            "Shorten or remove them."
        )
    return encodings, left_out


def _find_fork(correct: Ids, incorrect: Ids) -> int:
    fork = shared_length(correct, incorrect)
    if fork == min(len(correct), len(incorrect)):
        raise LeftOut("no fork: one answer's tokens are the start of the other's, or the same")
    return fork


def tokenize(text: str, tokenizer: Any, chat: bool = False) -> tuple[Ids, list[Span]]:
    """With `chat`, the text comes from a template, which writes all the special tokens that it wants."""
    has_offsets = getattr(tokenizer, "is_fast", False)
    tokens = tokenizer(
        text,
        add_special_tokens=not chat,
        return_offsets_mapping=has_offsets,
        return_special_tokens_mask=True,
        verbose=False,
    )
    ids, added = tokens["input_ids"], tokens["special_tokens_mask"]
    # A prompt may bring its own BOS, and an added EOS would be read in place of the answer.
    start = 1 if ids[:2] == [tokenizer.bos_token_id] * 2 else 0
    end = len(ids)
    while end > start + 1 and added[end - 1]:
        end -= 1
    ids, offsets = ids[start:end], tokens.get("offset_mapping", [])[start:end]
    if not has_offsets or _miss_letters(text, offsets):
        offsets = _offsets_by_decoding(text, ids, tokenizer)
    return tuple(ids), offsets


def _miss_letters(text: str, offsets: Sequence[Span]) -> bool:
    """Some tokenizers give offsets with no width, as all do for a BOS."""
    if all(first < last for first, last in offsets[1:]):
        return False
    return len("".join("".join(text[slice(*span)] for span in offsets).split())) < len("".join(text.split()))


def _offsets_by_decoding(text: str, ids: Sequence[int], tokenizer: Any) -> list[Span]:
    """Each token's text is searched for, since decoders add and drop spaces. One not found has no width."""
    offsets: list[Span] = []
    end = 0
    for count, token in enumerate(tokenizer.convert_ids_to_tokens(ids), 1):
        piece = tokenizer.decode(ids[len(offsets) : count], clean_up_tokenization_spaces=False)
        is_within_a_character = piece.endswith("\ufffd") if piece else "▁" not in token
        if count == len(ids) or not is_within_a_character:
            start = text.find(piece.strip(), end)
            start, end = (end, end) if start < 0 else (start, start + len(piece.strip()))
            offsets += [(start, end)] * (count - len(offsets))
    return offsets


def token_positions(keywords: Iterable[str], prompt: str, offsets: Sequence[Span]) -> set[int]:
    """The tokens that the keywords cover. `offsets` count from the prompt's start."""
    spans = [span for keyword in keywords for span in character_spans(prompt, keyword)]
    return {
        at for at, (first, last) in enumerate(offsets) for start, end in spans if first < end and last > start
    }


def misspelt(encodings: Sequence[Encoding], tokenizer: Any, settings: Settings) -> dict[str, str]:
    """The id of each query that reaches the model changed, and the text that does.

    A tokenizer loaded by the wrong class can lose spaces or letters.
    """
    changed: dict[str, str] = {}
    for encoding in encodings:
        query = encoding.query
        for ids, answer in ((encoding.correct, query.correct), (encoding.incorrect, query.incorrect)):
            fed = tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)
            texts = [query.prompt, answer] if settings.chat else [f"{query.prompt} {answer}"]
            if not all(spells(fed, text) for text in texts):
                changed.setdefault(query.id, fed)
    return changed


def spells(fed: str, text: str) -> bool:
    """The same characters, and a space wherever the text has one. Some decoders add spaces of their own."""
    fed_words, words = (unicodedata.normalize("NFKC", written).split() for written in (fed, text))
    letters, wanted, gaps = "".join(fed_words), "".join(words), set(accumulate(map(len, fed_words)))
    start = letters.rfind(wanted)
    return start >= 0 and all(start + gap in gaps for gap in accumulate(map(len, words[:-1])))
