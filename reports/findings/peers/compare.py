"""Set a saved detector's held-out scores beside other ways to catch errors, on the very same answers.

    pip install lm-polygraph==0.7.0
    python reports/findings/peers/compare.py out --raw=raw --truth=truth.safetensors

`out` is a folder that `forcedprobe detect` wrote with its default prompt, and truth.safetensors is that
model's `card.probe()`. Every score is kept in `raw` as it comes, so a stopped run goes on from there.
"""

import argparse
import hashlib
import json
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import forcedprobe
from forcedprobe.data.marking.rules import RIGHT, mark
from forcedprobe.data.questions import Question
from forcedprobe.detection.prompting import Template
from forcedprobe.stats.auroc import auroc
from forcedprobe.stats.resampling import Groups

Record = dict[str, Any]


def in_seeded_order(answers: pd.DataFrame) -> pd.DataFrame:
    """By a hash of the question, taking the sets in turn, so that any first part is a balanced sample."""
    hashes = [hashlib.sha256(prompt.encode()).hexdigest() for prompt in answers["prompt"]]
    shuffled = answers.assign(order=hashes).sort_values("order").drop_duplicates("prompt")
    turns = shuffled.groupby("domain").cumcount()
    return shuffled.assign(order=turns).sort_values(["order", "domain"]).set_index("prompt", drop=False)


def kept_in(
    file: Path, prompts: Sequence[str], compute: Callable[[list[str]], Iterable[Record]]
) -> list[Record]:
    """A record for each prompt. Those that the file lacks are computed, and added to it."""
    lines = file.read_text("utf-8").splitlines() if file.exists() else []
    records = {record["prompt"]: record for record in map(json.loads, lines)}
    if missing := [prompt for prompt in prompts if prompt not in records]:
        for record in compute(missing):
            records[record["prompt"]] = record
            with file.open("a", encoding="utf-8") as stream:
                stream.write(json.dumps(record) + "\n")
    return [records[prompt] for prompt in prompts]


def peer_scores(answers: pd.DataFrame, model: str, chat: bool, options: argparse.Namespace) -> pd.DataFrame:
    """A row for each question and method, with the seconds that it took beyond the answer itself."""

    @cache
    def generations() -> Any:
        from generations import Generations

        return Generations(model, Template.of(None, chat, None))

    @cache
    def polygraph() -> Any:
        from polygraph import Polygraph

        return Polygraph()

    prompts = list(answers.index)
    sampled = kept_in(
        options.raw / "samples.jsonl", prompts[: options.sampled], lambda new: generations().answers(new)
    )
    verdicts = kept_in(
        options.raw / "verdicts.jsonl",
        prompts[: options.questions],
        lambda new: generations().verdicts(answers["answer"][new].to_dict()),
    )
    generations.cache_clear()
    by_prompt = {record["prompt"]: record for record in sampled}
    stale = [record for record in verdicts if record["answer"] != answers["answer"][record["prompt"]]]
    stale += [record for record in sampled if record["greedy"]["text"] != answers["answer"][record["prompt"]]]
    if stale:
        raise SystemExit(f"The greedy answer differs from the detector's for {[r['prompt'] for r in stale]}.")

    rows = [record | {"method": "P(True)", "needs": "a second prompt"} for record in verdicts]
    rows += map(agreement, sampled)
    rows += truth_scores(answers.iloc[: options.questions], options)
    for name, count, second_model in (("plain", options.sampled, False), ("full", options.entailed, True)):

        def estimate(new: list[str], second_model: bool = second_model) -> Iterable[Record]:
            for prompt in new:
                yield {
                    "prompt": prompt,
                    "rows": list(polygraph().scores(prompt, by_prompt[prompt], second_model)),
                }

        for record in kept_in(options.raw / f"polygraph-{name}.jsonl", list(by_prompt)[:count], estimate):
            rows += [row | {"prompt": record["prompt"]} for row in record["rows"]]
    print(
        f"The greedy answer takes {np.mean([record['answer_seconds'] for record in sampled]):.2f} s of CPU."
    )
    return pd.DataFrame(rows).drop_duplicates(["method", "prompt"])


