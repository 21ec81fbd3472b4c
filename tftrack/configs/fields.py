"""Dataclass fields that carry their help text and valid range, and the check of those ranges."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, TypeVar

from tftrack.errors import InputError

Value = TypeVar("Value")


def define_field(
    default: Value,
    help_text: str,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    choices: Sequence[str] = (),
) -> Value:
    """Declares a setting. The inclusive range, or `choices`, applies to each element of a tuple."""
    metadata = {"help": help_text, "minimum": minimum, "maximum": maximum, "choices": tuple(choices)}
    return dataclasses.field(default=default, metadata=metadata)


def describe_range(field: dataclasses.Field[Any]) -> str:
    """Returns the valid values of a field as text, or an empty string if they are unrestricted."""
    minimum, maximum = field.metadata.get("minimum", -math.inf), field.metadata.get("maximum", math.inf)
    if choices := field.metadata.get("choices"):
        return " or ".join(choices)
    if math.isfinite(maximum):
        return f"from {minimum:.10g} to {maximum:.10g}"
    return f"at least {minimum:.10g}" if math.isfinite(minimum) else ""


def validate_value(field: dataclasses.Field[Any], value: Any) -> None:
    """Raises `InputError` if `value`, or an element of it, is outside the range of `field`."""
    if not (valid_range := describe_range(field)):
        return
    choices, minimum, maximum = (field.metadata[key] for key in ("choices", "minimum", "maximum"))
    for element in value if isinstance(value, tuple | list) else (value,):
        if not (element in choices if choices else minimum <= element <= maximum):
            raise InputError(f"{field.name} must be {valid_range}, got {element!r}")


def validate_fields(config: Any) -> None:
    """Raises `InputError` for the first field of a dataclass instance that is outside its range."""
    for field in dataclasses.fields(config):
        validate_value(field, getattr(config, field.name))
