import math

import pytest

from tftrack.pipeline import checkpoint


@pytest.fixture
def checkpoint_every_frame(monkeypatch):
    monkeypatch.setattr(checkpoint, "MIN_INTERVAL", 0)
    monkeypatch.setattr(checkpoint, "MAX_TIME_FRACTION", math.inf)
