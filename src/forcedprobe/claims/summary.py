"""One model's verdicts in plain words: for a terminal, a notebook, and the opening of the report."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pandas as pd

from ..data.categories import ALL
from ..stats.undecided import Undecided
from ..text.notebook import notebook_html
from ..text.terminal import parameter_count
from ..text.wording import counted, listed, wrapped
from .subjects import Subject
from .verdicts import ModelVerdicts, Verdict
from .wording import brief, key_to, part_in_words, why_unmet, words_for

_MOST_NOTES = 2
_MOST_WITH_FIGURES = 4  # more claims than this are listed without their figures, to fit a screen
_HEADINGS = {
    "survives": "Claims that hold, and survive the controls:",
    "explained": "Claims that hold, but may have a simpler cause than knowledge:",
    "holds": "Claims that hold:",
    "fails": "Claims that fail. We did not find that:",
    "undecided": "Claims that are undecided:",
    "error": "Claims that could not be judged:",
}


def sentences(model: ModelVerdicts) -> list[str]:
    """The answer about one model, with which the summary and the report open."""
    return list(filter(None, [_on_knowledge(model), _on_claims(model), _on_controls(model)]))


def lines(
    model: ModelVerdicts, width: int, *, verbose: bool = False, changes: Sequence[str] = ()
) -> list[str]:
    """`changes` are those since a baseline. They then come first, and the rest is kept short."""
    if not (verbose or model.is_worth_showing):
        return []
    text = [*wrapped([_heading(model)], width), *changes]
    if subject := model.subject:
        text += wrapped([_on_claims(model) if changes else " ".join(sentences(model))], width, "")
        text += wrapped(_warnings_and_notes(subject, verbose=verbose), width)
        if (card := subject.scorecard) and (verbose or not changes):
            text += ["", *(str(card).splitlines() if verbose else card.lines(width))]
    if verbose:
        rows = ["", *_in_full(model)]
    else:
        rows = list(_names_by_verdict(model)) if changes else ["", *_rows_by_verdict(model)]
    if key := key_to("\n".join(rows)):
        rows.append(key)
    return [*text, *wrapped(rows, width)]


def html(model: ModelVerdicts) -> str:
    """The summary as a table, for a notebook."""
    rows = [(lead.claim.name, _meaning(lead), _with_figures(lead, model)) for lead in model.leads]
    table = pd.DataFrame(rows, columns=["claim", "what it says", "verdict"])
    if model.subject is None:
        return notebook_html(_heading(model), table)
    notes = "\n".join(_warnings_and_notes(model.subject, verbose=True))
    scores = card.table if (card := model.subject.scorecard) else ""
    return notebook_html(_heading(model), " ".join(sentences(model)), notes, scores, table)


def _with_figures(lead: Verdict, model: ModelVerdicts) -> str:
    """The verdict that stands for a claim, with its figure and all that speaks against it."""
    if lead.evidence is None:
        return f"{lead.word}: {lead.reason}"
    if not lead.holds:
        return f"{lead.word}: {'; '.join(filter(None, [lead.remark, why_unmet(lead.evidence.unmet[0])]))}"
    holds = f"holds ({', '.join(filter(None, [brief(lead.evidence.parts[0]), lead.remark]))})"
    against = _against(lead, model)
    return f"{holds}, but {'; '.join(against)}" if against else holds


def _in_short(lead: Verdict, model: ModelVerdicts) -> Iterator[str]:
    """Only what changes the reading of its heading."""
    if lead.holds is None:
        yield lead.reason if lead.evidence is None else why_unmet(lead.evidence.unmet[0])
        return
    if lead.holds:
        yield from (f"but {reason}" for reason in _against(lead, model)[:1])
    if lead.remark:
        yield lead.remark


def _against(lead: Verdict, model: ModelVerdicts) -> list[str]:
    """The controls that a claim fails, and the categories in which it is expected and fails."""
    against = [control.words for control in lead.objections]
    failing = [
        words_for(verdict.category)
        for verdict in model.verdicts
        if verdict.claim is lead.claim
        and verdict.holds is False
        and verdict.category in lead.claim.categories
    ]
    return [*against, f"it fails on {listed(failing)}"] if failing else against


def _heading(model: ModelVerdicts) -> str:
    if (subject := model.subject) is None:
        return f"{model.label}:"
    record, network = subject.run.record, subject.run.record.model
    queries = f"{record.queries.measured} queries"
    if subject.domains:
        queries += f", judged on {listed(subject.domains)}" + (
            " but scored on all" if subject.scorecard else ""
        )
    size = f"{parameter_count(network.parameters)} parameters, {counted(network.layers, 'layer')}"
    return f"{subject.label}: {size}, {queries}, {record.precision} on {record.hardware.device}"


def _on_knowledge(model: ModelVerdicts) -> str:
    if (facts := model.facts) is None:
        return ""
    right, doubt = int((facts.values("right")[:, -1] == 1).sum()), ""
    with suppress(Undecided):
        share = facts.curve("right").final
        doubt = "" if share.interval and share.interval[0] > 0.5 else ", which is not clearly above chance"
    return f"It prefers the right answer in {right} of {len(facts)} facts ({right / len(facts):.1%}){doubt}."


def _on_claims(model: ModelVerdicts) -> str:
    if not (leads := model.leads):
        return ""
    categories = {verdict.category for verdict in model.verdicts}
    is_narrowed = len(categories) == 1 and not categories & {None, ALL}
    scope = f"On {words_for(*categories)} alone: " if is_narrowed else ""
    if len(leads) == 1:
        (lead,) = leads
        return f"{scope}The claim {lead.claim.name} {'is undecided' if lead.holds is None else lead.word}."
    counts = []
    for holds, one, many in (
        (True, "holds", "hold"),
        (False, "fails", "fail"),
        (None, "is undecided", "are undecided"),
    ):
        count = sum(lead.holds is holds for lead in leads)
        if count or holds:
            counts.append(f"{count} {many}" if count > 1 else f"{count or 'none'} {one}")
    topic = "its hidden states after it is fed a right or a wrong answer"
    return f"{scope}Of {len(leads)} claims about {topic}, {listed(counts)}."


def _on_controls(model: ModelVerdicts) -> str:
    holding = [lead for lead in model.leads if lead.holds]
    if not holding:
        return ""
    if model.has_random_weights:
        return "Its weights are random, so a claim that holds here says nothing about knowledge."
    if not any(lead.controls for lead in holding):
        return "No control was run, so a claim that holds may have a simpler cause than knowledge."
    opening = "Controls look for a simpler cause than knowledge, such as word choice."
    survivors = [lead for lead in holding if lead.survives]
    if not survivors:
        return f"{opening} No claim survives them, so do not read any as a sign of knowledge."
    caveat = "" if model.has_untrained_control else ", but no untrained copy was tested (--controls adds one)"
    names = listed([lead.claim.name for lead in survivors])
    verb = "survives" if len(survivors) == 1 else "survive"
    all_decided = all(control.holds for lead in survivors for control in lead.controls)
    controls = "them" if all_decided else "those that these queries could decide"
    return f"{opening} Of the claims that hold, {names} {verb} {controls}{caveat}."


def _warnings_and_notes(subject: Subject, *, verbose: bool) -> Iterator[str]:
    yield from (f"Warning: {warning}" for warning in subject.warnings)
    notes = subject.run.record.notes
    if len(notes) > _MOST_NOTES and not verbose:
        notes = [notes[0], f"-v and the report have {len(notes) - 1} more notes."]
    yield from (f"Note: {note}" for note in notes)


def _names_by_verdict(model: ModelVerdicts) -> Iterator[str]:
    for word, heading in _HEADINGS.items():
        if names := [lead.claim.name for lead in model.leads if lead.word == word]:
            yield f"{heading} {listed(names)}."


def _rows_by_verdict(model: ModelVerdicts) -> Iterator[str]:
    has_room = len(model.leads) <= _MOST_WITH_FIGURES
    for standing, heading in _HEADINGS.items():
        if leads := [lead for lead in model.leads if _standing(lead) == standing]:
            yield heading
        for lead in leads:
            yield f"  {lead.claim.name}: {_meaning(lead)}"
            details = [_with_figures(lead, model)] if has_room else _in_short(lead, model)
            yield from (f"    {detail}" for detail in details)


def _standing(lead: Verdict) -> str:
    if lead.survives:
        return "survives"
    return "explained" if lead.holds and lead.objections else lead.word


def _meaning(lead: Verdict) -> str:
    return lead.claim.gist or lead.claim.statement


def _in_full(model: ModelVerdicts) -> Iterator[str]:
    for claim in (lead.claim for lead in model.leads):
        paper = f" The paper (§{claim.section}) found {claim.paper}." if claim.paper else ""
        yield f"{claim.name}: {claim.statement}{paper}"
        for verdict in (verdict for verdict in model.verdicts if verdict.claim is claim):
            asides = [verdict.word, "narrowly" if verdict.borderline else "", verdict.remark]
            yield f"  {words_for(verdict.category)}: {', '.join(filter(None, asides))}"
            if verdict.evidence is None:
                yield f"    {verdict.reason}"
            else:
                yield from (f"    {part_in_words(part)}" for part in verdict.evidence.parts)
            for control in verdict.controls:
                yield f"    {control.control} control: {control.words or control.reason}"
