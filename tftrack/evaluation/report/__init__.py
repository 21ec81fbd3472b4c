"""The HTML page, the plots and the JSON files that compare trackers."""

from tftrack.evaluation.report.writer import write_report

__all__ = ["write_report"]
