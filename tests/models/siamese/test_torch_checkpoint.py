import os
from pathlib import Path

import numpy as np
import pytest
from torch_files import Tensor, save_checkpoint

from tftrack.errors import InputError
from tftrack.models.siamese.torch_checkpoint import read_tensors

VALUES = np.arange(12.0).reshape(3, 4)

pytestmark = pytest.mark.parametrize("legacy", [False, True])


def test_read_tensors_matches_file_written_by_pytorch(legacy):
    """`pytorch/write_checkpoints.py` wrote the snapshots with PyTorch, and the expected values with its `numpy()`."""
    directory = Path(__file__).with_name("pytorch")
    actual = read_tensors(directory / ("legacy.pth" if legacy else "zip.pth"))
    with np.load(directory / "expected.npz") as expected:
        assert list(actual) == list(expected)
        for name, value in actual.items():
            np.testing.assert_array_equal(value, expected[name], name, strict=True)


def test_read_tensors_does_not_call_pickled_function(tmp_path, legacy):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    assert list(
        read_tensors(save_checkpoint({"a": Tensor(VALUES), "b": DirectoryCreator()}, tmp_path / "model.pth", legacy))
    ) == ["a"]
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize("view", [(1, (12,), (1,)), (0, (3,), (-1,)), (-1, (1,), (1,))])
def test_read_tensors_rejects_view_outside_storage(tmp_path, legacy, view):
    with pytest.raises(InputError, match="corrupt or not a PyTorch state dictionary"):
        read_tensors(save_checkpoint({"a": Tensor(VALUES, *view)}, tmp_path / "model.pth", legacy))


def test_read_tensors_rejects_truncated_file(tmp_path, legacy):
    path = save_checkpoint({"a": Tensor(VALUES)}, tmp_path / "model.pth", legacy)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="corrupt or not a PyTorch state dictionary"):
        read_tensors(path)
