"""The scorecard of a model while a transformers Trainer trains it."""

import inspect
import json
import random
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers.trainer_callback import CallbackHandler, TrainerCallback

from .data.query import HABIT, NEUTRAL, Query, hash_queries
from .data.readers import load_queries
from .data.sources import EVERYDAY
from .errors import ForcedProbeError, first_line
from .measuring.pipeline import measure_with
from .model.checkpoint import original_tokenizer
from .model.in_memory import require_whole, unwrapped
from .report.training import write_report
from .scorecard.card import Scorecard
from .settings import Settings
from .storage.training import SCORES, History
from .text.notebook import notebook_html

_NAME = "forcedprobe"  # starts each logged name, and is our key in the Trainer's saved state
_ONE_GROUP_IN = 4  # of bundled:everyday, in the default sample


class ScorecardCallback(TrainerCallback):
    """Logs `knows`, `notices`, `truth` and the facts lost: at the start, `every` few steps, and at the end.

    `queries` defaults to a quarter of bundled:everyday, and `tokenizer` to the Trainer's. The other arguments
    are those of `measure`. The training itself is exactly as it would be without the callback.
    """

    def __init__(
        self,
        every: int = 100,
        *,
        queries: Any = None,
        tokenizer: Any = None,
        columns: Mapping[str, str] | None = None,
        twin: bool = False,
        **options: Any,
    ) -> None:
        if isinstance(every, bool) or not isinstance(every, int) or every < 1:
            raise ForcedProbeError(f"`every` is a whole number of steps, at least 1, not {every!r}.")
        self.every, self.tokenizer = every, tokenizer
        self.queries = (
            default_sample() if queries is None else load_queries(queries, columns=columns, twin=twin)
        )
        self.card: Scorecard | None = None  # the latest
        self._settings = Settings.from_keywords(options | {"scorecard": True})
        self._history = History()
        self._waiting_logs: dict[str, float] = {}

    @classmethod
    def from_checkpoint(cls, folder: str | PathLike[str]) -> "ScorecardCallback":
        """The history in a Trainer's checkpoint, to read or to report on. It needs no model."""
        file, callback = Path(folder).expanduser() / "trainer_state.json", cls()
        try:
            saved = json.loads(file.read_bytes())["stateful_callbacks"][_NAME]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ForcedProbeError(
                f"Found no scores in {file}. Name a checkpoint of a Trainer that had a ScorecardCallback."
            ) from error
        callback._history = History.from_json(saved)
        return callback

    @property
    def history(self) -> pd.DataFrame:
        """A row for each step and score: step, score, observed, low, high, facts_lost and facts_gained."""
        return self._history.table

    @property
    def lost(self) -> pd.DataFrame:
        """The facts that the model got right at the start, and wrong when last scored, each with its step."""
        return self._history.lost_table

    def report(self, out: str | PathLike[str]) -> Path:
        """Write a page of the scores against the steps into the folder `out`, and give its path."""
        return write_report(self._history, Path(out).expanduser())

    def _repr_html_(self) -> str:
        return notebook_html(self._history.headline, self.history)

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        # In every process, or the others would wait for the one that refused.
        model = unwrapped(given["model"])
        require_whole(model)
        processor = given.get("processing_class")
        self.tokenizer = (
            self.tokenizer or getattr(processor, "tokenizer", processor) or original_tokenizer(model.config)
        )
        if self.tokenizer is None:
            raise ForcedProbeError(
                "ScorecardCallback needs the model's tokenizer. Pass it as tokenizer=, or to the Trainer as "
                "processing_class=."
            )
        self._handler = _calling_handler()
        if sum(isinstance(callback, ScorecardCallback) for callback in self._handler.callbacks) > 1:
            raise ForcedProbeError(
                "A Trainer takes one ScorecardCallback, since two would log the same names."
            )
        if not state.is_world_process_zero:
            return
        measured_with = {"queries": hash_queries(self.queries)} | self._settings.method
        saved = state.stateful_callbacks.get(_NAME)
        self._history, self._waiting_logs = History.from_json(saved) if saved else History(), {}
        if self._history.measured_with == measured_with:
            return
        self._history = History(measured_with)
        if state.global_step:
            self._warn(
                "The checkpoint has no scores for these queries and settings, so facts lost are counted from "
                f"step {state.global_step}."
            )
        # Logged at the first step, since other callbacks may not have started yet.
        self._waiting_logs = self._score(state)

    def on_step_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._waiting_logs:
            logs, self._waiting_logs = self._waiting_logs, {}
            self._log(logs, args, state, control)

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if state.global_step % self.every == 0 or control.should_training_stop:
            self._score_and_log(args, state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        # As after early stopping. By the end of training, the best checkpoint may have replaced the weights.
        if control.should_training_stop:
            self._score_and_log(args, state, control)

    def _score_and_log(self, args: Any, state: Any, control: Any) -> None:
        if not state.is_world_process_zero or state.global_step == self._history.last_step:
            return
        try:
            logs = self._score(state)
        except ForcedProbeError as error:  # a lost score is no reason to lose the training
            self._warn(f"Step {state.global_step} has no scores: {first_line(error)}")
            self._history.unscored.append(state.global_step)
            state.stateful_callbacks[_NAME] = self._history.as_json()
        else:
            self._log(logs, args, state, control)

    def _score(self, state: Any) -> dict[str, float]:
        with _keeping_random_streams(), _as_evaluated(self._handler.optimizer):
            run = measure_with(
                self._handler.model,
                self.queries,
                self._settings,
                self.tokenizer,
                defer_probes=True,
                with_uses=False,
            )
        self.card = card = Scorecard.of(run)
        assert card is not None
        if card["knows"].reason:
            raise ForcedProbeError(f"These queries cannot be scored. {card['knows'].reason}")
        scores = [card[name] for name in SCORES if not card[name].reason]
        undecided = [f"`{name}` is not logged. {card[name].reason}" for name in SCORES if card[name].reason]
        for warning in (*run.info["warnings"], *undecided):
            self._warn(warning)
        facts = card.queries[card.queries["kind"] == "fact"].set_index("id")
        intervals = {score.name: [score.observed, score.low, score.high] for score in scores}
        entry = self._history.add(state.global_step, facts, intervals)
        self._history.model = self._history.model or run.label
        # Each checkpoint then holds the history up to its own step.
        state.stateful_callbacks[_NAME] = self._history.as_json()
        figures = {score.name: score.observed for score in scores}
        figures |= {name: entry[name] for name in ("facts_lost", "facts_gained")}
        return {f"{_NAME}/{name}": figure for name, figure in figures.items()}

    def _log(self, logs: dict[str, float], args: Any, state: Any, control: Any) -> None:
        """As `Trainer.log` does, which would also cancel this step's own log, and so change the next loss."""
        logs = logs | {"epoch": state.epoch or 0}
        state.log_history.append(logs | {"step": state.global_step})
        self._handler.call_event("on_log", args, state, control, logs=logs)

    def _warn(self, warning: str) -> None:
        if warning not in self._history.warnings:
            self._history.warnings.append(warning)
            warnings.warn(warning, stacklevel=2)


def default_sample() -> list[Query]:
    """Whole groups of twins and their negations, evenly from each relation of bundled:everyday."""
    queries = [query for query in load_queries(EVERYDAY) if query.category not in (NEUTRAL, HABIT)]
    groups = set(sorted({query.group for query in queries})[::_ONE_GROUP_IN])
    return [query for query in queries if query.group in groups]


def _calling_handler() -> Any:
    """The Trainer's list of callbacks, its loggers among them. transformers hands a callback no way to it."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), CallbackHandler):
        frame = frame.f_back
    if frame is None:
        raise ForcedProbeError("ScorecardCallback works only among the callbacks of a transformers Trainer.")
    return frame.f_locals["self"]


@contextmanager
def _keeping_random_streams() -> Iterator[None]:
    """A model or its hooks may draw numbers even in evaluation, which would shift dropout and shuffling."""
    python, numpy = random.getstate(), np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def _as_evaluated(optimizer: Any) -> Iterator[None]:
    """A schedule-free optimizer trains at other weights than those that are evaluated and saved."""
    optimizer = getattr(optimizer, "optimizer", optimizer)  # inside accelerate's
    groups = getattr(optimizer, "param_groups", [])
    if not (getattr(optimizer, "train_mode", False) or any(group.get("train_mode") for group in groups)):
        yield
        return
    # The way back rounds them, which would change the training.
    trained = {weight: weight.detach().to("cpu", copy=True) for group in groups for weight in group["params"]}
    optimizer.eval()
    try:
        yield
    finally:
        optimizer.train()
        for weight, values in trained.items():
            weight.data.copy_(values)
