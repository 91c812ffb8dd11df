import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real benchmark data."""
    if "NEUROBGS_DATA" not in os.environ:
        pytest.skip("needs real benchmark data: set NEUROBGS_DATA to its folder")
    return Path(os.environ["NEUROBGS_DATA"])
