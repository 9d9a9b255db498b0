"""Recording what a model did, and saying what has changed since."""
