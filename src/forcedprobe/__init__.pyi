# The public interface, one name a line. `__init__.py` reads this list, and so do type checkers.
from .attribution.results import Attribution as Attribution
from .attribution.search import locate as locate
from .claims.definitions import claim as claim
from .claims.definitions import control as control
from .claims.engine import judge as judge
from .claims.probe_transfer import probe_transfer as probe_transfer
from .data.query import Query as Query
from .data.readers import load_queries as load_queries
from .detection.auditing import audit as audit
from .detection.detector import Detector as Detector
from .detection.job import detect_errors as detect_errors
from .errors import ForcedProbeError as ForcedProbeError
from .measuring.pipeline import measure as measure
from .measuring.pipeline import score as score
from .measuring.texts import read_states as read_states
from .model.edits import Edit as Edit
from .regression.comparison import compare as compare
from .storage.probe import Probe as Probe
from .storage.run import Run as Run
from .storage.run import load as load
from .trainer import ScorecardCallback as ScorecardCallback

__version__: str
