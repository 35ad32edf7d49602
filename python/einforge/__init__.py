"""Compile a few lines of tensor algebra into a native kernel.

>>> kernel = einforge.compile("y[M, N] +=! a[M, K] * b[K, N]", {"a": a, "b": b})
>>> y = kernel(a, b)
"""

import importlib as _importlib
from types import ModuleType as _Module

from einforge import _native, comm, ops, script, tir
from einforge._compile import compile, einsum, grad, load
from einforge._device import synchronize, to_device
from einforge._device_array import DeviceArray
from einforge._errors import Error, ProgramError, ScheduleError
from einforge._externs import register_extern
from einforge._kernel import Kernel

__all__ = [
    "DeviceArray",
    "Error",
    "Kernel",
    "ProgramError",
    "ScheduleError",
    "comm",
    "compile",
    "einsum",
    "grad",
    "load",
    "ops",
    "register_extern",
    "script",
    "synchronize",
    "tir",
    "to_device",
]
__version__: str = _native.version()


def __getattr__(name: str) -> _Module:
    """These are imported on first use, since PyTorch and Dask are optional."""
    if name not in ("torch", "cluster"):
        raise AttributeError(f"module 'einforge' has no attribute {name!r}")
    return _importlib.import_module(f"einforge.{name}")
