"""What a framework's plugin needs of the native library. src/ffi/plugin.cpp is the other side."""

import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from einforge import _native

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": lambda a, b: a // b if b != 0 else 0,
    "%": lambda a, b: a % b if b != 0 else 0,
    "/": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b != 0 else 0,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "if": lambda condition, a, b: a if condition else b,
}


class Outline(NamedTuple):
    """What a program's syntax alone tells."""

    inputs: list[str]  # In the order of mention.
    updated: list[str]
    written: set[str]
    last: str
    keywords: list[str]
    ties: dict[str, list[int]]  # Dimensions that one axis runs along have one number.


class Result(NamedTuple):
    dtype: str
    shape: list[Any]
    updated_input: int | None


def _plain(value: Any) -> Any:
    """TVM-FFI's arrays and strings, as Python's."""
    if isinstance(value, str):
        return str(value)
    return [_plain(item) for item in value] if isinstance(value, Sequence) else value


class Signature:
    def __init__(self, described: Any) -> None:
        self._sizes, self._results = _plain(described)

    def results(
        self,
        tensors: Sequence[Any],
        keywords: Mapping[str, Any],
        least: Callable[..., Any] = min,
        most: Callable[..., Any] = max,
    ) -> list[Result]:
        """A size that cannot be is given as 0, and the call then says what is wrong."""
        operations = _OPERATIONS | {"min": least, "max": most}
        sizes = {
            name: tensors[place[0]].shape[place[1]] if place else keywords.get(name, default)
            for name, default, *place in self._sizes
        }

        def evaluate(e: Any) -> Any:
            if isinstance(e, list):
                return operations[e[0]](*map(evaluate, e[1:]))
            return sizes[e] if isinstance(e, str) else e

        def extent(e: Any) -> Any:
            size = evaluate(e)
            return max(size, 0) if isinstance(size, int) else size

        return [
            Result(dtype, [extent(e) for e in shape], updated)
            for dtype, shape, updated in self._results
        ]


class Kernel(Signature):
    def __init__(self, parts: Any) -> None:
        compiled, described, has_checks, self._with_constants = parts
        super().__init__(described)
        self._compiled = _native.Compiled(*compiled)
        self.explanation = str(self._compiled.explanation)
        self.has_checks = bool(has_checks)

    def run(self, keywords: Mapping[str, Any], tensors: Sequence[Any]) -> None:
        """`tensors` are the inputs, and then the outputs."""
        try:
            self._compiled.call_with_keywords(len(keywords), *chain(*keywords.items()), *tensors)
        except _native.NativeError as error:
            raise error.public() from None

    def with_constants(self, values: Sequence[Any]) -> "Kernel":
        """The same plan, with other constants of the same types."""
        return Kernel(_native.invoke(self._with_constants, list(values)))

    def source(self) -> str:
        try:
            return str(self._compiled.source())
        except _native.NativeError as error:
            raise error.public() from None


def _counted(items: Mapping[str, Any] | Sequence[Any]) -> list[Any]:
    return [len(items), *(chain(*items.items()) if isinstance(items, Mapping) else items)]


def _program(
    text: str, inputs: Mapping[str, str], outputs: Sequence[str], gradients: Sequence[Sequence[int]]
) -> list[Any]:
    orders = [len(gradients), *chain(*map(_counted, gradients))]
    return [text, *_counted(inputs), *_counted(outputs), *orders]


def outline(text: str) -> Outline:
    inputs, updated, written, last, keywords, ties = _plain(_native.call("outline", text))
    return Outline(inputs, updated, set(written), last, keywords, dict(ties))


def describe(
    text: str, inputs: Mapping[str, str], outputs: Sequence[str], gradients: Sequence[Sequence[int]]
) -> Signature:
    """Checks the program, but compiles nothing."""
    return Signature(_native.call("describe_program", *_program(text, inputs, outputs, gradients)))


def twins(
    text: str, inputs: Mapping[str, str], outputs: Sequence[str], gradients: Sequence[Sequence[int]]
) -> list[int]:
    """For each output, the position of the first that is seen to have the same values."""
    return list(_native.call("twin_outputs", *_program(text, inputs, outputs, gradients)))


def compile(
    text: str,
    inputs: Mapping[str, str],
    outputs: Sequence[str],
    backend: str,
    *,
    gradients: Sequence[Sequence[int]] = (),
    constants: Mapping[str, Any] | None = None,
    samples: Mapping[str, Any] | None = None,
    tune: float = 0,
    trials: int = 0,
    trusts_records: bool = False,
    is_generated: bool = False,
) -> Kernel:
    """A program that `is_generated` may scatter into a tensor that it has computed."""
    flat = [*_program(text, inputs, outputs, gradients), backend, float(tune), trials]
    flat += bool(trusts_records), is_generated, *_counted(constants or {}), *_counted(samples or {})
    return Kernel(_native.invoke(_native.function("compile_for_plugin"), flat))


def watch(tensors: Sequence[Any]) -> Callable[[], list[int]]:
    """Gives a digest of a few elements of each. Their memory must outlast every call."""
    sample = _native.call("watch", *tensors)
    return lambda: memoryview(sample()).cast("Q").tolist()
