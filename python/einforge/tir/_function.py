"""Functions and modules of TensorIR, to and from text."""

import math
import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, final

import numpy as np

from einforge import _native
from einforge._errors import Error
from einforge._options import flatten, listed_names, to_declaration, to_text


class _Printable:
    """What never changes, and prints as TVMScript."""

    def script(self) -> str:
        raise NotImplementedError

    def show(self) -> None:
        """Print `script()`."""
        print(self.script())

    def __str__(self) -> str:
        return self.script()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (self.script(),)


@final
class PrimFunc(_Printable):
    """A function of TensorIR, from `parse`, `@T.prim_func`, `from_einsum` or a schedule."""

    __module__ = "einforge.tir"

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    @property
    def name(self) -> str:
        return str(_native.call("tir_describe", self._handle)[0])

    @property
    def params(self) -> tuple[str, ...]:
        """The parameters' names, in call order. A handle goes by the name of its buffer."""
        return tuple(map(str, _native.call("tir_describe", self._handle)[1]))

    def script(self) -> str:
        """TVMScript that parses back to a structurally equal function."""
        return str(_native.call("tir_script", self._handle))

    def __repr__(self) -> str:
        return f"<einforge.tir.PrimFunc {self.name}({', '.join(self.params)})>"


@final
class IRModule(_Printable):
    """Functions by name. `"main"` also names the only function, whatever it is called."""

    __module__ = "einforge.tir"

    def __init__(self, functions: Mapping[str, PrimFunc]) -> None:
        self._handle = _native.call("tir_module", *flatten(functions, "function", handle_of)[1:])

    def _functions(self) -> list[PrimFunc]:
        return [PrimFunc(each) for each in _native.call("tir_module_functions", self._handle)]

    def items(self) -> list[tuple[str, PrimFunc]]:
        return [(function.name, function) for function in self._functions()]

    def script(self) -> str:
        """TVMScript that parses back to a structurally equal module."""
        return str(_native.call("tir_module_script", self._handle))

    def __getitem__(self, name: str) -> PrimFunc:
        return PrimFunc(_native.call("tir_module_find", self._handle, to_text(name, "name")))

    def __iter__(self) -> Iterator[str]:
        return (function.name for function in self._functions())

    def __len__(self) -> int:
        return len(self._functions())

    def __repr__(self) -> str:
        return f"<einforge.tir.IRModule of {', '.join(self)}>"


def handle_of(function: Any, title: str = "function") -> Any:
    if not isinstance(function, PrimFunc):
        raise Error(f"{title}: expected a tir.PrimFunc, got {type(function).__name__}")
    return function._handle


def parse_text(text: str | bytes, prelude: str = "") -> PrimFunc | IRModule:
    """`prelude` holds the constants and helpers that `text` may use, as source."""
    is_module, handle = _native.invoke(_native.function("tir_parse"), [text, prelude])
    return module_of(handle) if is_module else PrimFunc(handle)


def module_of(handle: Any) -> IRModule:
    functions = map(PrimFunc, _native.call("tir_module_functions", handle))
    return IRModule({function.name: function for function in functions})


def parse(
    source: str | os.PathLike[str], constants: Mapping[str, Any] | None = None
) -> PrimFunc | IRModule:
    """Read TVMScript of any dialect. None of it is executed.

    Args:
        source: The text, or the path of a file.
        constants: Numbers, strings and tuples of them, which the text may use by name.

    Returns:
        The function or, for several or for a class of them, a module.

    Raises:
        ProgramError: For a mistake in the text, or what is not supported.
    """
    flat = flatten({} if constants is None else constants, "constant", _literal)[1:]
    names, values = flat[::2], flat[1::2]
    for name in names:
        if not name.isidentifier():
            raise Error(f"constants: {name!r} is not a name")
    prelude = "".join(f"{name} = {value}\n" for name, value in zip(names, values, strict=True))
    return parse_text(_read(source), prelude)


def _literal(value: Any, title: str) -> str:
    if isinstance(value, tuple | list):
        return f"({''.join(_literal(item, title) + ', ' for item in value)})"
    if (text := literal(value)) is None:
        raise Error(f"{title}: expected a number, a string or a tuple, got {type(value).__name__}")
    return text


def literal(value: object) -> str | None:
    """The text of a number or a string."""
    if isinstance(value, bool | np.bool_):
        return repr(bool(value))
    if isinstance(value, numbers.Integral):
        return f"({int(value)})"
    if isinstance(value, numbers.Real):
        return f"({float(value)!r})" if math.isfinite(value) else f"float('{float(value)}')"
    return str.__repr__(value) if isinstance(value, str) else None


def _read(source: Any) -> str | bytes:
    is_name = isinstance(source, str) and "\n" not in source and source.lower().endswith(".py")
    if not (is_name or isinstance(source, os.PathLike)):
        return to_text(source, "source")
    try:
        return Path(os.fsdecode(_native.to_path(source))).read_bytes()
    except OSError as error:
        raise Error(f"cannot read '{os.fspath(source)}': {error.strerror}") from None


def from_einsum(
    program: str, inputs: Mapping[str, Any], *, outputs: Sequence[str] | None = None
) -> PrimFunc:
    """Give the unscheduled TensorIR of an einsum program, with a block for each statement.

    The arguments are those of `einforge.compile`. The function's parameters are the inputs, the
    outputs, and then the named sizes that no input's shape gives.
    """
    flat = [to_text(program, "program"), *flatten(inputs, "input", to_declaration)]
    flat += listed_names(outputs, "outputs")
    return PrimFunc(_native.invoke(_native.function("tir_from_einsum"), flat))


def structural_difference(left: PrimFunc | IRModule, right: PrimFunc | IRModule) -> str | None:
    """Say where two functions or modules first differ, with both scripts underlined there.

    The names of variables, buffers, blocks and a lone function do not count.
    """
    if not (isinstance(left, IRModule) and isinstance(right, IRModule)):
        found = _native.call("tir_difference", handle_of(left, "left"), handle_of(right, "right"))
        return None if found is None else str(found)
    if set(left) != set(right):
        return f"the functions are {sorted(left)} on the left and {sorted(right)} on the right"
    for name, function in left.items():
        if difference := structural_difference(function, right[name]):
            return f"in '{name}', {difference}"
    return None


def structural_equal(left: PrimFunc | IRModule, right: PrimFunc | IRModule) -> bool:
    """Whether `structural_difference` finds none."""
    return structural_difference(left, right) is None


def assert_structural_equal(left: PrimFunc | IRModule, right: PrimFunc | IRModule) -> None:
    """Raise an `Error` with the `structural_difference`, if there is one."""
    if difference := structural_difference(left, right):
        raise Error(difference)
