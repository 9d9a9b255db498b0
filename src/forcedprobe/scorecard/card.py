"""The four scores of a run, with the relations and facts behind them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..data.query import HABIT, NEGATED, NEUTRAL
from ..errors import ForcedProbeError
from ..storage.formats import typed
from ..storage.probe import Probe
from ..storage.run import Run
from ..text.notebook import notebook_html
from ..text.wording import counted
from . import summary
from .score import Score

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_QUERY_COLUMNS = ["id", "prompt", "correct", "incorrect", "category", "domain", "group"]
_KINDS = {NEGATED: "negation", HABIT: "habit"}
_EARLIER_RELEASE = (
    "An earlier release saved this run, and its intervals are shown as they were stored. They do not allow "
    "for a weak relation, so a new run widens them, and a yes may become no evidence. Measure it again for "
    "those, the truth probe, each query's probe figures and paired comparisons."
)


@dataclass(frozen=True, repr=False)
class Scorecard:
    """Whether a model knows facts, notices a wrong answer, tells truth from surprise, and uses that."""

    scores: tuple[Score, ...]
    run: Run = field(compare=False)

    @classmethod
    def of(cls, run: Run, untrained: Run | None = None) -> "Scorecard | None":
        """None if the run was measured without the scorecard. `untrained` adds that copy as a control."""
        if not (scores := _saved_scores(run)):
            return None
        copies = _saved_scores(untrained) if untrained else []
        for place, copy in enumerate(copies):
            control = replace(copy, name="untrained", controls=())
            scores[place] = replace(scores[place], controls=(control, *scores[place].controls))
        return cls(tuple(scores), run)

    def __getitem__(self, name: str) -> Score:
        return {score.name: score for score in self.scores}[name]

    @property
    def lacks_evidence(self) -> bool:
        """Whether it comes from a release that kept neither the truth probe nor each query's figures."""
        return any(not score.reason and not score.by_query for score in self.scores if score.name != "knows")

    @property
    def notes(self) -> list[str]:
        saved = list(scorecard.notes) if (scorecard := self.run.record.scorecard) else []
        return [_EARLIER_RELEASE, *saved] if self.lacks_evidence else saved

    @property
    def table(self) -> pd.DataFrame:
        """A row for each score. An undecided score's figures are NaN."""
        figures = ["observed", "low", "high", "chance", "n"]
        rows = [(score.name, *(getattr(score, name) for name in figures)) for score in self.scores]
        return pd.DataFrame(rows, columns=["score", *figures])

    @property
    def relations(self) -> pd.DataFrame:
        """A row for each score and relation, the weakest first. `layer` is where its probe reads."""
        rows = []
        for score in self.scores:
            for own in sorted(score.relations, key=lambda own: (bool(own.reason), own.observed)):
                layer = own.layers[0] if own.layers and score.name != "uses" else None
                rows.append((score.name, own.name, own.observed, own.low, own.high, own.n, layer))
        columns = ["score", "relation", "observed", "low", "high", "n", "layer"]
        return pd.DataFrame(rows, columns=columns).astype({"layer": "Int64"})

    @cached_property
    def queries(self) -> pd.DataFrame:
        """A row for each fact, negation and habit. Each figure is the right answer's lead over the wrong one.

        `knows` is in the model's logits. `notices` and `truth` are in the scores of probes that never saw the
        query's relation, and are NaN where it was not read.
        """
        rows = self.run.queries.loc[self.run.queries["category"] != NEUTRAL, _QUERY_COLUMNS]
        table = self.run.table
        last_layer = table[table["layer"] == self.run.record.model.layers].set_index("query_id")
        rows = rows.assign(
            kind=[_KINDS.get(category, "fact") for category in rows["category"]],
            knows=last_layer["z_query"].reindex(rows["id"]).to_numpy(),
        )
        for name in ("notices", "truth"):
            read = pd.DataFrame(dict(self[name].by_query), columns=["id", "correct", "incorrect"])
            leads = (read["correct"] - read["incorrect"]).set_axis(read["id"])
            rows[name] = rows["id"].map(leads).astype(float)
        return rows.reset_index(drop=True)

    @property
    def tallies(self) -> dict[str, str]:
        """By relation, such as "3 of 60 facts, and 41 of 60 negations": the wrong rows of `queries`.

        Negations are counted apart, as `knows` and `mistakes` leave them out. A habit has no right answer.
        """
        rows, said = self.queries.query("kind != 'habit'"), defaultdict(list)
        for (relation, kind), wrong in (rows["knows"] <= 0).groupby([rows["domain"], rows["kind"]]):
            said[relation].append(f"{wrong.sum()} of {counted(len(wrong), kind)}")
        return {relation: ", and ".join(counts) for relation, counts in said.items()}

    @property
    def mistakes(self) -> pd.DataFrame:
        """The facts whose right answer the model does not prefer, the worst first."""
        rows = self.queries
        wrong = rows[(rows["kind"] == "fact") & (rows["knows"] <= 0)].drop(columns="kind")
        return wrong.sort_values(["knows", "id"], ignore_index=True)

    def probe(self) -> Probe:
        """The probe that `truth` tested, fitted on every relation. It reads plain statements."""
        truth = self["truth"]
        if truth.reason:
            raise ForcedProbeError(f"There is no truth probe, since `truth` is undecided. {truth.reason}")
        if not truth.probe or not truth.these_relations:
            raise ForcedProbeError(
                "An earlier release saved this run without its truth probe. Measure it again."
            )
        return Probe.of(
            self.run.record,
            ending=".",
            weights=np.array(truth.probe.weights),
            intercept=truth.probe.intercept,
            layer=truth.probe.layer,
            held_out=truth.observed,
            held_out_interval=truth.these_relations,
        )

    def plot(self, score: str = "truth", *, ax: "Axes | None" = None) -> "Figure":
        """A matplotlib figure of one score by depth. With `ax` it draws there."""
        return self.run.plot(score, ax=ax)

    def lines(self, width: int = summary.WIDTH) -> list[str]:
        """The short form: a heading and each score, without controls."""
        return list(summary.laid_out(summary.in_short(self.scores), width))

    def __str__(self) -> str:
        return "\n".join(summary.laid_out(summary.in_full(self.run, self.scores, self.mistakes, self.notes)))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        scores = self.table.assign(
            question=[score.label for score in self.scores], answer=[score.in_words for score in self.scores]
        )
        reasons = [f"{score.name} is undecided. {score.reason}" for score in self.scores if score.reason]
        remarks = *reasons, *self.notes, *self.run.record.warnings, summary.KEY
        worst = self.mistakes.head(summary.MISTAKES_SHOWN)[["prompt", "correct", "incorrect", "domain"]]
        mistakes = ("Its worst mistakes, from `card.mistakes`:", worst) if len(worst) else ()
        return notebook_html(f"Scorecard of {self.run.label}", scores, *remarks, *mistakes)


def _saved_scores(run: Run) -> list[Score]:
    saved = run.record.scorecard.scores if run.record.scorecard else []
    return [_unless_given_away(typed(Score, score, "A score in run.json")) for score in saved]


def _unless_given_away(score: Score) -> Score:
    """Undecided if the probe does no better than at layer 0, where it sees only the answer's word."""
    word = next((control for control in score.controls if control.name == "layer_0"), None)
    if word is None or word.reason:
        return score
    word_low, word_high = word.these_relations or (word.low, word.high)
    low, _ = score.these_relations or (score.low, score.high)
    if word_low <= word.chance or low > word_high:
        return score
    reason = (
        f"The answer's word alone gives the label away. A probe scores {word.observed:.2f} at layer 0, "
        f"before any context, and {score.observed:.2f} later. Let each answer be right in one query and "
        "wrong in another."
    )
    return Score(score.name, score.chance, n=score.n, reason=reason, definition=score.definition)
