"""The facts that a model has gained and lost."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from ..stats.significance import LEVEL
from ..storage.recorded import Facts


@dataclass(frozen=True)
class KnowledgeChange:
    old: Facts
    new: Facts

    @cached_property
    def ids(self) -> list[str]:
        """A tokenizer can leave some queries out, so only those in both count."""
        return [name for name in self.new.right if name in self.old.right]

    @property
    def gained(self) -> list[str]:
        return [name for name in self.ids if self.new.right[name] > self.old.right[name]]

    @property
    def lost(self) -> list[str]:
        return [name for name in self.ids if self.new.right[name] < self.old.right[name]]

    @cached_property
    def p_of_loss(self) -> float:
        """A paired, one-sided test: by chance, each group's net change is as likely to have either sign."""
        net = Counter(self.new.groups[name] for name in self.gained)
        net.subtract(self.new.groups[name] for name in self.lost)
        changes = [change for change in net.values() if change]
        if len(changes) < 2:
            return 1.0
        test = stats.permutation_test(
            (changes,), np.sum, permutation_type="samples", alternative="less", batch=500, random_state=0
        )
        return float(test.pvalue)

    @property
    def is_loss(self) -> bool:
        return self.p_of_loss < LEVEL

    def __str__(self) -> str:
        now, before = (sum(each.right[name] for name in self.ids) for each in (self.new, self.old))
        text = f"prefers the right answer in {now} of {len(self.ids)} (was {before})"
        if now >= before:
            return text
        return (
            f"{text}, a loss that is {'' if self.is_loss else 'not '}significant (p = {self.p_of_loss:.2g})"
        )
