"""Runs the benchmarks, and replaces their output in docs/benchmarks.md. Run it on an idle machine.

  python tools/update_benchmarks.py --data=dev --duts=data/duts --peer_python=../peers/bin/python --peer_weights=DIR
  python tools/update_benchmarks.py --sections=serving,interfaces

The page defines the sections. Each is a command in a comment, followed by that command's output:

  <!-- benchmark NAME: python tools/TOOL.py ARGUMENTS -->
  <!-- end -->

In a command, $DATA, $DUTS, $PEER_PYTHON and $PEER_WEIGHTS stand for the flags of the same names.
"""

import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from string import Template

from absl import flags

from tftrack.atomic import atomic_open
from tftrack.cli.program import run_program
from tftrack.errors import InputError

ROOT = Path(__file__).resolve().parents[1]
SECTION_PATTERN = re.compile(r"<!-- benchmark (?P<name>\w+): (?P<command>.+) -->\n(?P<output>(?:.*\n)*?)<!-- end -->")

PAGE = flags.DEFINE_string("page", str(ROOT / "docs" / "benchmarks.md"), "The Markdown file to update.")
SECTIONS = flags.DEFINE_list("sections", None, "The sections to run, in this order. Default: all.")
VARIABLE_FLAGS = [
    flags.DEFINE_string("data", None, "The directory that holds the data sets upright, rotated and sports."),
    flags.DEFINE_string("duts", None, "The directory of the DUTS data set, whose photographs are rotated."),
    flags.DEFINE_string("peer_python", None, "The interpreter of the baselines' environment: see docs/evaluation.md."),
    flags.DEFINE_string("peer_weights", None, "The directory of the baselines' weights: see peers.py."),
]


def main(argv: list[str]) -> None:
    if argv[1:]:
        raise InputError(f"unexpected argument {argv[1]!r}: select sections with --sections")
    page = Path(PAGE.value)
    commands = {match["name"]: match["command"] for match in SECTION_PATTERN.finditer(page.read_text("utf-8"))}
    names = SECTIONS.value or list(commands)
    if unknown_names := [name for name in names if name not in commands]:
        raise InputError(f"--sections must be among {', '.join(commands)}, got {unknown_names[0]!r}")
    # Expand every command first, so that a missing flag is reported before any benchmark runs.
    arguments = {name: expand_command(name, commands[name]) for name in names}
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    failed_names = []
    for name in names:
        start_time = time.monotonic()
        process = subprocess.run(arguments[name], cwd=ROOT, env=environment, stdout=subprocess.PIPE, encoding="utf-8")
        if process.returncode or not process.stdout.strip():
            failed_names.append(name)
            continue
        replace_output(page, name, f"\n```\n{commands[name]}\n```\n\n{process.stdout.strip()}\n\n")
        print(f"Updated {name} in {time.monotonic() - start_time:.0f} s", flush=True)
    if failed_names:
        raise InputError(f"these sections failed, and keep their previous output: {','.join(failed_names)}")


def expand_command(name: str, command: str) -> list[str]:
    """Splits a section's command, and substitutes the flags' absolute paths and this interpreter."""
    paths = {flag.name.upper(): Path(flag.value).expanduser().absolute() for flag in VARIABLE_FLAGS if flag.value}
    try:
        program, *arguments = (Template(word).substitute(paths) for word in shlex.split(command))
    except KeyError as error:
        raise InputError(f"section {name} needs --{error.args[0].lower()}; --sections selects others") from None
    return [sys.executable if program == "python" else program, *arguments]


def replace_output(page: Path, name: str, output: str) -> None:
    text = page.read_text("utf-8")
    start, end = next(match.span("output") for match in SECTION_PATTERN.finditer(text) if match["name"] == name)
    with atomic_open(page) as file:
        file.write(text[:start] + output + text[end:])


if __name__ == "__main__":
    run_program(main)
