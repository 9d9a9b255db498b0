"""A fitted detector: it answers questions, checks answers, and says which to trust."""

import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from ..data.messages import as_messages
from ..errors import ForcedProbeError
from ..model.checkpoint import open_checkpoint
from ..model.in_memory import unwrapped
from ..model.lookup import recorded_model
from ..settings import HOW_TO_LOAD, Settings
from ..storage import atomic
from ..text.terminal import progress
from ..text.wording import warn_of
from .answering import Answerer, encoder_for, task_for
from .prompting import Asked
from .recording.recorder import OpenReading
from .recording.signature import glance, require_same
from .saved import Fitted, file_at
from .scoring.scorer import NO_GUARDS
from .scoring.threshold import require_share
from .streams import Stream
from .verdicts import AnswerVerdict, SentenceVerdict, answer_table, sentence_table
from .watching import Watch

Contexts = str | Iterable[str | None] | None


class Detector:
    """Made by `detect_errors` or `Detector.load`. It keeps its model loaded until `close`.

    It only reads that model, and every method is safe from several threads. A question is a text, or a list
    of chat messages, which are used as they are given.
    """

    def __init__(self, fitted: Fitted, source: Any, tokenizer: Any, settings: Settings) -> None:
        self.fitted, self._source, self._tokenizer = fitted, source, tokenizer
        self._settings = replace(settings, dtype=fitted.dtype, chat=fitted.template.chat)
        self._lock = threading.RLock()
        self._answerer: Answerer | None = None
        self._glance: list[Any] | None = None
        self._watched = weakref.WeakKeyDictionary[Any, list[Any]]()
        self.model_name, self.prompt = fitted.model.name, fitted.template.text + fitted.template.opening

    def __repr__(self) -> str:
        rule = f"familiar answers with p_right from {self.threshold:.2f}" if self.threshold else "nothing"
        return f"<Detector for {self.model_name!r} in {self.fitted.dtype}: trusts {rule}>"

    @property
    def threshold(self) -> float | None:
        """The lowest `p_right` that is trusted, or None if none is."""
        return self.fitted.scorer.threshold

    @property
    def max_error(self) -> float:
        """The share of trusted answers that may be wrong. `load` sets it anew."""
        return self.fitted.scorer.max_error

    @property
    def promise(self) -> str:
        """What a trusted answer is worth, or why none is trusted."""
        scorer = self.fitted.scorer
        if not scorer.coverage:
            return f"Trust no answer: {NO_GUARDS}"
        return scorer.held_out.promise(self.max_error, scorer.noun)

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        model: Any = None,
        tokenizer: Any = None,
        max_error: float | None = None,
        **options: Any,
    ) -> "Detector":
        """Open a detector, or the folder that holds one, and load its model.

        `model` and `tokenizer` give that model if it is loaded already, or has moved. Any other is refused.
        `max_error` sets the threshold anew. The `options` are `device`, `max_memory`, `batch_tokens` and
        `trust_remote_code`.
        """
        fitted = Fitted.read(path)
        if max_error is not None:
            require_share(max_error)
            fitted = replace(fitted, scorer=replace(fitted.scorer, max_error=max_error))
        source = recorded_model(fitted.model) if model is None else model
        detector = cls(fitted, source, tokenizer, Settings.from_keywords(options, among=HOW_TO_LOAD))
        detector._ready()
        if not fitted.scorer.coverage:
            warn_of([f"{detector.promise}."])
        return detector

    def ask(self, questions: Any, context: Contexts = None, *, by: str = "answer") -> pd.DataFrame:
        """Let the model answer, as it did in the fit. `context` has one passage for each question.

        The columns are prompt, answer, p_right, familiar, trusted and reason. A question that cannot be asked
        fails its own row, which gives the cause as its reason. The index of a Series is kept. `by` is as
        for `check`.
        """
        return _tabulating(questions, by)(self.verdicts(questions, None, context))

    def check(
        self, questions: Any, answers: str | Iterable[str], context: Contexts = None, *, by: str = "answer"
    ) -> pd.DataFrame:
        """As `ask`, for answers that were given elsewhere, such as by a server. Each takes one pass.

        With `by="sentence"` there is a row for each sentence: reply, start, end, text, p_right, familiar,
        trusted, reason, and doubt_start and doubt_end for its weakest words.
        """
        return _tabulating(questions, by)(
            self.verdicts(questions, "" if answers is None else answers, context)
        )

    def verdicts(
        self, questions: Any, answers: Iterable[str] | None = None, context: Contexts = None
    ) -> list[AnswerVerdict]:
        """As `check`, or `ask` if there are no `answers`, but as records that hold their sentences."""
        is_column, questions = isinstance(questions, pd.Series), _listed(questions, "question")
        are_turns = all(isinstance(turn, Mapping) and "role" in turn for turn in questions)
        if questions and are_turns and not is_column:
            questions = [questions]  # one conversation
        count, answerer = len(questions), self._ready()
        passages = _texts(context if is_list_like(context) else [context] * count, "context", count)
        given = [None] * count if answers is None else _texts(answers, "answer", count)
        prompts, tasks, found, cut_off = {}, {}, {}, 0
        for at, (question, passage, answer) in enumerate(zip(questions, passages, given, strict=True)):
            try:
                prompts[at] = (asked := _as_asked(question, passage)).text
                tasks[at] = task_for(answerer.encoder, asked, answer)
            except ForcedProbeError as error:
                found[at] = AnswerVerdict.unread(prompts.get(at, ""), answer or "", at, str(error))
        with progress(self.model_name, len(tasks), "question") as bar:
            for batch in answerer.batches(tasks):
                found |= {at: self.fitted.scorer.verdict(prompts[at], batch[at], at) for at in batch}
                cut_off += sum(answer.is_cut_off for answer in batch.values())
                bar.update(len(batch))
        if cut_off:
            most = self.fitted.template.most_tokens
            warning = f"{cut_off} of {count} answers were cut off at the fit's {most} tokens."
            warnings.warn(warning, stacklevel=3)
        return [found[at] for at in range(count)]

    def stream(self, question: Any, context: str | None = None) -> Stream:
        """Score one reply that arrives in pieces. A ForcedProbeError says why the question cannot be read."""
        asked, answerer = _as_asked(question, *_texts([context], "context", 1)), self._ready()
        encoded, read = answerer.encoder.asking(asked), OpenReading(answerer.recorder)
        return Stream(answerer.encoder, self.fitted.scorer, encoded, read, asked.text)

    def watch(self, model: Any, on_sentence: Callable[[SentenceVerdict], Any] | None = None) -> Watch:
        """A context in which `model.generate` is scored as it writes, with no change to its tokens.

        `model` is the detector's, in any precision. `on_sentence` gets each sentence's verdict as it ends.
        """
        ready = partial(self._ready_to_watch, network := unwrapped(model))
        ready()
        return Watch(network, ready, self.fitted.scorer, on_sentence)

    def close(self) -> None:
        """Free the model, once any call in progress has ended. The next question loads it again."""
        with self._lock:
            self._answerer = None

    def save(self, path: str | PathLike[str]) -> Path:
        """Write one safetensors file, as a whole or not at all. `path` may name its folder."""
        atomic.write_bytes(file := file_at(path), self.fitted.to_bytes())
        return file

    def _ready(self) -> Answerer:
        with self._lock:
            # A caller's model may have been trained or moved since.
            if not self._answerer or (self._glance and self._glance != glance(self._answerer.network)):
                self.close()
                checkpoint = open_checkpoint(self._source, self._settings, self._tokenizer)
                answerer = Answerer(checkpoint, encoder_for(checkpoint, self.fitted.template))
                require_same(self.fitted, answerer.network, answerer.encoder)
                warn_of(checkpoint.notes)
                self._answerer = answerer
                self._glance = None if checkpoint.model is None else glance(answerer.network)
            return self._answerer

    def _ready_to_watch(self, network: Any) -> Answerer:
        with self._lock:
            answerer = self._ready()
            if network is not answerer.network and self._watched.get(network) != (now := glance(network)):
                require_same(self.fitted, network, answerer.encoder, may_be_rounded=True)
                self._watched[network] = now
            return answerer


