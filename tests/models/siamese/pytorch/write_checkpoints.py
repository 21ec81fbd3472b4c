"""Writes a training snapshot in both of PyTorch's formats, and its tensors as `expected.npz`. Needs PyTorch."""

from pathlib import Path

import numpy as np
import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4))
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
model(torch.randn(2, 3, 5, 5)).square().mean().backward()
optimizer.step()

state, storage = model.state_dict(), torch.arange(12.0).reshape(3, 4)
state.update(
    whole=storage,
    transposed_slice=storage[:, 1:3].T,
    channels_last=torch.randn(2, 3, 2, 2).to(memory_format=torch.channels_last),
    half=storage.half(),
    double=storage.double(),
    parameter=torch.nn.Parameter(torch.randn(3)),
)
directory = Path(__file__).parent
snapshot = {"epoch": 3, "state_dict": state, "optimizer": optimizer.state_dict(), "loss": np.float64(0.5)}
torch.save(snapshot, directory / "zip.pth")
torch.save(snapshot, directory / "legacy.pth", _use_new_zipfile_serialization=False)
np.savez(directory / "expected.npz", **{name: value.detach().numpy() for name, value in state.items()})
