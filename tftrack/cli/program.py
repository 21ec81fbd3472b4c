"""What all commands share: flag parsing, help and one-line errors."""

import os
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

from absl import app, flags

from tftrack.cli.flagfiles import expand_flagfiles
from tftrack.errors import InputError, describe_error

_ERROR_STATUS, _USAGE_STATUS, _INTERRUPT_STATUS = 1, 2, 130


def run_program(main: Callable[[list[str]], int | None]) -> None:
    """Runs `main(argv)` under absl and exits. `argv` is the program and its positional arguments.

    `--help` prints the docstring and the key flags of `main`'s module. An `InputError` or `OSError` is printed as one
    line, with its notes, and gives status 1. An invalid flag gives status 2, and Ctrl-C or SIGTERM gives 130.
    """

    def parse_flags(argv: list[str]) -> list[str]:
        if {"-h", "-help", "--help"} & set(argv[1:]):
            module = sys.modules[main.__module__]
            print(module.__doc__, flags.FLAGS.module_help(module).split(":\n", 1)[-1], sep="\n")
            sys.exit(0)
        try:
            return flags.FLAGS([argv[0], *expand_flagfiles(argv[1:])])
        except flags.Error as error:
            _exit_with_error(error, f"{error} (see --help)", _USAGE_STATUS)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    try:
        app.run(main, flags_parser=parse_flags)
    except KeyboardInterrupt as error:
        _exit_with_error(error, "interrupted", _INTERRUPT_STATUS)
    except BrokenPipeError as error:
        # Python flushes standard output again at exit, which would print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _exit_with_error(error, "the output pipe was closed by its reader")
    except (InputError, OSError) as error:
        _exit_with_error(error)


def parse_settings(assignments: Iterable[str]) -> dict[str, str]:
    """Parses the values of `--set=name=value`. They remain strings, which `tftrack.settings` converts."""
    settings = {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"--set must be name=value, got {assignment!r}")
        settings[name.strip()] = value.strip()
    return settings


def _exit_with_error(error: BaseException, cause: str | None = None, status: int = _ERROR_STATUS) -> NoReturn:
    print(f"{Path(sys.argv[0]).stem}: error: {describe_error(error, cause)}", file=sys.stderr)
    sys.exit(status)
