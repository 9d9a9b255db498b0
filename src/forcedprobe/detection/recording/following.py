"""Following one call of a caller's own `generate`, by hooks that change nothing."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import StoppingCriteria, StoppingCriteriaList

from ...data.tokens import Ids
from ...errors import ForcedProbeError
from ..trace import Exchange, Trace
from .recorder import OpenReading, Recorder
from .rows import cache_name
from .taps import Draft, Seen, Taps, figures_after, own_thread, question_run, token_figures

# Options of `generate`, each with the values that are harmless, and why no other can be followed.
_UNFOLLOWED = {
    "num_beams": ((None, 1), "beam search reorders its rows"),
    "assistant_model": ((None,), "assisted decoding takes tokens back"),
    "prompt_lookup_num_tokens": ((None,), "assisted decoding takes tokens back"),
    "assistant_early_exit": ((None,), "assisted decoding takes tokens back"),
    "penalty_alpha": ((None, 0), "contrastive search tries several tokens"),
    "guidance_scale": ((None, 1), "guidance runs a second prompt"),
    "dola_layers": ((None,), "DoLa has its own loop"),
    "custom_generate": ((None,), "it has its own loop"),
    "cache_implementation": (
        (None, "dynamic", "offloaded"),
        "that cache compiles the model or hides padding",
    ),
    "inputs_embeds": ((None,), "the prompt's tokens are unknown"),
    "pixel_values": ((None,), "the detector reads text alone"),
}


def cannot_follow(cause: str) -> ForcedProbeError:
    return ForcedProbeError(f"`watch` cannot follow this generation: {cause}. Use `check` on its replies.")


class WrittenRow:
    """One sequence of the batch. Called with an exchange, it gives the trace."""

    def __init__(self, prompt: Ids, final: Tensor, recorder: Recorder) -> None:
        self.draft, self.is_over = Draft(prompt, np.empty(0), ()), False
        self._final, self._replica, self._own_reading = final, recorder.replica, OpenReading(recorder)

    def __call__(self, exchange: Exchange) -> Trace:
        start = len(exchange.prompt) - len(self._final)  # past 0 if the caller brought a cache
        if start >= exchange.question.start or not self.draft.covers(exchange):
            return self._own_reading(exchange)
        if not len(self.draft.question):
            (self.draft.question,) = figures_after(
                self._replica, [question_run(exchange, self._final, start)]
            )
        return self.draft.trace(exchange)


class Following(StoppingCriteria):
    """A criterion is told each token as it is chosen. This one stops nothing."""

    def __init__(self, network: Any, recorder: Recorder, on_token: Callable[[WrittenRow], None]) -> None:
        self._network, self._recorder, self._on_token = network, recorder, on_token
        self._rows: list[WrittenRow] = []
        self._passes: list[Seen] = []
        self._endings: set[int] = set()

    def generate(self, generate: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if len(args) > 2:
            raise cannot_follow("it has options that are not given by name")
        configs = [*args[1:], kwargs.get("generation_config"), self._network.generation_config]

        def option(name: str) -> Any:
            values = (getattr(config, name, None) for config in configs)
            return kwargs.get(name, next((each for each in values if each is not None), None))

        for name, (harmless, cause) in _UNFOLLOWED.items():
            if isinstance(option(name), Tensor) or option(name) not in harmless:
                raise cannot_follow(f"it sets {name}, and {cause}")
        if self._network._compiled_call_impl or hasattr(self._network.forward, "_torchdynamo_orig_callable"):
            raise cannot_follow("the model is compiled, which can drop hooks")
        training = [vars(part) for part in self._network.modules() if part.training]
        rates = (own.get("p") or own.get("attention_dropout") for own in training)
        if any(isinstance(rate, float) and rate for rate in rates):
            raise cannot_follow("the model is in training mode, with dropout: call model.eval()")
        if (endings := option("eos_token_id")) is not None:
            self._endings = set(torch.as_tensor(endings).flatten().tolist())

        def after_pass(_: Any, inputs: Any, output: Any) -> None:
            self._inputs, self._output = inputs, output

        criteria = StoppingCriteriaList([*(kwargs.get("stopping_criteria") or ()), self])
        with (
            Taps(self._network).attached() as self._passes,
            self._network.register_forward_hook(own_thread(after_pass), with_kwargs=True),
        ):
            result = generate(*args, **{**kwargs, "stopping_criteria": criteria})
            self._feed_last_tokens()
        return result

    def __call__(self, input_ids: Tensor, scores: Any, **_: Any) -> Tensor:
        if not self._passes or (self._rows and len(self._passes) > 1):
            raise cannot_follow("it does not run the model once for each token")
        if not self._rows:
            self._start(input_ids[:, :-1])
        self._take_states()
        # The model's own logits: `scores` have been through temperature and top-k.
        self._last = input_ids[:, -1]
        figures = token_figures(self._output.logits[:, -1], self._last)
        for row, token, own in zip(self._rows, self._last.tolist(), figures, strict=True):
            if not row.is_over:
                row.draft.add([token], [own])
                row.is_over = token in self._endings
                self._on_token(row)
        return torch.zeros(len(input_ids), dtype=torch.bool, device=input_ids.device)

    def _start(self, prompts: Tensor) -> None:
        mask = self._inputs.get("attention_mask")
        mask = torch.ones_like(prompts) if mask is None else mask
        if not isinstance(mask, Tensor) or mask.shape != prompts.shape:
            raise cannot_follow("its attention mask does not show the whole prompt's tokens")
        if (mask[:, 1:] < mask[:, :-1]).any():
            raise cannot_follow("its prompts are padded on the right, which corrupts them: pad on the left")
        finals = torch.cat([seen.final for seen in self._passes], dim=1)
        for ids, final, length in zip(prompts.tolist(), finals, mask.sum(dim=1).tolist(), strict=True):
            self._rows.append(WrittenRow(tuple(ids[-length:]), final[-length:], self._recorder))

    def _take_states(self) -> None:
        states = self._passes[-1].states[:, -1:].clone()
        nothing = states.new_empty((1, 0, states.shape[-1]))
        self._passes.clear()
        for row, own in zip(self._rows, states, strict=True):
            if len(row.draft.steps) == len(row.draft.tokens):
                row.draft.steps += (Seen(own, nothing, nothing),)

    def _feed_last_tokens(self) -> None:
        """A token's state comes from feeding it, which `generate` never does for the last."""
        name = cache_name(self._network)
        if all(row.is_over for row in self._rows) or self._output.get(name) is None:
            return
        inputs = {name: copy.deepcopy(self._output[name]), "use_cache": True}  # the caller may reuse theirs
        if (mask := self._inputs.get("attention_mask")) is not None:
            inputs["attention_mask"] = torch.nn.functional.pad(mask, (0, 1), value=1)
        if (positions := self._inputs.get("position_ids")) is not None:
            inputs["position_ids"] = positions[..., -1:] + 1
        self._passes.clear()
        with torch.no_grad():
            self._network(input_ids=self._last[:, None], **inputs)
        self._take_states()
