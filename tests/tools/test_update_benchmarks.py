import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[2] / "tools" / "update_benchmarks.py"
PAGE = """# Title
<!-- benchmark first: python -c "import sys; print('| ± |', sys.argv[1])" $DATA -->
old first
<!-- end -->
Text between the sections.
<!-- benchmark second: python -c "print('partial'); exit(1)" -->
old second
<!-- end -->
"""


@pytest.fixture
def page(tmp_path):
    (path := tmp_path / "page.md").write_text(PAGE, "utf-8")
    return path


def run_tool(page, *flags):
    command = [sys.executable, TOOL, f"--page={page}", *flags]
    return subprocess.run(command, cwd=page.parent, capture_output=True, text=True, timeout=120)


def test_update_benchmarks_replaces_output_and_keeps_failed_section(page):
    process = run_tool(page, "--sections=second,first", "--data=my data")
    assert process.returncode == 1 and process.stderr.endswith("previous output: second\n")
    command = """python -c "import sys; print('| ± |', sys.argv[1])" $DATA"""
    expected_output = f"\n```\n{command}\n```\n\n| ± | {page.parent / 'my data'}\n\n"
    assert page.read_text("utf-8") == PAGE.replace("old first\n", expected_output)


@pytest.mark.parametrize(("flags", "message"), [([], "first needs --data"), (["--sections=third"], "got 'third'")])
def test_update_benchmarks_rejects_invalid_flags_before_running(page, flags, message):
    process = run_tool(page, *flags)
    assert process.returncode == 1 and message in process.stderr
    assert page.read_text("utf-8") == PAGE
