"""What has changed, in the order in which a model team asks: knowledge, scores, where, and the verdicts."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..claims.wording import located, number, words_for
from ..data.query import ALL, SCORECARD_ONLY
from ..errors import ForcedProbeError, some_of
from ..storage.baselines import Recorded
from ..text.wording import counted, listed, wrapped
from .changes import Changes, VerdictPair
from .drift import WATCHED, Drift, PairedSamples

_MOST_MOVED = 2
_LONGEST_QUOTE = 200  # of a prompt, which is known by its end
_UNKNOWN_REVISION = "in-memory"


def what_changed(changes: Changes, width: int, *, full: bool = True, curves: bool = True) -> list[str]:
    """Unless `full`, it lists no facts or verdicts. Without `curves`, it says that they were not checked."""
    inside = on_curves(changes) if curves else ["Inside: not checked, as test_drift did not run."]
    lines = *on_knowledge(changes, full=full), *on_scores(changes), *inside, *on_verdicts(changes, full=full)
    return list(wrapped(lines, width))


def on_knowledge(changes: Changes, *, full: bool) -> Iterator[str]:
    statements = {}
    if run := changes.new_run or changes.old_run:
        queries = run.run.queries.set_index("id")
        statements = dict('"' + queries["prompt"].str[-_LONGEST_QUOTE:] + " " + queries["correct"] + '"')
    for change in changes.knowledge:
        title = "Knowledge" if change.kind == "facts" else "Negations"
        right = f"{change.now.sum()} of {len(change.ids)} (was {change.before.sum()})"
        yield f"{title}: prefers the right answer in {right}."
        if len(change.lost) or len(change.gained):
            yield f"  {change.figures}: {len(change.lost)} lost, {len(change.gained)} gained."
        if change.kind != "facts" and change.now.mean() < 0.5:
            yield '  That is below chance: it mostly ignores "not", so a rise may only mean weaker facts.'
        for verb, ids in (("Lost:", change.lost[:5]), ("Gained:", change.gained[:2])) if full else ():
            yield from (f"  {verb:8}{name}  {statements.get(name, '')}" for name in ids)


def on_scores(changes: Changes) -> Iterator[str]:
    """Paired by query where both sides are runs that allow it, and otherwise side by side."""

    def figure(row: Recorded) -> str:
        return "undecided" if row.observed is None else f"{row.observed:.2f}"

    unpaired = ""
    old, new = changes.old_run, changes.new_run
    if old and new and (card := old.scorecard or new.scorecard):
        try:
            lines = changes.scores.lines()
        except ForcedProbeError as why:
            unpaired = f" {why}"
        else:
            yield "Scores (chance is 0.5, and 0 for uses), with 95% intervals for their changes:"
            yield from (f"  {line}" for line in lines)
            yield "  " + " ".join(f"{score.name}: {score.label}" for score in card.scores)
            return
    texts = []
    for row in changes.new.scores:
        before, now = figure(changes.old.cells.get(row.cell, row)), figure(row)
        texts.append(f"{row.claim} {now}" if before == now else f"{row.claim} {now} (was {before})")
    if texts or unpaired:
        yield f"Scores: {', '.join(texts) or 'not compared'}.{unpaired}"


def on_curves(changes: Changes) -> Iterator[str]:
    if not changes.same_depth:
        old, new = changes.old.layers, changes.new.layers
        yield f"Inside: it had {old} layers and has {new}, so the layers were not compared."
        return
    if not changes.moved:
        yield "Inside: no curve (a measurement's mean at each layer) drifted."
        return
    drifted = counted(len(changes.drifted), "curve")
    yield f"Inside: {_first_difference(changes)}, and {drifted} (means by layer) drifted."
    # Small categories move furthest by chance, so the pooled curves speak first.
    furthest = sorted(changes.moved, key=lambda drift: drift.category != ALL)[:_MOST_MOVED]
    yield f"  Moved most: {'; '.join(map(_move, furthest))}."


def _first_difference(changes: Changes) -> str:
    by_lens = [drift.first_layer for drift in changes.moved if drift.measure.startswith("kappa")]
    by_states = [drift.first_layer for drift in changes.moved if not drift.measure.startswith("kappa")]
    if changes.paired:
        by_states += changes.paired.layers_apart(changes.rounding)
    if 0 in by_lens and 0 not in by_states:
        # The lens reads every layer through the model's head, so it shows a change there at layer 0.
        states = f"first differs at {_layer(min(by_states))}" if by_states else "no state differs"
        return f"{states}, the final norm or output head differs"
    return f"first differs at {_layer(min(by_lens + by_states))}"


def _layer(layer: int) -> str:
    return f"layer {layer}" if layer else "layer 0 (the embeddings)"


def _move(drift: Drift) -> str:
    digits = 3 if abs(drift.new - drift.old) >= 0.01 else 6
    old, new = ("none" if np.isnan(mean) else f"{mean:.{digits}f}" for mean in (drift.old, drift.new))
    where = "" if drift.category == ALL else f" on {words_for(drift.category)}"
    return f"{WATCHED[drift.measure]}{where}, {old} to {new} at {_layer(drift.layer)}"


def on_verdicts(changes: Changes, *, full: bool) -> Iterator[str]:
    title, regressions = "Verdicts on the claims:", changes.regressions
    if changes.verdicts:
        yield f"{title} {len(regressions) or 'none'} changed beyond noise, counting each kind of query."
    for claim in _claims(regressions) if full else ():
        first, *others = (pair for pair in regressions if pair.new.claim == claim)
        also = listed([words_for(pair.new.category) for pair in others])
        yield f"  {str(first).rstrip('.')}." + (f" It also changed on {also}." if others else "")
    yield from on_harmless_changes(changes)


def on_harmless_changes(changes: Changes) -> Iterator[str]:
    if harmless := [pair for pair in changes.changed_verdicts if not pair.is_regression]:
        results, claims = counted(len(harmless), "result"), some_of(_claims(harmless), 1)
        yield f"Warning: {results} changed within noise or only in a control, in {claims}."


def on_definitions(changes: Changes) -> Iterator[str]:
    if redefined := changes.redefined:
        scorecard = " --scorecard" if changes.old.scores else ""
        yield (
            f"Redefined since the baseline was recorded, and so not compared: {', '.join(redefined)}. "
            f"Record {changes.old.model} again, with --record-baseline{scorecard}."
        )


def other_differences(changes: Changes) -> list[str]:
    """What may explain a change. A version that only the new side records is no difference."""
    old, new = changes.old, changes.new
    before, after = old.method | old.context, new.method | new.context
    names = [*(old.method | new.method), *(name for name in old.context if name in after)]
    if old.model != new.model and "revision" in names:
        names.remove("revision")  # two models' revisions differ as a matter of course
    differences = [f"the claims now leave out {name}" for name in SCORECARD_ONLY if name in old.curves]
    if before.get("revision") == after.get("revision") == _UNKNOWN_REVISION:
        differences.append("perhaps the weights, which neither side identifies")
    changed = [name for name in names if before.get(name) != after.get(name)]
    return differences + [f"{name} {before.get(name)!r} to {after.get(name)!r}" for name in changed]


def on_context(changes: Changes) -> str:
    if differences := other_differences(changes):
        return f"Also different: {'; '.join(differences)}."
    return "The settings, hardware and library versions are the same."


def on_queries(paired: PairedSamples) -> Iterator[str]:
    yield "Largest mean change of each curve after layer 0, paired by query, with its 95% interval:"
    for name, words in WATCHED.items():
        if change := paired.largest_change(name):
            mean, query, by = change
            yield f"  {words} {located(mean)}" + (f"; most in {query} ({number(by)})" if by else "")


def _claims(pairs: Iterable[VerdictPair]) -> list[str]:
    return list(dict.fromkeys(pair.new.claim for pair in pairs))
