"""Resampling, tests, curves and estimates: pure functions that know nothing of the paper."""
