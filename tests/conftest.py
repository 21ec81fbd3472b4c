"""Fixtures for the whole suite."""

import gc
import os
import tarfile
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

import tftrack
from tftrack.cli.tensorflow_setup import GC_ALLOCATION_THRESHOLD

# These files take the longest, and have few tests each. Started last, they would leave the other process idle.
SLOWEST_FILES = (
    "test_notebook.py",
    "export/test_formats.py",
    "export/test_saved_model.py",
    "training/test_distribution.py",
    "cli/test_train.py",
    "training/test_trainer.py",
    "models/test_base.py",
    "presets/test_shipped.py",
    "presets/test_migrations.py",
    "review/test_page.py",
    "tools/test_ablations.py",
    "models/siamese/test_siamrpnpp.py",
)


def pytest_configure():
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    # The tests' tensors are small, and each core has a test process, so further threads would only spin.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
        os.environ.setdefault(name, "1")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Moves `SLOWEST_FILES` to the front, and keeps the order within each file."""
    ranks = {Path(__file__).parent / name: rank for rank, name in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


@pytest.fixture(scope="session")
def shared_data():
    """The directory of public research data next to the repository. Skips the test if it is absent."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip(f"needs the research data in {directory}")
    return directory


@pytest.fixture(scope="session")
def extract_archive(shared_data, tmp_path_factory):
    """A function that extracts an archive of `shared_data` once per session, and returns its directory."""

    @cache
    def extract_archive(name):
        directory = tmp_path_factory.mktemp("extracted")
        with tarfile.open(shared_data / name) as archive:
            archive.extractall(directory, filter="data")
        return directory

    return extract_archive


@pytest.fixture(scope="session", autouse=True)
def isolate_index_cache(tmp_path_factory):
    """Keeps the indexes of test data sets out of the user's cache directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFTRACK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def square_clips(tmp_path_factory):
    """A `folder`, `vot2016` or `got10k` data set: two clips of 40 frames, with a static and a moving 10 px square."""
    root = tmp_path_factory.mktemp("square_clips")
    for name, pixels_per_frame in (("static", 0), ("moving", 1)):
        (root / name).mkdir()
        boxes = [(5 + pixels_per_frame * index, 8, 10, 10) for index in range(40)]
        np.savetxt(root / name / "groundtruth.txt", boxes, "%d", ",")
        for index, box in enumerate(boxes):
            frame = cv2.rectangle(np.zeros((32, 64, 3), np.uint8), box, (255, 255, 255), cv2.FILLED)
            cv2.imwrite(str(root / name / f"{index:04}.png"), frame)
    return root


@pytest.fixture(scope="session")
def default_model():
    """The Keras model of the default preset. Tests must not modify it."""
    return tftrack.models.AGRCNN.from_preset(tftrack.presets.DEFAULT_PRESET)
