"""One reply that is scored as it arrives. Its verdicts are those that `check` gives the whole text."""

from collections.abc import Callable

from ..errors import ForcedProbeError
from .encoding import Encoded, Encoder, likeliest
from .scoring.features import Features
from .scoring.scorer import Scorer
from .sentences import Span, Splitter
from .trace import Exchange, Trace
from .verdicts import AnswerVerdict, SentenceVerdict


class Stream:
    """`add` each piece of text, and then `finish`. Both give the sentences that have just ended.

    A sentence has ended once the next one's first word has. `verdict` is None until the end.
    """

    def __init__(
        self,
        encoder: Encoder,
        scorer: Scorer,
        asked: Encoded,
        read: Callable[[Exchange], Trace],
        prompt: str,
        number: int = 0,
    ) -> None:
        self._encoder, self._scorer, self._asked, self._read = encoder, scorer, asked, read
        self._prompt, self._number, self._splitter = prompt, number, Splitter(encoder.closing)
        self.text = ""
        self.sentences: list[SentenceVerdict] = []
        self.verdict: AnswerVerdict | None = None

    def add(self, piece: str | None) -> list[SentenceVerdict]:
        if self.verdict:
            raise ForcedProbeError("This reply is finished. Open another stream.")
        self.text += piece or ""  # a server's chunk may hold no text
        is_split = self._encoder.template.replies
        return self._scored(self._splitter.new_sentences(self.text, is_whole=False)) if is_split else []

    def finish(self, whole_text: str | None = None) -> list[SentenceVerdict]:
        self.text = self.text if whole_text is None else whole_text
        known = len(self.sentences)
        self._scored(self._encoder.sentences(self.text, self._splitter))
        self.verdict = self._scorer.whole(self._prompt, self.text, self._number, self.sentences)
        self.sentences = self.verdict.sentences
        self._read = None  # type: ignore[assignment]  # it holds a cache, and the states
        return self.sentences[known:]

    def _scored(self, spans: list[Span]) -> list[SentenceVerdict]:
        if not spans:
            return []
        try:
            ways = [way.up_to(spans[-1].end) for way in self._encoder.answering(self._asked, self.text)]
        except ForcedProbeError as error:
            found = AnswerVerdict.unread(self._prompt, self.text, self._number, str(error), spans).sentences
        else:
            encoded, trace = likeliest([(way, self._read(way.exchange)) for way in ways])
            features = Features.of(encoded, trace, spans, self._encoder.template.replies, len(self.sentences))
            found = self._scorer.sentences(features, self.text, self._number)
        self.sentences += found
        return found
