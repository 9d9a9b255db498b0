"""For `--benchmark-timer=clocks.cpu`."""

import os


def cpu():
    """As `time.process_time`, but with the commands that this process has waited for.

    A sweep's workers are not among them, so time a sweep by the wall clock.
    """
    return sum(os.times()[:4])
