"""Answers whose chance of being right is known, with features that show as much of it as is asked."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from forcedprobe.detection.scoring.features import FIGURES, Features
from forcedprobe.detection.scoring.fitting import Graded


@dataclass(frozen=True)
class World:
    """The log-odds are `base`, plus one cause that the log-probability shows and one that the states show."""

    base: float = -0.5
    by_probability: float = 1.5
    by_states: float = 1.5
    width: int = 24
    group_size: int = 1  # a group's answers are alike, and all right or all wrong
    sentences: int = 1  # of a reply, each right or wrong by itself

    def answers(self, groups, seed):
        """The graded sentences, and each one's true chance."""
        random, drawn = np.random.default_rng(seed), groups * self.sentences
        shown, hidden = random.normal(size=(2, drawn))
        chances = expit(self.base + self.by_probability * shown + self.by_states * hidden)
        right = random.random(drawn) < chances
        figures = random.normal(size=(drawn, len(FIGURES)))
        position = 1 + np.arange(drawn) % self.sentences
        figures[:, 0] = figures[:, 1] = shown
        figures[:, list(FIGURES).index("log position")] = np.log(position)
        states = random.normal(size=(drawn, self.width))
        states[:, :8] += hidden[:, None]
        copies = np.arange(drawn).repeat(self.group_size)
        count, group = len(copies), copies // self.sentences
        spans = np.tile([0, 5], (count, 1))
        features = Features(
            spans=spans,
            sizes=np.column_stack([np.ones(count), position[copies]]),
            figures=figures[copies],
            states=(states[copies] + 0.01 * random.normal(size=(count, self.width))).astype(np.float32),
            word_counts=np.ones(count, int),
            word_spans=spans,
            word_figures=np.zeros((count, 4)),
            word_states=np.zeros((count, 0)),
            question_state=random.normal(size=(groups, 4))[group],
            question_surprise=random.random(groups)[group],
            **dict(
                zip(
                    ("embedding", "displacement", "cosine", "length"),
                    random.normal(size=(4, count, 4)),
                    strict=True,
                )
            ),
        )
        return Graded(features, right[copies], group, np.array(["odd", "even"])[group % 2]), chances[copies]
