"""Keeps a report from replacing unrelated files, by recognizing each file of an earlier report from its content."""

import json
import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from tftrack.errors import InputError
from tftrack.evaluation.benchmark import Benchmark
from tftrack.evaluation.metrics import ONE_PASS_METRICS, POOLED_METRICS, RESET_METRICS, SPEED_METRICS
from tftrack.evaluation.report.plots import SVG_CREATOR, select_plots

_PAGE_TAG = re.compile(rb"<p>Sequences: \d+\. Frames: [\d,]+\. Scored by tftrack ")
# Plots up to release 0.4.0 have no creator tag. They have this grid color, and legend entries such as "[0.696] name".
_UNTAGGED_GRID_STYLE, _UNTAGGED_LEGEND_ENTRY = b"stroke: #e6e6e6", re.compile(rb">\[(\d\.\d{3}|nan)\] ")
_SUBMISSION_MEMBER = re.compile(r"(.+)/\1_(\d{3}|time)\.txt")
_METRIC_KEY_SETS = (ONE_PASS_METRICS.keys(), POOLED_METRICS.keys(), RESET_METRICS.keys(), set[str]())
_OPTIONAL_METRIC_KEYS = {"eao", *SPEED_METRICS}
_DETAILS_KEYS = {"trained_on", "tuned_on", "settings", "intervals", "attributes", "sequences"}


def check_replaceable(benchmark: Benchmark, tracker_names: Iterable[str], output_directory: Path) -> None:
    """Raises `InputError` if the report would replace a non-empty file that is not an output of the same kind."""
    recognizers: dict[str, Callable[[Path], bool]] = {
        "report.html": _is_report_page,
        "metrics.json": _is_metrics_file,
        "details.json": _is_details_file,
        **{f"plots/{stem}.svg": _is_plot for stem in select_plots(benchmark)},
        **{f"{name}.zip": _is_submission for name in tracker_names if benchmark.needs_submission},
    }
    for name, is_recognized in recognizers.items():
        path = output_directory / name
        if path.exists() and path.stat().st_size and not is_recognized(path):
            raise InputError(f"{path} is not an output of tftrack-eval: use another directory, or pass --overwrite")


def _is_report_page(path: Path) -> bool:
    return bool(_PAGE_TAG.search(path.read_bytes()))


def _is_plot(path: Path) -> bool:
    content = path.read_bytes()
    has_tag = f"<dc:title>{SVG_CREATOR}</dc:title>".encode() in content
    return has_tag or (_UNTAGGED_GRID_STYLE in content and bool(_UNTAGGED_LEGEND_ENTRY.search(content)))


def _is_metrics_file(path: Path) -> bool:
    return _has_tracker_entries(path, lambda keys: keys - _OPTIONAL_METRIC_KEYS in _METRIC_KEY_SETS)


def _is_details_file(path: Path) -> bool:
    return _has_tracker_entries(path, _DETAILS_KEYS.issubset)


def _has_tracker_entries(path: Path, are_valid_keys: Callable[[set[str]], bool]) -> bool:
    """Returns whether `path` holds a JSON object of objects, each with valid keys."""
    try:
        return all(are_valid_keys(set(entry.keys())) for entry in json.loads(path.read_bytes()).values())
    except (ValueError, AttributeError):
        return False


def _is_submission(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return all(map(_SUBMISSION_MEMBER.fullmatch, archive.namelist()))
    except zipfile.BadZipFile:
        return False
