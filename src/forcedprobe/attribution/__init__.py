"""Which heads and MLPs write a signal: ranked by gradients, and confirmed by real patches."""

TARGETS = ("truth", "suppression")
PAIRS = 60  # of twins, in each half of the relations
