"""Peak memory of measuring, judging and reporting 2,000 queries, as their domains grow to 400. Linux only."""

import json

import pytest
from watched_run import peak_gigabytes

import forcedprobe

QUERIES, LIMIT_GB = 2000, 2


@pytest.mark.parametrize("domains", [4, 400])
@pytest.mark.parametrize("model", ["tiny-llama", "distilgpt2"])
def test_many_domains(timed, show, tmp_path, model, domains):
    """Each query is its own group, so that five make a domain large enough for a probe."""
    bundled = forcedprobe.load_queries()
    rows = (
        query.as_row()
        | {"id": str(n), "group": str(n), "domain": f"domain {n % domains}", "prompt": f"{n}. {query.prompt}"}
        for n in range(QUERIES)
        for query in [bundled[n % len(bundled)]]
    )
    file = tmp_path / "queries.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")

    options = [f"--model={model}", f"--queries={file}", f"--report-dir={tmp_path}", "--device=cpu"]
    row = "2,000 queries: measured, judged and reported", f"{model}, {domains} domains"
    peak = timed(lambda: peak_gigabytes("test", *options, "-qq", "-p", "no:cacheprovider"), *row)
    show(*row, {"GB": peak})

    (folder,) = (tmp_path / "runs").glob("[!.]*")
    assert forcedprobe.load(folder).transfer_scores["train_domain"].nunique() == domains
    verdicts = json.loads((tmp_path / "verdicts.json").read_bytes())
    assert any(each["claim"] == "domain_transfer" and each["holds"] is not None for each in verdicts)
    assert (tmp_path / "index.html").is_file()
    assert peak < LIMIT_GB
