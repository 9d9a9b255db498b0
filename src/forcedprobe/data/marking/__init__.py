"""Grading a free answer against its key."""
