"""Checks of the counts, sizes, seeds and choices that users pass."""

import math
from collections.abc import Collection

import numpy as np
import torch

from priorly._arrays import Seed
from priorly.errors import InputError


def seeded(seed: Seed) -> torch.Generator:
    """A generator of its own, so that PyTorch's global one is neither read nor moved."""
    return torch.Generator().manual_seed(int(np.random.default_rng(seed).integers(2**63)))


def check_count(value: object, name: str) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < 1:
        raise InputError(f"{name} is {value!r}, but must be a positive whole number")
    return int(value)


def check_positive(value: object, name: str) -> float:
    if not isinstance(value, int | float | np.integer | np.floating) or not 0 < value < math.inf:
        raise InputError(f"{name} is {value!r}, but must be a positive number")
    return float(value)


def check_choice(value: object, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}, but must be one of {', '.join(map(repr, choices))}")
