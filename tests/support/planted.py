"""Simulated runs whose true effects are known, shaped like the bundled queries."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from forcedprobe import Query, Run
from forcedprobe.claims.definitions import check_of
from forcedprobe.claims.sample import Sample
from forcedprobe.claims.suite import paper_suite
from forcedprobe.measuring import probes
from forcedprobe.settings import Settings

BUNDLED = {"DC": 91, "CTRL": 33, "NEU": 26}  # pairs of twins
WIDTH = 32
CLAIMS = {claim.name: claim for claim in paper_suite().claims}


@dataclass(frozen=True)
class Effects:
    """True means. A curve is a number, or a few values that are spread evenly over the depth."""

    tau: object = 0.7
    tau_shift: tuple = (0, 0, 0)  # added in DC, CTRL and NEU
    likeness_shift: tuple = (0, 0, 0)  # the same at layer 0, and so by `carry` in every layer
    carry: float = 0.0
    cosine: object = 0.8
    cosine_shift: tuple = (0, 0, 0)
    eta: object = 1.0
    kappa_correct: object = 0.5
    kappa_incorrect: object = 0.5
    kappa_shift: tuple = (0, 0, 0)  # added to the logits of both answers
    echo_shift: tuple = (0, 0, 0)
    carry_over: float = 0.0  # how much of the preference before the answer stays in the lens after it
    alpha_gap: object = 0.0
    truth: object = 0.0  # how far right and wrong states lie apart, outside NEU
    truth_by_domain: float = 0.0  # the share of that which is each domain's own
    truth_in_neu: bool = False
    noise: float = 1.0
    token_length: float = 0.06


# Each effect is the paper's weakest, with the spread that its t or r implies.
AS_IN_THE_PAPER = Effects(
    tau=(0.95, 0.6, 0.5, 0.55, 0.7, 0.85, 0.94),
    tau_shift=(0, -0.02, 0.1),
    cosine=(1, 0.85, 0.8, 0.77, 0.8, 0.82, 0.84),
    kappa_correct=(0.5, 0.72),
    kappa_incorrect=(0.5, 0.45, 0.4, 0.32, 0.35),
    alpha_gap=0.16,
    truth=(0, 2, 2.6, 2.2, 2.1, 2, 1.9),
    truth_by_domain=0.3,
)


def planted_run(
    effects=None,
    *,
    seed=0,
    pairs=BUNDLED,
    layers=12,
    twins=True,
    with_probes=True,
    name="planted",
    parameters=7e9,
    **model,
):
    effects, random = effects or Effects(), np.random.default_rng(seed)
    queries = _queries(pairs, twins)
    count, kind = len(queries), np.array([list(BUNDLED).index(query.category) for query in queries])

    def curve(points):
        return np.interp(np.linspace(0, 1, layers + 1), np.linspace(0, 1, np.size(points)), np.ravel(points))

    def walk(rows, *more):
        """Unit noise in which neighbouring layers correlate by 0.8."""
        steps = random.normal(size=(rows, layers + 1, *more))
        for layer in range(1, layers + 1):
            steps[:, layer] = 0.8 * steps[:, layer - 1] + 0.6 * steps[:, layer]
        return steps * effects.noise

    def shared(*more):
        return walk(count // 2, *more).repeat(2, axis=0) if twins else walk(count, *more)

    def alike():
        """Twins share most of it."""
        return 0.95 * shared() + 0.31 * walk(count)

    def of_the_token(*more):
        """Twins have it with opposite signs."""
        return (shared(*more).T * np.resize([1, -1], count)).T

    def shift(by_category):
        return np.array(by_category, float)[kind, None]

    def logit(kappa):
        return stats.norm.ppf(curve(kappa)) * np.sqrt((4 * effects.noise) ** 2 + 2.9)

    likeness = 0.5 + shift(effects.likeness_shift) + 0.1 * alike()[:, :1]
    tau = curve(effects.tau) + shift(effects.tau_shift) + effects.carry * (likeness - 0.5) + 0.2 * alike()
    tau[:, :1] = likeness
    echo = 2.8 * alike() + shift(effects.echo_shift)
    knowledge = 2.6 * of_the_token() + 1.2 * walk(count) + shift(effects.kappa_shift)
    z = {
        "query": 2 * walk(count),
        "correct": logit(effects.kappa_correct) + knowledge + echo,
        "incorrect": logit(effects.kappa_incorrect) + knowledge - echo,
    }
    for answer in ("correct", "incorrect"):
        z[answer] += effects.carry_over * z["query"][:, -1:]
    alpha, gap = 0.5 + 0.28 * alike(), curve(effects.alpha_gap) + 0.25 * of_the_token() + 0.2 * walk(count)
    alpha[:, 0] = np.nan
    cosine = curve(effects.cosine) + shift(effects.cosine_shift) + 0.1 * alike()
    columns = {
        "tau": tau,
        "displacement_cosine": cosine,
        "rho": 1 - cosine,
        "eta": curve(effects.eta) + effects.token_length * of_the_token() + 0.015 * walk(count),
        "alpha_correct": alpha + gap / 2,
        "alpha_incorrect": alpha - gap / 2,
    }
    columns |= {f"z_{point}": logits for point, logits in z.items()}
    columns |= {f"kappa_{point}": expit(logits) for point, logits in z.items()}

    axes = np.eye(WIDTH)
    own = axes[1 + np.unique([query.domain for query in queries], return_inverse=True)[1]]
    direction = np.sqrt(1 - effects.truth_by_domain) * axes[0] + np.sqrt(effects.truth_by_domain) * own
    truth = (
        (direction * ((kind != 2) | effects.truth_in_neu)[:, None])[:, None]
        * curve(effects.truth)[:, None]
        / 2
    )
    context, token = 0.5 * shared(WIDTH), 0.6 * of_the_token(WIDTH)
    answers = [context + sign * (token + truth) + 0.6 * walk(count, WIDTH) for sign in (1, -1)]
    states = np.stack(answers, axis=2).swapaxes(0, 1).astype(np.float32)
    return _assembled(
        queries, columns, states, {"name": name, "parameters": int(parameters)} | model, with_probes
    )


def _queries(pairs, twins):
    queries = []
    for category, count in pairs.items():
        for pair in range(count):
            frame, answers = f"{category}-{pair:03}", (f"x{pair}", f"y{pair}")
            for side in (0, 1):
                name = f"{frame}-{side}"
                labels = {"category": category, "domain": "abc"[pair % 3], "group": frame if twins else name}
                queries.append(Query(f"Prompt {name}", answers[side], answers[1 - side], id=name, **labels))
    return sorted(queries, key=lambda query: query.id)


def _assembled(queries, columns, states, model, with_probes):
    rows = pd.DataFrame([query.as_row() for query in queries])
    tokens = {
        f"{side}_tokens": [["Prompt", answer] for answer in rows[side]] for side in ("correct", "incorrect")
    }
    rows = rows.assign(**tokens, prompt_length=1, fork=1, deep_positions=[[]] * len(rows))
    rows["surface_positions"] = rows["deep_positions"]
    table = rows.loc[rows.index.repeat(len(states)), ["id", "category", "domain", "group"]]
    table = table.rename(columns={"id": "query_id"}).reset_index(drop=True)
    table["layer"] = np.tile(np.arange(len(states)), len(rows))
    table = table.assign(**{name: values.ravel() for name, values in columns.items()})
    shape = {"layers": len(states) - 1, "width": WIDTH, "quantization": None}
    info = {
        "format_version": 1,
        "model": {"source": model["name"], "revision": "first", "family": "llama"} | shape | model,
        "settings": Settings().method,
        "precision": "float32",
        "queries": {"hash": f"planted-{len(rows)}", "given": len(rows), "measured": len(rows)},
        "probed": list(rows["id"]),
        "versions": {"torch": "2.0"},
        "hardware": {"device": "cpu"},
    } | {name: [] for name in ("left_out", "notes", "warnings")}
    probed = queries if with_probes else []
    transfer = probes.domain_probes(states[(len(states) - 1) // 2], probed)
    return Run(info, table, rows, probes.layer_probes(states, probed), transfer, list(states))


def planted(effects=None, **options):
    return Sample.of(planted_run(effects, **options))


def changed(run, **columns):
    """The run, with functions of its table in place of some columns."""
    return replace(run, table=run.table.assign(**columns))


def knowing(run, right):
    """The run of a model that prefers the right answer in the rows of its table that `right` marks."""
    return changed(run, kappa_query=np.where(right, 0.9, 0.1), z_query=np.where(right, 2.2, -2.2))


def as_twin(run):
    return replace(run, record=run.info | {"settings": run.info["settings"] | {"untrained": True}})


def judge_control(control, claim, sample, untrained=None):
    """A control's evidence and its words."""
    evidence = (check_of(control) or control).judge(CLAIMS[claim], sample, untrained)
    return evidence, evidence.words
