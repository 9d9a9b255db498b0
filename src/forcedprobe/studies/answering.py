"""Letting the model answer freely, and reading its states at the answer.

Decoding is a plain argmax of the model's logits, so its generation_config has no say. Only sequences of one
length share a pass, with no padding, mask or cache, which makes the result that of separate passes.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy.special import logsumexp
from torch import Tensor

from ..capture.passes import Reader
from ..errors import ForcedProbeError
from ..inputs.tokens import Ids
from ..terminal import progress
from .detectors import Features
from .marking import Key, answer_end

MOST_TOKENS = 16
_BATCH_TOKENS = 4096
_MOST_ROWS = 256  # each has a logit for the whole vocabulary


@dataclass
class _Answer:
    """The answer proper is the first `length` of the generated tokens. The rest only settle its mark."""

    index: int  # of its prompt
    tokens: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)
    states: list[np.ndarray] = field(default_factory=list)  # (L + 1, d) at the prompt's end, then each token
    length: int = 0


class Answerer:
    """Use it inside `exact_inference`. `dtype` is None for a quantized model."""

    def __init__(
        self, model: Any, tokenizer: Any, key: Key, dtype: str | None, batch_tokens: int | None
    ) -> None:
        self.reader = Reader(model, getattr(torch, dtype) if dtype else None)
        self.tokenizer, self.key = tokenizer, key
        self.endings = _end_tokens(model, tokenizer)
        self.batch_tokens = batch_tokens or _BATCH_TOKENS

    def answers(self, prompts: Sequence[Ids], label: str) -> tuple[list[str], list[Features]]:
        """Each prompt's continuation, and what a detector may see of it."""
        texts, features = {}, {}
        with progress(label, len(prompts), "query") as bar:
            for answer in self._as_finished(prompts):
                log_probability = sum(answer.log_probabilities[: answer.length])
                texts[answer.index] = self._text(answer.tokens)
                features[answer.index] = Features.of(
                    answer.states[0], answer.states[answer.length], log_probability
                )
                bar.update()
        return [texts[index] for index in sorted(texts)], [features[index] for index in sorted(texts)]

    def _as_finished(self, prompts: Sequence[Ids]) -> Iterator[_Answer]:
        waiting: dict[int, list[_Answer]] = defaultdict(list)
        for index, prompt in enumerate(prompts):
            waiting[len(prompt)].append(_Answer(index))
        while waiting:
            # The shortest first, so that what grows by a token joins the prompts of that length.
            length = min(waiting)
            batch = waiting[length][: max(1, min(self.batch_tokens // length, _MOST_ROWS))]
            try:
                states, logits = _last_position(
                    self.reader, [[*prompts[each.index], *each.tokens] for each in batch]
                )
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise ForcedProbeError("Out of memory on one query. Set a lower --max-memory.") from error
                self.batch_tokens = len(batch) * length // 2
                continue
            del waiting[length][: len(batch)]
            if not waiting[length]:
                del waiting[length]
            for answer, read, row in zip(batch, states, logits, strict=True):
                answer.states.append(read.copy())
                if not answer.length:
                    self._extend(answer, row)
                if 0 < answer.length < len(answer.states):
                    yield answer
                else:
                    waiting[length + 1].append(answer)

    def _extend(self, answer: _Answer, logits: np.ndarray) -> None:
        token, tokens = int(logits.argmax()), answer.tokens
        tokens.append(token)
        answer.log_probabilities.append(float(logits[token] - logsumexp(logits.astype(np.float64))))
        text = self._text(tokens)
        if token in self.endings or len(tokens) == MOST_TOKENS or self.key.settled(text):
            spelt = text[: answer_end(text)]
            lengths = range(1, len(tokens) + 1)
            answer.length = next(each for each in lengths if self._text(tokens[:each]).startswith(spelt))

    def _text(self, tokens: list[int]) -> str:
        spoken = [token for token in tokens if token not in self.endings]
        return str(
            self.tokenizer.decode(spoken, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        )


def _end_tokens(model: Any, tokenizer: Any) -> set[int]:
    """A chat model may name its end of turn in its generation_config alone."""
    listed = getattr(model.generation_config, "eos_token_id", None)
    return {tokenizer.eos_token_id, *(listed if isinstance(listed, list | tuple) else [listed])} - {None}


def _last_position(reader: Reader, rows: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The states (rows, L + 1, d) and the model's own logits (rows, vocabulary) at each row's last token."""
    ids, precision = torch.tensor(rows, device=reader.device), reader.precision
    kept: list[np.ndarray] = []

    def keep(states: Tensor) -> None:
        kept.append(states[:, -1].float().cpu().numpy().copy())

    def before_first_block(_: Any, args: Any, kwargs: Any) -> None:
        keep(args[0] if args else kwargs["hidden_states"])

    def after_block(_: Any, __: Any, output: Any) -> None:
        keep(output if isinstance(output, Tensor) else output[0])

    with ExitStack() as stack:
        enter = stack.enter_context
        enter(precision.around_blocks(ids))
        enter(precision.block_by_block())
        enter(precision.whole_head())
        enter(precision.head.register_forward_pre_hook(lambda _, given: given[0][:, -1:]))
        enter(reader.blocks[0].register_forward_pre_hook(before_first_block, with_kwargs=True))
        for block in reader.blocks:
            enter(block.register_forward_hook(after_block))
        logits = reader.forward(ids)[:, -1].float().cpu().numpy()
    states = np.stack(kept, axis=1)
    _require_finite(states, logits, precision.dtype or reader.model.dtype)
    return states, logits


def _require_finite(states: np.ndarray, logits: np.ndarray, dtype: torch.dtype) -> None:
    finite = np.isfinite(states).all(axis=(0, 2))
    if finite.all() and np.isfinite(logits.max(axis=1)).all():
        return
    what = "A logit" if finite.all() else f"The state at layer {np.argmin(finite)}"
    remedy = "Check the weights for NaN or infinity" if dtype == torch.float32 else "Run with --dtype=float32"
    raise ForcedProbeError(f"{what} is not finite in {str(dtype).removeprefix('torch.')}. {remedy}.")
