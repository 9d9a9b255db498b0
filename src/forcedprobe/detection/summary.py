"""A detection in words. The terminal, a notebook and the page all say this."""

from typing import Any

import pandas as pd

from ..data.marking import RIGHT, WRONG
from ..text.highlights import Passage
from ..text.terminal import printable
from ..text.wording import aligned, listed, percent
from .assessment import BASELINE, DETECTOR
from .record import Record
from .scoring.threshold import CONFIDENCE
from .verdicts import passage_of

_MOST_DOMAINS = 12
_FEWEST_TRUSTED = 10  # the share wrong among fewer is mostly noise


def in_words(
    record: Record,
    answers: pd.DataFrame,
    sentences: pd.DataFrame,
    scores: pd.DataFrame,
    domains: pd.DataFrame,
) -> list[str]:
    """The answer first."""
    graded, unit, said = sentences[sentences["mark"] != ""], record.unit, [record.headline]
    if record.threshold:
        trusted = graded[graded["trusted"]]
        said.append(
            f"That holds in {CONFIDENCE:.0%} of fits, for the whole mix of new questions like these. It "
            f"trusts a familiar {unit} if its chance of being right is at least {record.threshold:.2f}. Here "
            f"{len(trusted):,} were trusted, and {(trusted['mark'] == WRONG).sum():,} of those were wrong."
        )
        if worst := worst_domain(domains):
            share = percent(worst["trusted_wrong"] / worst["trusted"])
            said.append(
                f"The worst domain is {worst['domain']}: {share} of its {worst['trusted']:,} trusted {unit}s "
                "were wrong."
            )
        if record.template.replies:
            later = " Later sentences were not graded, so they are never trusted." * (unit != "sentence")
            said.append(f"Of whole replies, {percent(answers['trusted'].mean())} are trusted.{later}")
    if others := [limit for limit in record.limits if limit.max_error != record.max_error]:
        shares = [
            f"{percent(each.detector) if each.detector else 'none'} at {each.max_error:.0%}"
            for each in others
        ]
        said.append(f"With other limits on the wrong ones, it could trust {listed(shares)}.")
    if len(graded):
        right = percent((graded["mark"] == RIGHT).mean())
        said.append(f"Of {len(graded):,} {unit}s, {right} were graded right.")
    if not scores.empty:
        detector, baseline = (scores.set_index("detector").loc[way] for way in (DETECTOR, BASELINE))
        how = {"better": "better than", "worse": "worse than"}.get(detector["verdict"], "about as well as")
        said.append(
            f"The detector ranks right {unit}s above wrong ones {how} the log-probability does: its AUROC is "
            f"{detector['auroc']:.3f} against {baseline['auroc']:.3f}, where 0.5 is chance and 1 is perfect. "
            f"The gain is {_gain(detector)}. Its calibration error is "
            f"{100 * (record.calibration_error or 0):.1f} percentage points."
        )
    return said


def worst_domain(domains: pd.DataFrame) -> dict[Any, Any] | None:
    enough = [
        row
        for row in domains.to_dict("records")
        if row["trusted"] >= _FEWEST_TRUSTED and row["trusted_wrong"]
    ]
    return (
        max(enough, key=lambda row: row["trusted_wrong"] / row["trusted"], default=None)
        if len(domains) > 1
        else None
    )


def domain_lines(domains: pd.DataFrame, unit: str) -> list[str]:
    if len(domains) < 2:
        return []
    cells = [["domain", f"{unit}s", "right", "AUROC", "gain", "gain, fit on others", "trusted"]]
    for row in domains.nlargest(_MOST_DOMAINS, "n").to_dict("records"):
        scored = pd.notna(row["auroc"])
        cells.append(
            [
                printable(row["domain"][:30]),
                f"{row['n']:,}",
                percent(row["right"]),
                f"{row['auroc']:.2f}" if scored else "too few",
                _gain(row) if scored else "",
                f"{row['unseen_difference']:+.3f}" if pd.notna(row["unseen_difference"]) else "",
                f"{row['trusted']}, {row['trusted_wrong']} wrong" if row["trusted"] else "none",
            ]
        )
    others = len(domains) - _MOST_DOMAINS
    return ["", *aligned(cells), *([f"The other {others} domains are in the report."] if others > 0 else [])]


def passages(answers: pd.DataFrame, sentences: pd.DataFrame, most: int) -> list[Passage]:
    """Replies with their doubtful parts: by turns, the most doubtful and the most confident mistakes."""
    ranked = answers.sort_values("p_right", kind="stable")
    mistakes = ranked.index[ranked["mark"] == WRONG][::-1]
    by_turns = [number for pair in zip(ranked.index, mistakes, strict=False) for number in pair]
    by_reply, shown = sentences.groupby("reply"), []
    for number in list(dict.fromkeys([*by_turns, *ranked.index]))[:most]:
        row, own = answers.loc[number], by_reply.get_group(number)
        wrong = [str(place) for place, mark in enumerate(own["mark"], 1) if mark == WRONG]
        footer = (
            f"Graded wrong: sentence {listed(wrong)}." if wrong else "Graded right." * (row["mark"] == RIGHT)
        )
        footer += f" Accepted: {' | '.join(row['accepted'])}" * bool(row["accepted"])
        shown.append(passage_of(row["prompt"], row["answer"], own.itertuples(), footer))
    return shown


def _gain(row: Any) -> str:
    return f"{row['difference']:+.3f} ({row['difference_low']:+.3f} to {row['difference_high']:+.3f})"
