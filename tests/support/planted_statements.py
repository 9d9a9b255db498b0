"""States with a known signal of surprise or of truth, and their scorecard, without a model."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd

from forcedprobe import Query
from forcedprobe.scorecard import probing
from forcedprobe.scorecard.card import Scorecard
from forcedprobe.scorecard.score import Score
from forcedprobe.scorecard.scoring import knows
from forcedprobe.scorecard.statements import Statements
from forcedprobe.storage.record import SavedScores

LAYERS, WIDTH = 4, 24


def planted(seed=0, *, surprise=0.0, truth=0.0, private=0.0, relations=5, pairs=12, layer=lambda _: 2):
    """Twins with their negations, and habits. `private` marks truth along each relation's own direction."""
    random = np.random.default_rng(seed)
    queries, states, chances = [], [], []
    for relation in range(relations + 1):
        own = random.standard_normal(WIDTH) / WIDTH**0.5
        for pair in range(pairs):
            tokens = random.standard_normal((LAYERS + 1, 2, WIDTH))
            for category in ("CTRL", "NEGATED") if relation < relations else ("HABIT",):
                for twin in (0, 1):
                    order = [0, 1] if twin == (category == "NEGATED") else [1, 0]
                    likely = np.array([-1, 1] if category == "NEGATED" else [1, -1])
                    state = tokens[:, order].copy()
                    state[1:] += random.standard_normal((LAYERS, 2, WIDTH)) / 2
                    state[layer(relation), :, 0] += surprise * likely
                    if category != "HABIT":
                        state[layer(relation)] += np.outer([1, -1], truth * np.eye(WIDTH)[1] + private * own)
                    labels = {"category": category, "domain": f"r{relation}", "group": f"{relation}-{pair}"}
                    prompt = f"{category} {relation} {pair} {twin}"
                    queries.append(Query(prompt, *map(str, order), id=str(len(queries)), **labels))
                    states.append(state)
                    chances.append(likely + random.standard_normal(2) / 4)
    stacked = np.stack(states, axis=1).astype(np.float32)
    return Statements(queries, stacked, stacked, np.ones(len(queries), bool), np.array(chances))


def card_of(statements, leads=None, uses=None):
    """`leads` gives the right answer's lead in logits for each query."""
    queries = statements.queries
    leads = np.ones(len(queries)) if leads is None else leads
    scores = [
        knows(queries, leads[:, None]),
        probing.notices(statements),
        probing.truth(statements),
        uses or Score("uses", 0.0, reason="There is no model."),
    ]
    record = SimpleNamespace(
        scorecard=SavedScores(scores=json.loads(json.dumps([score.as_json() for score in scores]))),
        model=SimpleNamespace(layers=LAYERS),
        settings=SimpleNamespace(untrained=False),
        warnings=[],
    )
    table = pd.DataFrame({"query_id": statements.column("id"), "layer": LAYERS, "z_query": leads})
    rows = pd.DataFrame([query.as_row() for query in queries])
    return Scorecard.of(SimpleNamespace(record=record, table=table, queries=rows, label="planted"))
