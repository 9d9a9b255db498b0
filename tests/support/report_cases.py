"""Runs of any shape with seeded made-up numbers, and verdicts about them, for testing the report."""

from dataclasses import asdict, replace
from functools import cache

import numpy as np
import pandas as pd
from planted import CLAIMS, as_twin
from scipy.special import expit

from forcedprobe import claim, control, judge
from forcedprobe.claims.definitions import check_of
from forcedprobe.claims.engine import Verdicts, judge_subject
from forcedprobe.claims.subjects import subjects_of
from forcedprobe.claims.suite import Suite
from forcedprobe.claims.verdicts import ModelVerdicts, Verdict
from forcedprobe.scorecard.score import CHANCE, Score
from forcedprobe.settings import Settings
from forcedprobe.stats.estimates import Estimate
from forcedprobe.storage.run import Run

HOSTILE = [
    "</script><img src=x onerror=\"document.title='owned'\">",
    "=HYPERLINK(1)&%#_{}~^\\input{x}",
    "_$\\frac{$ 医学 \x1b[31m\u202e café",
]
OTHER_SCRIPTS = [
    ("日本の首都は", "東京", "大阪", "日本"),
    ("Столица России —", "Москва", "Казань", "России"),
    ("عاصمة مصر هي", "القاهرة", "دبي", "مصر"),
]
LONG_DOMAINS = [
    "Столицы и крупнейшие города Южной Америки и Шотландии",
    "Ποτάμια και βουνά της νότιας Ευρώπης και της Ασίας",
    "الأنهار والجبال في جنوب أوروبا وفي غرب آسيا",
    "南ヨーロッパと西アジアの主な河川および山脈の名称と位置について",
    "दक्षिणी यूरोप और पश्चिमी एशिया की नदियाँ और पर्वत",
    "WWW MMM WORLD WIDE WEB MANAGEMENT 🌍🌍🌍",
]
LONG_NAME = "some_organisation/a_very_long_name_with_no_place_to_break_it_at_all_v2"


