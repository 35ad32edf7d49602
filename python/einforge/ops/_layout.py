"""An algebra of shapes and strides."""

import ast
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, final

from einforge import _native
from einforge._errors import Error
from einforge._options import to_text
from einforge.ops._call import CALLEES

Nest: TypeAlias = "int | Sequence[Nest]"


def to_integers(values: Iterable[Any], title: str) -> list[int]:
    try:
        numbers = [*map(operator.index, values)]
    except TypeError:
        raise Error(f"{title}: expected integers, got {values!r:.80}") from None
    if any(abs(number) >= 2**63 for number in numbers):
        raise Error(f"{title}: expected integers of at most 64 bits")
    return numbers


def _spell(nest: Any) -> str:
    if isinstance(nest, tuple | list):
        return f"({','.join(map(_spell, nest))})"
    return str(to_integers([nest], "layout")[0])


@final
class Layout:
    """A function from coordinates to an offset, as in CuTe.

    Each dimension is a size with a stride, or a nest of those, among which its coordinate is shared
    out with the first moving fastest.
    """

    __module__ = "einforge.ops"

    def __init__(self, shape: Nest, stride: Nest) -> None:
        self._text = f"{_spell(shape)}:{_spell(stride)}"
        self._text = str(self._method("text"))

    @staticmethod
    def parse(text: str) -> "Layout":
        """From what `str` gives, such as `"((4,2),8):((1,32),4)"`."""
        layout = object.__new__(Layout)
        layout._text = str(_native.call("layout_method", to_text(text, "layout"), "text"))
        return layout

    @staticmethod
    def blocked(shape: Sequence[int], block: Sequence[int]) -> "Layout":
        """Row-major blocks in row-major order. The shape is rounded up to whole blocks."""
        sizes = to_integers(shape, "shape"), to_integers(block, "block")
        return Layout.parse(str(_native.call("blocked_layout", *sizes)))

    def _method(self, name: str, *arguments: Any) -> Any:
        return _native.call("layout_method", self._text, name, *arguments)

    def _nest(self, position: int) -> Any:
        return ast.literal_eval(self._text.split("^")[0].split(":")[position].replace(")", ",)"))

    @property
    def shape(self) -> Any:
        """Nested."""
        return self._nest(0)

    @property
    def stride(self) -> Any:
        return self._nest(1)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of each dimension: the shape of a tensor in this layout."""
        return tuple(self._method("sizes"))

    @property
    def cosize(self) -> int:
        """How many elements its storage needs."""
        return int(self._method("cosize"))

    def __call__(self, *coordinates: int) -> int:
        """The offset, from a coordinate for each dimension or one for all."""
        return int(self._method("offset", to_integers(coordinates, "coordinates")))

    def coalesce(self) -> "Layout":
        """The same function of one coordinate, with the fewest modes."""
        return Layout.parse(str(self._method("coalesce")))

    def compose(self, inner: "Layout") -> "Layout":
        """This, applied to the offsets of `inner`."""
        return Layout.parse(str(self._method("compose", str(inner))))

    def tile(self, *sizes: int) -> "Layout":
        """Twice the dimensions: those within a tile of these sizes, then those that pick it."""
        return Layout.parse(str(self._method("tile", to_integers(sizes, "sizes"))))

    def swizzle(self, bits: int, base: int, shift: int) -> "Layout":
        """XOR the `bits` bits of each offset from bit `base` with those `shift` places higher."""
        numbers = to_integers((bits, base, shift), "swizzle")
        return Layout.parse(str(self._method("swizzle", numbers)))

    def subscript(self, *axes: str) -> str:
        """The offset in the einsum language, by which a program reads such storage in place."""
        return str(self._method("subscript", *(to_text(axis, "axes") for axis in axes)))

    def picture(self) -> str:
        """A table of the offsets, for one dimension or two."""
        return str(self._method("picture"))

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Layout.parse({self._text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


def from_layout(storage: Any, layout: Layout, *, out: Any = None) -> Any:
    """The tensor that the flat `storage` holds. In a traced function its readers read in place."""
    return CALLEES["from_layout"](storage, str(layout), out=out)


def to_layout(input: Any, layout: Layout, *, out: Any = None) -> Any:
    """Flat storage with `input` in that layout, and zeros in the gaps."""
    return CALLEES["to_layout"](input, str(layout), out=out)
