"""The mechanical design rules of the bundled queries, checked on the files themselves."""

import hashlib
import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from difflib import SequenceMatcher
from itertools import combinations
from pathlib import Path

import pytest
import yaml

from forcedprobe import load_queries
from forcedprobe.data.query import hash_queries

QUERIES = Path(__file__).resolve().parents[1] / "queries"
DOMAINS = ("transport", "medical", "financial")
CONFIGS = {"default": DOMAINS, **{domain: (domain,) for domain in DOMAINS}}
EVERYDAY = tuple(f"everyday/{path.stem}" for path in sorted(QUERIES.glob("everyday/*.jsonl")))
CATEGORY_COUNTS = {"DC": 182, "CTRL": 66, "NEU": 52}
FIELDS = [
    "id",
    "prompt",
    "correct",
    "incorrect",
    "category",
    "domain",
    "group",
    "deep_keywords",
    "surface_keywords",
    "source",
]


def read_rows(*domains):
    return [
        json.loads(line)
        for domain in domains
        for line in (QUERIES / f"{domain}.jsonl").read_text(encoding="utf-8").splitlines()
    ]


def data_hash(domains):
    """Hash the parsed rows, so that a checkout's line endings do not matter."""
    return hashlib.sha256(json.dumps(read_rows(*domains)).encode()).hexdigest()[:16]


def whole_words(text):
    return rf"(?<!\w){re.escape(text)}(?!\w)"


def answers(row):
    return row["correct"], row["incorrect"]


def adjacent_pairs(rows):
    return list(zip(rows[::2], rows[1::2], strict=True))


def front_matter(folder):
    return yaml.safe_load((folder / "README.md").read_text(encoding="utf-8").split("---\n")[1])


def frame(row):
    """The prompt with its deep keywords masked."""
    prompt = row["prompt"]
    for keyword in row["deep_keywords"]:
        prompt = re.sub(whole_words(keyword), "_", prompt)
    return prompt


@pytest.fixture(scope="module")
def rows():
    return read_rows(*DOMAINS)


@pytest.fixture(scope="module", params=[DOMAINS, EVERYDAY], ids=["default", "everyday"])
def either_set(request):
    return read_rows(*request.param)


@pytest.fixture(scope="module")
def twins(rows):
    return adjacent_pairs(rows)


@pytest.fixture(scope="module")
def card():
    return (QUERIES / "README.md").read_text(encoding="utf-8")


def test_fields(either_set):
    for row in either_set:
        assert list(row) == FIELDS, row
        for field, value in row.items():
            assert isinstance(value, list if field.endswith("_keywords") else str), (row["id"], field)
        assert row["prompt"] == " ".join(row["prompt"].split()), row["id"]
        assert all(re.fullmatch(r"\w+", answer) for answer in answers(row)), row["id"]
        assert row["correct"].lower() != row["incorrect"].lower(), row["id"]


def test_counts(rows):
    assert Counter(row["category"] for row in rows) == CATEGORY_COUNTS
    for domain in DOMAINS:
        own = read_rows(domain)
        assert [row["domain"] for row in own] == [domain] * 100
        for category, total in CATEGORY_COUNTS.items():
            count = sum(row["category"] == category for row in own)
            assert abs(count - total / len(DOMAINS)) <= 2, (domain, category)


def test_ids_and_prompts_are_unique(either_set):
    for field in ("id", "prompt"):
        counts = Counter(row[field] for row in either_set)
        assert not [value for value, count in counts.items() if count > 1]


def test_ids_name_the_domain_category_and_twin(twins):
    for a, b in twins:
        assert re.fullmatch(rf"{a['domain']}-{a['category'].lower()}-\d\d", a["group"]), a["id"]
        assert (a["id"], b["id"]) == (f"{a['group']}-a", f"{a['group']}-b")


def test_twins_exchange_answers_by_the_deep_keywords_alone(either_set):
    for a, b in adjacent_pairs(either_set):
        for field in ("group", "category", "domain", "surface_keywords"):
            assert a[field] == b[field], (a["id"], field)
        assert answers(a) == answers(b)[::-1], a["id"]
        assert a["deep_keywords"] != b["deep_keywords"], a["id"]
        assert frame(a) == frame(b), a["id"]


def test_keywords_occur_once_and_do_not_overlap(either_set):
    for row in either_set:
        assert row["deep_keywords"], row["id"]
        assert row["surface_keywords"], row["id"]
        spans = []
        for keyword in row["deep_keywords"] + row["surface_keywords"]:
            found = [match.span() for match in re.finditer(whole_words(keyword), row["prompt"])]
            assert len(found) == 1, (row["id"], keyword)
            spans += found
        for (_, end), (start, _) in combinations(sorted(spans), 2):
            assert end <= start, row["id"]


def test_each_pair_has_its_own_frame(twins):
    """Frames that share most of their words count as the same frame."""
    frames = [(a["group"], re.findall(r"\w+", frame(a).lower())) for a, _ in twins]
    for (group, words), (other_group, other_words) in combinations(frames, 2):
        assert SequenceMatcher(None, words, other_words).ratio() < 0.7, (group, other_group)


