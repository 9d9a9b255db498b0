"""A fitted detector: it answers questions, checks answers, and says which to trust."""

import threading
import warnings
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..data.messages import as_messages
from ..errors import ForcedProbeError
from ..model.lookup import recorded_model
from ..settings import Settings
from ..storage import atomic
from ..text.terminal import progress
from .prompting import Asked
from .saved import Fitted, file_at
from .scoring.scorer import NO_GUARDS
from .scoring.threshold import require_share
from .streams import Stream
from .verdicts import SentenceVerdict, Verdict, answer_table, sentence_table

if TYPE_CHECKING:
    from .answering import Answerer
    from .recording.signature import Glance
    from .watching import Watch

Contexts = str | Iterable[str | None] | None


class Detector:
    """Made by `detect_errors` or `Detector.load`. It keeps its model loaded until `close`.

    It only reads that model, and every method is safe from several threads. A question is a text, or a list
    of chat messages, which are used as they are given.

    Attributes:
        threshold: The lowest `p_right` that is trusted, or None if none is.
        max_error: The share of trusted answers that may be wrong.
    """

    def __init__(self, fitted: Fitted, source: Any, tokenizer: Any, settings: Settings) -> None:
        self.fitted, self._source, self._tokenizer = fitted, source, tokenizer
        self._settings = replace(settings, dtype=fitted.dtype, chat=fitted.template.chat)
        self._lock = threading.RLock()
        self._answerer: Answerer | None = None
        self._glance: Glance | None = None
        self._watched: weakref.WeakKeyDictionary[Any, Glance] = weakref.WeakKeyDictionary()
        self.model_name, self.max_error = fitted.model.name, fitted.scorer.max_error
        self.prompt, self.threshold = fitted.template.text + fitted.template.opening, fitted.scorer.threshold

    def __repr__(self) -> str:
        rule = (
            "nothing"
            if self.threshold is None
            else f"familiar answers with p_right from {self.threshold:.2f}"
        )
        return f"<Detector for {self.model_name!r} in {self.fitted.dtype}: trusts {rule}>"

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
        device: str = "auto",
        max_memory: str | int | None = None,
        batch_tokens: int | None = None,
        trust_remote_code: bool = False,
    ) -> "Detector":
        """Open a detector, or the folder that holds one, and load its model.

        `model` and `tokenizer` give that model if it is loaded already, or has moved. Any other is refused.
        `max_error` sets the threshold anew.
        """
        fitted = Fitted.read(path)
        if max_error is not None:
            require_share(max_error)
            fitted = replace(fitted, scorer=replace(fitted.scorer, max_error=max_error))
        settings = Settings.from_keywords(
            device=device,
            max_memory=max_memory,
            batch_tokens=batch_tokens,
            trust_remote_code=trust_remote_code,
        )
        detector = cls(
            fitted, recorded_model(asdict(fitted.model)) if model is None else model, tokenizer, settings
        )
        detector._ready()
        if not fitted.scorer.coverage:
            warnings.warn(f"{detector.promise}.", stacklevel=2)
        return detector

    def ask(self, questions: Any, context: Contexts = None, *, by: str = "answer") -> pd.DataFrame:
        """Let the model answer, as it did in the fit. `context` has one passage for each question.

        The columns are prompt, answer, p_right, familiar, trusted and reason. A question that cannot be asked
        fails its own row, which gives the cause as its reason. `by` is as for `check`.
        """
        return _table(by)(self.verdicts(questions, None, context))

    def check(
        self, questions: Any, answers: str | Iterable[str], context: Contexts = None, *, by: str = "answer"
    ) -> pd.DataFrame:
        """As `ask`, for answers that were given elsewhere, such as by a server. Each takes one pass.

        With `by="sentence"` there is a row for each sentence: reply, start, end, text, p_right, familiar,
        trusted, reason, and doubt_start and doubt_end for its weakest words.
        """
        return _table(by)(
            self.verdicts(
                questions,
                [answers] if answers is None or isinstance(answers, str | float) else answers,
                context,
            )
        )

    def verdicts(
        self, questions: Any, answers: Iterable[str] | None = None, context: Contexts = None
    ) -> list[Verdict]:
        """As `check`, or `ask` if there are no `answers`, but as records that hold their sentences."""
        from .answering import task_for

        asked = _as_asked(questions, context)
        given = [None] * len(asked) if answers is None else _one_each(answers, "answer", len(asked))
        answerer, scorer, tasks, found, cut_off = self._ready(), self.fitted.scorer, {}, {}, 0
        for number, (question, answer) in enumerate(zip(asked, given, strict=True)):
            try:
                tasks[number] = task_for(answerer.encoder, question, answer)
            except ForcedProbeError as error:
                found[number] = Verdict.unread(question.text, answer or "", number, str(error))
        with progress(self.model_name, len(tasks), "question") as bar:
            for batch in answerer.batches(tasks):
                for number, own in batch.items():
                    found[number] = scorer.verdict(own.features, asked[number].text, own.text, number)
                    cut_off += own.is_cut_off
                bar.update(len(batch))
        if cut_off:
            most = self.fitted.template.most_tokens
            warnings.warn(
                f"{cut_off} of {len(asked)} answers were cut off at the fit's {most} tokens.", stacklevel=3
            )
        return [found[number] for number in range(len(asked))]

    def stream(self, question: Any, context: str | None = None) -> Stream:
        """Score one reply that arrives in pieces. A ForcedProbeError says why the question cannot be read."""
        from .recording.recorder import OpenReading

        (asked,), answerer = _as_asked([question], context), self._ready()
        encoded, read = answerer.encoder.asking(asked), OpenReading(answerer.recorder)
        return Stream(answerer.encoder, self.fitted.scorer, encoded, read, asked.text)

    def watch(self, model: Any, on_sentence: Callable[[SentenceVerdict], Any] | None = None) -> "Watch":
        """A context in which `model.generate` is scored as it writes, with no change to its tokens.

        `model` is the detector's, in any precision. `on_sentence` gets each sentence's verdict as it ends.
        """
        from ..model.in_memory import unwrapped
        from .recording.signature import Glance
        from .watching import Watch

        network = unwrapped(model)

        def ready() -> "Answerer":
            with self._lock:
                answerer, glance = self._ready(), self._watched.get(network)
                if network is not answerer.network and (not glance or glance.shows_a_change(network)):
                    self._require_same(network, answerer, may_be_rounded=True)
                    self._watched[network] = Glance(network)
            return answerer

        ready()
        return Watch(network, ready, self.fitted.scorer, on_sentence)

    def close(self) -> None:
        """Free the model, once any call in progress has ended. The next question loads it again."""
        with self._lock:
            self._answerer = self._glance = None

    def save(self, path: str | PathLike[str]) -> Path:
        """Write one safetensors file, as a whole or not at all. `path` may name its folder."""
        atomic.write_bytes(file := file_at(path), self.fitted.to_bytes())
        return file

    def _ready(self) -> "Answerer":
        from ..model.checkpoint import open_checkpoint
        from .answering import Answerer, encoder_for
        from .recording.signature import Glance

        with self._lock:
            # A caller's model may have been trained or moved since.
            if self._answerer is None or (
                self._glance and self._glance.shows_a_change(self._answerer.network)
            ):
                self.close()
                checkpoint = open_checkpoint(self._source, self._settings, self._tokenizer)
                answerer = Answerer(checkpoint, encoder_for(checkpoint, self.fitted.template))
                self._require_same(answerer.network, answerer)
                for note in checkpoint.notes:
                    warnings.warn(note, stacklevel=4)
                self._answerer = answerer
                self._glance = None if checkpoint.model is None else Glance(answerer.network)
            return self._answerer

    def _require_same(self, network: Any, answerer: "Answerer", may_be_rounded: bool = False) -> None:
        from .recording.signature import difference_from

        is_quantized = bool(getattr(network.config, "quantization_config", None))
        if is_quantized != bool(self.fitted.model.quantization):
            difference: str | None = "it is stored in another precision"
        else:
            difference = difference_from(
                self.fitted.signature, network, answerer.encoder, is_quantized, may_be_rounded
            )
        if difference:
            raise ForcedProbeError(
                f"This detector was fitted to {self.model_name}, and this is another model, or has changed: "
                f"{difference}. Fit a detector to it with `detect`."
            )


