"""The tensors of a function that `einforge.compile` is tracing."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, final

import tvm_ffi

from einforge._errors import Error
from einforge._native import NativeError

SizesOf = Callable[[tvm_ffi.Tensor], Sequence[str]]


def _operator(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Traced", *arguments: Any, **named: Any) -> Any:
        from einforge import ops

        ordered = (*arguments, self) if reflected else (self, *arguments)
        return getattr(ops, name)(*ordered, **named)

    return method


@final
class Traced:
    """It holds no data. Operators and kernels take it, and so do Python's arithmetic and slices."""

    __slots__ = ("sizes_of", "tensor")
    __array_ufunc__ = None  # So that NumPy leaves `array + traced` to us.

    def __init__(self, tensor: tvm_ffi.Tensor, sizes_of: SizesOf) -> None:
        self.tensor = tensor
        self.sizes_of = sizes_of

    @property
    def shape(self) -> tuple[int | str, ...]:
        """A size that varies is its name, so that its sample cannot be taken for its value."""
        try:
            names = self.sizes_of(self.tensor)
        except NativeError as error:
            raise error.public() from None
        return tuple(str(name) or size for name, size in zip(names, self.tensor.shape, strict=True))

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def dtype(self) -> str:
        return f"{self.tensor.dtype}"

    def __repr__(self) -> str:
        return f"<traced {self.dtype}[{', '.join(map(str, self.shape))}]>"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Error("a traced tensor has no values: only einforge's operators and kernels take it")

    __bool__ = __array__ = __iter__ = _refuse

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    flatten, unflatten = _operator("flatten"), _operator("unflatten")
    transpose, permute = _operator("transpose"), _operator("permute")

    def __neg__(self) -> Any:
        return self * -1

    def __getitem__(self, key: Any) -> Any:
        from einforge import ops

        items = key if isinstance(key, tuple) else (key,)
        named = sum(item is not None and item is not ... for item in items)
        result, dim = self, 0
        for item in items:
            if item is ...:
                dim += self.ndim - named
            elif item is None:
                result, dim = ops.unsqueeze(result, dim), dim + 1
            elif not isinstance(item, slice):
                result = ops.select(result, dim, item)
            else:
                if item != slice(None):
                    result = ops.slice(result, dim, item.start, item.stop, item.step)
                dim += 1
        return result


def first_traced(values: Iterable[Any]) -> Traced | None:
    for value in values:
        found = first_traced(value) if isinstance(value, list | tuple) else value
        if type(found) is Traced:
            return found
    return None
