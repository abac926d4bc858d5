"""Tensors as entries of a saved record."""

from typing import Any

import torch
from torch import Tensor

from priorly.storage import pack_numbers, unpack_numbers


def pack(tensor: Tensor) -> dict[str, Any]:
    if tensor.layout != torch.strided:
        entries, layout = (
            tensor.to_sparse(layout=torch.sparse_coo).coalesce(),
            str(tensor.layout).removeprefix("torch."),
        )
        parts = {"indices": pack(entries.indices()), "values": pack(entries.values())}
        return {"layout": layout, "shape": tuple(tensor.shape), **parts}
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    dtype = array.dtype.newbyteorder("<").str
    return {"dtype": dtype, "shape": array.shape, "base64": pack_numbers(array, dtype)}


def unpack(record: dict[str, Any], device: torch.device | str = "cpu") -> Tensor:
    if "layout" in record:
        indices, values = unpack(record["indices"], device), unpack(record["values"], device)
        entries = torch.sparse_coo_tensor(indices, values, record["shape"], check_invariants=True)
        return entries.coalesce().to_sparse(layout=getattr(torch, record["layout"]))
    array = unpack_numbers(record["base64"], record["dtype"]).reshape(record["shape"])
    return torch.from_numpy(array).to(device)
