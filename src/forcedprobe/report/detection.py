"""The report of `detect`: which answers to trust, how good the chances are, and the answers themselves."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..data.marking.rules import RIGHT
from ..detection.assessment import BASELINE, DETECTOR
from ..detection.threshold import CONFIDENCE, percent
from .charts import BLUE, GREY, INK, RULE, VERMILION, Chart, Panel
from .page import Section, write_page
from .tables import MISSING, Table, typeset

if TYPE_CHECKING:
    from ..detection.results import Detection

_FEWEST_DRAWN = 10  # the share wrong among fewer answers is mostly noise
_CRAMPED = 0.2  # if fewer answers stay within the limit, an even scale hides all that matters
_BINS = 10  # those of the calibration error
_WAYS = {
    DETECTOR: "The detector: the model's states and its token probabilities together",
    BASELINE: "The answer's log-probability, which needs no detector",
    "probe": "The model's states alone",
    "probe at layer 0": "The answer's last token alone, before any layer has read it",
    "detector with displacement": "The detector, with the displacement's angle and length added",
    "displacement angle": "The displacement's angle alone",
    "displacement length": "The displacement's length alone",
    "displacement direction": "The displacement's direction alone",
}


def write(found: "Detection", out: Path, files: Mapping[str, bytes | None]) -> Path:
    info = found.info
    sections = [] if found.scores.empty else [_trust(found), _calibration(found), _ways(found)]
    if len(found.domains) > 1:
        sections.append(_domains(found))
    sections += [_answers(found), _method(found)]
    headline, *rest = found.sentences()
    left_out = [f"Questions left out: {len(info['left_out']):,}. They are listed under Method."]
    return write_page(
        out,
        title=f"Which answers of {info['label']} to trust",
        answer=headline,
        detail=" ".join(rest),
        warnings=info["warnings"],
        notes=[*info["notes"], *(left_out if info["left_out"] else ())],
        sections=sections,
        files=files,
    )


def errors_kept(scores: np.ndarray, is_wrong: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each threshold from the highest down: the share of answers kept, and the share wrong among them.

    No threshold parts answers with equal scores, so they enter together.
    """
    _, level, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    kept, wrong = counts.cumsum(), np.bincount(level, is_wrong).cumsum()
    return kept / len(scores), wrong / kept


def errors_chart(found: "Detection") -> Chart:
    answers, info = found.answers, found.info
    is_wrong = (answers["mark"] != RIGHT).to_numpy()
    ways = [
        ("detector", answers["p_right"].to_numpy(float), info["trusted"], BLUE),
        ("log-probability", _log_probabilities(answers), info["trusted_by_log_probability"], VERMILION),
    ]

    def draw(axes: Axes) -> None:
        within_limit = 0.0
        for label, scores, trusted, colour in ways:
            kept, wrong = errors_kept(scores, is_wrong)
            within_limit = kept[wrong <= info["max_error"]].max(initial=within_limit)
            shown = np.flatnonzero(kept * len(scores) >= _FEWEST_DRAWN)
            axes.plot(kept[shown], wrong[shown], color=colour, label=label)
            if trusted:
                at = np.argmin(abs(kept - trusted))
                label = f"the {label}'s threshold: {percent(trusted)} kept"
                axes.plot(
                    kept[at], wrong[at], "o", color=colour, markeredgecolor="white", ms=6.5, label=label
                )
        limit = f"the limit: {100 * info['max_error']:g}% wrong"
        axes.axhline(info["max_error"], color=INK, linewidth=0.8, linestyle="--", label=limit)
        if within_limit < _CRAMPED:
            axes.set_xscale("log")
            axes.minorticks_off()
            axes.set_xlabel("Answers kept, on a logarithmic scale")
        else:
            axes.set_xlim(left=0)
        axes.set_xlim(right=1)
        axes.set_ylim(bottom=0)
        _in_percent(axes)

    caption = (
        "Errors against the share of answers kept. Each line keeps the surest answers first, so lower is "
        "better. A dot marks a certified threshold. It stops short of where its line meets the limit, so "
        f"that the limit holds on new questions with {CONFIDENCE:.0%} confidence."
    )
    if not info["trusted"]:
        caption += " The detector has none here."
    panel = Panel(
        "Wrong answers among those kept", draw, x="Answers kept", y="Wrong among them", is_wide=True
    )
    return Chart("errors", caption, [panel])


