"""A training's scores by step, as a page."""

from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from ..errors import ForcedProbeError
from ..scorecard.score import QUESTIONS, interval_words
from ..storage.training import SCORES, History
from .charts import BLUE, INK, VERMILION, Chart, Panel
from .depth_figures import score_look
from .page import Section, write_page
from .run_tables import FACT_TITLES
from .tables import Table

_KEY = " ".join(f"{name}: {QUESTIONS[name]}" for name in SCORES) + " Brackets give 95% intervals."


def write_report(history: History, out: Path) -> Path:
    if not history.entries:
        raise ForcedProbeError("There are no scores to report yet. Train first, and report from process 0.")
    reading = (
        "Every step is scored on the same facts, so a change can be real though two bands overlap. To "
        "test one, run `forcedprobe compare` on two checkpoints."
    )
    steps = [
        {"Step": entry["step"]}
        | {name: interval_words(*figures) for name, figures in entry["scores"].items()}
        | {"Facts lost": entry["facts_lost"], "Facts gained": entry["facts_gained"]}
        for entry in history.entries
    ]
    shown = pd.DataFrame([*steps, *({"Step": step} for step in history.unscored)]).convert_dtypes()
    caption = f"Scores at each step. {_KEY} A dash means that it could not be scored."
    scores = Table("scores-by-step", caption, shown.sort_values("Step"), exact=history.table)
    sections = [Section("Scores", [_chart(history.table), reading, scores]), _losses(history)]
    title = f"Training of {history.model}"
    return write_page(out, title=title, answer=history.headline, warnings=history.warnings, sections=sections)


def _losses(history: History) -> Section:
    if not history.losses:
        return Section("Facts lost", ["Not known." if history.ends_unscored else "None."])
    titles = FACT_TITLES | {"step": "Lost at step", "regained": "Regained at step"}
    losses = pd.DataFrame(history.losses).astype({"step": "Int64", "regained": "Int64"})
    caption = (
        "Facts lost. The model preferred the right answer at the start, and was first seen to prefer the "
        "wrong one at that step. Those that it has not regained come first, the worst at the top."
    )
    shown = losses.filter(list(titles)).rename(columns=titles)
    return Section("Facts lost", [Table("lost", caption, shown, filters=["Relation"], exact=losses)])


def _chart(table: pd.DataFrame) -> Chart:
    def draw_score(axes: Axes, rows: pd.DataFrame) -> None:
        axes.plot(rows["step"], rows["observed"], marker="o", color=INK)
        axes.fill_between(rows["step"], rows["low"], rows["high"], color=INK, alpha=0.12, linewidth=0)
        axes.locator_params("x", integer=True, nbins=3)

    def draw_facts(axes: Axes) -> None:
        rows = table.drop_duplicates("step")
        axes.plot(rows["step"], rows["facts_gained"], marker="^", color=BLUE, label="facts gained")
        axes.plot(rows["step"], rows["facts_lost"], marker="s", color=VERMILION, label="facts lost")
        axes.locator_params(integer=True, nbins=3)

    panels = [
        Panel(name, partial(draw_score, rows=rows), "Step", **score_look(name))
        for name, rows in table.groupby("score", sort=False)
    ]
    panels.append(Panel("Facts", draw_facts, "Step", subtitle="Since the start"))
    caption = (
        "The scores by training step. An AUROC is how often a linear probe of the hidden state ranks a right "
        "answer above a wrong one. Bands are 95% intervals, and the grey line is chance."
    )
    return Chart("scores-by-step", caption, panels)
