import shutil
from pathlib import Path

import pytest
from review_clips import write_video

from tftrack.review.video_session import ReviewOptions, open_video_session


@pytest.fixture(scope="session")
def original_video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("review") / "clip.mp4")


@pytest.fixture
def video(original_video, tmp_path):
    """A copy in the test's own directory, which also receives the boxes file and the exports."""
    return Path(shutil.copy(original_video, tmp_path))


@pytest.fixture
def session(video):
    with open_video_session(video, None, ReviewOptions()) as session:
        yield session
