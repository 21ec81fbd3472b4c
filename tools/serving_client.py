"""Tracks targets in a video with a model in TF Serving, and prints their boxes as CSV. Does not import tftrack.

pip install tensorflow-serving-api opencv-python
python tools/serving_client.py clip.mp4 --box=120,80,64,48 --server=localhost:8500 --model=tracker
"""

import argparse
import sys
from collections.abc import Iterator

import cv2
import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc


class RemoteTracker:
    """A client for the stateless server: each request carries the state from the previous response."""

    def __init__(self, channel: grpc.Channel, model: str) -> None:
        self.stub, self.model = prediction_service_pb2_grpc.PredictionServiceStub(channel), model
        self.version = 0

    def init(self, jpeg: bytes, boxes: list[list[float]]) -> None:
        self.version = 0
        self.state = self.predict("init_many_bytes", image_bytes=jpeg, boxes=np.array(boxes, np.float32))["state"]

    def update(self, jpeg: bytes) -> dict[str, np.ndarray]:
        outputs = self.predict("update_many_bytes", image_bytes=jpeg, state=self.state)
        self.state = outputs.pop("state")
        return outputs

    def predict(self, signature: str, **inputs: bytes | np.ndarray) -> dict[str, np.ndarray]:
        request = predict_pb2.PredictRequest()
        request.model_spec.name, request.model_spec.signature_name = self.model, signature
        if self.version:  # A state is valid only for the model version that produced it.
            request.model_spec.version.value = self.version
        for name, value in inputs.items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
        response = self.stub.Predict(request, timeout=120)
        self.version = response.model_spec.version.value
        return {name: tf.make_ndarray(value) for name, value in response.outputs.items()}


def read_jpeg_frames(path: str) -> Iterator[bytes]:
    video = cv2.VideoCapture(path)
    while (frame := video.read()[1]) is not None:
        yield cv2.imencode(".jpg", frame)[1].tobytes()


def parse_box(text: str) -> list[float]:
    x, y, w, h = map(float, text.split(","))
    return [x, y, w, h]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video")
    parser.add_argument("--box", type=parse_box, action="append", required=True, help="x,y,w,h in the first frame")
    parser.add_argument("--server", default="localhost:8500")
    parser.add_argument("--model", default="tracker")
    options = parser.parse_args(arguments)
    frames = read_jpeg_frames(options.video)
    first_jpeg = next(frames, None) or sys.exit(f"error: cannot read {options.video}")
    with grpc.insecure_channel(options.server, [("grpc.max_receive_message_length", -1)]) as channel:
        tracker = RemoteTracker(channel, options.model)
        try:
            tracker.init(first_jpeg, options.box)
            print("frame,target,x,y,w,h,score,lost")
            for index, jpeg in enumerate(frames, 1):
                outputs = tracker.update(jpeg)
                for target, row in enumerate(np.column_stack([outputs["box"], outputs["score"], outputs["lost"]])):
                    print(index, target, *(f"{value:g}" for value in row), sep=",")
        except grpc.RpcError as error:
            sys.exit(f"error: {error.details()}")


if __name__ == "__main__":
    main()
