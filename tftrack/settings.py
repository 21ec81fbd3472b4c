"""Converts settings from the command line, from Python or from a file to their declared types."""

import dataclasses
import math
import re
from collections.abc import Mapping
from configparser import ConfigParser
from contextlib import suppress
from typing import Any, TypeVar

from tftrack.configs import TRACKING_CONFIGS
from tftrack.configs.fields import validate_value
from tftrack.errors import InputError

Config = TypeVar("Config")

_TYPE_NAMES = {bool: "true or false", int: "an integer", float: "a finite number"}
# Architectures that share a setting's name also share its type and range.
_TRACKING_FIELDS = {field.name: field for config in TRACKING_CONFIGS for field in dataclasses.fields(config)}


def override_fields(config: Config, changes: Mapping[str, Any]) -> Config:
    """Returns a copy of a dataclass instance with `changes` applied."""
    return dataclasses.replace(config, **convert_values(vars(config), changes))  # type: ignore[type-var]


def convert_values(defaults: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Converts each of `changes` to the type of its default. Text for a tuple is split at commas."""
    for name in changes.keys() - defaults.keys():
        raise InputError(f"{name!r} is not a setting; choose from {', '.join(sorted(defaults))}")
    return {name: _convert_value(name, value, defaults[name]) for name, value in changes.items()}


def resolve_tracking_settings(stored: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Applies `changes` to a model's `stored` tracking settings, and checks the type and range of every result."""
    defaults = {name: _TRACKING_FIELDS[name].default for name in stored if name in _TRACKING_FIELDS}
    settings = convert_values(defaults, {**stored, **changes})
    for name, value in settings.items():
        validate_value(_TRACKING_FIELDS[name], value)
    return settings


def parse_boolean(text: str) -> bool | None:
    """Parses 1, 1.0, true, yes or on and their opposites, in any case. Returns None for other text."""
    return ConfigParser.BOOLEAN_STATES.get(re.sub(r"[.,]0*$", "", text.strip().lower()))


def _convert_value(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, tuple | list):
        elements = [text.strip() for text in value.split(",") if text.strip()] if isinstance(value, str) else value
        if not hasattr(elements, "__iter__"):
            elements = [elements]
        return tuple(_convert_value(name, element, default[0] if default else "") for element in elements)
    value_type = type(default)
    if value_type not in _TYPE_NAMES:
        return value_type(value)
    if value_type is not bool:
        with suppress(TypeError, ValueError):
            number = float(value)
            if math.isfinite(number) and value_type(number) == number:
                return value if type(value) is value_type else value_type(number)
    elif (flag := parse_boolean(str(value))) is not None:
        return flag
    raise InputError(f"{name} must be {_TYPE_NAMES[value_type]}, got {value!r}")
