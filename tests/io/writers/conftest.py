import pytest


@pytest.fixture(scope="session")
def write_frames():
    """Returns a function that writes each frame with its poses, commits the output, and returns its path."""

    def write(writer, frames, poses_by_frame):
        with writer:
            for frame, poses in zip(frames, poses_by_frame, strict=True):
                writer.write(frame, poses)
        writer.commit()
        return writer.path

    return write
