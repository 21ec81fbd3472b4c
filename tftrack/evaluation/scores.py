"""Scores a results directory, and aggregates per-sequence statistics over any subset or bootstrap sample."""

from dataclasses import dataclass
from os import PathLike

import numpy as np

from tftrack.evaluation.benchmark import Benchmark, Protocol
from tftrack.evaluation.metrics import (
    SPEED_METRICS,
    Metric,
    Ratio,
    Statistics,
    compute_one_pass_statistics,
    compute_pooled_statistics,
    compute_reset_statistics,
    compute_speed_statistics,
    select_metrics,
)
from tftrack.evaluation.results import ResultsDirectory, RunRecord

_BOOTSTRAP_SAMPLE_COUNT = 2000
_INTERVAL_QUANTILES = (0.025, 0.975)


class Scores:
    """One tracker's scores on a benchmark.

    Args:
        statistics: the statistics of each sequence, by sequence name.
        definitions: the metrics by key. A metric is dropped unless every sequence has its curve.
    """

    def __init__(self, statistics: dict[str, Statistics], definitions: dict[str, Metric]) -> None:
        self.sequence_names = list(statistics)
        curves = set.intersection(*map(set, statistics.values()))
        self.definitions = {key: metric for key, metric in definitions.items() if metric.curve in curves}
        self._ratios = {curve: _stack_ratios([each[curve] for each in statistics.values()]) for curve in curves}

    def metrics(self, sequences: list[str] | None = None) -> dict[str, float]:
        """Returns every metric over the named sequences, or over all. An undefined metric is NaN."""
        return {key: float(value) for key, value in self._compute_metrics(self._select_sequences(sequences)).items()}

    def intervals(self) -> dict[str, tuple[float, float]]:
        """Returns 95% bootstrap intervals over sequences. Every tracker gets the same bootstrap samples."""
        samples = self._compute_metrics(_draw_bootstrap_counts(len(self.sequence_names), np.random.default_rng(0)))
        return {key: _compute_interval(values) for key, values in samples.items() if np.isfinite(values).any()}

    def compute_curve(self, curve: str, sequences: list[str] | None = None) -> np.ndarray:
        """Returns a curve, such as `success`, over the named sequences, or over all."""
        return self._aggregate_curve(curve, self._select_sequences(sequences))

    def compute_sequence_metrics(self) -> dict[str, dict[str, float]]:
        """Returns every metric of each sequence, by sequence name."""
        values = self._compute_metrics(np.eye(len(self.sequence_names)))
        return {name: {key: float(values[key][row]) for key in values} for row, name in enumerate(self.sequence_names)}

    def _select_sequences(self, names: list[str] | None) -> np.ndarray:
        return np.isin(self.sequence_names, self.sequence_names if names is None else names).astype(float)

    def _aggregate_curve(self, curve: str, counts: np.ndarray) -> np.ndarray:
        numerators, denominators = self._ratios[curve]
        with np.errstate(invalid="ignore"):
            return (counts @ numerators) / (counts @ denominators)

    def _compute_metrics(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Computes each metric with sequence `s` counted `counts[..., s]` times."""
        values = {}
        for key, metric in self.definitions.items():
            numerators, _ = self._ratios[metric.curve]
            curve = counts @ numerators if metric.is_total else self._aggregate_curve(metric.curve, counts)
            points = curve[..., metric.indices]
            with np.errstate(invalid="ignore"):
                values[key] = np.nansum(points, -1) / np.isfinite(points).sum(-1)
        return values


@dataclass(frozen=True)
class TrackerReport:
    """The data that a report shows for one tracker."""

    name: str
    results: ResultsDirectory
    record: RunRecord
    scores: Scores


def score(benchmark: Benchmark, results: str | PathLike[str]) -> Scores:
    """Scores the directory `results`, which must cover every sequence to its last frame. No frames are read."""
    directory = ResultsDirectory(results, benchmark)
    directory.check_complete()
    has_resets, definitions = benchmark.protocol == Protocol.RESET, select_metrics(benchmark)
    filter_seconds = RunRecord.read(directory.path).filter_seconds if has_resets else None
    statistics = {}
    for sequence in benchmark.sequences:
        trajectories = directory.read_trajectories(sequence)
        statistics[sequence.name] = compute_speed_statistics(trajectories[0], filter_seconds)
        if has_resets:
            statistics[sequence.name] |= compute_reset_statistics(sequence, trajectories)
        elif benchmark.rules.pools_frames:
            statistics[sequence.name] |= compute_pooled_statistics(sequence, trajectories)
        else:
            statistics[sequence.name] |= compute_one_pass_statistics(sequence, trajectories, benchmark.rules)
    return Scores(statistics, definitions | SPEED_METRICS)


def compute_mean_interval(strata: list[np.ndarray]) -> tuple[float, float]:
    """Returns the 95% bootstrap interval of the mean of the strata's means, resampling within each stratum.

    Pass per-sequence differences between two trackers, one array per data set, to get a paired interval.
    """
    rng = np.random.default_rng(0)
    means = [_draw_bootstrap_counts(len(values), rng) @ values / len(values) for values in strata]
    return _compute_interval(np.mean(means, 0))


def _draw_bootstrap_counts(size: int, rng: np.random.Generator) -> np.ndarray:
    """Returns (samples, size) counts: how often each of `size` items occurs in each bootstrap sample."""
    return rng.multinomial(size, np.full(size, 1 / size), _BOOTSTRAP_SAMPLE_COUNT).astype(float)


def _compute_interval(bootstrap_values: np.ndarray) -> tuple[float, float]:
    """Returns the 95% percentile interval of a statistic's bootstrap values, ignoring NaN."""
    low, high = np.nanquantile(bootstrap_values, _INTERVAL_QUANTILES)
    return float(low), float(high)


def _stack_ratios(ratios: list[Ratio]) -> list[np.ndarray]:
    """Returns the numerators and the denominators, each (sequences, points)."""
    return [np.array(terms, float).reshape(len(ratios), -1) for terms in zip(*ratios, strict=True)]
