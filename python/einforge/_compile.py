"""From text to kernels."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import tvm_ffi

from einforge import _native
from einforge._arrays import to_callers_type, to_tensor
from einforge._errors import Error
from einforge._kernel import Kernel

# What a Python number is as a sample or a constant: the type that it has as a literal in a program.
_LITERAL_TYPES: dict[type, type[np.generic]] = {bool: np.bool_, int: np.int32, float: np.float32}


def compile(
    program: str,
    inputs: Mapping[str, Any],
    *,
    constants: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    backend: str = "cpu",
    tune: float = 0,
    plan: str | os.PathLike[str] | None = None,
    debug: bool = False,
) -> Kernel:
    """Compile a program in the einsum language.

    Args:
        program: Such as `"y[M, N] +=! a[M, K] * b[K, N]"`.
        inputs: Names, in call order, each with a sample array, a type such as
            `"float32[rows:48, 24]"`, or `{"dtype": ..., "shape": ...}`.
        constants: Names with arrays whose values are fixed. They are copied, and may be packed.
        outputs: The results, in order. By default, what the last statement assigns.
        backend: `"cpu"`, or `"interpreter"` for the reference evaluator.
        tune: Seconds to search for a faster plan. With 0, earlier searches' records are used.
        plan: An earlier `Kernel.plan`, or the path of a dispatch table. One that no longer fits is
            replaced, with a warning.
        debug: Check every access, turn `print()` on, and give debuggers symbols and source lines.

    Raises:
        ProgramError: For a mistake in the text.
        Error: For any other bad argument or setting.
    """
    if not isinstance(tune, Real) or isinstance(tune, bool):
        raise Error(f"tune: expected a number of seconds, got {tune!r}")
    flat: list[Any] = [_text(program, "program"), _text(backend, "backend")]
    plan = os.fspath(plan) if isinstance(plan, os.PathLike) else plan
    flat += None if plan is None else _text(plan, "plan"), float(tune), int(bool(debug))
    flat += _flatten(inputs, "input", _declaration)
    flat += _flatten({} if constants is None else constants, "constant", _array)
    names = _output_names(outputs)
    flat += len(names), *names
    return Kernel(_native.Compiled(*_native.invoke(_native.compile, flat)))


def load(path: str | os.PathLike[str]) -> Kernel:
    """Read a kernel that `Kernel.save` wrote, in this release or an earlier one.

    It is compiled for this machine, or found in the cache.

    Raises:
        Error: For a file that is missing, damaged, or from a newer release.
    """
    return Kernel(_native.Compiled(*_native.invoke(_native.load, [_native.to_path(path)])))


def einsum(subscripts: str, *operands: Any) -> Any:
    """Compute `numpy.einsum(subscripts, *operands)`, in a good order of contraction.

    The kernel is compiled for these dtypes and shapes, and kept for the next such call.
    """
    arrays = [np.asarray(x) if isinstance(x, int | float) else x for x in operands]
    tensors = [to_tensor(array, f"operand {i}") for i, array in enumerate(arrays)]
    result = _native.invoke(_native.einsum, [_text(subscripts, "subscripts"), *tensors])
    return to_callers_type(result, operands)


def _text(value: Any, title: str) -> str:
    if not isinstance(value, str):
        raise Error(f"{title}: expected a string, got {type(value).__name__}")
    return value.encode(errors="replace").decode()  # A lone surrogate has no UTF-8.


def _flatten(values: Any, role: str, convert: Callable[[Any, str], Any]) -> list[Any]:
    if not isinstance(values, Mapping):
        raise Error(f"{role}s: expected a mapping from names, got {type(values).__name__}")
    flat: list[Any] = [len(values)]
    for name, value in values.items():
        flat += _text(name, f"the name of {role} {name!r}"), convert(value, f"{role} '{name}'")
    return flat


def _output_names(outputs: Any) -> list[str]:
    if outputs is None:
        return []
    names = [outputs] if isinstance(outputs, str) else outputs
    if not isinstance(names, Sequence) or not names:
        raise Error(f"outputs: expected a list of one or more names, got {outputs!r}")
    return [_text(name, "outputs") for name in names]


def _array(value: Any, title: str) -> tvm_ffi.Tensor:
    if type(value) in _LITERAL_TYPES:
        try:
            value = _LITERAL_TYPES[type(value)](value)
        except OverflowError:
            raise Error(f"{title}: a Python int is an int32, which cannot hold this one") from None
    return to_tensor(value, title)


def _declaration(value: Any, title: str) -> str | tvm_ffi.Tensor:
    if isinstance(value, str):
        return _text(value, title)
    if not isinstance(value, Mapping):
        return _array(value, title)
    shape = value.get("shape")
    if set(value) != {"dtype", "shape"} or not isinstance(shape, list | tuple):
        raise Error(f"{title}: expected a 'dtype', and a 'shape' that is a list, got {value!r}")
    dtype = value["dtype"]
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    return _text(f"{name}[{', '.join(map(str, shape))}]", title)
