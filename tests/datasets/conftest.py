import cv2
import numpy as np
import pytest


@pytest.fixture
def write_text(tmp_path):
    """Writes a text file under `tmp_path` and returns its path."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


@pytest.fixture
def write_frames(tmp_path):
    """Writes lossless 32x24 gray frames. Each pixel value is the frame's number modulo 250."""

    def write(directory, numbers, pattern="{:04}.jpg"):
        (tmp_path / directory).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            encoded = cv2.imencode(".png", np.full((24, 32, 3), number % 250, np.uint8))[1]
            (tmp_path / directory / pattern.format(number)).write_bytes(encoded)

    return write
