"""From text to kernels."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from einforge import _native
from einforge._arrays import to_callers_type, to_tensor, unshielded
from einforge._errors import Error
from einforge._kernel import Kernel
from einforge._options import flatten, listed_names, planning, to_array, to_declaration, to_text
from einforge._traced import Traced


def compile(
    program: str | Callable[..., Any],
    inputs: Mapping[str, Any],
    *,
    constants: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    backend: str = "cpu",
    tune: float = 0,
    plan: str | os.PathLike[str] | None = None,
    debug: bool = False,
) -> Kernel:
    """Compile a program in the einsum language, or a function that calls operators and kernels.

    Args:
        program: Such as `"y[M, N] +=! a[M, K] * b[K, N]"`. A function is called once, with a
            stand-in for each input, and the other arrays that it uses become constants.
        inputs: Names, in call order, each with a sample array, a type such as
            `"float32[rows:48, 24]"`, or `{"dtype": ..., "shape": ...}`.
        constants: Names with arrays whose values are fixed. They are copied, and may be packed.
        outputs: The results, in order. By default, what the last statement assigns.
        backend: `"cpu"`; a device, such as `"cuda"`, `"opencl"` or `"vulkan:1"`; or
            `"interpreter"` for the reference evaluator. `einforge backends` lists them all.
        tune: Seconds to search for a faster plan. With 0, earlier searches' records are used.
        plan: An earlier `Kernel.plan`, or the path of a dispatch table. One that no longer fits is
            replaced, with a warning.
        debug: Check every access, turn `print()` on, and give debuggers symbols and source lines.

    Raises:
        ProgramError: For a mistake in the text.
        Error: For any other bad argument or setting.
    """
    flat: list[Any] = [to_text(backend, "backend"), *planning(plan, tune), int(bool(debug))]
    flat += flatten(inputs, "input", to_declaration)
    flat += flatten({} if constants is None else constants, "constant", to_array)
    names = listed_names(outputs, "outputs")
    flat += len(names), *names
    if not callable(program):
        flat.insert(0, to_text(program, "program"))
        return Kernel(_native.Compiled(*_native.invoke(_native.compile, flat)))
    stand_ins, sizes_of, finish = _native.call("trace", *flat)
    returned = program(*(Traced(tensor, sizes_of) for tensor in unshielded(stand_ins)))
    several = returned if isinstance(returned, tuple | list) else [returned]
    results = [] if returned is None else [to_tensor(x, "the function's result") for x in several]
    return Kernel(_native.Compiled(*_native.invoke(finish, results)))


def grad(kernel: Kernel, wrt: str | Sequence[str] | None = None, *, tune: float = 0) -> Kernel:
    """Derive the backward kernel.

    It takes `kernel`'s inputs and then, for each output `y` that holds floats, its gradient `d_y`.
    It gives the gradient of each input in `wrt`, and updates none.

    Args:
        wrt: One input's name, or several. By default, all that hold floats.
        tune: Seconds to search for a faster plan.

    Raises:
        Error: If a gradient would have to pass through an extern or a named reducer.
    """
    if not isinstance(kernel, Kernel):
        raise Error(f"kernel: expected one from einforge.compile, got {type(kernel).__name__}")
    arguments = [planning(None, tune)[1], *listed_names(wrt, "wrt")]
    return Kernel(_native.Compiled(*_native.invoke(kernel._grad, arguments)))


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
    result = _native.invoke(_native.einsum, [to_text(subscripts, "subscripts"), *tensors])
    return to_callers_type(result, operands)
