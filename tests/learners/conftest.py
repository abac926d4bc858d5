from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def reference():
    """Another program's trajectory, by column."""
    return lambda name: np.genfromtxt(
        Path(__file__).parent / f"reference/{name}.csv", delimiter=",", names=True
    )
