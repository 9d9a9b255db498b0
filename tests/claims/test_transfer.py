"""Transfer between domains pools its work. Its figures are still those of one pair of domains at a time."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
from planted import planted_run
from scipy import stats

from forcedprobe import Query
from forcedprobe.claims.domain_transfer import Transfer, cross_domain_aurocs
from forcedprobe.claims.sample import Sample
from forcedprobe.measuring.probes import domain_probes
from forcedprobe.stats.auroc import paired_auroc
from forcedprobe.stats.resampling import Groups
from forcedprobe.stats.ridge import LayerProbe, exchanges


@pytest.fixture(scope="module")
def sample():
    """Domains of unlike sizes, one of them too small, with groups that span two, and some tied scores."""
    run = planted_run(pairs={"DC": 40, "CTRL": 4}, layers=2)
    domains = np.repeat(list("abcde"), [13, 14, 14, 43, 4])
    queries = run.queries.assign(domain=domains)
    listed = [
        Query("p", "a", "b", id=row.id, group=row.group, domain=row.domain) for row in queries.itertuples()
    ]
    scores = domain_probes(run.states[1], listed).round(0)
    return Sample.of(replace(run, queries=queries, transfer_scores=scores)).where("DC")


def test_the_matrix_and_its_resampled_means(sample):
    transfer, run = Transfer(sample), sample.arrays.run
    scores = run.transfer_scores.merge(run.queries, left_on="query_id", right_on="id")
    scores = scores[scores["id"].isin(sample.ids) & scores["domain"].isin(transfer.domains)]
    queries = scores.drop_duplicates("id").set_index("id")
    weights = np.vstack([np.ones(len(queries)), Groups(queries["group"].to_numpy(str)).weights])
    cells = {
        pair: paired_auroc(
            cell[["score_correct", "score_incorrect"]].to_numpy(),
            weights[:, queries.index.get_indexer(cell["id"])],
        )
        for pair, cell in scores.groupby(["train_domain", "domain"])
    }
    matrix, within, across = transfer._aurocs
    assert len(transfer.domains) >= 3
    np.testing.assert_allclose(
        matrix.ravel(), [cells[pair][0] for pair in product(transfer.domains, repeat=2)]
    )
    np.testing.assert_allclose(within, np.nanmean([cells[name, name] for name in transfer.domains], axis=0))
    np.testing.assert_allclose(
        across, np.nanmean([cells[p] for p in permutations(transfer.domains, 2)], axis=0)
    )


def test_the_ridge_probe_under_every_exchange(sample):
    found, layer = cross_domain_aurocs(sample)
    arrays, cells = sample.arrays, []
    assert arrays.probed.all()
    probe, signs = LayerProbe(arrays.run.states_of(arrays.ids)[layer]), exchanges(arrays.groups)
    for trained, tested in permutations(Transfer(sample).domains, 2):
        train = arrays.domains == trained
        test = (arrays.domains == tested) & sample.rows & ~np.isin(arrays.groups, arrays.groups[train])
        scores = probe.scores(train, test, signs[train])
        right, wrong = np.where(signs[test, None] > 0, scores, scores[:, ::-1]).swapaxes(0, 1)
        cells.append(stats.mannwhitneyu(right, wrong, method="asymptotic").statistic / test.sum() ** 2)
    # In float32, two scores that all but tie may change places.
    np.testing.assert_allclose(found, np.mean(cells, axis=0), atol=1e-3)
    assert np.isclose(found, np.mean(cells, axis=0), atol=1e-6).mean() > 0.98
