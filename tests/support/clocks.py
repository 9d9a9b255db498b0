"""For `--benchmark-timer=clocks.cpu`."""

import os


def cpu():
    """As `time.process_time`, but with the commands that this process has waited for."""
    return sum(os.times()[:4])
