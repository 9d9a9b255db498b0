"""The answer when the queries cannot give one."""

from ..errors import ForcedProbeError

FEWEST_GROUPS = 5


class Undecided(ForcedProbeError):
    """The queries cannot decide a question, or it does not apply to the model. The message says why."""
