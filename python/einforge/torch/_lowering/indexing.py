"""Dimensions as products of factors, and positions as the digits that go with them.

A reshape only regroups factors. So a statement that loops over factors reads through it with
affine subscripts, and a division is left only where two groupings cut across each other.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from einforge.torch._lowering.sizes import Size, product, quotient, spell


class Factor(NamedTuple):
    extent: Size
    # Orders a value's factors as they lie in memory. 0 promises that nothing varies along it.
    stride: int = 1


class Digit(NamedTuple):
    text: str
    extent: Size


# In both, the most significant comes first. A dimension of size 1 needs none.
Dim: TypeAlias = tuple[Factor, ...]
Index: TypeAlias = tuple[Digit, ...]


def size_of(dim: Dim) -> Size:
    return product(factor.extent for factor in dim)


def whole(size: Size, stride: int = 1) -> Dim:
    return () if size == 1 else (Factor(size, stride),)


def resized(dim: Dim, size: Size) -> Dim:
    """One factor in the place of `dim`."""
    return whole(size, max((factor.stride for factor in dim), default=0))


def is_uniform(dim: Dim) -> bool:
    return not any(factor.stride for factor in dim)


def position(text: str, extent: Size) -> Index:
    return (Digit(f"({text})", extent),)


def flat(index: Index) -> str:
    text = "0"
    for digit in index:
        text = digit.text if text == "0" else f"({text} * {spell(digit.extent)} + {digit.text})"
    return text


def _span(extent: Size) -> int:
    return extent if isinstance(extent, int) else 2


def dense(dims: Sequence[Dim], order: Sequence[int] | None = None) -> list[Dim]:
    """Laid out one after another in `order`, which starts with the outermost."""
    result = list(dims)
    stride = 1
    for d in reversed(range(len(dims)) if order is None else order):
        factors: Dim = ()
        for factor in reversed(dims[d]):
            factors = (Factor(factor.extent, stride), *factors)
            stride *= max(_span(factor.extent), 2)
        result[d] = factors
    return result


def _split(factor: Factor, high: Size, low: Size) -> tuple[Factor, Factor]:
    return Factor(high, factor.stride * _span(low)), Factor(low, factor.stride)


def refine(dim: Dim, other: Dim) -> Dim:
    """`dim`, also cut where `other` is, as far as their cuts agree."""
    ours, theirs = list(dim), [factor.extent for factor in other]
    done: Dim = ()
    while ours and theirs:
        factor, extent = ours.pop(), theirs.pop()
        if factor.extent == extent:
            pass
        elif (rest := quotient(factor.extent, extent)) is not None:
            high, factor = _split(factor, rest, extent)
            ours += [high] if rest != 1 else []
        elif (rest := quotient(extent, factor.extent)) is not None:
            theirs.append(rest)
        else:
            theirs = []
        done = (factor, *done)
    return (*ours, *done)


def regroup_factors(dims: Sequence[Dim], sizes: Sequence[Size]) -> list[Dim]:
    """The dimensions of a reshape to `sizes`."""
    factors = [factor for dim in dims for factor in dim if factor.extent != 1]
    result: list[Dim] = []
    for d in reversed(range(len(sizes))):
        need, group = sizes[d], list[Factor]()
        while need != 1:
            # Sizes may be equal only by PyTorch's guards, and then run out early or late.
            factor = factors.pop() if factors else Factor(need)
            if (rest := quotient(need, factor.extent)) is not None:
                group.insert(0, factor)
                need = rest
                continue
            rest = quotient(factor.extent, need)
            if rest is None and factors:
                above = factors.pop()
                factors.append(Factor(above.extent * factor.extent, factor.stride or above.stride))
                continue
            high, low = _split(factor, product(sizes[:d]) if rest is None else rest, need)
            factors += [high] if high.extent != 1 else []
            group.insert(0, low)
            need = 1
        result.insert(0, tuple(group))
    return result if not factors else dense([whole(size) for size in sizes])


def regroup_digits(index: Index, sizes: Sequence[Size]) -> list[Index]:
    """The same position, as an index for each of `sizes`."""
    digits = [digit for digit in index if digit.extent != 1]
    result: list[Index] = []
    for d in reversed(range(len(sizes))):
        need, above, group = sizes[d], product(sizes[:d]), list[Digit]()
        if above == 1 and need != 1:
            group, digits = digits, []
        while need != 1 and digits:
            digit = digits.pop()
            if (rest := quotient(need, digit.extent)) is not None:
                group.insert(0, digit)
                need = rest
                continue
            rest = quotient(digit.extent, need)
            if rest is None and digits:
                high = digits.pop()
                digits.append(Digit(flat((high, digit)), high.extent * digit.extent))
                continue
            digits.append(Digit(f"({digit.text} // {spell(need)})", rest or above))
            group.insert(0, Digit(f"({digit.text} % {spell(need)})", need))
            need = 1
        result.insert(0, tuple(group))
    return result