def made_up_run(
    name="model",
    *,
    count=60,
    layers=4,
    categories=("DC", "CTRL", "NEU"),
    domains=("law", "sea"),
    keywords=True,
    parameters=10**8,
    word="word",
    seed=0,
):
    """Queries come in pairs. There are probes where there are five pairs."""
    random, pairs = np.random.default_rng(seed), np.arange(count) // 2
    queries = pd.DataFrame(
        {
            "id": [f"q{index}" for index in range(count)],
            "prompt": [f"{word} number {index}" for index in range(count)],
            "correct": "yes",
            "incorrect": word,
            "category": [categories[pair // len(domains) % len(categories)] for pair in pairs],
            "domain": [domains[pair % len(domains)] for pair in pairs],
            "group": [f"g{pair}" for pair in pairs],
            "source": word,
            "deep_keywords": [[str(index)] * keywords for index in range(count)],
            "surface_keywords": [["number"] * keywords] * count,
            "correct_tokens": [[word, " number", f" {index}", " yes"] for index in range(count)],
            "incorrect_tokens": [[word, " number", f" {index}", f" {word}"] for index in range(count)],
            "fork": 3,
            "deep_positions": [[2] * keywords] * count,
            "surface_positions": [[1] * keywords] * count,
        }
    )
    index = pd.MultiIndex.from_product([queries["id"], range(layers + 1)], names=["query_id", "layer"])
    table = index.to_frame(index=False).join(
        queries.set_index("id")[["category", "domain", "group"]], on="query_id"
    )
    for column, mean in {"tau": 0.6, "displacement_cosine": 0.7, "rho": 0.3, "eta": 1.0}.items():
        table[column] = random.normal(mean, 0.05, len(table))
    for point, mean in {"query": 0, "correct": 1, "incorrect": -1}.items():
        table[f"z_{point}"] = random.normal(mean, 1, len(table))
        table[f"kappa_{point}"] = expit(table[f"z_{point}"])
    for column in ("alpha_correct", "alpha_incorrect"):
        table[column] = np.where(keywords & (table["layer"] > 0), random.uniform(size=len(table)), np.nan)

    def scored(rows, *kinds):
        sides = [
            (f"{kind}_{side}", mean) for kind in kinds for side, mean in (("correct", 1), ("incorrect", -1))
        ]
        rows = rows.assign(**{column: random.normal(mean, 1, len(rows)) for column, mean in sides})
        return rows if count >= 10 else rows[:0]

    probes = scored(table[["query_id", "layer"]].assign(fold=np.repeat(pairs % 5, layers + 1)), "score")
    crossed = pd.MultiIndex.from_product([queries["id"], domains], names=["query_id", "train_domain"])
    info = {
        "format_version": 1,
        "model": {"name": name, "source": name, "revision": "abc123", "family": "llama"}
        | {"parameters": int(parameters), "layers": layers, "width": 2},
        "settings": asdict(Settings()) | Settings().method,
        "queries": {"hash": "feed", "given": count, "measured": count},
        "probed": list(queries["id"]),
        "versions": {"torch": "2.13"},
        "hardware": {"device": "cpu"},
        **{key: [] for key in ("left_out", "notes", "warnings")},
    }
    transfer = scored(crossed.to_frame(index=False), "score", "in_sample")
    return Run(
        info,
        table,
        queries,
        probes,
        transfer,
        list(random.normal(size=(layers + 1, count, 2, 2)).astype("float32")),
    )


def with_scores(run, *observed):
    """None is an undecided score. The last domain is at chance, and a curve rises to each score."""
    domains, layers = sorted(set(run.queries["domain"])), run.info["model"]["layers"]

    def score(name, value):
        if value is None:
            return Score(name, CHANCE[name], reason="there are no negations")
        strong = [Score(domain, CHANCE[name], value, value - 0.1, 1, 30) for domain in domains[:-1]]
        leads = {"id": list(run.queries["id"]), "correct": [1.0] * len(run.queries)}
        return Score(
            *(name, CHANCE[name], value, value - 0.04, value + 0.03, 60),
            controls=(Score("layer_0", 0.5, 0.51, 0.47, 0.55),),
            relations=(*strong, Score(domains[-1], CHANCE[name], 0.52, 0.41, 0.63, 30)),
            curves={name: tuple(np.linspace(0.5, value, 3 if name == "uses" else layers + 1))},
            by_query=leads | {"incorrect": [0.25] * len(run.queries)},
            these_relations=(value - 0.02, value + 0.01),
            definition=2,
        )

    scores = [score(name, value).as_json() for name, value in zip(CHANCE, observed, strict=True)]
    return replace(run, record=run.info | {"scorecard": {"scores": scores}})


def in_other_scripts(run):
    """Its first queries as a byte-level tokenizer leaves them: in tokens that are parts of characters."""
    rows = run.queries.to_dict("records")
    for row, (prompt, correct, incorrect, keyword) in zip(rows, OTHER_SCRIPTS, strict=False):
        row |= {"prompt": prompt, "correct": correct, "incorrect": incorrect, "deep_keywords": [keyword]}
        row |= {f"{side}_tokens": [prompt[0], *"\ufffd" * 4] for side in ("correct", "incorrect")}
    return replace(run, queries=pd.DataFrame(rows))


@claim(gist="a figure that three decimals would hide")
def slight(sample, verdict):
    assert verdict(Estimate("slight lead", 0.0004, (-0.0004, 0.0012)).above(0))


@claim
def steep(sample, verdict):
    """The states are alike throughout."""
    tau = sample.curve("tau")
    assert verdict(tau.final.above(0), tau.lowest().described_as("least likeness").above(0.987))


@control("length", of=["slight"])
def length(verdict):
    """Is it more than the prompts' lengths?"""
    assert verdict(Estimate("adjusted lead", 0.0003).above(0), says="not due to length")


@cache
def three_models():
    """The first has an untrained copy, and troublesome text everywhere. A fourth did not load."""
    texts = {"categories": HOSTILE, "domains": HOSTILE[1:], "word": HOSTILE[0]}
    first = with_scores(made_up_run(HOSTILE[1], **texts), 0.93, 0.84, 0.61, 0.42)
    left_out = [{"id": "lost-1", "reason": "no fork"}, {"id": HOSTILE[0], "reason": HOSTILE[2]}]
    said = {"warnings": ["it drifts"], "notes": ["a note", HOSTILE[0]], "left_out": left_out}
    first = replace(first, record=first.info | said)
    copy = as_twin(with_scores(made_up_run(HOSTILE[1], seed=1, **texts), 0.49, 0.52, 0.48, None))
    names = {
        "categories": ("misconceptions", "地理", "NEGATED", "HABIT"),
        "domains": ("医学知识", "法律知识"),
    }
    second = made_up_run("second", count=80, layers=2, keywords=False, parameters=4e8, seed=2, **names)
    second = in_other_scripts(with_scores(second, 0.97, 0.91, None, None))
    third = made_up_run(LONG_NAME, count=24, layers=2, categories=["DC"], parameters=2e9, seed=3)
    verdicts = judge([first, second, third], untrained=copy, claims=[slight, steep, length])
    errors = [
        Verdict(label="gated", claim=check, category=None, reason=f"Ask for access. {HOSTILE[0]}", error=True)
        for check in map(check_of, (slight, steep))
    ]
    return Verdicts((*verdicts.models, ModelVerdicts.of("gated", None, errors)))


def judged_on(runs, *claims, **options):
    """Only these claims of the paper, and no control: it is much quicker."""
    suite = Suite(tuple(CLAIMS[name] for name in claims))
    return Verdicts(tuple(judge_subject(subject, suite) for subject in subjects_of(runs, **options)))
