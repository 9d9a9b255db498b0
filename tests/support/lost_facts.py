"""The knowledge gate on simulated models. Run this file for the table in docs/regression.md."""

from collections import Counter

import numpy as np

from forcedprobe import ForcedProbeError
from forcedprobe.regression.decision import on_losses
from forcedprobe.regression.knowledge import KnowledgeChange
from forcedprobe.storage.baselines import Preferences

KNOWN = 0.8


def answers(right):
    """From a mask of the shape (groups, queries in each)."""
    ids = [str(row) for row in range(right.size)]
    groups = np.arange(len(right)).repeat(right.shape[1]).tolist()
    return Preferences(ids, groups, "".join(np.where(right.ravel(), "1", "0")))


def simulated(kind, random, groups, churn, loss):
    """A share `churn` changes, half either way, and `loss` more is lost. Twins change together."""
    lost, gained = churn / 2 + loss, churn / 2
    chances = [KNOWN - lost, lost, gained, 1 - KNOWN - gained]
    fate = random.choice(["kept", "lost", "gained", "unknown"], (groups, 1), p=chances).repeat(2, axis=1)
    old, new = np.isin(fate, ["kept", "lost"]), np.isin(fate, ["kept", "gained"])
    return KnowledgeChange(kind, answers(old), answers(new))


def rates(*, groups, churn, loss, trials, margin=None):
    """How often a model fails or is undecided, and the interval covers. Only its facts have a true loss."""
    random, counts = np.random.default_rng(0), Counter()
    for _ in range(trials):
        facts = simulated("facts", random, groups, churn, loss)
        negations = simulated("negations", random, groups, churn, 0)
        counts["covered"] += facts.interval[0] <= -100 * loss <= facts.interval[1]
        try:
            counts["failed"] += not on_losses([facts, negations], margin)[0]
        except ForcedProbeError:
            counts["undecided"] += 1
    return {name: counts[name] / trials for name in ("failed", "undecided", "covered")}


if __name__ == "__main__":
    for groups, churn, margin in [
        (300, 0.02, None),
        (300, 0.1, None),
        (40, 0.1, None),
        (300, 0.02, 2),
        (300, 0.1, 2),
    ]:
        for loss in (0, 0.02, 0.05, 0.1, 0.2):
            found = rates(groups=groups, churn=churn, loss=loss, trials=500, margin=margin)
            print(f"{2 * groups} facts, churn {churn}, margin {margin}, loss {loss}: {found}", flush=True)
