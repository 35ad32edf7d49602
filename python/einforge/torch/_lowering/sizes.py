"""PyTorch's symbolic sizes, as the named sizes of a program."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import sympy
import torch

# An int, or a polynomial of named sizes, which prints as the language writes it.
Size: TypeAlias = Any


class Unsupported(Exception):
    """Why an operator is left to PyTorch."""


def plain(size: Size) -> Size:
    return int(size) if isinstance(size, sympy.Integer) else size


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result *= size
    return plain(result)


def quotient(size: Size, divisor: Size) -> Size | None:
    """None unless it is seen to be whole."""
    if isinstance(size, int) and isinstance(divisor, int):
        return None if size % divisor else size // divisor
    ratio = sympy.sympify(size) / divisor
    if ratio.has(sympy.Add):
        ratio = sympy.cancel(ratio)
    return plain(ratio) if ratio.as_numer_denom()[1] == 1 else None


def spell(size: Size) -> str:
    text = str(size)
    return text if text.isidentifier() or text.isdigit() else f"({text})"


def expression_of(size: Any) -> Size:
    """An int or a SymInt, in PyTorch's own symbols."""
    return plain(size.node.expr) if isinstance(size, torch.SymInt) else size


def evaluate(expression: Size, values: Mapping[Any, int]) -> int:
    if isinstance(expression, int):
        return expression
    if expression in values:
        return values[expression]
    return int(expression.xreplace({s: sympy.Integer(values[s]) for s in expression.free_symbols}))


class Sizes:
    """Whatever is not a sum or a product gets a name, and the caller works out its value."""

    def __init__(self, samples: Mapping[Any, int]) -> None:
        self._samples = samples  # Of each symbol that the graph's inputs give.
        self._names: dict[Any, Any] = {}
        self.meanings: dict[Any, Any] = {}  # Of each name, in PyTorch's symbols.

    def of(self, size: Any) -> Size:
        """From an int or a SymInt."""
        expression = expression_of(size)
        if isinstance(expression, int):
            return expression
        if not expression.free_symbols <= self._samples.keys():
            raise Unsupported("a size depends on data, or the graph's inputs do not give it")
        return self._polynomial(expression)

    def meaning(self, size: Size) -> Size:
        return size if isinstance(size, int) else plain(size.xreplace(self.meanings))

    def sample(self, size: Size) -> int:
        return evaluate(self.meaning(size), self._samples)

    def declare(self, size: Size) -> str:
        """As a dimension of an input, which is a number or one name."""
        if isinstance(size, int):
            return str(size)
        return f"{self._name(self.meaning(size))}:{self.sample(size)}"

    def derive(self, function: Any, *sizes: Size) -> Size:
        """A SymPy function of sizes, whose value must not be negative."""
        return self._polynomial(sympy.sympify(function(*map(self.meaning, sizes))))

    def _polynomial(self, expression: Any) -> Size:
        if expression.is_Integer:
            return int(expression)
        if expression.is_Add or expression.is_Mul:
            return expression.func(*map(self._polynomial, expression.args))
        if not expression.is_integer or evaluate(expression, self._samples) < 0:
            raise Unsupported(f"the size {expression} is not a whole number from 0 up")
        return self._name(expression)

    def _name(self, expression: Any) -> Any:
        if expression not in self._names:
            name = sympy.Symbol(f"n{len(self._names)}", integer=True, nonnegative=True)
            self._names[expression] = name
            self.meanings[name] = expression
        return self._names[expression]
