"""LM-Polygraph's own calculators and estimators, given the generations that all the peers share."""

import time
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from lm_polygraph import estimators
from lm_polygraph.stat_calculators import (
    SemanticClassesCalculator,
    SemanticMatrixCalculator,
)
from lm_polygraph.stat_calculators.greedy_cross_encoder_similarity import (
    GreedyCrossEncoderSimilarityMatrixCalculator,
)
from lm_polygraph.utils.deberta import Deberta
from transformers import AutoModelForSequenceClassification, AutoTokenizer

# In place of the library's large defaults, which would cost more than the models under test.
ENTAILMENT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
SIMILARITY_MODEL = "cross-encoder/stsb-distilroberta-base"
_ON_CPU = SimpleNamespace(device=lambda: "cpu", tokenizer=None)  # all that the calculators ask of the model


class _Entailment(Deberta):
    """The library's own loader takes only DeBERTa."""

    def setup(self) -> None:
        self._deberta_tokenizer = AutoTokenizer.from_pretrained(self.deberta_path)
        self._deberta = AutoModelForSequenceClassification.from_pretrained(self.deberta_path).eval()
        config = self._deberta.config
        config.label2id = {label.upper(): number for label, number in config.label2id.items()}


class Polygraph:
    def __init__(self) -> None:
        entailment = _Entailment(ENTAILMENT_MODEL, batch_size=32, device="cpu")
        similarity = GreedyCrossEncoderSimilarityMatrixCalculator(32, SIMILARITY_MODEL)
        among_samples = [
            estimators.SemanticEntropy(),
            estimators.DegMat(),
            estimators.EigValLaplacian(),
            estimators.Eccentricity(),
        ]
        similarity._setup(device="cpu")  # or its loading would count as the first question's cost
        similarity.crossencoder_setup = True
        # Whether they need samples, the calculators that run a second model, and the estimators they serve.
        self._families: list[tuple[bool, list[Any], list[Any]]] = [
            (False, [], [estimators.MaximumSequenceProbability(), estimators.Perplexity()]),
            (False, [], [estimators.MeanTokenEntropy()]),
            (True, [], [estimators.MonteCarloSequenceEntropy(), estimators.LexicalSimilarity()]),
            (True, [SemanticMatrixCalculator(entailment), SemanticClassesCalculator()], among_samples),
            (True, [similarity], [estimators.CocoaMSP(), estimators.CocoaPPL()]),
        ]

    def scores(self, question: str, generations: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """A row for each estimator. A higher score means a likelier right answer."""
        greedy, samples = generations["greedy"], generations["samples"]
        statistics = {
            "greedy_texts": [greedy["text"]],
            "greedy_tokens": [greedy["tokens"]],
            "greedy_log_likelihoods": [greedy["log_probabilities"]],
            "entropy": [greedy["entropies"]],
            "sample_texts": [[sample["text"] for sample in samples]],
            "sample_tokens": [[sample["tokens"] for sample in samples]],
            "sample_log_likelihoods": [[sample["log_probabilities"] for sample in samples]],
            "sample_log_probs": [[sum(sample["log_probabilities"]) for sample in samples]],
        }
        for needs_samples, calculators, served in self._families:
            start = time.process_time()
            for calculator in calculators:
                statistics |= calculator(statistics, [question], _ON_CPU)
            uncertainties = {str(estimator): float(np.real(estimator(statistics)[0])) for estimator in served}
            needs = ["samples"] * needs_samples + ["a second model"] * bool(calculators)
            cost = {"needs": ", ".join(needs) or "nothing", "seconds": time.process_time() - start}
            yield from ({"method": name, "score": -value, **cost} for name, value in uncertainties.items())
