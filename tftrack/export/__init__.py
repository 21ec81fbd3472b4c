"""Exports of a model's tracker graph: SavedModel, LiteRT and ONNX. A format's libraries are imported on first use."""

from tftrack.export.formats import FORMATS, export_graph

__all__ = ["FORMATS", "export_graph"]
