import cv2
import numpy as np
import pytest

from tftrack import Result
from tftrack.io import read_frames
from tftrack.io.sources import open_source
from tftrack.io.sources.iterable import FrameIterable
from tftrack.io.writers.blur import BlurredVideoWriter, describe_gaps
from tftrack.regions import box_to_affine

# Any detail that remains of this checkerboard shows as contrast.
IMAGE = np.dstack([(np.indices((160, 320)) // 4).sum(0) % 2 * 255] * 3).astype(np.uint8)
LEFT, MIDDLE, RIGHT, BELOW = np.s_[40:60, 20:40], np.s_[40:60, 150:170], np.s_[40:60, 280:300], np.s_[130:150, 150:170]


def create_pose(x, score=0.9, lost=False):
    return Result(box_to_affine((x, 40, 20, 20)), np.array([x, 40, 20, 20.0]), 0, score, lost)


LOST = create_pose(20, 0.1, lost=True)


@pytest.fixture
def blur(write_video, tmp_path):
    """Returns a function that blurs one target, and returns the output's frames and the messages."""

    def run(poses, is_replayable=True, start=0, **options):
        images = [IMAGE] * (start + len(poses) + 1)
        source = open_source(write_video("in.mp4", images)) if is_replayable else FrameIterable(images)
        with BlurredVideoWriter(tmp_path / "out.mp4", source, 2, **options) as writer:
            for pose, frame in zip(poses, source.read_frames(start), strict=False):
                writer.write(frame, [None, pose])
            assert list(writer.write_recorded_frames()) == list(range(start, start + len(poses))) * is_replayable
        writer.commit()
        return list(read_frames(writer.path)), describe_gaps("a", writer.gaps[1])

    return run


def list_hidden_frames(images, region):
    contrasts = [np.ptp(image[region]) for image in images]
    assert all(contrast < 40 or contrast > 200 for contrast in contrasts)
    return [index for index, contrast in enumerate(contrasts) if contrast < 40]


def test_blur_hides_target_with_margin_and_nothing_else(blur):
    images, messages = blur([None, create_pose(20), create_pose(280), None, create_pose(-500)], start=3)
    assert len(images) == 5 and not messages
    assert list_hidden_frames(images, np.s_[40:60, 14:46]) == list_hidden_frames(images, np.s_[34:66, 20:40]) == [1]
    assert list_hidden_frames(images, RIGHT) == [2]
    assert np.abs(images[1].astype(int) - IMAGE)[:, 50:].mean() < 6


def test_blur_margin_sets_hidden_area(blur):
    images, _ = blur([create_pose(150)], margin=2)
    assert list_hidden_frames(images, np.s_[40:60, 112:208]) == [0] and not list_hidden_frames(images, LEFT)


def test_blur_hides_rotated_polygon_outside_box(blur):
    affine = np.c_[cv2.getRotationMatrix2D((0, 0), 90, 1)[:, :2] * (140, 20), (160, 80)]
    images, _ = blur([Result(affine, np.array([150, 70, 20, 20.0]), 0, 1, False)])
    assert list_hidden_frames(images, BELOW) == [0]


@pytest.mark.parametrize("unknown_pose", [LOST, create_pose(20, score=0.3)])
def test_blur_covers_gap_between_known_positions(unknown_pose, blur):
    images, messages = blur([create_pose(20), *[unknown_pose] * 3, create_pose(280), LOST, create_pose(280)], start=2)
    assert list_hidden_frames(images, np.s_[40:60, 20:300]) == [1, 2, 3, 5]
    assert not list_hidden_frames(images, BELOW)
    assert messages == ["Review the blur of 'a' in frames 3-5, 7: its position is unknown there"]


def test_blur_margin_grows_with_time_from_known_position(blur):
    images, _ = blur([create_pose(20), *[LOST] * 29, create_pose(280)])
    assert np.ptp(images[15][72:84, 150:170]) < 40 and np.ptp(images[1][72:84, 150:170]) > 200


def test_blur_covers_whole_frame_while_lost_without_position_on_each_side(blur):
    images, messages = blur([LOST, create_pose(20), LOST, None, create_pose(20), create_pose(20, score=0.3), LOST])
    assert list_hidden_frames(images, np.s_[:]) == [0, 2, 6]
    assert "The whole frame is blurred while 'a' is lost in frames 0, 2, 5-6" in messages[1]


def test_blur_covers_whole_frame_of_stream_while_lost(blur):
    images, _ = blur([create_pose(20), LOST, create_pose(280)], is_replayable=False)
    assert list_hidden_frames(images, MIDDLE) == list_hidden_frames(images, np.s_[:]) == [1]
    assert list_hidden_frames(images, LEFT) == [0, 1]


def test_blur_leaves_no_file_when_interrupted_before_second_pass(write_video, tmp_path):
    source = open_source(write_video("in.mp4", [IMAGE]))
    with pytest.raises(KeyboardInterrupt), BlurredVideoWriter(tmp_path / "out.mp4", source, 1) as writer:
        writer.write(source.read_frame(0), [LOST])
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["in.mp4"]
