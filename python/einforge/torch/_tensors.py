"""PyTorch's devices and tensors, in einforge's terms."""

from collections.abc import Sequence
from typing import Any

import torch

from einforge._errors import Error


def backend_of(device: Any) -> str:
    if device.type == "cpu":
        return "cpu"
    if device.type != "cuda":
        raise Error(f"device: expected the CPU or a CUDA or ROCm GPU, got {device}")
    number = torch.cuda.current_device() if device.index is None else device.index
    return f"{'hip' if torch.version.hip else 'cuda'}:{number}"


def device_of(tensors: Sequence[Any]) -> Any:
    return next((tensor.device for tensor in tensors if not tensor.is_cpu), torch.device("cpu"))


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")
