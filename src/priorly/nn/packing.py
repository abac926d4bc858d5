"""Tensors as entries of a saved record: little-endian bytes in base 64, far smaller than lists of numbers."""

import base64
from typing import Any

import numpy as np
import torch
from torch import Tensor


def pack(tensor: Tensor) -> dict[str, Any]:
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return {
        "dtype": array.dtype.str,
        "shape": array.shape,
        "base64": base64.b64encode(array.tobytes()).decode(),
    }


def unpack(record: dict[str, Any], device: torch.device | str = "cpu") -> Tensor:
    array = np.frombuffer(base64.b64decode(record["base64"]), record["dtype"]).reshape(record["shape"])
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="))).to(device)
