"""Matrix products and convolutions."""

from numbers import Integral
from typing import Any

import numpy as np

from einforge import _native
from einforge._arrays import to_callers_type, to_tensor
from einforge._errors import Error
from einforge._options import to_text
from einforge.ops._call import CALLEES, dtype_name

_matmul = _native.function("matmul")
_conv2d = _native.function("conv2d")


def matmul(
    lhs: Any,
    rhs: Any,
    transa: bool = False,
    transb: bool = False,
    library: str | None = None,
    *,
    bias: Any = None,
    activation: str | None = None,
    out_dtype: Any = None,
    out: Any = None,
) -> Any:
    """Multiply matrices of one dtype, with vectors and batches as in `torch.matmul`.

    Integers narrower than 32 bits give int32. The epilogue is as for `linear`.

    Args:
        lhs: `[..., M, K]`, or with `transa` `[..., K, M]`.
        rhs: `[..., K, N]`, or with `transb` `[..., N, K]`.
        library: `"cblas"`, `"onednn"` or `"cublas"`, for two matrices and no epilogue.
    """
    if library is None:
        epilogue = bias, activation, dtype_name(out_dtype)
        return CALLEES["matmul"](lhs, rhs, transa, transb, *epilogue, out=out)
    if any(each is not None for each in (bias, activation, out_dtype, out)):
        raise Error("matmul: a library takes no bias, activation, out_dtype or out")
    flat = [to_tensor(lhs, "lhs"), to_tensor(rhs, "rhs")]
    options = [_flag(transa, "transa"), _flag(transb, "transb"), _library(library)]
    return to_callers_type(_native.invoke(_matmul, [*flat, *options]), (lhs, rhs))


def linear(
    input: Any,
    weight: Any,
    bias: Any = None,
    *,
    activation: str | None = None,
    residual: Any = None,
    out_dtype: Any = None,
    out: Any = None,
) -> Any:
    """`activation(input @ weight.T + bias) + residual`, in one kernel.

    Args:
        activation: `"relu"`, `"gelu"`, `"gelu_tanh"`, `"silu"`, `"sigmoid"` or `"tanh"`.
    """
    return CALLEES["linear"](
        input, weight, bias, activation, residual, dtype_name(out_dtype), out=out
    )


def grouped_mm(
    mat_a: Any,
    mat_b: Any,
    *,
    offs: Any,
    out_dtype: Any = None,
    transb: bool = False,
    out: Any = None,
) -> Any:
    """Multiply the rows of `mat_a` from `offs[g - 1]` to `offs[g]` by `mat_b[g]`, for each `g`.

    Rows past the last group give zeros.
    """
    return CALLEES["grouped_mm"](mat_a, mat_b, offs, dtype_name(out_dtype), transb, out=out)


def conv2d(
    data: Any,
    weight: Any,
    pad: str = "SAME",
    stride: int = 1,
    library: str | None = None,
    *,
    out: Any = None,
) -> Any:
    """Convolve NHWC `data` with OHWI `weight`, giving NHWC.

    Args:
        data: `[batch, height, width, channels]`.
        weight: `[output channels, window height, window width, channels]`.
        pad: `"SAME"` gives `ceil(height / stride)` rows, and puts an odd cell of padding at the
            end. `"VALID"` has no padding. The case of the letters does not matter.
        stride: Along the height and the width.
        library: `"onednn"`.
    """
    if not isinstance(stride, Integral) or abs(stride) >= 2**63:
        raise Error(f"stride: expected a positive integer, got {stride!r:.80}")
    if library is None:
        return CALLEES["conv2d"](data, weight, pad, int(stride), out=out)
    if out is not None:
        raise Error("conv2d: a library takes no out")
    flat = [to_tensor(data, "data"), to_tensor(weight, "weight")]
    options = [to_text(pad, "pad"), int(stride), _library(library)]
    return to_callers_type(_native.invoke(_conv2d, [*flat, *options]), (data, weight))


def _flag(value: Any, title: str) -> bool:
    if not isinstance(value, Integral | np.bool_):
        raise Error(f"{title}: expected True or False, got {value!r:.80}")
    return bool(value)


def _library(name: Any) -> str:
    return "" if name is None else to_text(name, "library")
