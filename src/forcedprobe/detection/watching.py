"""`Detector.watch`: verdicts on what a caller's own `generate` writes, as it writes it."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import pandas as pd
from tokenizers.decoders import DecodeStream

from ..text.wording import warn_of
from .answering import Answerer
from .encoding import Encoder
from .owning import owning
from .recording.following import Following, WrittenRow, cannot_follow
from .recording.taps import own_thread
from .scoring.scorer import Scorer
from .streams import Stream
from .verdicts import SentenceVerdict, answer_table, sentence_table


class Watch:
    """Follows each `generate` that the `with` block calls, or hands to a thread or pool with a `streamer`.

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
        ended = {number: stream.verdict for number, stream in enumerate(self._streams) if stream.verdict}
        return answer_table(ended.values(), list(ended))

    @property
    def sentences(self) -> pd.DataFrame:
        return sentence_table(self._streams)

    def _repr_html_(self) -> str:
        return "".join(stream.verdict._repr_html_() for stream in self._streams if stream.verdict)

    def __enter__(self) -> "Watch":
        self._has_run, self._undo = False, ExitStack()
        self._undo.enter_context(self._network.register_forward_pre_hook(own_thread(self._note_a_pass)))
        self._undo.enter_context(owning(self._network, self._follow))
        return self

    def __exit__(self, failure: Any, *_: Any) -> None:
        with self._undo, self._idle:  # a streamer ends just before its `generate` does
            self._idle.wait_for(lambda: not self._calls)
        if not (self._streams or failure):
            if self._has_run:
                raise cannot_follow("the model was run without a call of `model.generate` inside the block")
            warn_of(
                ["`watch` saw no reply. In another thread, `generate` needs a streamer that the block reads."]
            )

    def _note_a_pass(self, *_: Any) -> None:
        self._has_run |= not self._calls

    def _follow(self, generate: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        writing: dict[WrittenRow, tuple[Stream, DecodeStream]] = {}

        def on_token(row: WrittenRow) -> None:
            if row not in writing:
                decoder = DecodeStream(skip_special_tokens=encoder.is_plain(row.draft.tokens))
                writing[row] = self._open(row, encoder), decoder
            stream, decoder = writing[row]
            if row.is_over:
                finish(row)
            elif encoder.template.replies:
                piece = decoder.step(encoder.tokenizer.backend_tokenizer, row.draft.tokens[-1])
                self._announce(stream.add(piece))

        def finish(row: WrittenRow) -> None:
            (stream, _), tokens = writing.pop(row), row.draft.tokens
            is_marker = row.is_over and tokens[-1] in encoder.special_ids
            self._announce(stream.finish(encoder.text_of(tokens[:-1] if is_marker else tokens)))

        with self._idle:
            self._calls += 1
        try:
            answerer = self._ready()  # an adapter may have been switched since the block began
            encoder = answerer.encoder
            result = Following(self._network, answerer.recorder, on_token).generate(generate, args, kwargs)
            for row in list(writing):
                finish(row)
            return result
        finally:
            with self._idle:
                self._calls -= 1
                self._idle.notify_all()

    def _open(self, row: WrittenRow, encoder: Encoder) -> Stream:
        with self._idle:
            asked = encoder.of_prompt(row.draft.prompt)
            stream = Stream(encoder, self._scorer, asked, row, asked.question, len(self._streams))
            self._streams.append(stream)
            return stream

    def _announce(self, sentences: Sequence[SentenceVerdict]) -> None:
        if self._on_sentence:
            for sentence in sentences:
                self._on_sentence(sentence)
