"""A position in a video, as a frame index or a time."""

import re
from dataclasses import dataclass

from tftrack.errors import InputError

TIME_TOLERANCE = 0.0006  # Seconds. Matroska timestamps and typed times are rounded to a millisecond.


@dataclass(frozen=True)
class Position:
    """A 0-based frame index, or seconds since the first frame."""

    value: float = 0
    is_time: bool = False

    @classmethod
    def parse(cls, position: int | str) -> "Position":
        """Parses a frame index (120) or a time ("4.5s", "1:30", "1:02:03.5")."""
        text = str(position).strip().lower()
        if re.fullmatch(r"\d{1,12}", text):
            return cls(int(text))
        if re.fullmatch(r"\d*\.?\d+s|(\d+:){1,2}\d+(\.\d+)?", text):
            parts = reversed(text.removesuffix("s").split(":"))
            return cls(sum(float(part) * 60**power for power, part in enumerate(parts)), is_time=True)
        raise InputError(f"expected a frame index such as 120 or a time such as 4.5s or 1:30, got {position!r}")

    def is_after(self, index: int, time: float) -> bool:
        """Returns whether this position follows the frame with `index` and `time`."""
        return self.value > (time + TIME_TOLERANCE if self.is_time else index)

    def is_before(self, index: int, time: float) -> bool:
        """Returns whether this position precedes the frame with `index` and `time`."""
        return self.value < (time - TIME_TOLERANCE if self.is_time else index)

    def __str__(self) -> str:
        return f"{self.value:g} s" if self.is_time else f"frame {self.value}"
