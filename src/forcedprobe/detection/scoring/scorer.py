"""From features to verdicts. It is the same for a short answer and for a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from ..highlights import UNCHECKED
from ..verdicts import AnswerVerdict, SentenceVerdict
from .familiarity import REASONS, Cloud, strangeness
from .features import Answer, Features
from .threshold import HeldOut
from .weights import Weights

NO_GUARDS = "this detector is from a release that could not tell which questions are familiar: fit it again"
BELOW_THRESHOLD = "p_right is below the threshold"
_NO_THRESHOLD = "no threshold could be certified"


@dataclass(frozen=True)
class Coverage:
    """What the fit saw, and so what the promise covers."""

    limits: np.ndarray  # of `strangeness`
    every_sentence: np.ndarray  # (1,): whether the fit graded more than each reply's first
    whole: np.ndarray  # (2,): from the sentences' joint log-odds to the reply's, as slope and intercept


@dataclass(frozen=True)
class Scorer:
    """A detector of format 1 has only its weights and `held_out`, and trusts nothing."""

    max_error: float
    weights: Weights
    held_out: HeldOut
    cloud: Cloud | None = None
    coverage: Coverage | None = None
    # Errors add up over a reply, so whole replies have their own certificate.
    held_out_replies: HeldOut | None = None

    @cached_property
    def threshold(self) -> float | None:
        return self.held_out.threshold(self.max_error).chance if self.coverage else None

    @cached_property
    def reply_threshold(self) -> float | None:
        return self.held_out_replies.threshold(self.max_error).chance if self.held_out_replies else None

    @property
    def noun(self) -> str:
        """What the promise is about."""
        return noun_for(bool(self.held_out_replies), bool(self.coverage and self.coverage.every_sentence[0]))

    def verdict(self, prompt: str, answer: Answer, number: int) -> AnswerVerdict:
        return self.whole(prompt, answer.text, number, self.sentences(answer.features, answer.text, number))

    def sentences(self, features: Features, answer: str, number: int) -> list[SentenceVerdict]:
        if not len(features.spans):
            return []
        chances, weakest = expit(self.weights.log_odds(features)), self.weights.weakest_words(features)
        verdicts = []
        for at, (familiar, obstacle) in enumerate(self._obstacles(features)):
            (start, end), chance = features.spans[at].tolist(), float(chances[at])
            reason = obstacle or _shortfall(chance, self.threshold)
            text, doubt = answer[start:end], weakest[at].tolist()
            verdicts.append(
                SentenceVerdict(number, start, end, text, chance, familiar, not reason, reason, *doubt)
            )
        return verdicts

    def whole(self, prompt: str, answer: str, number: int, sentences: list[SentenceVerdict]) -> AnswerVerdict:
        """Trusted only if each sentence is. Its `p_right` is for those that are checked."""
        if not sentences:
            return AnswerVerdict.unread(
                prompt, answer, number, "the answer is blank, or only a thought", p_right=0.0
            )
        checked = [sentence for sentence in sentences if sentence.reason != UNCHECKED]
        chance, reason = checked[0].p_right, next((each.reason for each in sentences if each.reason), "")
        if len(checked) > 1 and self.coverage:
            joint = joint_log_odds([each.p_right for each in checked])
            chance = float(expit(self.coverage.whole @ (joint, 1)))
        if self.held_out_replies and not reason and (shortfall := _shortfall(chance, self.reply_threshold)):
            reason = f"for the reply as a whole, {shortfall}"
        familiar = all(each.familiar for each in checked)
        return AnswerVerdict(prompt, answer, chance, familiar, not reason, reason, sentences)

    def _obstacles(self, features: Features) -> list[tuple[bool, str]]:
        """For each sentence: whether it is familiar, and what keeps it outside the promise."""
        if not (self.cloud and self.coverage):
            return [(False, NO_GUARDS)] * len(features.spans)
        found, is_later = [], features.figure("log position") > 0
        for at, beyond in enumerate(strangeness(features, self.cloud) > self.coverage.limits):
            if is_later[at] and not self.coverage.every_sentence[0]:
                found.append((not beyond[:2].any(), UNCHECKED))
            else:
                found.append((not beyond.any(), REASONS[beyond.argmax()] if beyond.any() else ""))
        return found


def noun_for(replies: bool, every_sentence: bool) -> str:
    return "sentence" if every_sentence else "first sentence" if replies else "answer"


def joint_log_odds(chances: Sequence[float] | np.ndarray) -> float:
    """That all are right, if they were independent."""
    log_chance = np.log(np.clip(chances, 1e-9, 1 - 1e-9)).sum()
    return float(log_chance - np.log(-np.expm1(log_chance)))


def _shortfall(chance: float, threshold: float | None) -> str:
    if threshold is None:
        return _NO_THRESHOLD
    return "" if chance >= threshold else f"{BELOW_THRESHOLD} of {threshold:.2f}"
