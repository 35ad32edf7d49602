"""Hands an operator's arguments to the native library."""

from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, NoReturn

import numpy as np
import tvm_ffi

from einforge import _native
from einforge._arrays import to_argument, to_callers_type, to_tensor, unshielded
from einforge._errors import Error
from einforge._native import NativeError

Ints = int | Sequence[int]
_CACHES = ("k_cache", "v_cache", "k_scale", "v_scale")


class Callee:
    """A native function that takes each parameter by position, and then perhaps the outputs."""

    def __init__(self, name: str, function: Callable[..., Any], parameters: Sequence[str]) -> None:
        self._name, self._function, self._parameters = name, function, parameters

    def __call__(self, *arguments: Any, out: Any = None) -> Any:
        outputs = () if out is None else out if isinstance(out, (tuple, list)) else (out,)
        try:
            try:
                result = self._function(*arguments, *outputs)
            except NativeError:
                raise
            except Exception:  # An argument needs converting, and nothing has run.
                result = self._function(*self._converted(arguments, outputs))
        except NativeError as error:
            raise error.public() from None
        except TypeError:
            self._refuse(Error(f"{self._name}: a tensor or an integer is of another type"))
        except Error as error:
            self._refuse(error)
        if result is None:
            return out
        kind = type(result := unshielded(result))
        if kind is tvm_ffi.Tensor:
            return to_callers_type(result, _spread(arguments))
        if kind is tvm_ffi.Array:
            return tuple(to_callers_type(each, _spread(arguments)) for each in result)
        return out if result is None else result

    def _refuse(self, error: Error) -> NoReturn:
        """For an argument that never reached the native function."""
        raise error from None

    def _converted(self, arguments: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        given = dict(zip(self._parameters, arguments, strict=True))
        written = ("d", "out", *(() if given.get("k") is None else _CACHES))
        return [
            _convert(value, f"{self._name}: '{name}'", name in written)
            for name, value in [*given.items(), *(("out", output) for output in outputs)]
        ]


def _convert(value: Any, title: str, written: bool) -> Any:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, list | tuple):
        return [_convert(item, title, written) for item in value]
    if isinstance(value, Number):
        return to_argument(value, title)
    return to_tensor(value, title, written=written)


def _spread(arguments: Sequence[Any]) -> Sequence[Any]:
    return arguments[0] if isinstance(arguments[0], list | tuple) else arguments


def dtype_name(dtype: Any) -> str | None:
    """From a name, or from NumPy's or PyTorch's own."""
    if dtype is None:
        return None
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


CALLEES = {
    str(name): Callee(
        str(name), tvm_ffi.get_global_func(f"einforge.ops.{name}"), [*map(str, parameters)]
    )
    for name, parameters in _native.call("register_operators")
}
