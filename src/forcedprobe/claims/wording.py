"""Figures and conditions as text."""

import math

from ..stats.estimates import Estimate

SYMBOLS = {
    "tau": "τ",
    "displacement_cosine": "cosine",
    "rho": "ρ",
    "eta": "η",
    "log_eta": "log η",
    "kappa_query": "κ before the answer",
    "kappa_correct": "κ+",
    "kappa_incorrect": "κ−",
    "kappa_gap": "κ+ − κ−",
    "z_correct": "z+",
    "z_incorrect": "z−",
    "alpha_correct": "α+",
    "alpha_incorrect": "α−",
    "alpha_gap": "α+ − α−",
    "probe_accuracy": "accuracy",
    "probe_margin": "probe margin",
}
CATEGORY_WORDS = {
    "all": "all queries",
    "DC": "specialist facts",
    "CTRL": "common facts",
    "NEU": "neutral queries",
}
_KEY = {
    "τ": "how alike the hidden states are after the right and the wrong answer",
    "η": "how far the right answer moves the state, over how far the wrong one does",
    "ρ": "1 less the cosine between those two moves",
    "κ+": "the right answer's share of the two in the logit lens, after the right answer",
    "κ−": "the right answer's share of the two in the logit lens, after the wrong answer",
    "z+": "the logit of κ+",
    "z−": "the logit of κ−",
    "σ": "0.5 less the lowest κ−",
    "α": "the share of attention on the deciding words, after the right (+) or wrong (−) answer",
    " L": "the last layer",
} | {name: words for name, words in CATEGORY_WORDS.items() if name.isupper()}


def words_for(category: str | None) -> str:
    return CATEGORY_WORDS.get(category or "all", f"{category} queries")


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "n/a"
    if isinstance(value, int):
        return str(value)
    if abs(value) < 1e-12:  # rounding, or a guard against division by zero
        return "0"
    if abs(value) < 5e-5:
        return f"{value:.1e}"
    return f"{value:.4f}" if abs(value) < 0.01 else f"{value:.3f}"


def with_interval(figure: Estimate) -> str:
    """The 95% interval, unless the 90% one decided. For a whole curve, that spans every layer's."""
    if not (bounds := figure.deciding or figure.interval):
        return number(figure.observed)
    return (
        f"{number(figure.observed)} ({'90%: ' if figure.deciding else ''}{' to '.join(map(number, bounds))})"
    )


def located(figure: Estimate) -> str:
    return with_interval(figure) + ("" if figure.layer is None else f" at layer {figure.layer}")


def part_in_words(part: Estimate) -> str:
    """All that is known of one figure."""
    text = f"{part.figure} = {located(part)}"
    if part.p is not None:
        text += f", {_p_in_words(part.p)}"
    if part.paper_p is not None:
        text += f" (by the paper's per-query test, {_p_in_words(part.paper_p)})"
    if part.threshold is None:
        return text
    met = {True: "met", False: "NOT met", None: "undecided"}[part.holds]
    return f"{text}; must be {part.threshold}: {met}"


def why_unmet(part: Estimate) -> str:
    """A condition that is not met, with its figure."""
    if part.holds is None and part.interval is None:
        return f"{part.name} could not be measured"
    if part.holds is None:
        return f"{part.name} is {with_interval(part)}, too uncertain to say that it is {part.threshold}"
    if part.p is None:
        return f"{part.name} is {number(part.observed)} (needs {part.threshold})"
    return f"{part.name} is {number(part.observed)}, which is {(~part).threshold} ({_p_in_words(part.p)})"


def key_to(text: str) -> str:
    """What the symbols and codes in `text` stand for."""
    used = [f"{symbol.strip()} is {words}" for symbol, words in _KEY.items() if symbol in text]
    return f"Key: {'; '.join(used)}." if used else ""


def _p_in_words(p: float) -> str:
    return "p < 1e-300" if p < 1e-300 else f"p = {p:.2g}"
