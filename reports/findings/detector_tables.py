"""The detector's findings: the fits behind reports/detection.md, and its tables.

A fit that is saved in the runs' folder is not made again.
"""

import json
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import paragraphs
from peers import SAMPLES, peer_scores

import forcedprobe
from forcedprobe.data.questions import read_questions
from forcedprobe.detection.results import FILE, Detection
from forcedprobe.stats.auroc import auroc
from forcedprobe.stats.resampling import Groups

Rows = Iterator[list[str]]
SETS = ("nq-open.jsonl", "trivia.jsonl", "webquestions.json")
CHAT = {"replies": True, "system": paragraphs.SYSTEM, "temperature": paragraphs.TEMPERATURE}
NARROW = {"dtype": "bfloat16"}
SMALL, LARGE = "smollm2-360m", "smollm2-1.7b"
PEER_QUESTIONS = 450


class Fits:
    """`data` holds questions/, tables/ and passages/."""

    def __init__(self, data: Path, out: Path) -> None:
        self.data, self.out = data, out

    def short(self, count: int | None = None) -> Detection:
        return self._saved(f"short-{SMALL}-{count or 'all'}", SMALL, lambda: self.questions(count))

    def replies(self, model: str = SMALL) -> Detection:
        count, options = (900, NARROW) if model == LARGE else (None, {})
        return self._saved(
            f"replies-{model}", model, lambda: self.questions(count), max_tokens=40, **CHAT, **options
        )

    def paragraphs(self, model: str = SMALL) -> tuple[Detection, list[dict[str, Any]]]:
        share, options = (0.4, NARROW) if model == LARGE else (1, {})
        if not (file := self.out / f"paragraphs-{model}.jsonl").exists():
            paragraphs.write(model, self.data / "tables", file, share, **options)
        return self._saved(file.stem, model, lambda: file, **CHAT, **options), _lines(file)

    def ragtruth(self) -> tuple[Detection, list[dict[str, Any]]]:
        file = self.data / "passages/ragtruth.jsonl"
        return self._saved("ragtruth", SMALL, lambda: file, **NARROW), _lines(file)

    def sampled(self) -> Detection:
        options = {"temperature": 0.7, "samples": 4, **NARROW}
        return self._saved("sampled", SMALL, lambda: self.questions(900), **options)

    def questions(self, count: int | None) -> Any:
        files = [self.data / "questions" / name for name in SETS]
        if count is None:
            return files
        chosen = random.Random(0).sample(read_questions(files).questions, count)
        return [
            {"question": each.prompt, "answers": list(each.answers), "domain": each.domain} for each in chosen
        ]

    def _saved(self, name: str, model: str, questions: Callable[[], Any], **options: Any) -> Detection:
        if not (self.out / name / FILE).exists():
            forcedprobe.detect_errors(model, questions(), **options).save(self.out / name)
        return Detection.read(self.out / name)


def _lines(file: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in file.read_text("utf-8").splitlines()]


