"""From a model to the four scores, as a run records them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..data.query import NOT_FACTS, Query
from ..data.tokens import Encoding
from ..model.edits import Editor
from ..model.model import Model
from ..model.sites import Request, Site, Values
from ..stats.intervals import share_interval
from ..storage.record import SavedScores
from . import probing
from .score import Score, decided, require_groups
from .statements import Statements, chosen_queries, closings, column, twins
from .uses import uses

STATES_A_QUERY = 4  # at each answer's last token, and at its full stop


class ScoreReader:
    """A job for `Model.run`, which shares its passes with any other. Then call `intervene` and `record`."""

    def __init__(self, model: Model, editor: Editor, encodings: Sequence[Encoding]) -> None:
        self._model, self._editor, self._all = model, editor, [encoding.query for encoding in encodings]
        self._uses = Score("uses", 0.0, reason="It was left out, for speed.")
        self._uses_notes: list[str] = []
        queries = chosen_queries(self._all)
        by_id = {encoding.query.id: encoding for encoding in encodings}
        self.requests: list[Request] = []
        self._answers: list[Sequence[int]] = []  # the tokens of each request's answer
        unclosed = set()
        # A twin on its own would show each answer only as right, or only as wrong.
        families = [(query.group, frozenset((query.correct, query.incorrect))) for query in queries]
        for query, family in zip(queries, families, strict=True):
            encoding = by_id[query.id]
            answers, stops = closings(encoding, model.checkpoint)
            if not stops:
                unclosed.add(family)
            for side, (answer, statement) in enumerate(zip(answers, stops or answers, strict=True)):
                predicting = range(encoding.prompt_length - 1, len(answer) - 1)
                sites = [Site([len(answer) - 1, -1]), Site(predicting, layers=[model.layers])]
                self.requests.append(editor.request(encoding, side, statement, sites))
                self._answers.append(answer[encoding.prompt_length :])

        shape = (model.layers + 1, len(queries), 2, model.width)
        self.statements = Statements(
            queries,
            at_answer=np.empty(shape, np.float32),
            at_stop=np.empty(shape, np.float32),
            closed=np.array([family not in unclosed for family in families], bool),
            log_probabilities=np.empty((len(queries), 2)),
        )

    def keep(self, numbers: list[int], values: list[Values]) -> None:
        lens, statements = self._model.lens, self.statements
        if self._model.settings.paper_literal:
            for states, _ in values:
                states[:, -1] = lens.normalized(states[:, -1])
        rows, sides = np.divmod(numbers, 2)
        for row, side, (states, _) in zip(rows, sides, values, strict=True):
            statements.at_answer[:, row, side], statements.at_stop[:, row, side] = states

        answers = [self._answers[number] for number in numbers]
        predicting = np.concatenate([states[:, 0] for _, states in values])
        by_token = lens.log_probabilities(predicting, np.concatenate(answers))
        firsts = np.cumsum([0, *map(len, answers[:-1])])
        statements.log_probabilities[rows, sides] = np.add.reduceat(by_token, firsts)

    def intervene(self) -> None:
        """Take `uses`, while the model is still loaded."""
        swapped = partial(uses, self._model, self._editor, self._all, self._uses_notes)
        self._uses = decided("uses", 0.0, swapped)

    def record(self, z_query: np.ndarray) -> SavedScores:
        """For run.json. `z_query` (queries, L + 1) is the lens's preference before an answer is fed."""
        makers = {
            "knows": partial(knows, self._all, z_query),
            "notices": partial(probing.notices, self.statements),
            "truth": partial(probing.truth, self.statements),
        }
        scores = [*(decided(name, 0.5, make) for name, make in makers.items()), self._uses]
        return SavedScores(scores=list(map(Score.as_json, scores)), notes=[*self._notes(), *self._uses_notes])

    def _notes(self) -> Iterator[str]:
        facts = [query for query in self.statements.queries if query.category not in NOT_FACTS]
        if len(facts) < (given := sum(query.category not in NOT_FACTS for query in self._all)):
            yield f"The scorecard's probes use a seeded sample of {len(facts)} of the {given} facts."
        if unrelated := sum(not query.domain for query in facts):
            yield f"{unrelated} facts have no domain, so only `knows` counts them."
        if single := len(facts) - 2 * len(twins(facts)):
            yield f"{single} facts have no twin, so a probe may read the answer's word alone: see --twin."
        if unclosed := (~self.statements.closed).sum():
            yield (
                f"`truth` leaves out {unclosed} queries: a full stop merges with their answer or their "
                "twin's, or does not fit in the context."
            )


def knows(queries: Sequence[Query], z_query: np.ndarray) -> Score:
    """The share of facts whose right answer the model prefers."""
    facts = ~np.isin(column(queries, "category"), NOT_FACTS)
    groups, relations = column(queries, "group")[facts], column(queries, "domain")[facts]
    require_groups("facts", groups)
    right = z_query[facts] > 0

    def share(name: str, rows: np.ndarray) -> Score:
        known = right[rows, -1]
        mean = float(known.mean())
        bounds = share_interval(mean, (known - mean) / len(known), groups[rows])
        return Score(name, 0.5, mean, *bounds, len(known))

    own = tuple(share(str(name), relations == name) for name in sorted(set(relations) - {""}))
    curves = {"knows": tuple(right.mean(axis=0).tolist())}
    return replace(share("knows", np.ones(len(right), bool)), relations=own, curves=curves)
