"""Converting a tracker graph to ONNX files."""

from typing import Any

import tensorflow as tf

from tftrack.errors import InputError
from tftrack.export.freezing import FrozenFunction, freeze_functions

_OPSET = 17
_OUTPUT_PREFIX = "out_"  # An ONNX graph's inputs and outputs share one namespace.


def convert_graph(graph: Any) -> dict[str, bytes]:
    """Returns the content of one file per function, by file name."""
    try:
        import tf2onnx  # noqa: F401
    except ImportError as error:
        raise InputError(f"ONNX export needs tftrack's extra `onnx`: pip install tf2onnx ({error})") from error
    return {f"{name}.onnx": _convert_function(name, function) for name, function in freeze_functions(graph).items()}


def _convert_function(name: str, function: FrozenFunction) -> bytes:
    import onnx
    from tf2onnx import optimizer, tfonnx

    inputs = {f"{input_name}:0": input_name for input_name in function.input_names}
    outputs = {tensor: _OUTPUT_PREFIX + output_name for output_name, tensor in function.output_tensor_names.items()}
    with tf.Graph().as_default() as tf_graph:
        tf.graph_util.import_graph_def(function.graph_def, name="")
        onnx_graph = tfonnx.process_tf_graph(
            tf_graph,
            continue_on_error=True,
            opset=_OPSET,
            input_names=list(inputs),
            output_names=list(outputs),
            tensors_to_rename=inputs | outputs,
        )
    # By default, tf2onnx repeats twelve passes until nothing changes. One round of these gives as fast a graph.
    for graph_pass in (
        optimizer.TransposeOptimizer,
        optimizer.ConstFoldOptimizer,
        optimizer.MergeDuplicatedNodesOptimizer,
        optimizer.IdentityOptimizer,
        optimizer.BackToBackOptimizer,
    ):
        onnx_graph = graph_pass().optimize(onnx_graph, iteration=0)
    model = onnx_graph.make_model(name)
    try:
        onnx.checker.check_model(model)  # tf2onnx leaves unsupported operations in the graph without raising.
    except onnx.checker.ValidationError as error:
        raise InputError(f"the model has an operation that ONNX lacks: {str(error).splitlines()[0]}") from error
    return model.SerializeToString()
