"""A measurement by depth: one panel for each model, and one for the points that the paper states."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes

from ..inputs.categories import PAPERS
from . import canvas, paper
from .canvas import BLUE, DASHED, GREEN, GREY, INK, ORANGE, PURPLE, SKY, VERMILION, Key, Look, Sheet
from .subjects import Subject

PAPER_TITLE = "Published, on the paper's queries"
ISOMETRY = (0.97, 1.03)


@dataclass(frozen=True)
class Plot:
    axis: str
    solid: str
    dashed: str | None = None
    names: tuple[str, str] = ("", "")  # of the solid and the dashed lines
    pooled: bool = False  # one dashed line for all categories
    level: float | tuple[float, float] | None = None
    shared_scale: bool = True


PLOTS = {
    "tau": Plot("Trajectory similarity τ", "tau"),
    "cosine": Plot("cos(d+, d−)", "displacement_cosine"),
    "rho": Plot("Angular divergence ρ", "rho"),
    "eta": Plot("Length ratio η", "eta", level=ISOMETRY),
    "kappa": Plot(
        "Commitment κ", "kappa_correct", "kappa_incorrect", ("κ+", "κ−, all queries"), pooled=True, level=0.5
    ),
    "alpha": Plot("Attention ratio α", "alpha_correct", "alpha_incorrect", ("α+", "α−")),
    "probe": Plot("Probe accuracy", "probe_accuracy", level=0.5),
    "echo": Plot("Logit difference", "knowledge", "echo", ("knowledge", "echo"), level=0, shared_scale=False),
}


def category_colours(subjects: Sequence[Subject]) -> dict[str, str]:
    """The paper's red, blue and grey, and one colour throughout for each of the users' own."""
    drawn = list(dict.fromkeys(name for subject in subjects for name in subject.drawn_categories))
    fixed = {"all": INK, **dict(zip(PAPERS, (VERMILION, BLUE, GREY), strict=True))}
    own = [name for name in drawn if name not in fixed]
    free = [BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY]
    free = [colour for colour in free if colour not in [fixed.get(name) for name in drawn]]
    chosen = dict(zip(own, free, strict=False)) if len(own) <= len(free) else canvas.colours([*own, *free])
    return {name: fixed.get(name) or chosen[name] for name in drawn}


def paper_look(model: paper.PaperModel, fill: str = "none", size: float = 4.5) -> Look:
    marker = "os^D"[paper.MODELS.index(model)]
    return {"marker": marker, "linestyle": "none", "color": INK, "markerfacecolor": fill, "markersize": size}


def curves(subjects: Sequence[Subject], plot: Plot, *, with_paper: bool = True) -> Sheet | None:
    """None if no run has this measurement."""
    if not any(subject.trace(plot.solid) for subject in subjects):
        return None
    colours = category_colours(subjects)
    key: Key = {("all queries" if name == "all" else name): {"color": each} for name, each in colours.items()}
    if plot.dashed:
        key[f"solid: {plot.names[0]}"] = {"color": INK}
        key[f"dashed: {plot.names[1]}"] = {"color": INK, "linestyle": DASHED}
    stated = [model for model in paper.MODELS if with_paper and paper.points(model, plot.solid)]
    key |= {model["name"]: paper_look(model) for model in stated}

    figure, panels = canvas.grid(len(subjects) + bool(stated), key, gutter=0.45)
    for axes, subject in zip(panels, subjects, strict=False):
        _draw_run(axes, subject, plot, colours)
    for model in stated:
        for measure in filter(None, (plot.solid, plot.dashed)):
            look = paper_look(model, INK if measure == plot.dashed else "none")
            panels[-1].plot(*zip(*paper.points(model, measure), strict=True), **look)

    for axes, title in zip(panels, [*(subject.label for subject in subjects), PAPER_TITLE], strict=False):
        canvas.by_depth(axes, title, plot.axis if canvas.is_leftmost(axes) else "")
        canvas.reference(axes, plot.level)
    if plot.shared_scale:
        share_scale(panels)
    return figure


def share_scale(panels: Sequence[Axes]) -> None:
    lows, highs = zip(*(axes.get_ylim() for axes in panels if axes.has_data()), strict=True)
    for axes in panels:
        axes.set_ylim(min(lows), max(highs))


def _draw_run(axes: Axes, subject: Subject, plot: Plot, colours: dict[str, str]) -> None:
    if not subject.trace(plot.solid):
        canvas.say(axes, "not measured")
        return
    for category in subject.drawn_categories:
        canvas.draw(axes, subject.trace(plot.solid, category), {"color": colours[category]})
    if plot.dashed:
        for category in ["all"] if plot.pooled else subject.drawn_categories:
            look = {"color": colours.get(category, INK), "linestyle": DASHED}
            canvas.draw(axes, subject.trace(plot.dashed, category), look)