def calibration_chart(found: "Detection") -> Chart:
    chances, is_right = found.answers["p_right"].astype(float), found.answers["mark"] == RIGHT
    bins = is_right.groupby((chances * _BINS).astype(int).clip(upper=_BINS - 1))
    counts, right, given = bins.size(), bins.mean(), chances.groupby(bins.keys).mean()

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=RULE, linewidth=0.8, label="exact chances")
        is_full = counts >= _FEWEST_DRAWN
        if is_full.any():
            axes.plot(given[is_full], right[is_full], "o-", color=BLUE, label="detector")
        if not is_full.all():
            few = f"fewer than {_FEWEST_DRAWN} answers"
            axes.plot(given[~is_full], right[~is_full], "o", color=GREY, markerfacecolor="none", label=few)
        _in_percent(axes)

    caption = (
        "Calibration. Answers are put in ten bins by the chance that the detector gave them. Below the "
        "diagonal it is too sure, and above it too doubtful."
    )
    panel = Panel("Chances against outcomes", draw, x="Chance of being right", y="Answers that were right")
    return Chart("calibration", caption, [panel])


def chances_chart(found: "Detection") -> Chart:
    chances, is_right = found.answers["p_right"].to_numpy(float), (found.answers["mark"] == RIGHT).to_numpy()

    def draw(axes: Axes) -> None:
        for label, rows, colour in (
            ("right answers", is_right, BLUE),
            ("wrong answers", ~is_right, VERMILION),
        ):
            counts, edges = np.histogram(chances[rows], 2 * _BINS, (0, 1))
            shares = counts / counts.sum()
            axes.plot(edges.repeat(2), np.pad(shares.repeat(2), 1), color=colour, label=label)
        if threshold := found.info["threshold"]:
            axes.axvline(threshold, color=INK, linewidth=0.8, linestyle="--", label="threshold")
        _in_percent(axes)

    caption = "The chances given. The further apart the right and the wrong answers lie, the better."
    return Chart(
        "chances",
        caption,
        [Panel("Answers by their chance", draw, "Chance of being right", "Share of each kind")],
    )


CHARTS: dict[str, Callable[["Detection"], Chart]] = {
    "errors": errors_chart,
    "calibration": calibration_chart,
    "chances": chances_chart,
}


