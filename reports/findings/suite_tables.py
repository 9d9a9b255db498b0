"""The runs behind reports/README.md, and its tables: a row for each figure, and a column for each model."""

import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import forcedprobe
from forcedprobe.claims.verdicts import ModelVerdicts, Verdict
from forcedprobe.cli import main as command
from forcedprobe.data.query import SCORECARD_ONLY, as_json_lines
from forcedprobe.report.figures import charts_of
from forcedprobe.report.views import views_of
from forcedprobe.scorecard.score import Score

STATEMENT_GROUPS = 40  # of each relation
Rows = Iterator[list[str]]
Cell = Callable[[ModelVerdicts], str]


def paper_queries() -> list[forcedprobe.Query]:
    """The claims leave out the rest, so there is no need to measure them with a suffix."""
    return [
        each for each in forcedprobe.load_queries("bundled:everyday") if each.category not in SCORECARD_ONLY
    ]


def statement_queries(folder: Path) -> list[forcedprobe.Query]:
    queries, chosen = forcedprobe.load_queries(folder, twin=True), set()
    for relation in sorted({each.domain for each in queries}):
        groups = sorted({each.group for each in queries if each.domain == relation})
        chosen.update(random.Random(0).sample(groups, min(STATEMENT_GROUPS, len(groups))))
    return [each for each in queries if each.group in chosen]


def sweep(out: Path, models: Sequence[str], queries: Sequence[forcedprobe.Query], *options: str) -> Any:
    out.mkdir(parents=True, exist_ok=True)
    (file := out / "queries.jsonl").write_text(as_json_lines(queries), "utf-8")
    if command(
        ["sweep", *(f"--model={each}" for each in models), f"--queries={file}", f"--out={out}", *options]
    ):
        raise SystemExit(f"The sweep in {out} failed.")
    return forcedprobe.judge(out)


def score(name: str, control: str | None = None) -> Cell:
    def cell(model: ModelVerdicts) -> str:
        found: Score = model.subject.scorecard[name]
        if found.reason or (control and found[control].reason):
            return "–"
        if control:
            return f"{found[control].observed:.2f}"
        figure = f"**{found.observed:.2f}**" if found.holds else f"{found.observed:.2f}"
        return f"{figure} [{found.low:.2f}, {found.high:.2f}]"

    return cell


def lead(model: ModelVerdicts, claim: str) -> Verdict:
    return next(each for each in model.leads if each.claim.name == claim)


def headline(claim: str, *, untrained: bool = False) -> Cell:
    def cell(model: ModelVerdicts) -> str:
        verdict = lead(model, claim)
        finding = verdict.claim.judge(model.subject.untrained.sample) if untrained else verdict.evidence
        figure = f"{finding.parts[0].observed:.2f} at {finding.layer / model.subject.sample.last_layer:.0%}"
        return f"**{figure}**" if finding else figure

    return cell


def echo(model: ModelVerdicts) -> str:
    facts, layer = model.facts, lead(model, "late_suppression").evidence.layer
    return " / ".join(f"{facts.curve(name).at(layer).observed:.1f}" for name in ("echo", "knowledge"))


def claims_table(out: Path, models: Sequence[str], their_statements: Path, figures: Path) -> Rows:
    answer = sweep(
        out / "answer", models, forcedprobe.load_queries("bundled:everyday"), "--scorecard", "--controls"
    )
    stop = sweep(out / "stop", models, paper_queries(), "--suffix=.", "--controls")
    statements = sweep(out / "statements", models, statement_queries(their_statements), "--scorecard")
    for verdicts, name, file in ((answer, "scores-by-size", "scores"), (stop, "beside-the-paper", "curves")):
        for chart in charts_of(views_of(verdicts)):
            if chart.name == name:  # one model has no figure by size
                chart.figure().savefig(figures / f"{file}.png", dpi=130)
    names = [each.label for each in answer.models if each.subject]

    def row(title: str, verdicts: Any, cell: Cell, paper: str = "") -> list[str]:
        by_name = {each.subject.run.record.model.name: each for each in verdicts.models if each.subject}
        return [title, *(cell(by_name[name]) for name in names), paper]

    def claim(title: str, verdicts: Any, name: str) -> list[str]:
        return row(
            f"{title} (`{name}`)", verdicts, headline(name), lead(verdicts.models[0], name).claim.paper
        )

    yield ["", *names, "paper"]
    yield row("`knows`", answer, score("knows"))
    yield row("`notices`", answer, score("notices"))
    yield row("… by a probe trained on habits", answer, score("notices", "habits"))
    yield row("… on negated facts", answer, score("notices", "facts_on_negations"))
    yield row("`truth`", answer, score("truth"))
    yield row("… on other people's statements", statements, score("truth"))
    yield row("`uses`", answer, score("uses"))
    yield row("… by the habits' direction", answer, score("uses", "habit_direction"))
    yield claim("At the answer: cosine", answer, "growing_rotation")
    yield claim("At the answer: κ−", answer, "late_suppression")
    yield claim("At the stop: τ", stop, "mid_depth_divergence")
    yield claim("At the stop: cosine", stop, "growing_rotation")
    yield row("… untrained", stop, headline("growing_rotation", untrained=True))
    yield claim("At the stop: κ−", stop, "late_suppression")
    yield row("… untrained", stop, headline("late_suppression", untrained=True))
    yield row("… echo / knowledge on facts, in logits", stop, echo)
    yield claim("At the stop: probe accuracy", stop, "probe_peak")


