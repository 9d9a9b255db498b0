"""§5.3: where each answer looks in the prompt."""

from forcedprobe.claims.definitions import claim
from forcedprobe.claims.figures import attention_gap


@claim(
    gist="a right answer attends more to the words that decide the fact",
    section="5.3",
    paper="0.16–0.19",
    categories=["DC"],
    also=["CTRL", "NEU"],
)
def test_attention(sample, verdict):
    """In most layers the right answer attends more to the deciding words than the wrong one does."""
    gap = attention_gap(sample)
    return verdict(
        gap.average.described_as("gap in attention"),
        gap.significant_layers(more_than=len(gap.layers) // 2).described_as("count of layers that show it"),
        worst=sample.ranked("alpha_gap", gap.layers, "lowest"),
    )
