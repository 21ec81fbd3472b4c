"""Scores several trackers, ranks them and writes the files of their report."""

import base64
import json
import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
from tabulate import tabulate

from tftrack import __version__
from tftrack.atomic import atomic_open
from tftrack.datasets.readers.otb_catalog import ATTRIBUTES
from tftrack.evaluation.benchmark import Benchmark
from tftrack.evaluation.metrics import Metric
from tftrack.evaluation.report.failures import render_failures
from tftrack.evaluation.report.overwrite import check_replaceable
from tftrack.evaluation.report.plots import render_plots
from tftrack.evaluation.results import ResultsDirectory, RunRecord
from tftrack.evaluation.scores import TrackerReport, score

# In order of preference. EAO is undefined if every sequence is shorter than its range of segment lengths.
_RANKING_KEYS = ("success_auc", "ao", "eao", "robustness")


def write_report(
    benchmark: Benchmark,
    results: Mapping[str, str | PathLike[str]],
    output: str | PathLike[str],
    overwrite: bool = False,
) -> list[TrackerReport]:
    """Writes `report.html`, `metrics.json`, `details.json` and `plots/`, and returns the trackers, best first.

    Args:
        benchmark: the sequences and the protocol.
        results: the results directory of each tracker, by tracker name.
        output: the output directory.
        overwrite: also replace files that are not part of an earlier report.
    """
    if not overwrite:
        check_replaceable(benchmark, (), Path(output))
    trackers = [
        TrackerReport(name, ResultsDirectory(path, benchmark), RunRecord.read(Path(path)), score(benchmark, path))
        for name, path in results.items()
    ]
    ranking_key = _select_ranking_key([tracker.scores.metrics() for tracker in trackers])
    if ranking_key:
        trackers.sort(key=lambda tracker: tracker.scores.metrics()[ranking_key], reverse=ranking_key != "robustness")
    metrics = {tracker.name: tracker.scores.metrics() for tracker in trackers}
    attributes = benchmark.group_by_attribute() if ranking_key else {}
    details = {tracker.name: _collect_details(tracker, attributes) for tracker in trackers}
    plots = render_plots(benchmark, trackers)
    page = _load_template().render(
        benchmark=benchmark,
        trackers=trackers,
        columns=_collect_columns(trackers),
        ranking_key=ranking_key,
        metrics=metrics,
        details=details,
        attributes=attributes,
        attribute_titles=ATTRIBUTES,
        plots=plots,
        failures={tracker.name: render_failures(tracker) for tracker in trackers if ranking_key},
        version=__version__,
    )
    contents = {
        **{f"plots/{stem}.svg": plot for stem, plot in plots.items()},
        "details.json": _encode_json(details),
        "metrics.json": _encode_json(metrics),
        "report.html": page.encode(errors="replace"),
    }
    for name, content in contents.items():
        with atomic_open(Path(output, name), "wb") as file:
            file.write(content)
    return trackers


def format_ranking(trackers: list[TrackerReport]) -> str:
    """Returns a text table with a row for each tracker and a column for each metric."""
    columns = _collect_columns(trackers)
    rows = [
        [tracker.name, *(_format_value(tracker.scores.metrics().get(key), metric) for key, metric in columns.items())]
        for tracker in trackers
    ]
    headers = ["Tracker", *(metric.title for metric in columns.values())]
    return tabulate(rows, headers, "plain", stralign="right", colalign=["left"], disable_numparse=True)


def _collect_columns(trackers: list[TrackerReport]) -> dict[str, Metric]:
    """Returns every metric that at least one tracker has."""
    return {key: metric for tracker in trackers for key, metric in tracker.scores.definitions.items()}


def _format_value(value: float | None, metric: Metric) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:.{metric.decimals}f}"


def _select_ranking_key(metrics: list[dict[str, float]]) -> str | None:
    """Returns the first of `_RANKING_KEYS` that is defined for every tracker."""
    defined_keys = (key for key in _RANKING_KEYS if all(math.isfinite(each.get(key, math.nan)) for each in metrics))
    return next(defined_keys, None)


def _collect_details(tracker: TrackerReport, attributes: dict[str, list[str]]) -> dict[str, Any]:
    return {
        "trained_on": tracker.record.trained_on,
        "tuned_on": tracker.record.tuned_on,
        "settings": tracker.record.settings,
        "intervals": tracker.scores.intervals(),
        "attributes": {tag: tracker.scores.metrics(names) for tag, names in attributes.items()},
        "sequences": tracker.scores.compute_sequence_metrics(),
    }


def _encode_json(value: dict[str, Any]) -> bytes:
    without_nan = json.loads(json.dumps(value), parse_constant=lambda _: None)  # JSON has no NaN: write null.
    return (json.dumps(without_nan, indent=2) + "\n").encode()


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": lambda data: base64.b64encode(data).decode(), "format_value": _format_value}
    return environment.get_template("report.html")
