"""The report of `detect`: which answers to trust, how good the chances are, and the answers themselves."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..data.marking import RIGHT
from ..detection import summary
from ..detection.assessment import BASELINE, BINS, DETECTOR, bins_of
from ..detection.highlights import legend_html
from ..detection.results import UNGRADED_FILE, Detection
from ..detection.summary import FEWEST_SHOWN
from ..text.wording import MISSING
from .charts import BLUE, GREY, INK, RULE, VERMILION, Chart, Panel
from .page import Replies, Section, write_page
from .tables import Table, as_csv, typeset

_MOST_REPLIES = 100
_WAYS = {
    DETECTOR: "The detector: the model's states and its token probabilities together",
    BASELINE: "The answer's log-probability, which needs no detector",
    "mean log-probability": "The mean log-probability of its tokens, which ranks as perplexity does",
    "lowest log-probability": "The log-probability of its least likely token",
    "highest entropy": "The highest entropy at any of its tokens",
    "mean entropy": "The mean entropy at its tokens",
    "probe": "The model's states alone",
    "probe at layer 0": "The answer's last token alone, before any layer has read it",
    "detector with displacement": "The detector, with the displacement's angle and length added",
    "displacement angle": "The displacement's angle alone",
    "displacement length": "The displacement's length alone",
    "displacement direction": "The displacement's direction alone",
}


def write(found: Detection, out: Path, files: Mapping[str, bytes]) -> Path:
    record, sections = found.record, []
    if not found.scores.empty:
        sections = [_trust(found)]
        sections += [_domains(found)] if len(found.domains) > 1 else []
        sections += [_replies(found)] if record.template.replies else []
        sections += [_calibration(found), _ways(found)]
    elif files and not found.answers["mark"].any():
        files = {**files, UNGRADED_FILE: _for_grading(found.answers)}
    headline, *rest = found.in_words()
    return write_page(
        out,
        title=f"Which answers of {record.model.name} to trust",
        answer=headline,
        detail=" ".join(rest),
        warnings=record.warnings,
        notes=record.notes,
        sections=[*sections, _answers(found), _method(found)],
        files=files,
    )


def _errors_kept(scores: pd.Series, is_wrong: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """At each threshold from the highest down: the share of answers kept, and the share wrong among them.

    No threshold parts answers with equal scores, so they enter together.
    """
    _, level, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    kept, wrong = counts.cumsum(), np.bincount(level, is_wrong).cumsum()
    return kept / len(scores), wrong / kept


def errors_chart(found: Detection) -> Chart:
    """The dots are what can be trusted. The lines are hindsight, which promises more."""
    record, graded = found.record, _graded(found)
    ways = (
        ("detector", "p_right", "detector", "o", BLUE),
        ("log-probability", "log_probability", "log_probability", "s", VERMILION),
    )

    def draw(axes: Axes) -> None:
        for label, column, certified, marker, colour in ways:
            kept, wrong = _errors_kept(graded[column].where(graded["familiar"], -np.inf), ~graded["is_right"])
            shown = kept * len(graded) >= FEWEST_SHOWN
            axes.plot(kept[shown], wrong[shown], c=colour, alpha=0.45, lw=1, label=f"{label}, in hindsight")
            points = [(getattr(limit, certified), limit.max_error) for limit in record.limits]
            if points := [point for point in points if point[0]]:
                axes.plot(*zip(*points, strict=True), marker, color=colour, ms=6, label=f"{label}, certified")
        limit = f"the limit: {100 * record.max_error:g}% wrong"
        axes.axhline(record.max_error, color=INK, linewidth=0.8, linestyle="--", label=limit)
        axes.set_xlim(0, 1.02)
        axes.set_ylim(bottom=0)
        _in_percent(axes)

    caption = (
        "Errors against the share kept: the risk–coverage curve. Each dot is a share that can be trusted, "
        "at the height of its limit. The lines keep the surest first and show what happened here, so they "
        "promise more than holds on new questions."
    )
    kind = f"{record.unit.capitalize()}s"
    panel = Panel(
        f"Wrong {kind.lower()} among those kept", draw, f"{kind} kept", "Wrong among them", is_wide=True
    )
    return Chart("errors", caption, [panel])


def calibration_chart(found: Detection) -> Chart:
    graded = _graded(found)
    bins = graded.groupby(bins_of(graded["p_right"].to_numpy()))
    counts, right, given = bins.size(), bins["is_right"].mean(), bins["p_right"].mean()

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=RULE, linewidth=0.8, label="exact chances")
        is_full = counts >= FEWEST_SHOWN
        if is_full.any():
            axes.plot(given[is_full], right[is_full], "o-", color=BLUE, label="detector")
        if not is_full.all():
            few = f"fewer than {FEWEST_SHOWN} answers"
            axes.plot(given[~is_full], right[~is_full], "o", color=GREY, markerfacecolor="none", label=few)
        _in_percent(axes)

    caption = (
        "Calibration. Answers are put in ten bins by the chance that the detector gave them. Below the "
        "diagonal it is too sure, and above it too doubtful."
    )
    panel = Panel("Chances against outcomes", draw, x="Chance of being right", y="Answers that were right")
    return Chart("calibration", caption, [panel])


def chances_chart(found: Detection) -> Chart:
    graded = _graded(found)
    chances, is_right = graded["p_right"], graded["is_right"]

    def draw(axes: Axes) -> None:
        for label, rows, colour in (("right", is_right, BLUE), ("wrong", ~is_right, VERMILION)):
            counts, edges = np.histogram(chances[rows], 2 * BINS, (0, 1))
            shares = counts / counts.sum()
            axes.plot(edges.repeat(2), np.pad(shares.repeat(2), 1), color=colour, label=f"{label} answers")
        if threshold := found.record.threshold:
            axes.axvline(threshold, color=INK, linewidth=0.8, linestyle="--", label="threshold")
        _in_percent(axes)

    caption = "The chances given. The further apart the right and the wrong answers lie, the better."
    panel = Panel("Answers by their chance", draw, "Chance of being right", "Share of each kind")
    return Chart("chances", caption, [panel])


CHARTS = {"errors": errors_chart, "calibration": calibration_chart, "chances": chances_chart}


def _in_percent(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def _graded(found: Detection) -> pd.DataFrame:
    return found.sentences.assign(is_right=found.sentences["mark"] == RIGHT).query("mark != ''")


def _for_grading(answers: pd.DataFrame) -> bytes:
    """A question file, which `detect` reads again once it has labels."""
    rows = answers[["id", "domain", "group"]].assign(question=answers["prompt"], context=answers["context"])
    rows["messages"] = [
        json.dumps(turns, ensure_ascii=False) if turns else "" for turns in answers["messages"]
    ]
    return as_csv(rows.loc[:, rows.any()].assign(response=answers["answer"], label=""))


def _trust(found: Detection) -> Section:
    unit = found.record.unit
    titles = {
        "max_error": "At most this many wrong",
        "detector": "Trusted by the detector",
        "log_probability": "By the log-probability",
    }
    limits = pd.DataFrame(limit.as_json() for limit in found.record.limits).rename(columns=titles)
    caption = (
        f"The certified share of {unit}s at each limit. Detector.load takes another max_error with no new "
        "fit."
    )
    reading = (
        f"The detector gives each {unit} a chance of being right, and trusts it if it is familiar and that "
        "chance reaches a threshold. Every chance on this page is from a fit that never saw its grade."
    )
    tables = [Table("limits", caption, limits, percent=list(limits))] if len(limits) else []
    return Section("What to trust", [errors_chart(found), *tables, reading])


def _replies(found: Detection) -> Section:
    shown = summary.telling_replies(found.answers, found.sentences, _MOST_REPLIES)
    caption = (
        f"{len(shown)} of {len(found.answers):,} replies: by turns, the most doubtful and the most confident "
        "mistakes."
    )
    return Section("Replies", [Replies(caption, legend_html(shown), shown)])


def _calibration(found: Detection) -> Section:
    reading = (
        "Of the answers that get a chance of 80%, about 80% should be right. These chances are off by "
        f"{100 * (found.record.calibration_error or 0):.1f} percentage points on average."
    )
    return Section("Calibration", [reading, calibration_chart(found), chances_chart(found)])


def _ways(found: Detection) -> Section:
    rows = [
        {
            "What is read": _WAYS.get(row["detector"], row["detector"]),
            "AUROC": summary.with_interval(row, "auroc", "low", "high"),
            "Gain": MISSING if row["detector"] == BASELINE else typeset(summary.gain(row)),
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


def _domains(found: Detection) -> Section:
    shown = summary.domain_rows(found.domains, found.record.unit)
    caption = (
        "The detector within each domain. The limit is for this mix of questions as a whole, so one domain "
        "can exceed it. The gain is in AUROC, over the log-probability. “If never seen” is for a detector "
        "that was fitted without that domain. A dash means too few answers."
    )
    return Section(
        "Domains", [Table("domains", caption, shown, exact=found.domains, percent=summary.DOMAIN_SHARES)]
    )


def _answers(found: Detection) -> Section:
    answers = found.answers.drop(columns=["context", "messages"], errors="ignore")
    answers = answers.assign(accepted=answers["accepted"].map(" | ".join), is_right=answers["mark"] == RIGHT)
    answers = answers.sort_values(
        ["is_right", "trusted", "p_right", "log_probability"], ascending=[True, False, False, False]
    )
    titles = {"prompt": "Question", "answer": "Answer", "accepted": "Accepted answers", "mark": "Graded"}
    if not found.scores.empty:
        titles |= {"trusted": "Trusted", "p_right": "Chance of being right", "reason": "Why not trusted"}
    titles["log_probability"] = "Log-probability"
    if answers["domain"].nunique() > 1:
        titles["domain"] = "Domain"
    shown = answers.filter(list(titles))
    shown = shown.loc[:, shown.ne("").any()].rename(columns=titles)
    caption = (
        "Every answer, with the confident mistakes first. Read a few: if they are in fact right, the file "
        "lacks a form of the answer, and the figures here are too low."
    )
    exact = answers.drop(columns="is_right")
    return Section(
        "Answers", [Table("answers", caption, shown, filters=["Graded", "Trusted", "Domain"], exact=exact)]
    )


def _method(found: Detection) -> Section:
    record, template = found.record, found.record.template
    setting = {
        "Model": f"{record.model.name}, revision {record.model.revision}, in {record.settings['dtype']}",
        **({"System prompt": template.system} if template.system else {}),
        "User's turn" if template.chat else "Prompt": template.text + template.opening,
        "Answers": f"At most {template.most_tokens} tokens, at temperature {template.temperature:g}",
        "Versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()),
    }
    left_out = pd.DataFrame([(row.id, row.reason) for row in record.left_out], columns=["Question", "Reason"])
    tables = [Table("left-out", "Questions left out.", left_out)] if record.left_out else []
    return Section("Method", [setting, *tables])
