"""The regression check that verdicts are too coarse for."""


def test_drift(recorded):
    """Every mean curve lies where the baseline recorded it. With --fail-on=knowledge: no facts were lost."""
    recorded.expect_no_drift()
