"""Tensors put together from parts: concatenation, padding and the writes to slices."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from einforge.torch._lowering.indexing import Dim, Index, dense, flat, position, whole
from einforge.torch._lowering.rules import Call, rule
from einforge.torch._lowering.sizes import Size, plain, spell
from einforge.torch._lowering.values import Value, choose, filled, literal
from einforge.torch._lowering.views import from_end, replaced, reshape, slice_end


def order_of(x: Value) -> list[int]:
    """Its dimensions as they lie in memory, outermost first; row-major if that is not known."""
    strides = {d: dim[0].stride for d, dim in enumerate(x.dims) if dim}
    if not all(strides.values()):
        return list(range(x.rank))
    ranked = iter(sorted(strides, key=lambda d: -strides[d]))
    return [next(ranked) if d in strides else d for d in range(x.rank)]


def _like(x: Value, shape: Sequence[Size]) -> list[Dim]:
    dims = [
        dim if own == size else whole(size)
        for dim, own, size in zip(x.dims, x.shape, shape, strict=True)
    ]
    return dense(dims, order_of(x))


def _shifted(index: Index, start: Size, extent: Size) -> Index:
    return position(flat(index) if start == 0 else f"{flat(index)} - {spell(start)}", extent)


@rule("cat")
def _concatenate(call: Call, tensors: Sequence[Value | None], d: int = 0) -> Value:
    parts = [x.to(call.dtype) for x in tensors if x is not None]
    if len(parts) == 1:
        return parts[0]
    d %= parts[0].rank
    starts = [plain(start) for start in accumulate((x.shape[d] for x in parts), initial=0)]
    statement = call.statement(_like(parts[0], call.shape))
    indices = statement.indices

    def pick(first: int, end: int) -> str:
        if end - first == 1:
            x = parts[first]
            return x.at(replaced(indices, d, _shifted(indices[d], starts[first], x.shape[d])))
        middle = (first + end) // 2
        condition = f"{flat(indices[d])} < {spell(starts[middle])}"
        return choose([condition], pick(first, middle), pick(middle, end))

    return statement.assign(pick(0, len(parts)), call.dtype)


@rule("constant_pad_nd")
def _pad(call: Call, x: Value, widths: Sequence[Size], number: Any = 0) -> Value:
    if all(width == 0 for width in widths):
        return x
    statement = call.statement(_like(x, call.shape))
    indices, inside = list(statement.indices), []
    for k in range(len(widths) // 2):
        d, before, after = x.rank - 1 - k, widths[2 * k], widths[2 * k + 1]
        if before != 0 or after != 0:
            indices[d] = _shifted(indices[d], before, x.shape[d])
            inside.append(f"0 <= {flat(indices[d])} < {spell(x.shape[d])}")
    return statement.assign(choose(inside, x.at(indices), literal(number, x.dtype)), x.dtype)


def _overlay(call: Call, base: Value, part: Value, d: int, start: Size, step: Size) -> Value:
    statement = call.statement(_like(base, call.shape))
    indices, size = statement.indices, part.shape[d]
    offset = flat(_shifted(indices[d], start, size))
    inside = [f"0 <= {offset} < {spell(plain(size * step))}"]
    if step != 1:
        inside.append(f"{offset} % {spell(step)} == 0")
        offset = f"{offset} // {spell(step)}"
    written = part.read(replaced(indices, d, position(offset, size)), call.dtype)
    return statement.assign(choose(inside, written, base.at(indices)), call.dtype)


@rule("slice_scatter")
def _write_slice(
    call: Call,
    x: Value,
    part: Value,
    d: int = 0,
    start: Size = None,
    end: Size = None,
    step: Size = 1,
) -> Value:
    d %= x.rank
    return _overlay(call, x, part, d, slice_end(call, start, x.shape[d], 0), step)


@rule("select_scatter")
def _write_row(call: Call, x: Value, row: Value, d: int, place: Size) -> Value:
    d %= x.rank
    part = reshape(row, replaced(x.shape, d, 1))
    return _overlay(call, x, part, d, from_end(call, place, x.shape[d]), 1)


@rule("slice_backward")
def _spread_slice(call: Call, part: Value, shape: Sequence[Size], *where: Any) -> Value:
    return _write_slice(call, filled(shape, 0, call.dtype), part, *where)


@rule("select_backward")
def _spread_row(call: Call, row: Value, shape: Sequence[Size], d: int, place: Size) -> Value:
    return _write_row(call, filled(shape, 0, call.dtype), row, d, place)
