"""`Detector.watch`: verdicts on what a caller's own `generate` writes, as it writes it."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import wraps
from typing import Any
from unittest.mock import patch

import pandas as pd
from tokenizers.decoders import DecodeStream

from .answering import Answerer
from .encoding import Encoder
from .recording.following import Following, WrittenRow, cannot_follow
from .scoring.scorer import Scorer
from .streams import Stream
from .verdicts import SentenceVerdict, answer_table, sentence_table

_lock, _restore = threading.RLock(), ExitStack()
# By watched model: its open watches, and any `generate` of its own that ours stands in for.
_watched: dict[Any, tuple[list["Watch"], Any]] = {}


class Watch:
    """Follows each `generate` that the `with` block calls, or starts in a new thread with a `streamer`.

    `answers` and `sentences` are the tables that `check` gives. Replies are numbered from 0, across calls.
    """

    def __init__(
        self,
        network: Any,
        ready: Callable[[], Answerer],
        scorer: Scorer,
        on_sentence: Callable[[SentenceVerdict], Any] | None,
    ) -> None:
        self._network, self._ready, self._scorer, self._on_sentence = network, ready, scorer, on_sentence
        self._streams: list[Stream] = []
        self._calls, self._idle = 0, threading.Condition()

    @property
    def answers(self) -> pd.DataFrame:
        return answer_table([stream.verdict for stream in self._streams if stream.verdict])

    @property
    def sentences(self) -> pd.DataFrame:
        return sentence_table(self._streams)

    def _repr_html_(self) -> str:
        return "".join(stream.verdict._repr_html_() for stream in self._streams if stream.verdict)

    def __enter__(self) -> "Watch":
        self._thread, self._has_run = threading.current_thread(), False
        self._started: set[threading.Thread] = set()  # by the block
        self._hook = self._network.register_forward_pre_hook(self._note_a_pass)
        with _lock:
            if not _watched:
                _restore.enter_context(
                    patch.object(threading.Thread, "start", _noted(threading.Thread.start))
                )
            if self._network not in _watched:
                _watched[self._network] = [], vars(self._network).get("generate")
                self._network.generate = _followed(self._network, self._network.generate)
            _watched[self._network][0].append(self)
        return self

    def __exit__(self, failure: Any, *_: Any) -> None:
        with self._idle:  # a streamer ends just before its `generate` does
            self._idle.wait_for(lambda: not self._calls)
        self._hook.remove()
        with _lock:
            watches, own = _watched[self._network]
            watches.remove(self)
            if not watches:
                del _watched[self._network], self._network.generate
                if own:
                    self._network.generate = own
            if not _watched:
                _restore.close()
        if self._has_run and not self._streams and not failure:
            raise cannot_follow("the model was run without a call of `model.generate` inside the block")

    def _note_a_pass(self, *_: Any) -> None:
        self._has_run |= threading.current_thread() is self._thread and not self._calls

    def _follow(self, generate: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        answerer = self._ready()  # an adapter may have been switched since the block began
        encoder = answerer.encoder
        writing: dict[int, tuple[Stream, DecodeStream]] = {}

        def on_token(rows: Sequence[WrittenRow]) -> None:
            for place, row in enumerate(rows):
                if len(row.tokens) == 1 and place not in writing:
                    decoder = DecodeStream(skip_special_tokens=encoder.is_plain(row.tokens))
                    writing[place] = self._open(row, encoder), decoder
                stream, decoder = writing[place]
                if row.is_over and not stream.verdict:
                    finish(row, stream)
                elif not row.is_over and encoder.template.replies:
                    piece = decoder.step(encoder.tokenizer.backend_tokenizer, row.tokens[-1])
                    self._announce(stream.add(piece or ""))

        def finish(row: WrittenRow, stream: Stream) -> None:
            is_marker = row.is_over and row.tokens[-1] in encoder.special_ids
            self._announce(stream.finish(encoder.text_of(row.tokens[: len(row.tokens) - is_marker])))

        following = Following(self._network, answerer.recorder, on_token)
        with self._idle:
            self._calls += 1
        try:
            result = following.generate(generate, args, kwargs)
            for row, (stream, _) in zip(following.rows, writing.values(), strict=True):
                if not stream.verdict:
                    finish(row, stream)
            return result
        finally:
            with self._idle:
                self._calls -= 1
                self._idle.notify_all()

    def _open(self, row: WrittenRow, encoder: Encoder) -> Stream:
        with self._idle:
            asked = encoder.of_prompt(row.prompt)
            stream = Stream(encoder, self._scorer, asked, row, asked.question, len(self._streams))
            self._streams.append(stream)
            return stream

    def _announce(self, sentences: Sequence[SentenceVerdict]) -> None:
        if self._on_sentence:
            for sentence in sentences:
                self._on_sentence(sentence)


def _noted(start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    """Python does not say who started a thread, and another user's thread is not the block's to read."""

    def noted(thread: threading.Thread) -> None:
        with _lock:
            for watch in (watch for watches, _ in _watched.values() for watch in watches):
                if watch._thread is threading.current_thread():
                    watch._started.add(thread)
        start(thread)

    return noted


def _followed(network: Any, generate: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(generate)
    def followed(*args: Any, **kwargs: Any) -> Any:
        thread, streamer = threading.current_thread(), kwargs.get("streamer")
        with _lock:
            watches = _watched.get(network, ([], None))[0]
            own = [watch for watch in watches if watch._thread is thread]
            own = own or [watch for watch in watches if streamer and thread in watch._started]
            for watch in watches:  # a pool's thread goes on to other users' calls
                watch._started.discard(thread)
        try:
            if len(own) > 1:
                raise cannot_follow("several watches of this model are open in one thread")
            return own[0]._follow(generate, args, kwargs) if own else generate(*args, **kwargs)
        except BaseException:
            if own and streamer:  # or its reader would wait for ever
                streamer.end()
            raise

    return followed
