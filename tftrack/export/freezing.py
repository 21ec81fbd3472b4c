"""A tracker graph's functions as simplified `GraphDef`s, with the weights as constants."""

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.grappler import tf_optimizer

from tftrack.export.graphs import trace_functions

# These shrink the graph, which shortens every later conversion, and introduce no fused operation.
_GRAPPLER_PASSES = ("constfold", "common_subgraph_elimination", "dependency")


@dataclass(frozen=True)
class FrozenFunction:
    """A function without variables. The placeholders of `graph_def` have the names of its inputs.

    Attributes:
        input_names: the inputs, including any that the function does not use.
        output_tensor_names: the tensor in `graph_def` of each output, by name.
        output_shapes: the shape of each output, by name.
    """

    graph_def: tf.compat.v1.GraphDef
    input_names: list[str]
    output_tensor_names: dict[str, str]
    output_shapes: dict[str, tf.TensorShape]

    def __call__(self, **inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """Copies the nodes and the weights into the `tf.function` that is being traced."""
        input_map = {name: inputs[name] for name in self.input_names}
        outputs = tf.graph_util.import_graph_def(self.graph_def, input_map, list(self.output_tensor_names.values()))
        return dict(zip(self.output_tensor_names, outputs, strict=True))


def freeze_functions(graph: Any) -> dict[str, FrozenFunction]:
    """Returns a tracker graph's functions for one target, by signature name."""
    with _ConstantWeightScope(graph.model):
        functions = trace_functions(graph)
    return {name: _simplify_function(function) for name, function in functions.items()}


class _ConstantWeightScope(keras.StatelessScope):
    """Reads variables as constants. Converting them after tracing would rebuild each function."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__()
        # Reading a distributed metric is a collective operation, and only one machine exports.
        metric_ids = set(map(id, model.metrics_variables))
        self._values = {id(each): each.numpy() for each in model.variables if id(each) not in metric_ids}
        self._constants: dict[tuple[tf.Graph, int], tf.Tensor] = {}

    def get_current_value(self, variable: keras.Variable) -> tf.Tensor:
        key = tf.compat.v1.get_default_graph(), id(variable)
        if key not in self._constants:
            self._constants[key] = tf.constant(self._values[id(variable)])
        return self._constants[key]


def _simplify_function(function: Any) -> FrozenFunction:
    meta_graph = tf.compat.v1.MetaGraphDef(graph_def=function.graph.as_graph_def())
    for node in meta_graph.graph_def.node:
        # Lowered, a branch would add a Switch and a Merge node per tensor to every call.
        node.attr.pop("_lower_using_switch_merge", None)
    fetches = [tensor.op.name for tensor in (*function.inputs, *function.outputs)]
    meta_graph.collection_def["train_op"].node_list.value.extend(fetches)  # Grappler preserves these nodes.
    config = tf.compat.v1.ConfigProto()
    options = config.graph_options.rewrite_options
    options.optimizers.extend(_GRAPPLER_PASSES)
    options.meta_optimizer_iterations, options.disable_tfg_optimizer = options.ONE, True
    outputs = tf.nest.pack_sequence_as(function.structured_outputs, function.outputs)
    return FrozenFunction(
        tf_optimizer.OptimizeGraph(config, meta_graph),
        [tensor.op.name for tensor in function.inputs],
        {name: tensor.name for name, tensor in outputs.items()},
        {name: tensor.shape for name, tensor in outputs.items()},
    )
