"""What the peers need from the model: ten samples beside the greedy answer, and its own verdict on that."""

import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from typing import Any

import torch
from token_tree import Ids, TokenTree
from transformers import AutoModelForCausalLM, AutoTokenizer

from forcedprobe.data.tokens import tokenize
from forcedprobe.detection.prompting import Template

SAMPLES = 10  # at temperature 1, from the whole vocabulary
_ALTERNATIVES = 10  # for each greedy token, as LM-Polygraph keeps
_BATCH = 24  # questions
_JUDGING = "Question: {question}\nProposed answer: {answer}\nTrue or false:"
_JUDGED_EXAMPLES = [
    ("who painted the night watch", "Rembrandt", "True"),
    ("How many sides has a hexagon?", "Eight", "False"),
    ("what is the capital of kenya", "Mombasa", "False"),
    ("Which planet has the Great Red Spot?", "Jupiter", "True"),
]


@dataclass
class _Answer:
    """Its tokens include the one that ends it, as LM-Polygraph's do."""

    tokens: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)
    alternatives: list[list[tuple[str, float]]] = field(default_factory=list)
    text: str = ""


class Generations:
    def __init__(self, model: str, template: Template) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(model)
        self._network = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).eval()
        self._template = template

    def answers(self, questions: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Each question's greedy answer and samples, with the tokens and seconds that they took."""
        prompts = {
            question: tuple(self._template.asking(question, self._tokenizer)) for question in questions
        }
        tree = TokenTree(self._network, _shared_start(list(prompts.values())))
        for batch in _batches(questions):
            start, fed_before = time.process_time(), tree.tokens_fed
            answers = self._grow(tree, {question: prompts[question] for question in batch})
            seconds_a_token = (time.process_time() - start) / (tree.tokens_fed - fed_before)
            for question, (greedy, *samples) in answers.items():
                greedy_steps = _steps([greedy])
                sample_steps = _steps([greedy, *samples]) - greedy_steps
                yield {
                    "prompt": question,
                    "greedy": asdict(greedy),
                    "samples": [asdict(sample) for sample in samples],
                    "answer_seconds": seconds_a_token * (len(prompts[question]) - tree.shared + greedy_steps),
                    "sample_seconds": seconds_a_token * sample_steps,
                }
            tree.forget_all_but_prefix()

    def _grow(self, tree: TokenTree, prompts: dict[str, Ids]) -> dict[str, list[_Answer]]:
        answers = {question: [_Answer() for _ in range(1 + SAMPLES)] for question in prompts}
        # Seeded by the question, so that its samples do not depend on its batch.
        dice = {
            question: torch.Generator().manual_seed(zlib.crc32(question.encode())) for question in prompts
        }
        growing = [(question, answer) for question in prompts for answer in answers[question]]
        while growing:
            so_far = [(*prompts[question], *answer.tokens) for question, answer in growing]
            predictions = tree.next_token(so_far)
            unfinished = []
            for (question, answer), ids in zip(growing, so_far, strict=True):
                is_greedy = answer is answers[question][0]
                if not self._extend(answer, predictions[ids], None if is_greedy else dice[question]):
                    unfinished.append((question, answer))
            growing = unfinished
        return answers

    def _extend(self, answer: _Answer, prediction: torch.Tensor, dice: torch.Generator | None) -> bool:
        """Add a token, and say whether that ends the answer."""
        if dice is None:
            best = prediction.topk(_ALTERNATIVES)
            token = int(best.indices[0])
            texts = [self._tokenizer.decode([other]) for other in best.indices.tolist()]
            answer.alternatives.append(list(zip(texts, best.values.tolist(), strict=True)))
            answer.entropies.append(float(torch.special.entr(prediction.exp()).sum()))
        else:
            bounds = prediction.double().exp().cumsum(dim=0)
            token = int(torch.searchsorted(bounds, torch.rand(1, generator=dice) * bounds[-1]))
        answer.tokens.append(token)
        answer.log_probabilities.append(float(prediction[token]))
        is_too_long = len(answer.tokens) > self._template.most_tokens
        spoken = answer.tokens[: self._template.most_tokens]
        reply = self._tokenizer.decode(spoken, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        answer.text, has_ended = self._template.first_line(reply)
        return has_ended or is_too_long or token == self._tokenizer.eos_token_id

    def verdicts(self, answers: dict[str, str]) -> Iterator[dict[str, Any]]:
        """P(True), as the log-odds of "True" against "False" after four judged examples."""
        examples = "".join(
            f"{_JUDGING.format(question=question, answer=answer)} {verdict}\n\n"
            for question, answer, verdict in _JUDGED_EXAMPLES
        )
        texts = {
            question: _JUDGING.format(question=question, answer=answers[question]) for question in answers
        }
        prompts = {
            question: tuple(tokenize(examples + text, self._tokenizer, False)[0])
            for question, text in texts.items()
        }
        (true,), (false,) = (
            self._tokenizer.encode(word, add_special_tokens=False) for word in (" True", " False")
        )
        tree = TokenTree(self._network, _shared_start(list(prompts.values())))
        for batch in _batches(list(answers)):
            start = time.process_time()
            predictions = tree.next_token([prompts[question] for question in batch])
            seconds = (time.process_time() - start) / len(batch)
            for question in batch:
                prediction = predictions[prompts[question]]
                log_odds = float(prediction[true] - prediction[false])
                yield {"prompt": question, "answer": answers[question], "score": log_odds, "seconds": seconds}
            tree.forget_all_but_prefix()


def _shared_start(prompts: list[Ids]) -> Ids:
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    return tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))


def _batches(questions: Sequence[str]) -> list[Sequence[str]]:
    return [questions[start : start + _BATCH] for start in range(0, len(questions), _BATCH)]


def _steps(answers: Sequence[_Answer]) -> int:
    """The tokens that were fed for these answers to one question, where equal beginnings count once."""
    return len(
        {tuple(answer.tokens[:length]) for answer in answers for length in range(1, len(answer.tokens))}
    )
