"""Checks every command, flag and tracking setting that the README and the docs name against the installed package."""

import re
import subprocess
import sys
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import pytest

import tftrack

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND_PATTERN = re.compile(r"(?<![\w/.-])(tftrack-[a-z]+(?![\w-])|tftrack\.cli\.\w+(?![\w.])|tools/\w+\.(?:py|sh))")
FLAG_PATTERN = re.compile(r"(?<![\w-])--([a-z][\w-]*)")
ABSL_FLAGS = {"flagfile", "help"}
TF_SERVING_FLAGS = {"enable_batching"}

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def extract_code_lines(markdown):
    """Returns the lines of the fenced code blocks, with continuations joined, and the inline code spans."""
    parts = re.split(r"^ *```.*$", markdown, flags=re.MULTILINE)
    block_lines = "\n".join(parts[1::2]).replace("\\\n", " ").splitlines()
    return block_lines + [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", "\n".join(parts[::2]))]


@cache
def list_flags(command):
    """Returns the flags of a console script, a `tftrack.cli` module or a tool, with the negation of each boolean."""
    if command.startswith("tools/"):
        return list_tool_flags(ROOT / command)
    arguments = ["-m", command]
    if command.startswith("tftrack-"):
        entry_points = distribution("tftrack").entry_points
        assert command in entry_points.names, f"{command} is not installed: add it to setup.cfg, and reinstall"
        arguments = ["-c", "import {0.module}; {0.module}.{0.attr}()".format(entry_points[command])]
    help_text = subprocess.check_output([sys.executable, *arguments, "--help"], text=True)
    flags = re.findall(r"^ *(?:-\w,)?--(?:\[(no)\])?(\w+):", help_text, re.MULTILINE)
    return ABSL_FLAGS | {name for _, name in flags} | {prefix + name for prefix, name in flags}


def list_tool_flags(path):
    """Reads a tool's flags from its source, because some tools import TensorFlow or optional packages."""
    source = path.read_text(encoding="utf-8")
    flags = ABSL_FLAGS | set(re.findall(r'(?:DEFINE_\w+\(|add_argument\()\s*"-*(\w+)"', source))
    flags |= {f"no{name}" for name in re.findall(r'DEFINE_bool\w*\(\s*"(\w+)"', source)}
    takes_training_flags = re.search(r"import .*(define_flags|get_training_flags)", source)
    return flags | list_flags("tftrack-train") if takes_training_flags else flags


def find_unknown_flags(markdown):
    """Checks a flag that follows a command against that command, and a flag on its own against all commands."""
    commands = [
        *distribution("tftrack").entry_points.names,
        *(f"tools/{path.name}" for path in ROOT.glob("tools/*.py")),
        *COMMAND_PATTERN.findall(markdown),
    ]
    all_flags = TF_SERVING_FLAGS.union(*map(list_flags, commands))
    unknown = []
    for line in extract_code_lines(markdown):
        for statement in re.split(r" (?:\||&&|#) ", line):
            if match := COMMAND_PATTERN.search(statement):
                flags = FLAG_PATTERN.findall(statement[match.end() :])
                unknown += [f"{match[0]} --{flag}" for flag in flags if flag not in list_flags(match[0])]
            elif statement.startswith("--"):
                unknown += [f"--{flag}" for flag in FLAG_PATTERN.findall(statement) if flag not in all_flags]
    return unknown


def test_find_unknown_flags_detects_errors():
    markdown = (
        "`--nooverwrite`, `--bogus=1`, `pip --quiet`\n```\ntftrack-eval --dataset=a \\\n  --box=1 | sort --unique\n```"
    )
    assert find_unknown_flags(markdown) == ["tftrack-eval --box", "--bogus"]
    with pytest.raises(AssertionError, match="tftrack-missing is not installed"):
        find_unknown_flags("Run `tftrack-missing`.")


@parametrize_pages
def test_documented_commands_and_flags_exist(page):
    assert find_unknown_flags(page.read_text(encoding="utf-8")) == []


@pytest.fixture(scope="module")
def setting_names():
    return {name for preset in tftrack.presets.list_presets() for name in tftrack.Tracker(preset).settings}


@parametrize_pages
def test_documented_settings_and_flagfiles_exist(page, setting_names):
    markdown = page.read_text(encoding="utf-8")
    assert set(re.findall(r"--set=([a-z_]+)=", markdown)) - {"name"} <= setting_names
    assert [path for path in re.findall(r"experiments/[\w/]+\.flags", markdown) if not (ROOT / path).is_file()] == []
