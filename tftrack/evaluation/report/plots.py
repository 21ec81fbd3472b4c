"""The benchmarks' standard plots, as SVG."""

import io
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tftrack.datasets.readers.otb_catalog import ATTRIBUTES
from tftrack.evaluation.benchmark import Benchmark
from tftrack.evaluation.metrics import THRESHOLDS, select_metrics
from tftrack.evaluation.scores import TrackerReport

SVG_CREATOR = "tftrack-eval"

_SENSITIVITY_FRAMES = 30  # VOT's accuracy-robustness plot shows the probability of no failure in this many frames.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe-Ito, colorblind-safe.
_LINE_STYLES = ("-", "--", ":", "-.")
_MARKERS = "osD^vP"
_MAX_NAME_LENGTH = 26
_GRID_COLUMNS = 4
_STYLE = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": "#e6e6e6",
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "svg.fonttype": "none",  # The viewer's fonts cover more scripts than matplotlib's.
    "svg.hashsalt": "tftrack",
    "text.parse_math": False,  # A tracker's name may contain dollar signs.
}


class _CurveLabels(NamedTuple):
    title: str
    x_label: str
    y_label: str = "Fraction of frames"
    legend_location: Literal["lower left", "lower right", "best"] = "lower right"


_SUCCESS_LABELS = _CurveLabels("Success", "Overlap threshold", legend_location="lower left")
#: The plotted curves, by the key of the metric in their legend.
_CURVE_LABELS = {
    "success_auc": _SUCCESS_LABELS,
    "ao": _SUCCESS_LABELS,
    "precision": _CurveLabels("Precision", "Center error threshold (px)"),
    "normalized_precision": _CurveLabels("Normalized precision", "Center error / size"),
    "eao": _CurveLabels("Expected overlap", "Segment length (frames)", "Average overlap", "best"),
}


def select_plots(benchmark: Benchmark) -> dict[str, Callable[[list[TrackerReport]], Figure]]:
    """Returns the drawing function of each plot that applies to `benchmark`, by file stem."""
    plots: dict[str, Callable[[list[TrackerReport]], Figure]] = {}
    attributes = benchmark.group_by_attribute()
    for key, metric in select_metrics(benchmark).items():
        curve = "success" if key == "ao" else metric.curve
        if key in _CURVE_LABELS:
            plots[curve] = partial(_draw_curve_figure, curve=curve, key=key)
        if key in ("success_auc", "precision") and attributes:
            plots[f"{curve}_by_attribute"] = partial(_draw_attribute_grid, curve=curve, key=key, attributes=attributes)
        if key == "accuracy":
            plots["accuracy_robustness"] = _draw_accuracy_robustness
    return plots


def render_plots(benchmark: Benchmark, trackers: list[TrackerReport]) -> dict[str, bytes]:
    """Returns each plot as SVG, by file stem. A tracker has the same color in all of them."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return {stem: _encode_svg(draw_figure(trackers)) for stem, draw_figure in select_plots(benchmark).items()}


def _create_figure(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((5.2, 4))
    figure.subplots_adjust(left=0.12, right=0.96, bottom=0.13, top=0.92)
    return figure, figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)


def _draw_curve_figure(trackers: list[TrackerReport], curve: str, key: str) -> Figure:
    labels = _CURVE_LABELS[key]
    figure, axes = _create_figure(labels.title, labels.x_label, labels.y_label)
    _draw_curves(axes, trackers, curve, key)
    if key == "eao":
        indices = trackers[0].scores.definitions[key].indices
        axes.axvspan(indices.start + 1, indices.stop, color="#888888", alpha=0.15, linewidth=0)
    return figure


def _draw_attribute_grid(
    trackers: list[TrackerReport], curve: str, key: str, attributes: dict[str, list[str]]
) -> Figure:
    row_count = math.ceil(len(attributes) / _GRID_COLUMNS)
    figure = Figure((13, 3 * row_count + 0.6))
    inch = 1 / figure.get_figheight()
    figure.subplots_adjust(left=0.05, right=0.99, bottom=0.65 * inch, top=1 - 0.35 * inch, hspace=0.3, wspace=0.16)
    for index, (tag, names) in enumerate(attributes.items(), 1):
        title = f"{ATTRIBUTES[tag].capitalize()} ({len(names)})"
        _draw_curves(figure.add_subplot(row_count, _GRID_COLUMNS, index, title=title), trackers, curve, key, names)
    figure.supxlabel(_CURVE_LABELS[key].x_label)
    figure.supylabel(_CURVE_LABELS[key].y_label, x=0.005)
    return figure


def _draw_curves(
    axes: Axes, trackers: list[TrackerReport], curve: str, key: str, sequence_names: list[str] | None = None
) -> None:
    """Draws `curve` for each tracker, with a legend that is sorted by the metric `key`."""
    values = [tracker.scores.metrics(sequence_names)[key] for tracker in trackers]
    for index in np.argsort(np.negative(values), kind="stable"):
        y = trackers[index].scores.compute_curve(curve, sequence_names)
        x = THRESHOLDS.get(curve, np.arange(1, len(y) + 1))
        style_index, color_index = divmod(index, len(_COLORS))
        label = _format_label(trackers[index].name, values[index])
        axes.plot(
            x, y, color=_COLORS[color_index], linestyle=_LINE_STYLES[style_index % len(_LINE_STYLES)], label=label
        )
    axes.set(xlim=(0, x[-1]), ylim=(0, 1.01))
    axes.legend(title=trackers[0].scores.definitions[key].title, loc=_CURVE_LABELS[key].legend_location)


def _draw_accuracy_robustness(trackers: list[TrackerReport]) -> Figure:
    x_label = f"Probability of {_SENSITIVITY_FRAMES} frames without a failure"
    figure, axes = _create_figure("Accuracy and robustness", x_label, "Accuracy")
    for index, tracker in enumerate(trackers):
        metrics = tracker.scores.metrics()
        axes.scatter(
            math.exp(-_SENSITIVITY_FRAMES * metrics["robustness"] / 100),
            metrics["accuracy"],
            color=_COLORS[index % len(_COLORS)],
            marker=_MARKERS[index % len(_MARKERS)],
            label=_format_label(tracker.name, metrics["accuracy"]),
            clip_on=False,
            zorder=3,
        )
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="upper left")
    return figure


def _format_label(name: str, value: float) -> str:
    return f"[{value:.3f}] {name if len(name) <= _MAX_NAME_LENGTH else name[: _MAX_NAME_LENGTH - 1] + '…'}"


def _encode_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Creator": SVG_CREATOR, "Date": None})
    return buffer.getvalue()
