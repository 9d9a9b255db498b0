"""With --scorecard: what the model does with facts. A score passes if its whole interval is above chance."""


def test_knows(scorecard):
    """It prefers the right answer."""
    scorecard.expect_above_chance("knows")


def test_notices(scorecard):
    """Its state shows that an answer is wrong, in relations that the probe never saw."""
    scorecard.expect_above_chance("notices")


def test_truth(scorecard):
    """That signal tracks truth: it stays right where "not" makes the likely answer the wrong one."""
    scorecard.expect_above_chance("truth")


def test_uses(scorecard):
    """Its own judgement of a statement passes through the truth signal."""
    scorecard.expect_above_chance("uses")
