import pytest
from report_cases import three_models

from forcedprobe.report.report import write_report


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """The folder of a whole report on three models."""
    return write_report(three_models(), tmp_path_factory.mktemp("report")).parent