def agreement(record: Record) -> Record:
    """The share of the samples that would be marked right, were the greedy answer the key."""
    question = Question("", record["prompt"], (record["greedy"]["text"],))
    share = np.mean([mark(question, sample["text"]) == RIGHT for sample in record["samples"]])
    cost = {"needs": "10 samples", "seconds": record["sample_seconds"]}
    return {"prompt": record["prompt"], "method": "agreement of 10 samples", "score": share, **cost}


def truth_scores(answers: pd.DataFrame, options: argparse.Namespace) -> Iterable[Record]:
    """The truth probe on each question with its answer: alone, and joined to the detector in five folds."""

    def read(prompts: list[str]) -> Iterable[Record]:
        texts = [f"Question: {prompt}\nAnswer: {answers['answer'][prompt]}" for prompt in prompts]
        probe, start = forcedprobe.Probe.load(options.truth), time.process_time()
        scores = probe.score(texts)
        seconds = (time.process_time() - start) / len(prompts)
        for prompt, score in zip(prompts, scores.tolist(), strict=True):
            yield {"prompt": prompt, "score": score, "seconds": seconds, "needs": "a second prompt"}

    records = kept_in(options.raw / "truth.jsonl", list(answers.index), read)
    both = np.column_stack([logit(answers["p_right"].clip(1e-6)), [record["score"] for record in records]])
    right = answers["mark"] == RIGHT
    joined = cross_val_predict(LogisticRegression(), both, right, method="decision_function")
    for record, score in zip(records, joined, strict=True):
        yield record | {"method": "truth probe"}
        yield record | {"method": "detector with the truth probe", "score": score}


def compared(answers: pd.DataFrame, scores: np.ndarray) -> Record:
    """AUROCs within each set, their mean, and the detector's lead on those questions, with a 95% interval."""
    right, domains = (answers["mark"] == RIGHT).to_numpy(), answers["domain"].to_numpy(str)
    groups = Groups(answers["group"].to_numpy(str), np.unique(domains, return_inverse=True)[1])
    sets = {name: domains == name for name in np.unique(domains)}
    ours = answers["p_right"].to_numpy(float)

    def within_sets(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.array(
            [
                auroc(values[rows], right[rows], None if weights is None else weights[:, rows])
                for rows in sets.values()
            ]
        )

    peer, detector = within_sets(scores), within_sets(ours)
    leads = (within_sets(ours, groups.weights) - within_sets(scores, groups.weights)).mean(axis=0)
    low, high = groups.interval(leads)
    return {
        "n": len(answers),
        **dict(zip(sets, peer, strict=True)),
        "mean": peer.mean(),
        "detector": detector.mean(),
        "lead": detector.mean() - peer.mean(),
        "low": float(low),
        "high": float(high),
    }


def table_of(answers: pd.DataFrame, peers: pd.DataFrame) -> pd.DataFrame:
    asked = answers.loc[peers["prompt"].unique()]
    free = {"needs": "nothing", "seconds": 0.0}
    rows = {
        "detector": compared(asked, asked["p_right"].to_numpy()) | free | {"needs": "marked answers"},
        "log-probability": compared(asked, asked["log_probability"].to_numpy()) | free,
    }
    for method, scored in peers.groupby("method"):
        cost = {"needs": scored["needs"].iloc[0], "seconds": scored["seconds"].mean()}
        rows[str(method)] = compared(answers.loc[scored["prompt"]], scored["score"].to_numpy(float)) | cost
    return pd.DataFrame.from_dict(rows, orient="index").sort_values("lead")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("result", type=Path, help="a folder with detection.json")
    parser.add_argument("--raw", type=Path, required=True, help="a folder for this model's raw scores")
    parser.add_argument("--truth", type=Path, required=True, help="the model's truth probe")
    parser.add_argument("--questions", type=int, default=450, help="how many get P(True) and that probe")
    parser.add_argument("--sampled", type=int, default=450, help="how many get ten samples")
    parser.add_argument("--entailed", type=int, default=300, help="how many of those get a second model")
    options = parser.parse_args()
    options.raw.mkdir(parents=True, exist_ok=True)
    result = json.loads((options.result / "detection.json").read_text("utf-8"))
    answers = in_seeded_order(pd.DataFrame(result["answers"]))
    peers = peer_scores(answers, result["model"]["source"], result["template"]["chat"], options)
    table = table_of(answers, peers)
    table.to_csv(options.raw / "table.csv", index_label="method")
    print(table.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
