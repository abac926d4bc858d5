"""The public sets in `$PRIORLY_DATA/nn`, and ordinary networks trained on the digits."""

import numpy as np
import torch
from torch import nn

from benchmarks.timing import data_folder


def split(name, index):
    """Training inputs and targets, then test inputs and targets."""
    file = np.load(data_folder() / "nn" / f"{name}.npz")
    x, y, test = file["x"], file["y"], file["test_index"][index]
    return np.delete(x, test, 0), np.delete(y, test), x[test], y[test]


def digits():
    x, y, test_x, test_y = split("mnist5k", 0)
    return _pixels(x), torch.tensor(y).long(), _pixels(test_x), torch.tensor(test_y).long()


def fashion():
    return _pixels(np.load(data_folder() / "nn" / "fashion2k.npz")["x"])


def perceptron():
    return nn.Sequential(nn.Linear(784, 100), nn.ReLU(), nn.Linear(100, 10))


def convolutional():
    return nn.Sequential(
        nn.Unflatten(1, (1, 28, 28)),
        *(nn.Conv2d(1, 8, 5, stride=2), nn.ReLU(), nn.Conv2d(8, 16, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(400, 32), nn.ReLU(), nn.Linear(32, 10)),
    )


def trained(build, x, y, epochs=30, seed=0):
    """By Adam at its default settings, in batches of 64."""
    torch.manual_seed(seed)
    module = build()
    optimiser = torch.optim.Adam(module.parameters())
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(module(x[rows]), y[rows]).backward()
            optimiser.step()
    return module.eval()


def _pixels(images):
    return torch.tensor(images).flatten(1) / 255