def _tabulating(questions: Any, by: str) -> Callable[[list[AnswerVerdict]], pd.DataFrame]:
    if by not in ("answer", "sentence"):
        raise ForcedProbeError(f"`by` is 'answer' or 'sentence', not {by!r}.")
    # pandas joins by label, so with other labels a verdict would land on another row of the user's table.
    index = questions.index if isinstance(questions, pd.Series) else None
    return partial(answer_table, index=index) if by == "answer" else sentence_table


def _as_asked(question: Any, passage: str) -> Asked:
    passage = passage if passage.strip() else ""
    if pd.isna(question) is True:
        return Asked("", passage)
    if isinstance(question, str):
        return Asked(question, passage)
    if not is_list_like(question) or isinstance(question, Mapping):
        raise ForcedProbeError(f"a question is a text or a conversation, not {question!r}")
    turns = as_messages(list(question))
    text = next((turn["content"] for turn in reversed(turns) if turn["role"] == "user"), "")
    return Asked(text, passage, turns)


def _listed(given: Any, kind: str) -> list[Any]:
    if isinstance(given, pd.DataFrame | Mapping):
        raise ForcedProbeError(f"Give the {kind}s as a list, or as one column of the table.")
    return list(given) if is_list_like(given) else [given]


def _texts(given: Any, kind: str, questions: int) -> list[Any]:
    """One for each question. A missing one is empty."""
    texts = ["" if pd.isna(text) is True else text for text in _listed(given, kind)]
    if len(texts) != questions:
        raise ForcedProbeError(f"Give one {kind} for each question, not {len(texts)} for {questions}.")
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise ForcedProbeError(f"{kind.capitalize()} {number} must be a text, not {text!r}.")
    return texts
