"""What `locate` found, in words and in small tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ..scorecard.score import Figure
from ..text.wording import counted, listed, remarks
from .records import SearchRecord, Signal

_TITLES = {"truth": "the truth signal", "echo": "the echo", "knowledge": "the knowledge"}
_TARGETS = {
    "truth": "The truth signal is the direction in the hidden state that parts true statements from "
    "false ones. It is read at the full stop after the answer",
    "suppression": "The suppression is the logit lens's lean to a wrong answer that was just fed. It has two "
    "sides: the echo leans to whichever answer was fed, and the knowledge to the right one. It is read after "
    "the answer is fed",
}
KEY = (
    "Activation patching gives a part the output that it has in the opposite statement. Its share is 0 if "
    "the signal stays as it was, and 1 if it is wholly reversed. Shares of parts that work in series do not "
    "add up. Only attention moves anything between tokens, so a share of 1 for all heads is no finding. "
    "Brackets give 95% intervals."
)
MOST_NAMED = 5


def title(signal: Signal) -> str:
    may_be_surprise = signal.name == "truth" and signal.is_shown and not signal.survives_negation
    return "the right-answer signal" if may_be_surprise else _TITLES[signal.name]


def answer(record: SearchRecord, signals: Sequence[Signal]) -> str:
    headlines = [_headline(signal, record.layer) for signal in signals]
    if any(signal.is_shown for signal in signals):
        headlines.append("Layers count from 1, and heads from 0.")
    return f"{record.label}: {' '.join(headlines)}"


def head_name(part: Any) -> str:
    return f"layer {part.layer} head {part.head}"


def best_heads(signal: Signal, layer: int) -> pd.DataFrame:
    """Those that the headline speaks of."""
    best = _by_count(signal.patches, "best")
    # The fewest that clearly carry over half of the signal, or else the most tried short of all.
    counts = list(best)[:-1] or list(best)
    count = next((count for count in counts if best[count].low > 0.5), counts[-1])
    heads = signal.parts[(signal.parts["part"] == "head") & (signal.parts["layer"] <= layer)]
    return heads.head(count)


def _headline(signal: Signal, layer: int) -> str:
    if not signal.is_shown:
        return (
            f"No evidence of {title(signal)} on held-out relations at layer {layer}, so no part can be said "
            f"to carry it. Its size is {signal.size}."
        )
    best, random = (_by_count(signal.patches, chosen) for chosen in ("best", "random"))
    count = len(heads := best_heads(signal, layer))
    names = list(map(head_name, heads.itertuples()))
    names[MOST_NAMED:] = [f"{count - MOST_NAMED} more"] if count > MOST_NAMED else []
    verb = "carry" if count > 1 else "carries"
    return (
        f"The best {count} of the {counted(max(best), 'head')} up to layer {layer} ({listed(names)}) {verb} "
        f"a share of {best[count]} of {title(signal)}, and {count} at random {verb} {random[count]}."
    )


def method(record: SearchRecord) -> str:
    return (
        f"{_TARGETS[record.target]}, at layer {record.layer} of {record.model.layers}. Parts up to that "
        f"layer were ranked on {counted(len(record.ranked_on.relations), 'relation')}, and then patched on "
        f"{counted(len(record.patched_on.relations), 'other')}, with {record.patched_on.pairs} pairs of "
        "twins: facts with their answers exchanged."
    )


def control(signal: Signal) -> str:
    size, copy = f"The size of {title(signal)} is {signal.size}.", signal.untrained
    if signal.size_on:
        size += f" It is {signal.size_on['facts']} on facts, and {signal.size_on['negations']} on negations."
    if signal.name == "truth" and not signal.survives_negation:
        size += " It is not shown on both facts and negations, so it may track surprise, not truth."
    if copy is None:
        return size
    if not copy.is_shown:
        return f"{size} An untrained copy shows none, as is expected if it comes from training: {copy.size}."
    best = _by_count(copy.patches, "best")
    count = max(count for count in best if count <= 10)
    return (
        f"{size} An untrained copy shows it too, so some needs no training: its size is {copy.size}, and its "
        f"best {counted(count, 'head')} have a share of {best[count]}."
    )


def shares(signal: Signal) -> pd.DataFrame:
    """Every patch of several parts, as text."""
    rows = []
    for table, noun in ((signal.patches, "head"), (signal.mlps, "MLP")):
        best, random = (_by_count(table, chosen) for chosen in ("best", "random"))
        for count, share in best.items():
            is_all = count == max(best)
            name = f"all {counted(count, noun)}" if is_all else counted(count, noun)
            rows.append((name, str(share), "" if is_all else str(random[count])))
    for row in signal.mlps[~signal.mlps["chosen"].isin(["best", "random"])].itertuples():
        rows.append((f"{row.chosen} MLPs ({row.layers})", str(_figure(row)), ""))
    return pd.DataFrame(rows, columns=["patched", "share of the best", "share of random ones"])


def blocks(record: SearchRecord, signals: Sequence[Signal]) -> Iterator[Any]:
    """All that a terminal or a notebook shows: the answer, and then paragraphs and tables."""
    yield from (answer(record, signals), method(record))
    for signal in signals:
        if signal.is_shown:
            yield from (control(signal), shares(signal))
    if any(signal.is_shown for signal in signals):
        yield KEY
    yield from remarks(record.warnings, record.notes)


def _by_count(table: pd.DataFrame, chosen: str) -> dict[int, Figure]:
    """A table's second column counts the heads or MLPs."""
    return {row[1]: _figure(row) for row in table[table["chosen"] == chosen].itertuples(index=False)}


def _figure(row: Any) -> Figure:
    return Figure(row.share, row.low, row.high)
