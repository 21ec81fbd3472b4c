"""Writes checkpoints in `torch.save`'s formats without PyTorch, including invalid ones."""

import collections
import io
import pickle
import sys
import types
import zipfile
from typing import NamedTuple
from unittest import mock

import numpy as np

_MODULES = {name: types.ModuleType(name) for name in ("torch", "torch._utils")}


def _define_class(module, name):
    setattr(_MODULES[module], name, cls := type(name, (), {"__module__": module}))
    return cls


_STORAGE, _REBUILD = _define_class("torch", "FloatStorage"), _define_class("torch._utils", "_rebuild_tensor_v2")


class Tensor:
    """A view of the flattened `values`. By default it covers all of them."""

    def __init__(self, values, offset=0, shape=None, strides=None):
        values = np.array(values, "<f4", order="C")
        self.storage = _Storage(values.ravel())
        self.view = (offset, shape or values.shape, strides or tuple(stride // 4 for stride in values.strides))

    def __reduce__(self):
        return _REBUILD, (self.storage, *self.view, False, collections.OrderedDict())


class _Storage(NamedTuple):
    values: np.ndarray


def save_checkpoint(content, path, legacy=False):
    storages = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if not isinstance(value, _Storage):
                return None
            storages[key := str(len(storages))] = value.values
            return ("storage", _STORAGE, key, "cuda:0", len(value.values), *[None] * legacy)

    with mock.patch.dict(sys.modules, _MODULES):
        Pickler(pickled := io.BytesIO(), 2).dump(content)
    if legacy:
        header = b"".join(pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}))
        data = b"".join(len(values).to_bytes(8, "little") + values.tobytes() for values in storages.values())
        path.write_bytes(header + pickled.getvalue() + pickle.dumps(list(storages), 2) + data)
        return path
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", pickled.getvalue())
        for key, values in storages.items():
            archive.writestr(f"model/data/{key}", values.tobytes())
    return path
