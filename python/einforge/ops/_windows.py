"""Convolution, pooling and resizing, on `[batch, channels, 1 to 3 dimensions of space]`."""

from typing import Any

from einforge.ops._call import CALLEES, Ints


def convolution(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    transposed: bool = False,
    output_padding: Ints = 0,
    groups: int = 1,
    *,
    activation: str | None = None,
    out: Any = None,
) -> Any:
    """As `torch.convolution`, and then an activation as for `linear`."""
    return CALLEES["convolution"](
        input,
        weight,
        bias,
        stride,
        padding,
        dilation,
        transposed,
        output_padding,
        groups,
        activation,
        out=out,
    )


def max_pool(
    input: Any,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    out: Any = None,
) -> Any:
    """As PyTorch's `max_pool1d` to `max_pool3d`."""
    return CALLEES["max_pool"](input, kernel_size, stride, padding, dilation, ceil_mode, out=out)


def avg_pool(
    input: Any,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    out: Any = None,
) -> Any:
    """As PyTorch's `avg_pool1d` to `avg_pool3d`."""
    return CALLEES["avg_pool"](
        input, kernel_size, stride, padding, ceil_mode, count_include_pad, out=out
    )


def adaptive_avg_pool(input: Any, output_size: Ints, *, out: Any = None) -> Any:
    """As PyTorch's `adaptive_avg_pool1d` to `adaptive_avg_pool3d`."""
    return CALLEES["adaptive_avg_pool"](input, output_size, out=out)


def interpolate(
    input: Any,
    size: Ints | None = None,
    scale_factor: float | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    *,
    out: Any = None,
) -> Any:
    """As PyTorch's, in the modes `"nearest"`, `"linear"`, `"bilinear"` and `"trilinear"`."""
    return CALLEES["interpolate"](input, size, scale_factor, mode, align_corners, out=out)
