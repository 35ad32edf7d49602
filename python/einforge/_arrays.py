"""Arrays that TVM-FFI cannot take as they are, and results in the caller's array type."""

import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import tvm_ffi

from einforge._device_array import DeviceArray
from einforge._errors import Error
from einforge._numpy import from_dlpack, from_numpy, to_numpy
from einforge._traced import Traced, first_traced

_INT64 = range(-(2**63), 2**63)
_ON_HOST = (1, 3, 11)  # DLPack's codes for the CPU, and for memory that CUDA or ROCm has pinned.


def to_tensor(value: Any, title: str, *, written: bool = False) -> Any:
    """`title` names the value in a refusal, as in "input 'x'"."""
    if type(value) is DeviceArray:
        return value.__tvm_ffi_object__()
    if type(value) is Traced:
        return value.tensor
    if isinstance(value, np.generic) and not written:
        value = np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        raise Error(f"{title}: expected an array, got {type(value).__name__}")
    try:
        if isinstance(value, np.ndarray):
            return from_numpy(value, title, written)
        tensor = from_dlpack(value, title, written)
        # TVM-FFI learns a library's current stream only from that library's own array.
        has_stream = hasattr(value, "__dlpack_c_exchange_api__") and not _is_on_host(tensor)
        return value if has_stream else tensor
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise Error(f"{title}: expected an array that DLPack can pass, but: {reason}") from None


def to_argument(value: Any, title: str, *, written: bool = False) -> Any:
    """A tensor, or a number that stands for one of rank 0."""
    if isinstance(value, numbers.Integral):
        if int(value) in _INT64:
            return int(value)
        if 0 <= int(value) < 2**64:
            return to_tensor(np.uint64(int(value)), title)
        raise Error(f"{title}: expected a number of at most 64 bits, got a larger one")
    if isinstance(value, numbers.Real):
        return float(value)
    return to_tensor(value, title, written=written)


def _is_on_host(array: Any) -> bool:
    return array.__dlpack_device__()[0] in _ON_HOST


def unshielded(returned: Any) -> Any:
    """Results on a device that PyTorch lacks come as a function: src/ffi/values.h says why."""
    return returned() if type(returned) is tvm_ffi.Function else returned


def to_callers_type(result: Any, arguments: Sequence[Any]) -> Any:
    """`result` as the kind of array that the first of `arguments` in its place is."""
    if not isinstance(result, tvm_ffi.Tensor):
        return result  # TVM-FFI has done it, as it does for PyTorch.
    on_host = _is_on_host(result)
    if not on_host and (traced := first_traced(arguments)) is not None:
        return Traced(result, traced.sizes_of)
    for argument in arguments:
        if on_host and isinstance(argument, np.ndarray):
            break
        if not hasattr(argument, "__dlpack__") or (not on_host and _is_on_host(argument)):
            continue
        if isinstance(argument, tvm_ffi.Tensor):
            return result
        if type(argument) is DeviceArray:
            break
        # A library that does not tell TVM-FFI its stream has to wait for the result.
        is_ordered = on_host or hasattr(argument, "__dlpack_c_exchange_api__")
        lent = result if is_ordered else DeviceArray(result)
        if hasattr(argument, "__array_namespace__"):
            return argument.__array_namespace__().from_dlpack(lent)
        for kind in type(argument).__mro__:
            package = sys.modules.get(kind.__module__.partition(".")[0])
            if package is not None and hasattr(package, "from_dlpack"):
                return package.from_dlpack(lent)
    return to_numpy(result) if on_host else DeviceArray(result)