def _table(by: str) -> Callable[[list[Verdict]], pd.DataFrame]:
    if by not in ("answer", "sentence"):
        raise ForcedProbeError(f"`by` is 'answer' or 'sentence', not {by!r}.")
    if by == "answer":
        return answer_table
    return lambda verdicts: sentence_table(
        [sentence for verdict in verdicts for sentence in verdict.sentences]
    )


def _as_asked(questions: Any, context: Contexts) -> list[Asked]:
    if isinstance(questions, pd.DataFrame | Mapping):
        raise ForcedProbeError(
            "Give the questions as a list of texts or conversations, or as one column of the table."
        )
    questions = [questions] if isinstance(questions, str) else list(questions)
    if questions and all(isinstance(turn, Mapping) for turn in questions):
        questions = [questions]  # one conversation
    if context is None or isinstance(context, str | float):
        context = [context] * len(questions)
    passages = _one_each(
        ["" if pd.isna(each) is True else each for each in context], "context", len(questions)
    )
    asked = []
    for number, (question, passage) in enumerate(zip(questions, passages, strict=True), 1):
        if isinstance(question, str):
            asked.append(Asked(question, passage))
        elif isinstance(question, Collection):
            turns = as_messages(list(question))
            text = next((turn["content"] for turn in reversed(turns) if turn["role"] == "user"), "")
            asked.append(Asked(text, passage, turns))
        else:
            raise ForcedProbeError(f"Question {number} must be a text, not {question!r}.")
    return asked


def _one_each(given: Iterable[Any], kind: str, questions: int) -> list[Any]:
    if isinstance(given, pd.DataFrame | Mapping):
        raise ForcedProbeError(f"Give the {kind}s as a list of texts, or as one column of the table.")
    if len(texts := list(given)) != questions:
        raise ForcedProbeError(f"Give one {kind} for each question, not {len(texts)} for {questions}.")
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise ForcedProbeError(f"{kind.capitalize()} {number} must be a text, not {text!r}.")
    return texts