def _within(scores: Any, rows: pd.DataFrame, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean of the AUROCs within each set."""
    right, values = (rows["mark"] == "right").to_numpy(), np.asarray(scores, float)
    sets = [(rows["domain"] == name).to_numpy() for name in rows["domain"].unique()]
    return np.mean(
        [auroc(values[own], right[own], None if weights is None else weights[:, own]) for own in sets], axis=0
    )


def _lead(rows: pd.DataFrame, other: Any) -> str:
    groups = Groups(rows["group"].to_numpy(str), pd.factorize(rows["domain"])[0])
    low, high = groups.interval(
        _within(rows["p_right"], rows, groups.weights) - _within(other, rows, groups.weights)
    )
    return f"{_within(rows['p_right'], rows) - _within(other, rows):.3f} ({low:.3f} to {high:.3f})".replace(
        "-", "−"
    )


def _graded(found: Detection) -> pd.DataFrame:
    rows = found.sentences.query("mark != '' and text != ''")
    return rows.join(found.answers[["domain", "group"]], on="reply")


def _share(share: float) -> str:
    return f"{share:.1%}" if share else "none"


def answers_table(fits: Fits) -> Rows:
    yield [
        "Answers",
        "Count",
        "Right",
        "Detector",
        "Log-probability",
        "Lead",
        "Best token figure",
        "Trusted at 20%, 30%, 40%",
        "By the log-probability",
    ]
    for name, found in {
        "360M, replies": fits.replies(),
        "1.7B, replies": fits.replies(LARGE),
        "360M, short": fits.short(),
        "360M, short, fewer": fits.short(count=800),
    }.items():
        within, rows = found.scores.set_index("detector")["within_domains"], _graded(found)
        of_tokens, limits = within.filter(regex="probability|entropy"), found.record.limits[2:]
        yield [
            *(name, f"{len(rows):,}", f"{(rows['mark'] == 'right').mean():.0%}"),
            *(
                f"**{within['detector']:.3f}**",
                f"{within['token probability']:.3f}",
                _lead(rows, rows["log_probability"]),
            ),
            f"{of_tokens.max():.3f}, {str(of_tokens.idxmax()).replace('token ', 'log-')}",
            *(
                ", ".join(_share(getattr(limit, way)) for limit in limits)
                for way in ("detector", "log_probability")
            ),
        ]


def paragraphs_table(fits: Fits) -> Rows:
    yield [
        "Model",
        "Sentences",
        "Count",
        "Wrong",
        "Detector, pooled",
        "Within a set",
        "Log-probability, within a set",
        "Weakest words in the wrong fact",
    ]
    for model in (SMALL, LARGE):
        found, source = fits.paragraphs(model)
        rows = _graded(found)

        def touch(
            kind: str, start: str, end: str, rows: pd.DataFrame = rows, source: Any = source
        ) -> np.ndarray:
            spans = zip(rows["reply"], rows[start], rows[end], strict=True)
            return np.array(
                [
                    any(first < each["end"] and each["start"] < last for each in source[reply][kind])
                    for reply, first, last in spans
                ]
            )

        hits = touch("spans", "doubt_start", "doubt_end")[rows["mark"] == "wrong"].mean()
        for name, own in (("All", rows), ("With a checked fact", rows[touch("facts", "start", "end")])):
            right = (own["mark"] == "right").to_numpy()
            aurocs = (
                auroc(own["p_right"].to_numpy(), right),
                _within(own["p_right"], own),
                _within(own["log_probability"], own),
            )
            yield [
                model,
                name,
                f"{len(own):,}",
                f"{1 - right.mean():.0%}",
                *(f"{each:.3f}" for each in aurocs),
                f"{hits:.0%}",
            ]


def _flagged(doubt: np.ndarray, found: np.ndarray, size: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each fold is cut where the others have their best F1.

    `found` is what flagging a row finds of its `size`.
    """
    flagged = np.zeros(len(doubt), bool)
    for fold in set(folds):
        order = np.flatnonzero(folds != fold)[np.argsort(-doubt[folds != fold])]
        f1 = found[order, 0].cumsum() / (size[order].cumsum() + found[order, 1].sum())
        flagged[folds == fold] = doubt[folds == fold] >= doubt[order[f1.argmax()]]
    return flagged


def ragtruth_table(fits: Fits) -> Rows:
    found, source = fits.ragtruth()
    rows, answers = _graded(found), found.answers

    def characters(spans_of: Callable[[int], Any]) -> list[np.ndarray]:
        masks = [np.zeros(len(row["response"]), bool) for row in source]
        for reply, mask in enumerate(masks):
            for span in spans_of(reply):
                mask[slice(*((span["start"], span["end"]) if isinstance(span, dict) else span[:2]))] = True
        return masks

    wrong = characters(lambda reply: source[reply]["spans"])
    folds, is_wrong = pd.factorize(answers["group"])[0] % 5, np.array([mask.any() for mask in wrong])
    counts = [
        (wrong[row.reply][row.doubt_start : row.doubt_end].sum(), wrong[row.reply][row.start : row.end].sum())
        for row in rows.itertuples()
    ]
    sizes = (rows["doubt_end"] - rows["doubt_start"]).to_numpy()
    doubted = rows[_flagged(-rows["p_right"].to_numpy(), np.array(counts), sizes, folds[rows["reply"]])]
    ours = characters(
        lambda reply: doubted.loc[doubted["reply"] == reply, ["doubt_start", "doubt_end"]].to_numpy()
    )
    ways = {
        "Detector": (
            ours,
            _flagged(
                -answers["p_right"].to_numpy(), np.column_stack([is_wrong] * 2), np.ones(len(folds)), folds
            ),
        )
    }
    for size in ("base", "large"):
        masks = characters(lambda reply, size=size: source[reply]["modernbert"][size])
        ways[f"ModernBERT {size}, fine-tuned"] = masks, np.array([mask.any() for mask in masks])

    def f1(said: np.ndarray, truth: np.ndarray) -> str:
        return f"{2 * (said & truth).sum() / (said.sum() + truth.sum()):.2f}"

    yield ["Method", "Task", "Sentence AUROC", "Log-probability's", "Span F1", "Response F1"]
    for name, (masks, flagged) in ways.items():
        for task in ["all", *(sorted(set(answers["domain"])) if name == "Detector" else ())]:
            own, sentences = (
                np.flatnonzero((answers["domain"] == task) | (task == "all")),
                rows[(rows["domain"] == task) | (task == "all")],
            )
            aurocs = [
                f"{auroc(sentences[way].to_numpy(), (sentences['mark'] == 'right').to_numpy()):.3f}"
                for way in ("p_right", "log_probability")
            ]
            spans = (np.concatenate([each[reply] for reply in own]) for each in (masks, wrong))
            yield [
                name,
                task,
                *(aurocs if name == "Detector" else ["", ""]),
                f1(*spans),
                f1(flagged[own], is_wrong[own]),
            ]


def peers_table(fits: Fits) -> Rows:
    found, scores = fits.replies(), peer_scores(fits.out / f"replies-{SMALL}", PEER_QUESTIONS)
    rows = _graded(found).set_index("reply").loc[scores["reply"].unique()]
    yield ["Method", "Needs", "Cost", "AUROC", "The detector's lead"]
    yield [
        "The detector",
        "graded answers",
        "[little](../docs/reference/speed.md)",
        f"**{_within(rows['p_right'], rows):.3f}**",
        "",
    ]
    by_method = {str(name): own.set_index("reply").loc[rows.index] for name, own in scores.groupby("method")}
    for name, own in sorted(by_method.items(), key=lambda method: -_within(method[1]["score"], rows)):
        needs, area = (
            own["needs"].iloc[0].replace("samples", f"{SAMPLES} samples"),
            _within(own["score"], rows),
        )
        yield [
            name.partition("_")[0],
            needs,
            f"{own['cost'].mean():.0f}",
            f"{area:.3f}",
            _lead(rows, own["score"]),
        ]


def geometry_table(fits: Fits) -> Rows:
    within = fits.short(800).scores.set_index("detector")["within_domains"].sort_values(ascending=False)
    yield ["Way of detecting", "AUROC"]
    for way, area in within.filter(regex="detector|probe|displacement|token prob").items():
        yield [str(way).replace("token probability", "log-probability").capitalize(), f"{area:.3f}"]
