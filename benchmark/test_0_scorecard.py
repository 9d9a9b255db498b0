"""With --scorecard: what the model does with facts. A score passes if its whole interval is above chance."""


def test_knows(scorecard):
    """It prefers the right answer."""
    assert scorecard.beats_chance("knows")


def test_notices(scorecard):
    """Its state marks a wrong answer, in relations that the probe never saw."""
    assert scorecard.beats_chance("notices")


def test_truth(scorecard):
    """That mark is about truth: it stays right where "not" makes the likely answer the wrong one."""
    assert scorecard.beats_chance("truth")


def test_uses(scorecard):
    """Its own judgement of a statement passes through that mark."""
    assert scorecard.beats_chance("uses")
