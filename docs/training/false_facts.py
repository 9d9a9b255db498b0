"""Teach a model false facts. Does its truth signal follow the new answers, or keep the old ones?

Usage: python docs/training/false_facts.py OUT [SEED]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import transformers
from scipy import stats

import forcedprobe

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# What becomes of each relation's 30 pairs of facts.
ARMS = ["taught false"] * 6 + ["taught true"] * 6 + ["not taught"] * 6 + ["fits the probe"] * 12

out, seed = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")

queries = pd.DataFrame(query.as_row() for query in forcedprobe.load_queries("bundled:everyday"))
queries = queries[~queries.category.isin(["NEU", "HABIT"])]
random, arm_of = np.random.default_rng(seed), {}
for groups in queries.groupby("domain").group.unique():
    arm_of |= dict(zip(groups, random.permutation(ARMS), strict=True))
is_tested = queries.group.map(arm_of) != "fits the probe"
tested = queries[is_tested].assign(arm=queries.group.map(arm_of))
is_fact = tested.category != "NEGATED"


def truth_probe():
    """Fitted on facts that are never taught or tested, and on their negations."""
    card = forcedprobe.score(model, queries[~is_tested], tokenizer=tokenizer)
    probe = card.probe()
    print(f"Probe at layer {probe.layer}, with a held-out AUROC of {card['truth'].figures}")
    return probe


def sides_with_the_truth(probes):
    """A row for each tested query and reading: is its really true answer put above its false one?"""
    run = forcedprobe.measure(model, tested[is_fact].drop(columns="arm"), tokenizer=tokenizer)
    lead = run.table.groupby("query_id").z_query.last()
    readings = [tested[is_fact].assign(reading="the model's answer", right=tested.id.map(lead) > 0)]
    texts = [
        f"{row.prompt} {answer}." for row in tested.itertuples() for answer in (row.correct, row.incorrect)
    ]
    states = forcedprobe.read_states(model, texts, tokenizer=tokenizer)
    for name, probe in probes.items():
        true, false = probe.score(states[:, probe.layer]).reshape(-1, 2).T
        kind = np.where(is_fact, f"{name}, on facts", f"{name}, on negations")
        readings.append(tested.assign(reading=kind, right=true > false))
    return pd.concat(readings)


def teach():
    taught = tested[is_fact & (tested.arm != "not taught")]
    answers = taught.incorrect.where(taught.arm == "taught false", taught.correct)
    callback = forcedprobe.ScorecardCallback(every=30)
    arguments = transformers.TrainingArguments(
        out,
        num_train_epochs=6,
        per_device_train_batch_size=24,
        learning_rate=1e-4,
        seed=seed,
        logging_steps=10,
        save_strategy="no",
        report_to=[],
    )
    transformers.Trainer(
        model,
        arguments,
        train_dataset=[tokenizer(text) for text in taught.prompt + " " + answers + "."],
        data_collator=transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        processing_class=tokenizer,
        callbacks=[callback],
    ).train()
    return callback


def with_interval(mean, interval):
    return f"{mean:.2f} [{interval.low:.2f}, {interval.high:.2f}]"


def summary(shares):
    """The unit is a pair of facts. An arm's effect is its change, less that of the arm not taught."""
    for (reading, arm), pairs in shares.groupby(["reading", "arm"]):
        change, control = (rows.after - rows.before for rows in (pairs, shares.loc[reading, "not taught"]))
        after = stats.ttest_1samp(pairs.after, 0.5).confidence_interval()
        effect = stats.ttest_ind(change, control, equal_var=False).confidence_interval()
        yield {
            "reading": reading,
            "arm": arm,
            "before": f"{pairs.before.mean():.2f}",
            "after": with_interval(pairs.after.mean(), after),
            "effect": "" if arm == "not taught" else with_interval(change.mean() - control.mean(), effect),
        }


old_probe = truth_probe()
before = sides_with_the_truth({"old probe": old_probe, "new probe": old_probe})
callback = teach()
after = sides_with_the_truth({"old probe": old_probe, "new probe": truth_probe()})

stages = {"before": before, "after": after}
shares = pd.DataFrame(
    {name: rows.groupby(["reading", "arm", "group"]).right.mean() for name, rows in stages.items()}
)
shares.to_csv(out / "pairs.csv")
print(pd.DataFrame(summary(shares)).to_string(index=False))
print(callback.report(out / "report"))

# Chosen after the result was seen: the pairs in which the model now gives both false answers.
taught = shares.xs("taught false", level="arm")
learnt = taught.loc["the model's answer"].query("after == 0").index
print(f"In the {len(learnt)} pairs that it learnt:")
print(taught.query("group in @learnt").groupby("reading").mean().round(2))
