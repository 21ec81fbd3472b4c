"""Compiling a tracker graph to a `.tflite` file."""

import tempfile
from typing import Any

import tensorflow as tf

from tftrack import geometry
from tftrack.export.graphs import trace_functions


def compile_graph(graph: Any, eight_bit: bool) -> bytes:
    """Returns a file with one signature per function."""
    with geometry.optimize_for_cpu():
        functions = trace_functions(graph, eight_bit)
    module = tf.Module()
    module.weights = [weight.value for weight in graph.model.weights]
    with tempfile.TemporaryDirectory() as directory:
        tf.saved_model.save(module, directory, functions)
        converter = tf.lite.TFLiteConverter.from_saved_model(directory)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if eight_bit else []
        return converter.convert()
