"""Convolutions in any number of dimensions, their transposes, and their gradients."""

from collections.abc import Sequence
from typing import Any

from einforge.torch._lowering.indexing import Dim, Index, dense, regroup_digits, size_of, whole
from einforge.torch._lowering.pointwise import compute
from einforge.torch._lowering.reductions import fold
from einforge.torch._lowering.rules import Call, rule
from einforge.torch._lowering.sizes import Size, Unsupported, quotient
from einforge.torch._lowering.values import Value, choose, working_type
from einforge.torch._lowering.views import narrow, reshape
from einforge.torch._lowering.windows import Window, slide, windows_of

# With fewer channels than this, vectors are better filled along a row.
_MANY_CHANNELS = 8


def _image_dims(batch: Dim, channels: Dim, places: Sequence[Dim]) -> list[Dim]:
    dims = [batch, channels, *places]
    count = size_of(channels)
    is_narrow = isinstance(count, int) and count < _MANY_CHANNELS
    return dense(dims, None if is_narrow else [0, *range(2, len(dims)), 1])


def _per_group(channels: Size, groups: int) -> Size:
    size = quotient(channels, groups)
    if size is None:
        raise Unsupported("its groups have a symbolic size")
    return size


def _gather(call: Call, x: Value, w: Value, windows: Sequence[Window], groups: int) -> Value:
    """Each output sums one window."""
    filters, wide = _per_group(w.shape[0], groups), working_type(x.dtype)
    channels = (*whole(groups), *whole(filters))
    statement = call.statement(_image_dims(x.dims[0], channels, [whole(v.count) for v in windows]))
    batch, output, *outputs = statement.indices
    group, _ = regroup_digits(output, [groups, filters])
    taps = [statement.over(whole(window.taps)) for window in windows]
    channel = statement.over(whole(w.shape[1]))
    places, inside = slide(windows, outputs, taps)
    data = choose(inside, x.read([batch, group + channel, *places], wide), "0")
    return statement.assign(f"{data} * {w.read([output, channel, *taps], wide)}", wide, "+=!")


def _spread(call: Call, x: Value, w: Value, windows: Sequence[Window], groups: int) -> Value:
    """The transpose: each output sums the windows that hold it."""
    filters, wide = _per_group(w.shape[0], groups), working_type(x.dtype)
    places = [window.places_by_phase(call.program.sizes) for window in windows]
    channels = (*whole(groups), *whole(w.shape[1]))
    statement = call.statement(_image_dims(x.dims[0], channels, places))
    batch, output, *outputs = statement.indices
    group, channel = regroup_digits(output, [groups, w.shape[1]])
    covers = [window.cover(statement, at) for window, at in zip(windows, outputs, strict=True)]
    source: Index = group + statement.over(whole(filters))
    data = x.read([batch, source, *(cover.window for cover in covers)], wide)
    weight = w.read([source, channel, *(cover.tap for cover in covers)], wide)
    data = choose([each for cover in covers for each in cover.exists], data, "0")
    weight = choose([each for cover in covers for each in cover.tap_exists], weight, "0")
    result = statement.assign(f"{data} * {weight}", wide, "+=!")
    for d, window in enumerate(windows):
        result = narrow(result, d + 2, 0, window.length)
    return result


def _correlate(
    call: Call, x: Value, y: Value, windows: Sequence[Window], groups: int, shape: Sequence[Size]
) -> Value:
    """The gradient of the weights of y = _gather(x, w), where `y` is that of the result."""
    filters, wide = _per_group(shape[0], groups), working_type(x.dtype)
    dims = [(*whole(groups), *whole(filters)), *map(whole, shape[1:])]
    statement = call.statement(dense(dims, [0, *range(2, len(dims)), 1]))
    output, channel, *taps = statement.indices
    group, _ = regroup_digits(output, [groups, filters])
    batch = statement.over(y.dims[0])
    outputs = [statement.over(whole(window.count)) for window in windows]
    places, inside = slide(windows, outputs, taps)
    data = choose(inside, x.read([batch, group + channel, *places], wide), "0")
    return statement.assign(f"{y.read([batch, output, *outputs], wide)} * {data}", wide, "+=!")


@rule("convolution", prepared=(1,))
def _convolution(
    call: Call,
    x: Value,
    w: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    long, short = (call.shape, x.shape) if transposed else (x.shape, call.shape)
    windows = windows_of(long[2:], short[2:], w.shape[2:], stride, padding, dilation)
    total = (_spread if transposed else _gather)(call, x, w, windows, groups)
    if bias is None:
        return call.program.convert(total, call.dtype)
    bias = reshape(bias, [*bias.shape, *[1] * len(windows)]).to(total.dtype)
    return compute(call.program, "{0} + {1}", [total, bias], call.shape, call.dtype)


@rule("convolution_backward")
def _gradients(
    call: Call,
    y: Value,
    x: Value,
    w: Value,
    bias_shape: Any,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> list[Value]:
    long, short = (y, x) if transposed else (x, y)
    windows = windows_of(long.shape[2:], short.shape[2:], w.shape[2:], stride, padding, dilation)
    of_bias = fold(call.program, y.to(working_type(y.dtype)), [0, *range(2, y.rank)], "+=!")
    gradients = [
        (_gather if transposed else _spread)(call, y, w, windows, groups),
        _correlate(call, long, short, windows, groups, w.shape),
        reshape(of_bias, [y.shape[1]]),
    ]
    return [gradient.to(y.dtype) for gradient in gradients]
