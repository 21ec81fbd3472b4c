"""A fake TF Serving that cannot import tftrack: it runs a SavedModel in a session, behind Serving's gRPC API.

It replays the warm-up requests, prints its port and their signatures, and serves until its standard input closes.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2, prediction_service_pb2_grpc

# Grappler takes seconds per signature. These contain every function of the others, which therefore skip it.
OPTIMIZED_SIGNATURES = ("init", "update", "init_compact", "update_compact")


class PredictionService(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, directory):
        self.version, self.session = int(directory.name), tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            self.signatures = tf.compat.v1.saved_model.load(self.session, ["serve"], str(directory)).signature_def
        config = tf.compat.v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        self.unoptimized_session = tf.compat.v1.Session(graph=self.session.graph, config=config)

    def run_request(self, request):
        signature_name = request.model_spec.signature_name
        signature = self.signatures[signature_name or "serving_default"]
        session = self.session if (signature_name or "update") in OPTIMIZED_SIGNATURES else self.unoptimized_session
        assert set(request.inputs) == set(signature.inputs)
        assert all(value.dtype == signature.inputs[name].dtype for name, value in request.inputs.items())
        feed = {signature.inputs[name].name: tf.make_ndarray(value) for name, value in request.inputs.items()}
        outputs = session.run({name: output.name for name, output in signature.outputs.items()}, feed)
        response = predict_pb2.PredictResponse(outputs={k: tf.make_tensor_proto(v) for k, v in outputs.items()})
        response.model_spec.version.value = self.version
        return response

    def Predict(self, request, context):
        try:
            return self.run_request(request)
        except tf.errors.InvalidArgumentError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, error.message[-1500:])


if __name__ == "__main__":
    sys.modules["tftrack"] = None
    directory = Path(sys.argv[1])
    service = PredictionService(directory)
    records = tf.data.TFRecordDataset(
        str(directory / "assets.extra" / "tf_serving_warmup_requests")
    ).as_numpy_iterator()
    requests = [prediction_log_pb2.PredictionLog.FromString(record).predict_log.request for record in records]
    for request in requests:
        service.run_request(request)
    server = grpc.server(ThreadPoolExecutor(2))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(service, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, *(request.model_spec.signature_name for request in requests), flush=True)
    sys.stdin.read()
    server.stop(None)
