"""One model's verdicts in plain words, for the terminal, a notebook and the report alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pandas as pd

from ..data.query import ALL
from ..errors import Undecided, some_of
from ..text.notebook import notebook_html
from ..text.terminal import parameter_count
from ..text.wording import counted, listed, remarks, wrapped
from .subjects import Subject
from .verdicts import ModelVerdicts, Verdict
from .wording import key_to, number, part_in_words, why_unmet, words_for

_MOST_CATEGORIES = 4
_MOST_NOTES = 2
_MOST_WITH_FIGURES = 4  # more claims than this are listed without their figures, to fit a screen
_VERBS = {True: ("holds", "hold"), False: ("fails", "fail"), None: ("is undecided", "are undecided")}
_HEADINGS = {
    "survives": "Claims that hold, and survive the controls:",
    "explained": "Claims that hold, but may have a simpler cause than knowledge:",
    "holds": "Claims that hold:",
    "fails": "Claims that fail. We did not find that:",
    "undecided": "Claims that are undecided:",
    "error": "Claims that could not be judged:",
}


class Account:
    """What is said of a model as a whole. The terminal shortens it, and a page does not."""

    def __init__(self, model: ModelVerdicts) -> None:
        subject = model.subject
        self.card = subject.scorecard if subject else None
        self.heading = _heading(model)
        knowledge = _on_knowledge(subject) if subject else ""
        self.sentences = list(filter(None, [knowledge, _on_claims(model), _on_controls(model)]))
        self.warnings = subject.warnings if subject else []
        self.notes = [*(self.card.notes if self.card else ()), *(subject.run.record.notes if subject else ())]


def lines(
    model: ModelVerdicts, width: int, *, verbose: bool = False, changes: Sequence[str] = ()
) -> list[str]:
    """`changes` are those since a baseline. They then come first, and the rest is kept short."""
    if not (verbose or model.is_worth_showing):
        return []
    said = Account(model)
    text = [*wrapped([said.heading], width), *changes]
    if subject := model.subject:
        notes = subject.run.record.notes if verbose else said.notes  # a whole scorecard has its own
        if len(notes) > _MOST_NOTES and not verbose:
            notes = [notes[0], f"-v and the report have {len(notes) - 1} more notes."]
        text += wrapped([_on_claims(model) if changes else " ".join(said.sentences)], width, "")
        text += wrapped(remarks(said.warnings, notes), width)
        if (card := said.card) and (verbose or not changes):
            text += ["", *(str(card).splitlines() if verbose else card.lines(width))]
    if verbose:
        rows = ["", *_in_full(model)]
    elif changes:
        names = {word: [lead.claim.name for lead in model.leads if lead.word == word] for word in _HEADINGS}
        rows = [f"{_HEADINGS[word]} {listed(some)}." for word, some in names.items() if some]
    else:
        rows = ["", *_rows_by_verdict(model)]
    if key := key_to("\n".join(rows)):
        rows.append(key)
    return [*text, *wrapped(rows, width)]


def html(model: ModelVerdicts) -> str:
    """The summary as a table, for a notebook."""
    said = Account(model)
    rows = [(lead.claim.name, lead.claim.gist, with_figures(lead, model)) for lead in model.leads]
    table = pd.DataFrame(rows, columns=["claim", "what it says", "verdict"])
    scores = said.card.table.assign(answer=[one.in_words for one in said.card.scores]) if said.card else ""
    caveats = "\n".join(remarks(said.warnings, said.notes))
    return notebook_html(said.heading, " ".join(said.sentences), caveats, scores, table)


def with_figures(verdict: Verdict, model: ModelVerdicts) -> str:
    if (evidence := verdict.evidence) is None:
        return f"{verdict.word}: {verdict.reason}"
    if not verdict.holds:
        return f"{verdict.word}: {'; '.join(filter(None, [verdict.remark, why_unmet(evidence.unmet[0])]))}"
    figure = f"{verdict.parts[0].name} {number(verdict.parts[0].observed)}"
    holds = f"holds ({', '.join(filter(None, [figure, verdict.remark]))})"
    against = _against(verdict, model)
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


def _against(verdict: Verdict, model: ModelVerdicts) -> list[str]:
    against = [control.words for control in verdict.objections]
    failing = fails_on(verdict, model)
    return [*against, f"it fails on {failing}"] if failing else against


def fails_on(verdict: Verdict, model: ModelVerdicts) -> str:
    """Without the categories that a claim is run in only for contrast, such as neutral queries."""
    failing = [
        words_for(other.category)
        for other in model.verdicts
        if other.claim is verdict.claim and other.holds is False and other.category not in verdict.claim.also
    ]
    return some_of(failing, _MOST_CATEGORIES)


def _heading(model: ModelVerdicts) -> str:
    if (subject := model.subject) is None:
        return f"{model.label}:"
    run = subject.run.record
    size = f"{parameter_count(run.model.parameters)} parameters, {counted(run.model.layers, 'layer')}"
    return (
        f"{subject.label}: {size}, {run.queries.measured} queries, {run.precision} on {run.hardware.device}"
    )


def _on_knowledge(subject: Subject) -> str:
    try:
        facts = subject.sample.facts()
    except Undecided:
        return ""
    right = int((facts.values("right")[:, -1] == 1).sum())
    doubt = ""
    with suppress(Undecided):
        interval = facts.curve("right").final.interval
        doubt = "" if interval and interval[0] > 0.5 else ", which is not clearly above chance"
    where = f" of {listed(facts.domains)}" if subject.domains else ""
    share = f"{right} of {len(facts)} facts{where} ({right / len(facts):.1%})"
    return f"It prefers the right answer in {share}{doubt}."


def _on_claims(model: ModelVerdicts) -> str:
    if not (leads := model.leads):
        return ""
    categories = {verdict.category for verdict in model.verdicts}
    is_narrowed = len(categories) == 1 and not categories & {None, ALL}
    scope = f"On {words_for(*categories)} alone: " if is_narrowed else ""
    found = Counter(lead.holds for lead in leads)
    counts = [
        f"{found[holds] or 'none'} {many if found[holds] > 1 else one}"
        for holds, (one, many) in _VERBS.items()
        if found[holds] or holds
    ]
    topic = "its hidden states after it is fed a right or a wrong answer"
    return f"{scope}Of {counted(len(leads), 'claim')} about {topic}, {listed(counts)}."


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


def _rows_by_verdict(model: ModelVerdicts) -> Iterator[str]:
    has_room = len(model.leads) <= _MOST_WITH_FIGURES
    for standing, heading in _HEADINGS.items():
        if leads := [lead for lead in model.leads if _standing(lead) == standing]:
            yield heading
        for lead in leads:
            yield f"  {lead.claim.name}: {lead.claim.gist}"
            details = [with_figures(lead, model)] if has_room else _in_short(lead, model)
            yield from (f"    {detail}" for detail in details)


def _standing(lead: Verdict) -> str:
    if lead.survives:
        return "survives"
    return "explained" if lead.holds and lead.objections else lead.word


def _in_full(model: ModelVerdicts) -> Iterator[str]:
    for claim in (lead.claim for lead in model.leads):
        yield f"{claim.name}: {claim.statement}{claim.as_found}"
        for verdict in (verdict for verdict in model.verdicts if verdict.claim is claim):
            asides = [verdict.word, "narrowly" if verdict.borderline else "", verdict.remark]
            yield f"  {words_for(verdict.category)}: {', '.join(filter(None, asides))}"
            for text in [part_in_words(part) for part in verdict.parts] or [verdict.reason]:
                yield f"    {text}"
            for control in verdict.controls:
                yield f"    {control.control} control: {control.words or control.reason}"
