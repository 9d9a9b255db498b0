"""A detection in words. The terminal, a notebook and the page all say this."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..data.marking import RIGHT, WRONG
from ..text.wording import MISSING, listed, percent
from .assessment import BASELINE, DETECTOR
from .highlights import reply_html
from .record import DetectionRecord
from .scoring.threshold import CONFIDENCE

DOMAIN_SHARES = ["Wrong among the trusted", "Right"]
_MOST_DOMAINS = 12
FEWEST_SHOWN = 10  # the share wrong among fewer answers is mostly noise


def in_words(
    record: DetectionRecord,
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
        if worst := _worst(domains):
            said.append(
                f"The worst domain is {worst['domain']}: {percent(worst['share'])} of its "
                f"{worst['trusted']:,} trusted {unit}s were wrong."
            )
        if record.template.replies:
            later = (
                "" if unit == "sentence" else " Later sentences were not graded, so they are never trusted."
            )
            said.append(f"Of whole replies, {percent(answers['trusted'].mean())} are trusted.{later}")
    if others := [limit for limit in record.limits if limit.max_error != record.max_error]:
        shares = [f"{percent(each.detector)} at {each.max_error:g}" for each in others]
        said.append(f"With another --max-error, and no new fit, it could trust {listed(shares)}.")
    if len(graded):
        right = percent((graded["mark"] == RIGHT).mean())
        said.append(f"Of {len(graded):,} {unit}s, {right} were graded right.")
    if not scores.empty:
        detector, baseline = (scores.set_index("detector").loc[way] for way in (DETECTOR, BASELINE))
        how = {"better": "better than", "worse": "worse than"}.get(detector["verdict"], "about as well as")
        said.append(
            f"The detector ranks right {unit}s above wrong ones {how} the log-probability does: its AUROC is "
            f"{detector['auroc']:.3f} against {baseline['auroc']:.3f}, where 0.5 is chance and 1 is perfect. "
            f"The gain is {gain(detector)}. Its calibration error is "
            f"{100 * (record.calibration_error or 0):.1f} percentage points."
        )
    return said


def _wrong_shares(domains: pd.DataFrame) -> pd.Series:
    return (domains["trusted_wrong"] / domains["trusted"]).where(domains["trusted"] >= FEWEST_SHOWN)


def _worst(domains: pd.DataFrame) -> dict[Any, Any]:
    shares = _wrong_shares(domains)
    if len(domains) > 1 and shares.max() > 0:
        return {**domains.loc[shares.idxmax()], "share": shares.max()}
    return {}


def domain_rows(domains: pd.DataFrame, unit: str) -> pd.DataFrame:
    """The worst first."""
    names, worst = domains["domain"], _worst(domains).get("domain")
    unseen = ("unseen_difference", "unseen_low", "unseen_high", "+")
    columns = {
        "Domain": names.replace("", "(none)") + np.where(names == worst, " (the worst)", ""),
        "Wrong among the trusted": _wrong_shares(domains),
        "Trusted": domains["trusted"],
        f"{unit.capitalize()}s": domains["n"],
        "Right": domains["right"],
        "AUROC": domains["auroc"].astype(float),
        "Gain": domains.apply(gain, axis=1),
        "Gain if never seen": domains.apply(with_interval, axis=1, args=unseen),
    }
    return pd.DataFrame(columns).sort_values(DOMAIN_SHARES[0], ascending=False, kind="stable")


def largest_domains(domains: pd.DataFrame, unit: str) -> Iterator[Any]:
    """As text, in a terminal's width."""
    if len(domains) > 1:
        rows = domain_rows(domains, unit).drop(columns="Gain if never seen")
        rows = rows[rows.index.isin(domains.nlargest(_MOST_DOMAINS, "n").index)]
        rows[DOMAIN_SHARES] = rows[DOMAIN_SHARES].map(percent, na_action="ignore")
        rows["AUROC"] = rows["AUROC"].map("{:.3f}".format, na_action="ignore")
        yield rows.fillna(MISSING).astype(str)
    if len(domains) > _MOST_DOMAINS:
        yield f"The other {len(domains) - _MOST_DOMAINS} domains are in the report."


def telling_replies(answers: pd.DataFrame, sentences: pd.DataFrame, most: int) -> list[str]:
    """As HTML, with their doubtful parts: by turns, the most doubtful and the most confident mistakes."""
    ranked = answers.sort_values("p_right", kind="stable")
    mistakes = ranked.index[ranked["mark"] == WRONG][::-1]
    by_turns = [number for pair in zip(ranked.index, mistakes, strict=False) for number in pair]
    by_reply, shown = sentences.groupby("reply"), []
    for number in list(dict.fromkeys([*by_turns, *ranked.index]))[:most]:
        row, own = answers.loc[number], by_reply.get_group(number)
        wrong = [str(place) for place, mark in enumerate(own["mark"], 1) if mark == WRONG]
        footer = "Graded right." if row["mark"] == RIGHT else ""
        footer = f"Graded wrong: sentence {listed(wrong)}." if wrong else footer
        footer += f" Accepted: {' | '.join(row['accepted'])}" if row["accepted"] else ""
        shown.append(reply_html(row["prompt"], row["answer"], own.itertuples(), footer))
    return shown


def gain(row: Any) -> str:
    return with_interval(row, "difference", "difference_low", "difference_high", "+")


def with_interval(row: Any, figure: str, low: str, high: str, sign: str = "") -> str:
    if pd.isna(row[figure]):
        return MISSING
    return f"{row[figure]:{sign}.3f} ({row[low]:{sign}.3f} to {row[high]:{sign}.3f})"
