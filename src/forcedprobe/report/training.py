"""A training's scores by step, as a page."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..errors import ForcedProbeError
from ..scorecard.score import QUESTIONS, interval_words
from ..storage.training import SCORES, History
from .tables import Table

if TYPE_CHECKING:
    from .charts import Chart

_KEY = " ".join(f"{name}: {QUESTIONS[name]}" for name in SCORES) + " Brackets give 95% intervals."


def write_report(history: History, out: Path) -> Path:
    from .page import Section, write_page

    if not history.entries:
        raise ForcedProbeError("There are no scores to report yet. Train first, and report from process 0.")
    reading = (
        "Every step is scored on the same facts, so a change can be real though two bands overlap. To "
        "test one, run forcedprobe compare on two checkpoints."
    )
    titles = {
        "domain": "Relation",
        "prompt": "Prompt",
        "correct": "Right answer",
        "incorrect": "Wrong answer",
        "step": "Lost at step",
    }
    lost = Table(
        "lost",
        "Facts lost, the worst first. The model preferred the right answer at the start, but not now.",
        history.lost_table[list(titles)].rename(columns=titles),
        filters=["Relation"],
        exact=history.lost_table,
    )
    steps = pd.DataFrame(map(_step_in_words, history.entries)).fillna("undecided")
    scores = Table("scores-by-step", f"Scores at each step. {_KEY}", steps, exact=history.table)
    return write_page(
        out,
        title=f"Training of {history.model}",
        answer=history.headline,
        warnings=history.warnings,
        sections=[
            Section("Scores", [_chart(history.table), reading, scores]),
            Section(
                "Facts lost",
                [lost if len(history.lost_table) else "Not known." if history.ends_unscored else "None."],
            ),
        ],
    )


def _step_in_words(entry: dict[str, Any]) -> dict[str, Any]:
    scores = {name: interval_words(*entry["scores"][name]) for name in SCORES if name in entry["scores"]}
    return {
        "Step": entry["step"],
        **scores,
        "Facts lost": entry["facts_lost"],
        "Facts gained": entry["facts_gained"],
    }


def _chart(table: pd.DataFrame) -> "Chart":
    from .charts import BLUE, VERMILION, Chart, Panel
    from .depth_figures import SCORE_MEASURES

    def draw_score(axes: Any, rows: pd.DataFrame) -> None:
        axes.plot(rows["step"], rows["observed"], marker="o", color="black")
        axes.fill_between(rows["step"], rows["low"], rows["high"], color="black", alpha=0.12, linewidth=0)
        axes.locator_params("x", integer=True, nbins=4)

    def draw_facts(axes: Any) -> None:
        rows = table.drop_duplicates("step")
        axes.plot(rows["step"], rows["facts_gained"], marker="^", color=BLUE, label="facts gained")
        axes.plot(rows["step"], rows["facts_lost"], marker="s", color=VERMILION, label="facts lost")
        axes.locator_params(integer=True, nbins=4)

    panels = [
        Panel(
            name,
            partial(draw_score, rows=rows),
            "Step",
            subtitle=SCORE_MEASURES[name],
            level=0.5,
            scale="shares",
        )
        for name, rows in table.groupby("score", sort=False)
    ]
    panels.append(Panel("Facts", draw_facts, "Step", subtitle="Since the start"))
    caption = (
        "The scores by training step. An AUROC is how often a linear probe of the hidden state ranks a right "
        "answer above a wrong one. Bands are 95% intervals, and the grey line is chance."
    )
    return Chart("scores-by-step", caption, panels, most_columns=4)
