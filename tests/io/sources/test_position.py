import pytest

from tftrack import InputError
from tftrack.io.sources.position import Position


@pytest.mark.parametrize(("text", "seconds"), [("4.5s", 4.5), ("2S", 2), ("1:30", 90), ("01:02:03.5", 3723.5)])
def test_position_parses_time_as_seconds(text, seconds):
    assert Position.parse(text) == Position(seconds, is_time=True)


@pytest.mark.parametrize("text", ["1.5", 2.0, -1, "", "soon"])
def test_position_rejects_ambiguous_or_invalid_text(text):
    with pytest.raises(InputError, match="4.5s"):
        Position.parse(text)
