"""Reading the tensors of a PyTorch checkpoint, without PyTorch and without executing code from the file."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from tftrack.errors import InputError

_MAGIC = 0x1950A86A20F9469CFC6C  # The first pickle of the legacy format, PyTorch's default before 1.6.
_DTYPES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Reads a saved state dictionary, or the one under `state_dict` in a training snapshot."""
    with path.open("rb") as file:
        try:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            saved, storages = (_read_zip if is_zip else _read_legacy)(file)
            state = saved.get("state_dict", saved)
            return {str(name): view.to_array(storages) for name, view in state.items() if isinstance(view, _TensorView)}
        except Exception as error:  # A corrupt pickle can raise almost any exception.
            raise InputError(f"{path} is corrupt or not a PyTorch state dictionary ({type(error).__name__})") from error


class _TensorView(NamedTuple):
    """A strided view of a storage. The offset and strides count elements."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def to_array(self, storages: Mapping[str, np.ndarray]) -> np.ndarray:
        values = storages[self.storage]
        strides = [stride * values.itemsize for stride in self.strides]
        # This constructor, unlike `as_strided`, rejects a view that exceeds its buffer.
        return np.ndarray(self.shape, values.dtype, values, self.offset * values.itemsize, strides)


class _Placeholder:
    """Replaces every class and function that tensors do not need, such as those in an optimizer's state."""

    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    def __setitem__(self, key: Any, value: Any) -> None:
        pass


class _TensorUnpickler(pickle.Unpickler):
    """Imports nothing, so a pickle can call only what `find_class` returns."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch" and name in _DTYPES:
            return _DTYPES[name]
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *args: _TensorView(*args[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *args: tensor
        return type("Placeholder", (_Placeholder,), {})

    def persistent_load(self, pid: Any) -> str:
        _, dtype, key, *_ = pid
        if dtype not in _DTYPES.values():
            raise pickle.UnpicklingError(f"unsupported storage type {dtype!r}")
        self.dtypes[key] = np.dtype(dtype)
        return key


def _read_zip(file: IO[bytes]) -> tuple[Any, dict[str, np.ndarray]]:
    with zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].split("/")[0]
        with archive.open(f"{root}/data.pkl") as pickled:
            saved = (unpickler := _TensorUnpickler(pickled)).load()
        dtypes = unpickler.dtypes
        return saved, {key: np.frombuffer(archive.read(f"{root}/data/{key}"), dtypes[key]) for key in dtypes}


def _read_legacy(file: IO[bytes]) -> tuple[Any, dict[str, np.ndarray]]:
    """Reads five pickles (magic number, version, system information, object, storage keys), then the storages."""
    if _TensorUnpickler(file).load() != _MAGIC:
        raise pickle.UnpicklingError("no magic number")
    for _ in range(2):
        _TensorUnpickler(file).load()
    saved = (unpickler := _TensorUnpickler(file)).load()
    storages = {}
    for key in _TensorUnpickler(file).load():
        dtype, count = unpickler.dtypes[key], int.from_bytes(file.read(8), "little")
        storages[key] = np.frombuffer(file.read(count * dtype.itemsize), dtype, count)
    return saved, storages
