"""The one object that runs a model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import torch

from ..errors import ForcedProbeError, first_line
from ..text.terminal import progress
from . import selfcheck
from .architecture import is_streamed
from .arithmetic import fast_products
from .batching import Budget, Bundle, bundles_of, into_batches, into_rows, paths_of
from .checkpoint import Checkpoint
from .isolation import LOCK
from .lens import Lens
from .loading import loaded
from .passes import read_layouts
from .placement import naming_lack_of_memory
from .prefix_tree import Tree
from .pretrained import quiet
from .runner import Runner
from .sites import Job, Request, Values

_METHODS = ("packed", "padded", "separate")  # the fastest first
# A CPU wants activations that fit in its cache, and a GPU or a streamed model wants few passes.
_CPU_TOKENS, _OTHER_TOKENS = 1536, 8192
_Found = dict[int, Values]  # by the number of the request


class Model:
    """A loaded model. Get one from `load_model`. Torch's global switches last for one call."""

    def __init__(self, network: Any, checkpoint: Checkpoint, dtype: torch.dtype | None = None) -> None:
        self.network, self.checkpoint, self.tokenizer = network, checkpoint, checkpoint.tokenizer
        self.settings = settings = checkpoint.settings
        cast_to = dtype or checkpoint.compute_dtype
        self.runner = Runner(network, cast_to)
        self.device, self.layers = self.runner.device, len(self.runner.blocks)
        self.width = self.runner.config.hidden_size
        self.precision = self.runner.dtype_name
        if checkpoint.quantization:
            self.precision = f"{checkpoint.quantization}, computing in {self.precision}"
        self.is_narrow = cast_to in (torch.float16, torch.bfloat16)
        self.is_streamed = is_streamed(self.runner.blocks)
        is_small = self.device.type == "cpu" and not self.is_streamed
        self.budget = Budget(settings.batch_tokens or (_CPU_TOKENS if is_small else _OTHER_TOKENS))
        self.tolerance = selfcheck.TOLERANCES[cast_to or torch.bfloat16]
        self.check = selfcheck.SelfCheck()
        self._float32_check = selfcheck.SelfCheck()
        self._witness: selfcheck.Witness | None = None

    def read(self, requests: Sequence[Request]) -> list[Values]:
        """Every request's values, all held at once."""
        found: _Found = {}
        self._serve(requests, found.update)
        return [found[number] for number in range(len(requests))]

    def run(self, *jobs: Job, label: str | None = None) -> None:
        """Serve all the jobs in the same passes, by the fastest method that passes the self-check."""
        spans = list(pairwise([0, *accumulate(len(job.requests) for job in jobs)]))

        def share_out(found: _Found) -> None:
            for job, (first, end) in zip(jobs, spans, strict=True):
                if numbers := sorted(number for number in found if first <= number < end):
                    job.keep([number - first for number in numbers], [found[number] for number in numbers])

        self._serve([request for job in jobs for request in job.requests], share_out, label)

    @cached_property
    def lens(self) -> Lens:
        """Checked against the model's own logits, so something must have been read first."""
        assert self._witness is not None
        lens, self.check.lens_error = selfcheck.checked_lens(self.runner, self._witness, self.tolerance)
        return lens

    def in_float32(self) -> "Model":
        """The same weights. A method that fails there is ruled out here, where rounding could hide it."""
        wide = Model(self.network, self.checkpoint, torch.float32)
        wide.check.rejected, self._float32_check = self.check.rejected, wide.check
        return wide

    def methods(self, longest: int) -> list[str]:
        """Those still open for sequences of up to `longest` tokens, the fastest first."""
        if self.settings.paper_literal:
            return ["separate"]
        self.check.rejected.update(selfcheck.ruled_out(self.runner, longest))
        return [method for method in _METHODS if method not in self.check.rejected]

    def _serve(
        self, requests: Sequence[Request], keep: Callable[[_Found], None], label: str | None = None
    ) -> None:
        if not requests:
            return
        tree = Tree(requests)
        bundles = bundles_of(tree)
        if self.is_narrow and not self._float32_check.method:
            self.in_float32().read([requests[number] for number in paths_of(selfcheck.sample_of(bundles))])
        with (
            self.runner.exact(),
            progress(label or self.checkpoint.location.name, len(bundles), "query") as bar,
        ):
            for batch, found in self._checked_batches(tree, bundles):
                try:
                    selfcheck.require_sound(self.runner, found, requests)
                except ForcedProbeError:
                    # One query's NaN spreads along its row, so name it from rows of their own.
                    if self.check.method == "packed":
                        selfcheck.require_sound(self.runner, self._read(tree, "padded", batch), requests)
                    raise
                keep(found)
                bar.update(len(batch))

    def _checked_batches(
        self, tree: Tree, bundles: Sequence[Bundle]
    ) -> Iterator[tuple[Sequence[Bundle], _Found]]:
        """A method is tried on the first batch, which holds the longest sequences."""
        for method in self.methods(max(bundle.length for bundle in bundles)):
            plan = partial(into_batches, packed=method == "packed")
            batches = self.budget.batches(bundles, plan, partial(self._read, tree, method))
            try:
                batch, found = next(batches)
            except selfcheck.REFUSALS as error:
                if method == "separate":
                    raise
                self.check.rejected[method] = first_line(error)
                continue
            sample = selfcheck.sample_of(batch)
            # Each further pass would read all of a streamed model's weights again.
            plainer = "padded" if self.is_streamed and method == "packed" else "unpadded"
            layouts = tree.plain(paths_of(sample), plainer)
            reference, self._witness = selfcheck.plain_reading(self.runner, layouts, tree.requests)
            if method != "separate":
                if (gap := selfcheck.disagreement(found, reference, tree.requests)) > self.tolerance:
                    self.check.rejected[method] = f"differs from separate passes by {gap:.2g}"
                    continue
                self.check.method_error = gap
            self.check.method, self.check.queries = method, [bundle.name for bundle in sample]
            yield batch, found
            del found  # its values may be large
            yield from batches
            return

    def _read(self, tree: Tree, method: str, batch: Sequence[Bundle]) -> _Found:
        paths = paths_of(batch)
        if method == "separate":  # the reference, so it keeps torch's own kernels
            return read_layouts(self.runner, tree.plain(paths, method), tree.requests)
        layouts = [tree.packed(into_rows(batch))] if method == "packed" else tree.plain(paths, method)
        with fast_products(self.device):
            return read_layouts(self.runner, layouts, tree.requests)


@contextmanager
def load_model(checkpoint: Checkpoint) -> Iterator[Model]:
    """Place the weights. On the way out they are freed, or left as found if they are the caller's.

    Until then, any other thread that opens, loads or measures a model waits.
    """
    with LOCK, naming_lack_of_memory(), loaded(checkpoint) as network:
        with quiet():
            selfcheck.require_measurable(network, checkpoint.location.name, len(checkpoint.tokenizer))
        model = Model(network, checkpoint)
        try:
            yield model
        finally:  # the model outlives its weights, for the run's record
            model.runner.precision.scratch.clear()
