import types

import cv2
import numpy as np
import pytest

from tftrack.errors import InputError
from tftrack.regions.crop_geometry import CropConfig
from tftrack.training import PairConfig, load_pairs
from tftrack.training.input_pipeline import BatchStream, InputPipeline

MODEL = types.SimpleNamespace(config=CropConfig(40, 72))


def write_clip(directory, frame_count, labeled_indices):
    """Writes a clip with a white target in the labeled frames only."""
    directory.mkdir()
    for index in range(frame_count):
        frame = np.zeros((80, 80, 3), np.uint8)
        frame[30:50, 30:50] = 255 * (index in labeled_indices)
        cv2.imwrite(str(directory / f"{index:03}.png"), frame)
    rows = "".join(f"{index},30,30,20,20\n" for index in labeled_indices)
    (directory / "groundtruth.csv").write_text(f"frame,x,y,w,h\n{rows}")
    return f"folder:{directory}"


@pytest.mark.parametrize("frame_gap", [3, 100])
def test_load_pairs_uses_only_labeled_frames(tmp_path, frame_gap):
    source = write_clip(tmp_path / "clip", 35, range(0, 35, 10))
    batch = next(iter(load_pairs(source, MODEL, 64, PairConfig(frame_gap=frame_gap, memory_frame_probability=1))))
    templates = batch["template"].numpy().mean(-1)
    assert (templates[:, 18:22, 18:22].mean((1, 2)) > templates[:, :2].mean((1, 2)) + 10).all()
    assert batch["present"].numpy().mean() > 0.5


def test_input_pipeline_counts_each_unreadable_file_once_across_workers(tmp_path):
    source, messages = write_clip(tmp_path / "clip", 25, range(25)), []
    (tmp_path / "clip" / "007.png").write_bytes(b"truncated")
    with InputPipeline(source, MODEL, PairConfig(), messages.append).open_stream(50, 2, seed=0) as stream:
        assert len(list(stream.to_dataset().take(2))) == 2
    (message,) = messages
    assert message.startswith("Skipped an unreadable file (1 so far)") and "007.png" in message


def test_input_pipeline_holds_out_last_sequences(tmp_path):
    for index in range(20):
        write_clip(tmp_path / f"{index:02}", 1, [0])
    inputs = InputPipeline([f"folder:{tmp_path}", f"folder:{tmp_path / '00'}"], MODEL, PairConfig())
    assert [source.indices for source in inputs.training_sources] == [range(17), range(1)]
    assert [source.indices for source in inputs.validation_sources] == [range(17, 20), range(1)]
    assert inputs.unsplit_sources == [f"folder:{tmp_path / '00'}"]


def test_load_pairs_replays_batches():
    batches = load_pairs("synthetic", MODEL, 1, PairConfig(replay_count=2)).take(40)
    heights = [float(batch["affine"][0, 1, 2]) for batch in batches]  # A horizontal flip leaves y unchanged.
    assert heights.count(heights[0]) == 2


def test_batch_stream_reraises_generator_error():
    def generate_batches():
        yield {"search": np.zeros(3)}
        raise InputError("17.jpg is corrupt")

    with pytest.raises(InputError, match="^17.jpg is corrupt$"), BatchStream(generate_batches()) as stream:
        list(stream.to_dataset())
