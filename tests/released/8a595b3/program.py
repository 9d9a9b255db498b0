"""A user's program, written against release 8a595b3. It must keep working. Never edit it."""

import sys
from pathlib import Path

import forcedprobe
from forcedprobe import ForcedProbeError, Query, Run, detect_errors, load, load_queries, measure

here, out = Path(__file__).parent, Path(sys.argv[1])
queries = load_queries(here / "queries.jsonl", columns={})
assert all(isinstance(query, Query) for query in queries)
run = measure(
    "tiny-llama",
    queries,
    tokenizer=None,
    columns=None,
    device="cpu",
    dtype="float32",
    max_memory=None,
    batch_tokens=None,
    suffix="",
    chat=False,
    single_token=False,
    paper_literal=False,
    trust_remote_code=False,
    untrained=False,
)
run.save(out / "run")
new, old = load(out / "run"), load(here / "runs" / "trained")
assert isinstance(new, Run)
assert new.label == "tiny-llama"
assert new.info["queries"]["hash"] == old.info["queries"]["hash"]

both = old.table.merge(new.table, on=["query_id", "layer"], suffixes=("", "_now"))
assert len(both) == len(old.table)
for name in ("tau", "rho", "eta", "kappa_correct", "kappa_incorrect", "z_query", "alpha_correct"):
    assert (both[name] - both[f"{name}_now"]).abs().max() < 1e-4, name
folds = [each.probe_scores.groupby("query_id")["fold"].first().to_dict() for each in (old, new)]
assert folds[0] == folds[1]
for name in old.info["probed"]:
    states = [each.states[3][each.info["probed"].index(name)] for each in (old, new)]
    assert abs(states[0] - states[1]).max() < 1e-4

new.plot("tau").savefig(out / "tau.png")
new.plot("tau", query=queries[0].id)
Run(new.info, new.table, new.queries, new.probe_scores, new.transfer_scores, new.states).save(out / "copy")
facts = [query for query in queries if query.category != "NEU"]
assert len(detect_errors("tiny-llama", facts[:6]).answers)
try:
    load(out / "nothing")
except ForcedProbeError:
    print(f"forcedprobe {forcedprobe.__version__} works")
