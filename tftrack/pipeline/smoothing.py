"""Zero-phase estimates of a noisy signal's derivatives at irregular times, by local polynomial regression."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MAX_WINDOW = 0.4  # Seconds. The adaptive window starts at this width.
MIN_SAMPLE_COUNT = 7  # Of the adaptive window.
_DEGREE = 4
_QUADRATIC_TERM_COUNT = 3
_WINDOW_SHRINK_FACTOR = 0.7
_MAX_RESIDUAL_RATIO = 3.0  # A residual this many times the frame-to-frame noise is motion rather than noise.
_MAX_DEGREES_OF_FREEDOM = 8  # Tracking errors are correlated, so more frames per window add little information.
_SIGNIFICANCE_THRESHOLD = 2.0  # A cubic or quartic term needs this multiple of the noise variance.
_DRIFT_FRACTION = 0.15  # A tracker's slow error, relative to the tolerance.
_SUPPORT_FRACTION = 0.9  # A sample that must be inside the window is within this fraction of its radius.


class Fit(NamedTuple):
    """A polynomial at one time. Values are complex for a signal in the plane, and NaN if too few samples define them.

    Attributes:
        residual: the standard deviation of the samples around the polynomial.
        window: the width that was used, in seconds.
    """

    value: complex
    first_derivative: complex
    second_derivative: complex
    residual: float
    window: float


def fit_adaptive_window(times: np.ndarray, values: np.ndarray, time: float, tolerance: float) -> Fit:
    """Fits the widest window whose residual is within `tolerance` or is explained by frame-to-frame noise."""
    window, drift = MAX_WINDOW, _DRIFT_FRACTION * tolerance
    fit = fit_window(times, values, time, window, MIN_SAMPLE_COUNT, drift)
    if fit.residual > tolerance:
        tolerance = max(tolerance, _MAX_RESIDUAL_RATIO * _estimate_noise(times, values))
        while fit.residual > tolerance and fit.window == window:
            window *= _WINDOW_SHRINK_FACTOR
            fit = fit_window(times, values, time, window, MIN_SAMPLE_COUNT, drift)
    return fit


def fit_window(
    times: np.ndarray,
    values: np.ndarray,
    time: float,
    window: float,
    min_sample_count: int = _QUADRATIC_TERM_COUNT,
    drift: float = 0.0,
) -> Fit:
    """Fits a quartic with Epanechnikov weights, and evaluates it at `time`. Constant acceleration is exact.

    Args:
        times: (T,) increasing seconds.
        values: (T,) real or complex samples.
        window: the width in seconds. The window is centered on `time`, but moves inward at the ends of `times`.
        min_sample_count: the window widens to hold this many samples.
        drift: the standard deviation of slow errors in `values`, which the residual does not reveal.
    """
    if len(times) == 1:
        return Fit(values[0], np.nan, np.nan, 0.0, 0.0)
    margin = min(_SUPPORT_FRACTION * window, times[-1] - times[0]) / 2
    center = min(max(time, times[0] + margin), times[-1] - margin)
    offsets = times - center
    distances = np.abs(offsets)
    radius = max(window / 2, np.sort(distances)[:min_sample_count][-1] / _SUPPORT_FRACTION)
    inside = distances < radius
    root_weights = np.sqrt(1 - (offsets[inside] / radius) ** 2)
    sample_count, weight_sum = len(root_weights), root_weights @ root_weights
    # Higher terms need spare samples, from which to estimate the noise.
    term_count = _DEGREE + 1 if sample_count > _DEGREE + 1 else min(sample_count, _QUADRATIC_TERM_COUNT)
    powers = np.vander((times[inside] - time) / radius, term_count, increasing=True)
    basis, triangle = np.linalg.qr(powers * root_weights[:, None])
    weighted_values = values[inside] * root_weights
    terms = basis.T @ weighted_values
    squared_error = np.linalg.norm(weighted_values - basis @ terms) ** 2
    degrees_of_freedom = max(1, sample_count - term_count)
    # Off the window's center, the higher terms amplify noise severalfold. Shrink those that noise explains.
    noise_energy = _SIGNIFICANCE_THRESHOLD * squared_error / min(degrees_of_freedom, _MAX_DEGREES_OF_FREEDOM)
    noise_energy = max(noise_energy, drift**2 * weight_sum)
    high_terms = terms[_QUADRATIC_TERM_COUNT:]
    noise_fractions = noise_energy / np.maximum(np.abs(high_terms) ** 2, noise_energy + np.finfo(float).tiny)
    high_terms *= 1 - noise_fractions * abs(time - center) / distances[inside].max()
    value, slope, curvature, *_ = *np.linalg.solve(triangle, terms), np.nan
    residual = np.sqrt(squared_error / degrees_of_freedom * sample_count / weight_sum)
    return Fit(value, slope / radius, 2 * curvature / radius**2, residual, 2 * radius)


def _estimate_noise(times: np.ndarray, values: np.ndarray) -> float:
    """Returns the median size of the divided differences that are zero for a quartic, scaled to unit noise gain."""
    count = _DEGREE + 2
    if len(times) < count:
        return 0.0
    time_windows, value_windows = sliding_window_view(times, count), sliding_window_view(values, count)
    weights = 1 / (time_windows[:, :, None] - time_windows[:, None] + np.eye(count)).prod(-1)
    return float(np.median(np.abs((weights * value_windows).sum(1)) / np.linalg.norm(weights, axis=1)))