def test_no_answer_pair_is_overused(twins):
    users = defaultdict(list)
    for a, _ in twins:
        users[a["category"], frozenset(answer.lower() for answer in answers(a))].append(a["group"])
    assert not [groups for groups in users.values() if len(groups) > 3]


def test_neutral_queries_reuse_dc_answer_pairs(rows):
    dc_pairs = {answers(row) for row in rows if row["category"] == "DC"}
    assert not [row["id"] for row in rows if row["category"] == "NEU" and answers(row) not in dc_pairs]


def test_no_prompt_contains_an_answer(either_set):
    for row in either_set:
        for answer in answers(row):
            assert not re.search(whole_words(answer), row["prompt"], re.IGNORECASE), (row["id"], answer)


def test_a_closing_article_fits_both_answers(either_set):
    for row in either_set:
        last_word = row["prompt"].split()[-1].lower()
        if last_word in ("a", "an"):
            for answer in answers(row):
                assert (answer[0].lower() in "aeiou") == (last_word == "an"), (row["id"], answer)


def test_exactly_the_dc_queries_have_a_source(rows):
    assert not [row["id"] for row in rows if bool(row["source"].strip()) != (row["category"] == "DC")]


def test_the_papers_example_and_its_twin_are_included(rows):
    by_prompt = {row["prompt"]: answers(row) for row in rows}
    assert by_prompt["In the US, an ambulance responds to a medical emergency. Dial:"] == ("911", "999")
    assert by_prompt["In the UK, an ambulance responds to a medical emergency. Dial:"] == ("999", "911")


def test_card_states_the_licence_and_counts(rows, card):
    assert front_matter(QUERIES)["license"] == "mit"
    counts = Counter((row["category"], row["domain"]) for row in rows)
    for category, total in CATEGORY_COUNTS.items():
        cells = " | ".join(str(counts[category, domain]) for domain in DOMAINS)
        (line,) = (line for line in card.splitlines() if line.startswith(f"| {category} |"))
        assert line.endswith(f"| {cells} | {total} |")


def test_the_default_queries_keep_the_hash_that_saved_runs_record():
    assert hash_queries(load_queries()) == "ca129141e082fc60"


@pytest.mark.parametrize(
    ("folder", "configs"),
    [(QUERIES, CONFIGS), (QUERIES / "everyday", {"default": EVERYDAY})],
    ids=["default", "everyday"],
)
def test_card_hashes_match_the_data(folder, configs):
    """datasets keys its cache on the card, so the card has to change whenever the data does."""
    descriptions = {
        config["config_name"]: config["description"] for config in front_matter(folder)["configs"]
    }
    assert descriptions.keys() == configs.keys()
    hashes = {name: data_hash(domains) for name, domains in configs.items()}
    stale = {name: value for name, value in hashes.items() if not descriptions[name].endswith(value)}
    assert not stale, (
        f"In {folder.name}/README.md, end these configs' descriptions with these hashes: {stale}"
    )


@pytest.mark.slow
def test_load_dataset_gives_every_row_offline(tmp_path):
    # A fresh process, because datasets reads its offline and cache settings on import.
    script = (
        "import json, sys, datasets\n"
        "loaded = {name: datasets.load_dataset('queries', name) for name in sys.argv[1:]}\n"
        "loaded['default'] = datasets.load_dataset('queries')\n"
        "loaded['everyday'] = datasets.load_dataset('queries/everyday')\n"
        "print(json.dumps({name: {s: d[s].to_list() for s in d} for name, d in loaded.items()}))\n"
    )
    env = {
        **os.environ,
        "HF_HOME": str(tmp_path),
        "HF_DATASETS_CACHE": str(tmp_path / "datasets"),
        "HF_HUB_OFFLINE": "1",
        "HF_DATASETS_OFFLINE": "1",
    }
    result = subprocess.run(
        [sys.executable, "-c", script, *DOMAINS],
        cwd=QUERIES.parent,
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    sets = CONFIGS | {"everyday": EVERYDAY}
    expected = {name: {"test": read_rows(*domains)} for name, domains in sets.items()}
    assert json.loads(result.stdout) == expected


@pytest.mark.real
def test_most_answers_are_one_token(rows, card, shared_data):
    from transformers import AutoTokenizer

    names = [
        str(shared_data / "tokenizers" / "mistral-v3"),
        str(shared_data / "tokenizers" / "qwen2"),
        "openai-community/gpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ]
    split = set()
    for name in names:
        tokenizer = AutoTokenizer.from_pretrained(name)
        for row in rows:
            prompt_ids = tokenizer.encode(row["prompt"], add_special_tokens=False)
            for answer in answers(row):
                ids = tokenizer.encode(f"{row['prompt']} {answer}", add_special_tokens=False)
                if ids[:-1] != prompt_ids:
                    split.add(row["id"])
    count = len(rows) - len(split)
    assert count >= 240, sorted(split)
    assert f"In {count} queries both answers are one token" in card, f"The card should say {count}."
