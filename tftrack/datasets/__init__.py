"""Reads data sets, in their distributed layouts, as annotated sequences."""

from tftrack.datasets.loading import load
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import KINDS, DatasetSpec, parse_spec

__all__ = ["KINDS", "AnnotatedSequence", "DatasetSpec", "load", "parse_spec"]