def _in_percent(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def _log_probabilities(answers: pd.DataFrame) -> np.ndarray:
    """A blank ranks last, as it does where the log-probability is scored."""
    return np.where(answers["answer"].str.strip() == "", -np.inf, answers["log_probability"].to_numpy(float))


def _trust(found: "Detection") -> Section:
    reading = (
        "The detector gives each answer a chance of being right, and trusts it if that chance reaches a "
        "threshold. Every chance on this page is from a fit that never saw whether that answer was right."
    )
    return Section("What to trust", [reading, errors_chart(found)])


def _calibration(found: "Detection") -> Section:
    reading = (
        "Of the answers that get a chance of 80%, about 80% should be right. These chances are off by "
        f"{100 * found.info['calibration_error']:.1f} percentage points on average."
    )
    return Section("Calibration", [reading, calibration_chart(found), chances_chart(found)])


def _ways(found: "Detection") -> Section:
    rows = [
        {
            "What is read": _WAYS.get(row["detector"], row["detector"]),
            "AUROC": _with_interval(row, "auroc", "low", "high"),
            "Gain": MISSING if row["detector"] == BASELINE else _gain(row, "difference"),
            "Verdict": MISSING if row["detector"] == BASELINE else row["verdict"],
            "AUROC within a domain": row["within_domains"],
        }
        for row in found.scores.to_dict("records")
    ]
    shown = pd.DataFrame(rows)
    if len(found.domains) < 2:
        shown = shown.drop(columns="AUROC within a domain")
    caption = (
        "Ways of detecting. The AUROC is the chance that a right answer is ranked above a wrong one: 0.5 is "
        "no better than a coin, and 1 is perfect. The gain and the verdict set it against the "
        "log-probability's. Brackets are 95% intervals. The displacement is the change in the model's state "
        "from the question to the answer."
    )
    return Section("Ways of detecting", [Table("ways", caption, shown, exact=found.scores)])


def _domains(found: "Detection") -> Section:
    rows = [
        {
            "Domain": row["domain"] or "(none)",
            "Questions": row["n"],
            "Right": percent(row["right"]),
            "AUROC": row["auroc"],
            "Gain": _gain(row, "difference"),
            "Gain if never seen": _with_interval(row, "unseen_difference", "unseen_low", "unseen_high", "+"),
            "Trusted": row["trusted"],
            "Wrong among them": (
                f"{row['trusted_wrong']} ({percent(row['trusted_wrong'] / row['trusted'])})"
                if row["trusted"]
                else MISSING
            ),
        }
        for row in found.domains.sort_values("n", ascending=False, kind="stable").to_dict("records")
    ]
    caption = (
        "The detector within each domain. The gain is in AUROC, over the log-probability. “If never seen” is "
        "for a detector that was fitted without that domain. The limit on wrong answers is for this mix of "
        "questions as a whole, so one domain can exceed it. "
        "A dash means too few answers."
    )
    return Section("Domains", [Table("domains", caption, pd.DataFrame(rows), exact=found.domains)])


def _answers(found: "Detection") -> Section:
    answers, has_detector = found.answers, not found.scores.empty
    sureness = answers["p_right"].to_numpy(float) if has_detector else _log_probabilities(answers)
    answers = answers.iloc[np.lexsort([-sureness, answers["mark"] == RIGHT])]
    titles = {"prompt": "Question", "answer": "Answer", "correct": "Known answer", "mark": "Marked"}
    if has_detector:
        titles |= {"trusted": "Trusted", "p_right": "Chance of being right"}
    titles["log_probability"] = "Log-probability"
    if answers["domain"].nunique() > 1:
        titles["domain"] = "Domain"
    if not answers["correct"].any():  # the file gave its own marks
        del titles["correct"]
    caption = (
        "Every answer, with the confident mistakes first. Read a few: if they are in fact right, the file "
        "lacks a form of the answer, and the figures here are too low. Of several known answers, the first "
        "is shown."
    )
    shown = answers[list(titles)].rename(columns=titles)
    table = Table("answers", caption, shown, filters=["Marked", "Trusted", "Domain"], exact=answers)
    return Section("Answers", [table])


def _method(found: "Detection") -> Section:
    info, template = found.info, found.info["template"]
    model, prompt = info["model"], template["text"] + template["opening"]
    setting = {
        "Model": f"{model['name']}, revision {model['revision'] or 'none'}, in {info['settings']['dtype']}",
        "Prompt": prompt + ("\n(sent as a user's turn in a chat)" if template["chat"] else ""),
        "Longest answer": f"{template['most_tokens']} tokens",
        "Versions": ", ".join(f"{name} {version}" for name, version in info["versions"].items()),
    }
    if not info["left_out"]:
        return Section("Method", [setting])
    left_out = pd.DataFrame(info["left_out"]).rename(columns={"id": "Question", "reason": "Reason"})
    return Section("Method", [setting, Table("left-out", "Questions left out.", left_out)])


def _gain(row: Mapping[str, Any], name: str) -> str:
    return _with_interval(row, name, f"{name}_low", f"{name}_high", "+")


def _with_interval(row: Mapping[str, Any], figure: str, low: str, high: str, sign: str = "") -> str:
    if pd.isna(row[figure]):
        return MISSING
    return typeset(f"{row[figure]:{sign}.3f} ({row[low]:{sign}.3f} to {row[high]:{sign}.3f})")
