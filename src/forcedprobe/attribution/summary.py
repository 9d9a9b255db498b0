"""What `locate` found, in words and in small tables."""

import shutil
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from ..text.terminal import printable
from ..text.wording import aligned, counted, wrapped

if TYPE_CHECKING:
    from .results import Attribution, Signal

_TITLES = {"truth": "the mark of truth", "echo": "the echo", "knowledge": "the knowledge"}
_SUPPRESSION = (
    "The suppression is the lens's lean to a wrong answer that was just fed. It has two sides: the echo "
    "leans to whichever answer was fed, and the knowledge leans to the right one."
)
KEY = (
    "A patch gives a part the output that it has in the opposite statement. Its share is 0 if the signal "
    "stays as it was, and 1 if it is wholly reversed. Shares of parts that work in series do not add up. "
    "Only attention moves anything between tokens, so a share of 1 for all heads is no finding. "
    "Brackets give 95% intervals."
)


class Figure(NamedTuple):
    observed: float
    low: float
    high: float

    def __str__(self) -> str:
        observed, low, high = (round(value, 2) + 0.0 for value in self)  # the sum turns −0 into 0
        return f"{observed:.2f} ({low:.2f} to {high:.2f})"


def title(found: "Attribution", signal: "Signal") -> str:
    is_surprise = signal.name == "truth" and not signal.survives_negation
    return "the mark of a right answer" if is_surprise else _TITLES[signal.name]


def answer(found: "Attribution") -> str:
    return f"{found.info['label']}: " + " ".join(headline(found, signal) for signal in found.signals)


def headline(found: "Attribution", signal: "Signal") -> str:
    name = title(found, signal)
    if not signal.is_shown:
        return (
            f"No evidence of {_TITLES[signal.name]} on held-out relations at layer {found.layer}, so no part "
            f"can be said to carry it. Its size is {signal.size}."
        )
    best, random = (_by_count(signal.patches, chosen, "heads") for chosen in ("best", "random"))
    total = max(best)
    enough = [count for count, share in best.items() if share.low > 0.5 and count < total]
    count = min(enough) if enough else max((count for count in best if count < total), default=total)
    verb = "carries" if count == 1 else "carry"
    return (
        f"The best {count} of the {counted(total, 'head')} up to layer {found.layer} {verb} a share of "
        f"{best[count]} of {name}, and {count} at random {verb} {random[count]}."
    )


def method(found: "Attribution") -> str:
    ranked, patched = found.info["ranked_on"], found.info["patched_on"]
    where = (
        "at the full stop after the answer" if found.info["target"] == "truth" else "after the answer is fed"
    )
    return (
        f"It is read at layer {found.layer} of {found.info['model']['layers']}, {where}. Parts up to that "
        f"layer were ranked on {counted(len(ranked['relations']), 'relation')}, and then patched on "
        f"{counted(len(patched['relations']), 'other')}, with {patched['pairs']} pairs of twins: facts with "
        "their answers exchanged."
    )


def opening(found: "Attribution") -> list[str]:
    return [_SUPPRESSION, method(found)] if found.info["target"] == "suppression" else [method(found)]


def control(found: "Attribution", signal: "Signal") -> str:
    size, copy = f"The size of {title(found, signal)} is {signal.size}.", signal.untrained
    if signal.size_on:
        size += f" It is {signal.size_on['facts']} on facts, and {signal.size_on['negations']} on negations."
    if signal.name == "truth" and not signal.survives_negation:
        size += " It is not shown on both facts and negations, so it may mark surprise and not truth."
    if copy is None:
        return size
    if not copy.is_shown:
        return f"{size} An untrained copy shows none, as is expected if it comes from training: {copy.size}."
    best = _by_count(copy.patches, "best", "heads")
    count = max(count for count in best if count <= 10)
    return (
        f"{size} An untrained copy shows it too, so some needs no training: its size is {copy.size}, and its "
        f"best {counted(count, 'head')} have a share of {best[count]}."
    )


def shares(signal: "Signal") -> pd.DataFrame:
    """Every patch of several parts, as text."""
    rows = []
    for table, column, noun in ((signal.patches, "heads", "head"), (signal.mlps, "mlps", "MLP")):
        best, random = (_by_count(table, chosen, column) for chosen in ("best", "random"))
        for count, share in best.items():
            is_all = count == max(best)
            name = f"all {counted(count, noun)}" if is_all else counted(count, noun)
            rows.append((name, str(share), "" if is_all else str(random[count])))
    for row in signal.mlps[~signal.mlps["chosen"].isin(["best", "random"])].itertuples():
        rows.append((f"{row.chosen} MLPs ({row.layers})", str(_figure(row)), ""))
    return pd.DataFrame(rows, columns=["patched", "share of the best", "share of random ones"])


def best_parts(signal: "Signal") -> pd.DataFrame:
    rows = [
        (
            f"layer {row.layer}, " + ("MLP" if row.part == "mlp" else f"head {row.head}"),
            str(_figure(row)),
            f"{row.estimate:.2f}",
        )
        for row in signal.parts.dropna(subset="share").itertuples()
    ]
    return pd.DataFrame(rows, columns=["best part", "share, patched alone", "estimate"])


def details(found: "Attribution") -> Iterator["str | pd.DataFrame"]:
    yield from opening(found)
    for signal in found.signals:
        if signal.is_shown:
            yield from (control(found, signal), shares(signal), best_parts(signal))
    if any(signal.is_shown for signal in found.signals):
        yield KEY
    yield from (f"Warning: {warning}" for warning in found.info["warnings"])
    yield from (f"Note: {note}" for note in found.info["notes"])


def as_text(found: "Attribution") -> str:
    width, blocks = min(shutil.get_terminal_size().columns, 110), []
    for block in (answer(found), *details(found)):
        if isinstance(block, str):
            blocks.append("\n".join(wrapped([block], width, indent="")))
        else:
            blocks.append(
                "\n".join(f"  {line}" for line in aligned([list(block), *block.to_numpy().tolist()]))
            )
    return printable("\n\n".join(blocks))


def _by_count(table: pd.DataFrame, chosen: str, column: str) -> dict[int, Figure]:
    return {getattr(row, column): _figure(row) for row in table[table["chosen"] == chosen].itertuples()}


def _figure(row: Any) -> Figure:
    return Figure(row.share, row.low, row.high)
