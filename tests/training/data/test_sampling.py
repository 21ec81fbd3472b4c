import cv2
import numpy as np
import pytest

from tftrack import datasets
from tftrack.errors import InputError
from tftrack.training.data.config import PairConfig
from tftrack.training.data.sampling import SampleBuffer, WeightedSource


def write_frames(directory, count, green=0):
    """Writes frames whose red channel is their index."""
    directory.mkdir(parents=True)
    for index in range(count):
        cv2.imwrite(str(directory / f"{index:05}.png"), np.full((40, 40, 3), (0, green, index), np.uint8))


def create_buffer(sources, on_skip=print):
    config = PairConfig(frame_gap=3, memory_frame_probability=1)
    return SampleBuffer(sources, 60, config, np.random.default_rng(0), on_skip)


def sample_colors(buffer):
    """Returns the (200, 3, 4) RGBA color of each patch of 200 samples."""
    return np.array([[patch.image[0, 0] for patch in buffer.samples[buffer.sample_index()]] for _ in range(200)], int)


def test_sample_buffer_respects_frame_gap_absence_and_weights(tmp_path):
    sources = []
    for weight, green in ((3, 0), (1, 255)):
        root = tmp_path / str(weight)
        write_frames(root / "JPEGImages/480p/a", 20, green)
        (root / "Annotations/480p/a").mkdir(parents=True)
        for index in range(20):
            mask = np.pad(np.full((20, 20), 255 * (index != 7), np.uint8), 10)
            cv2.imwrite(str(root / f"Annotations/480p/a/{index:05}.png"), mask)
        sources.append(WeightedSource(weight, datasets.load(f"davis:{root}"), [0]))
    buffer = create_buffer(sources)
    colors = sample_colors(buffer)
    frame_indices = colors[..., 0]
    assert set(np.abs(frame_indices[:, 0] - frame_indices[:, 1])) == {1, 2, 3}
    assert np.abs(frame_indices[:, 1] - frame_indices[:, 2]).max() == 2
    assert set(frame_indices.ravel()) == set(range(20)) - {7}
    assert np.mean(colors[:, 0, 1] == 0) == pytest.approx(0.75, abs=0.1)
    for index in range(9):
        assert buffer.sample_similar(index, 1)[0].image[0, 0, 1] != buffer.samples[index].template.image[0, 0, 1]


def load_clip_with_corrupt_frames(directory, corrupt_indices):
    write_frames(directory, 100)
    np.savetxt(directory / "groundtruth.txt", [(10, 10, 20, 20)] * 100, "%d", ",")
    for index in corrupt_indices:
        (directory / f"{index:05}.png").write_bytes(b"truncated")
    return WeightedSource(1, datasets.load(f"folder:{directory}"), [0])


def test_sample_buffer_skips_few_unreadable_images(tmp_path):
    messages = []
    buffer = create_buffer([load_clip_with_corrupt_frames(tmp_path / "clip", [20, 70])], messages.append)
    assert not {20, 70} & set(sample_colors(buffer)[..., 0].ravel())
    first, second = sorted(messages)
    assert "00020.png" in first and "00070.png" in second


def test_sample_buffer_rejects_many_unreadable_images(tmp_path):
    source = load_clip_with_corrupt_frames(tmp_path / "clip", range(5, 100, 10))
    with pytest.raises(InputError, match=r"over 5% of a training set is unreadable \(6 of .*5\.png"):
        sample_colors(create_buffer([source]))