def own_answers_table(out: Path, model: str, queries: Sequence[forcedprobe.Query]) -> Rows:
    """The claims, where both answers are the model's own samples."""
    places = {"At the answer": (), "At a full stop": ("--suffix=.",)}
    judged = [
        sweep(out / f"own-{number}", [model], queries, *options).models[0]
        for number, options in enumerate(places.values())
    ]
    yield [f"{len(queries)} queries", *places, "paper"]
    for name, figure in {
        "isometry": "The ratio of the two moves' lengths",
        "mid_depth_divergence": "τ",
        "growing_rotation": "Cosine",
        "late_suppression": "κ−",
        "probe_peak": "Probe accuracy",
    }.items():
        yield [f"{figure} (`{name}`)", *map(headline(name), judged), lead(judged[0], name).claim.paper]


def tuning_table(sizes: Sequence[str]) -> Rows:
    def cell(row: Any) -> str:
        if row["difference"] != row["difference"]:
            return "–"
        change = f"{row['difference']:.3f}"
        change = f"**{change}**" if row["low"] > 0 or row["high"] < 0 else change
        return f"{row['old']:.3f}, {change} [{row['low']:.3f}, {row['high']:.3f}]".replace("-", "−")

    tables = [
        forcedprobe.compare(f"{size}-base", size, fail_on="scores").scores.set_index("score")
        for size in sizes
    ]
    yield ["SmolLM2", *(size.removeprefix("smollm2-").upper() for size in sizes)]
    for name in tables[0].index:
        yield [f"`{name}`", *(cell(table.loc[name]) for table in tables)]


def parts_table(sizes: Sequence[str]) -> Rows:
    truth = [forcedprobe.locate(size, target="truth") for size in sizes]
    suppression = [forcedprobe.locate(size, target="suppression", suffix=".") for size in sizes]

    def layers(title: str, found: Sequence[Any]) -> list[str]:
        return [title, *(f"{each.layer} of {each.record.model.layers}" for each in found)]

    def shares(title: str, signal: str, chosen: str, heads: int | None = None) -> list[str]:
        signals = [each[signal] for each in (truth if signal == "truth" else suppression)]
        tables = [each.patches[each.patches["heads"] == heads] if heads else each.mlps for each in signals]
        rows = [table[table["chosen"] == chosen].iloc[0] for table in tables]
        return [
            title,
            *(f"{row['share']:.2f} [{row['low']:.2f}, {row['high']:.2f}]".replace("-", "−") for row in rows),
        ]

    yield ["SmolLM2 Instruct", *(size.removeprefix("smollm2-").upper() for size in sizes)]
    yield layers("**The truth signal**, read at layer", truth)
    yield shares("The best head", "truth", "best", 1)
    yield shares("The best 10 heads", "truth", "best", 10)
    yield shares("10 random heads", "truth", "random", 10)
    yield shares("Early MLPs", "truth", "early")
    yield shares("Middle MLPs, up to that layer", "truth", "middle")
    yield layers("**The suppression** at a full stop, read at layer", suppression)
    yield shares("Its echo: the best 20 heads", "echo", "best", 20)
    yield from (shares(f"… {third} MLPs", "echo", third) for third in ("early", "middle", "late"))
    yield shares("Its knowledge: middle MLPs", "knowledge", "middle")
    yield shares("… late MLPs", "knowledge", "late")
