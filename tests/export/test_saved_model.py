"""Tests the default model, exported by the command and served by another process."""

import base64
import itertools
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tftrack
from tftrack.io import read_frames
from tftrack.io.demo_clip import DemoClip
from tftrack.regions import box_to_polygon, polygon_to_box
from tftrack.regions.overlap import polygon_iou

grpc = pytest.importorskip("grpc")
pytest.importorskip("tensorflow_serving")

ROOT = Path(__file__).parents[2]
CLIENT = SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "serving_client.py")))
CLIP = DemoClip(16, 480, 270)
FRAMES, POLYGON = list(CLIP), CLIP.polygons[0].astype("float32")
BOXES = np.array([polygon_to_box(POLYGON), [300, 150, 50, 60]], "float32")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    base = tmp_path_factory.mktemp("serving")
    (base / "9").mkdir()
    command = [sys.executable, "-m", "tftrack.cli.export", "--format=saved_model", f"--output={base}"]
    return base / "10", subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def server(exported):
    command = [sys.executable, ROOT / "tests" / "support" / "model_server.py", exported[0]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        port, *warmup_signatures = process.stdout.readline().split()
        yield SimpleNamespace(address=f"127.0.0.1:{port}", warmup_signatures=warmup_signatures)
        process.kill()


@pytest.fixture(scope="module")
def predict(server):
    with grpc.insecure_channel(server.address) as channel:
        yield CLIENT.RemoteTracker(channel, "tracker").predict


def track_remotely(predict, frames, polygon):
    outputs = predict("init", image=frames[0], polygon=np.float32(polygon))
    for frame in frames[1:]:
        outputs = predict("", image=frame, state=outputs["state"])
        yield outputs


def track_locally(frames, polygon):
    tracker = tftrack.Tracker()
    tracker.init(frames[0], polygon)
    return [tracker.update(frame) for frame in frames[1:]]


def test_export_command_writes_next_version_silently(exported):
    directory, process = exported
    assert (process.returncode, process.stdout, process.stderr) == (0, f"Wrote {directory}\n", "")
    assert sorted(path.name for path in directory.parent.iterdir()) == ["10", "9"]


def test_saved_model_has_warmup_requests_and_only_standard_operations(exported, server):
    (graph,) = SavedModel.FromString((exported[0] / "saved_model.pb").read_bytes()).meta_graphs
    assert set(graph.signature_def) - set(server.warmup_signatures) == {"serving_default", "__saved_model_init_op"}
    nodes = [node for function in graph.graph_def.library.function for node in function.node_def]
    assert nodes and not [node.op for node in nodes if "PyFunc" in node.op or "Xla" in node.op]
    assert not any(node.attr["_XlaMustCompile"].b for node in nodes)


def test_saved_model_matches_tracker_on_real_videos(predict, shared_data):
    overlaps = []
    for video in ("upright/car4", "upright/man", "rotated/drunk"):
        (sequence,) = tftrack.datasets.load(f"folder:{shared_data / 'dev' / video}")
        frames, start = list(itertools.islice(sequence.frames(), 60)), sequence.polygons[0]
        pairs = zip(track_remotely(predict, frames, start), track_locally(frames, start), strict=True)
        overlaps += [polygon_iou(actual["polygon"], expected.polygon) for actual, expected in pairs]
    print(f"Mean IoU with Tracker: {np.mean(overlaps):.3f}")
    assert np.mean(overlaps) >= 0.95


def test_saved_model_matches_tracker_during_redetection(predict):
    shifted_frames = [np.roll(frame, 250, 1) for frame in FRAMES[3:]]
    frames = [*FRAMES[:3], *[np.full_like(FRAMES[0], 90)] * 3, *shifted_frames]
    actual, expected = list(track_remotely(predict, frames, POLYGON)), track_locally(frames, POLYGON)
    assert expected[3].lost and [outputs["lost"] for outputs in actual] == [result.lost for result in expected]
    np.testing.assert_allclose(actual[-1]["box"], expected[-1].box, atol=2)


def test_saved_model_keeps_interleaved_and_batched_targets_independent(predict):
    individual = [list(track_remotely(predict, FRAMES[:5], box_to_polygon(box))) for box in BOXES]
    interleaved = zip(*(track_remotely(predict, FRAMES[:5], box_to_polygon(box)) for box in BOXES), strict=True)
    batched = predict("init_many", image=FRAMES[0], boxes=BOXES)
    assert batched["state"][0].nbytes <= 64 * 1024
    for frame, expected, actual in zip(FRAMES[1:5], zip(*individual, strict=True), interleaved, strict=True):
        batched = predict("update_many", image=frame, state=batched["state"])
        np.testing.assert_equal(actual, expected)
        np.testing.assert_allclose(batched["polygon"], [outputs["polygon"] for outputs in expected], atol=1e-2)


def test_saved_model_accepts_png_bytes_and_either_winding_order(predict):
    first, second = (cv2.imencode(".png", frame[..., ::-1])[1].tobytes() for frame in FRAMES[:2])
    state = predict("init_bytes", image_bytes=first, polygon=POLYGON[[0, 3, 2, 1]])["state"]
    outputs = predict("update_bytes", image_bytes=second, state=state)
    np.testing.assert_allclose(outputs["polygon"], next(track_remotely(predict, FRAMES, POLYGON))["polygon"], atol=1e-2)


def test_compact_signatures_match_float32_state_in_60_kb_of_base64(predict):
    first, *images = (cv2.imencode(".png", frame[..., ::-1])[1].tobytes() for frame in FRAMES)
    expected = predict("init_many", image=FRAMES[0], boxes=BOXES)
    actual = predict("init_compact", image_bytes=first, boxes=BOXES)
    assert len(base64.b64encode(actual["state_bytes"][0])) <= 60_000
    for frame, image in zip(FRAMES[1:], images, strict=True):
        expected = predict("update_many", image=frame, state=expected["state"])
        actual = predict("update_compact", image_bytes=image, state_bytes=actual["state_bytes"])
        np.testing.assert_allclose(actual["polygon"][0], expected["polygon"][0], atol=0.5)
    assert actual.keys() - {"state_bytes"} == expected.keys() - {"state"} and len(actual["state_bytes"]) == len(BOXES)

    valid = actual["state_bytes"][0]
    for invalid, message in ((valid[:-2], "not produced by"), (valid[:-2] + np.float16("nan").tobytes(), "NaN")):
        with pytest.raises(grpc.RpcError, match=message):
            predict("update_compact", image_bytes=first, state_bytes=np.array([invalid], object))


@pytest.mark.parametrize(
    ("corners", "message"),
    [
        (POLYGON * np.nan, "NaN"),
        (POLYGON[[0, 2, 1, 3]], "self-intersecting"),
        (POLYGON / 480, "less than a pixel"),
        (POLYGON * 0, "less than a pixel"),
        (POLYGON + 600, "outside"),
    ],
)
def test_saved_model_rejects_invalid_polygon(predict, corners, message):
    with pytest.raises(grpc.RpcError, match=message):
        predict("init", image=FRAMES[0], polygon=corners)


def test_saved_model_rejects_invalid_state_size_and_box(predict):
    state = predict("init", image=FRAMES[0], polygon=POLYGON)["state"]
    for invalid_state in (state[:100], np.concatenate([state[:1] + 1, state[1:]])):
        with pytest.raises(grpc.RpcError, match="not produced by this version"):
            predict("update", image=FRAMES[1], state=invalid_state)
    with pytest.raises(grpc.RpcError, match="NaN"):
        predict("update", image=FRAMES[1], state=np.append(state[:-1], np.float32("nan")))
    with pytest.raises(grpc.RpcError, match="size differs"):
        predict("update", image=FRAMES[1][:100], state=state)
    with pytest.raises(grpc.RpcError, match="positive width"):
        predict("init_many", image=FRAMES[0], boxes=np.float32([[50, 50, -20, -20]]))


def test_example_client_tracks_jpeg_frames(server, tmp_path, capsys):
    writer = cv2.VideoWriter(str(video := tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (480, 270))
    for frame in FRAMES:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    CLIENT.main([str(video), "--box=" + ",".join(map(str, BOXES[0])), f"--server={server.address}"])
    rows = np.loadtxt(capsys.readouterr().out.splitlines(), delimiter=",", skiprows=1)
    assert len(rows) == len(list(read_frames(video))) - 1
    assert polygon_iou(box_to_polygon(rows[-1, 2:6]), CLIP.polygons[-1]) > 0.6
