"""Runs trackers on benchmarks, scores their results and writes reports, without importing TensorFlow.

`runner` applies one of the `protocols` to each sequence of a `benchmark`, and stores the trajectories in a `results`
directory. `scores` reads that directory and aggregates the per-sequence `metrics`. `report` compares trackers.
"""

from tftrack.evaluation.benchmark import Benchmark, Protocol
from tftrack.evaluation.runner import evaluate, run
from tftrack.evaluation.scores import Scores, score
from tftrack.evaluation.trackers import BoxTracker

__all__ = ["Benchmark", "BoxTracker", "Protocol", "Scores", "evaluate", "run", "score"]
