"""Defines flags from config dataclasses, so that each setting is named and described once."""

import dataclasses
import sys
from collections.abc import Iterable
from typing import Any

from absl import flags

from tftrack.configs.fields import describe_range


def define_flags(config_classes: Iterable[type], module_name: str) -> None:
    """Defines a flag for each field. A flag that is not given is None, so that other defaults can apply."""
    module_name = sys.argv[0] if module_name == "__main__" else module_name  # absl's name for a script.
    for config_class in config_classes:
        for field in dataclasses.fields(config_class):
            if field.name not in flags.FLAGS:
                default = format_default(field)
                details = "; ".join(filter(None, [describe_range(field), default and f"default: {default}"]))
                help_text = field.metadata["help"] + (f" ({details})" if details else "")
                define_flag = flags.DEFINE_boolean if isinstance(field.default, bool) else flags.DEFINE_string
                define_flag(field.name, None, help_text, module_name=module_name)


def get_flag_values(*config_classes: type) -> dict[str, Any]:
    """Returns the values of the given flags among the fields of `config_classes`."""
    names = [field.name for config_class in config_classes for field in dataclasses.fields(config_class)]
    return {name: flags.FLAGS[name].value for name in names if flags.FLAGS[name].value is not None}


def format_default(field: dataclasses.Field[Any]) -> str:
    """Returns the default of a field as it is typed on the command line."""
    values = field.default if isinstance(field.default, tuple) else (field.default,)
    return ",".join(str(value).lower() if isinstance(value, bool) else str(value) for value in values)
