"""Quantising, and products with quantised weights."""

from typing import Any, final

from einforge import _native
from einforge._arrays import to_tensor
from einforge._errors import Error
from einforge._options import to_text
from einforge.ops._call import CALLEES, Callee, Ints, dtype_name
from einforge.ops._layout import Layout


def quantize(input: Any, dtype: Any = "int8", block: Ints = (), *, out: Any = None) -> Any:
    """Give `(values, scale)`, with the largest magnitude of each block at the largest code.

    Args:
        dtype: `"int8"`; `"float8_e4m3fn"` or `"float8_e5m2"`, whose bytes come as uint8; or
            `"int4"`, which adds 8 and puts two in a uint8, the first in the low bits.
        block: Its sizes along the last dimensions, where -1 is all. `()` is one scale for the
            tensor, `(1, -1)` one for each row, and `(128, 128)` one for each such tile.
    """
    return CALLEES["quantize"](input, dtype_name(dtype), block, out=out)


def dequantize(
    input: Any,
    scale: Any,
    dtype: Any = "int8",
    block: Ints = (),
    out_dtype: Any = None,
    *,
    out: Any = None,
) -> Any:
    """Undo `quantize` with the same `dtype` and `block`; by default into float32."""
    return CALLEES["dequantize"](
        input, scale, dtype_name(dtype), block, dtype_name(out_dtype), out=out
    )


def w8a8_linear(
    input: Any,
    weight: Any,
    weight_scale: Any,
    input_scale: Any = None,
    bias: Any = None,
    *,
    activation: str | None = None,
    out_dtype: Any = None,
    out: Any = None,
) -> Any:
    """`linear` with an int8 `weight`, in integers. A scale is for the tensor, or `[rows, 1]`.

    Without `input_scale`, `input` is floats, and each of its rows is quantised.
    """
    return CALLEES["w8a8_linear"](
        input, weight, weight_scale, input_scale, bias, activation, dtype_name(out_dtype), out=out
    )


def w4a16_linear(
    input: Any,
    weight: Any,
    weight_scale: Any,
    zero: Any = None,
    bias: Any = None,
    *,
    activation: str | None = None,
    out: Any = None,
) -> Any:
    """`linear` with the weights `(code - zero) * weight_scale`.

    `quantize(w, "int4", (1, n))` gives them. `weight_scale` and `zero` are `[outputs, groups]`, and
    `zero` is 8 by default.
    """
    return CALLEES["w4a16_linear"](input, weight, weight_scale, zero, bias, activation, out=out)


def fp8_gemm_nt(
    a: tuple[Any, Any],
    b: tuple[Any, Any],
    d: Any = None,
    *,
    out_dtype: Any = None,
    dtype: Any = None,
) -> Any:
    """DeepGEMM's `a @ b.T`, each a pair of fp8 values and scales, summed in float32.

    A scale is for 128 columns of one row, or in `b` of 128 rows. The result goes to `d` if that is
    given, and is otherwise bfloat16 or `out_dtype`. `dtype` is the format of uint8 values.
    """
    wanted = dtype_name(out_dtype if d is None else d.dtype)
    pairs = *_pair(a, "a"), *_pair(b, "b")
    return CALLEES["fp8_gemm_nt"](*pairs, wanted, dtype_name(dtype), out=d)


def m_grouped_gemm_nt_masked(
    a: Any, b: Any, d: Any, masked_m: Any, expected_m: int = 0, *, dtype: Any = None
) -> None:
    """DeepGEMM's `d[g, :m] = a[g, :m] @ b[g].T` for `m = masked_m[g]`. Other rows of `d` stay.

    `a` and `b` are arrays, or pairs as for `fp8_gemm_nt`. The hint `expected_m` is not needed.
    """
    scales = None, None
    if isinstance(a, tuple) or isinstance(b, tuple):
        (a, b), scales = zip(_pair(a, "a"), _pair(b, "b"), strict=True)
    CALLEES["m_grouped_gemm_nt_masked"](a, b, d, masked_m, *scales, dtype_name(dtype))


def _pair(given: Any, name: str) -> tuple[Any, Any]:
    if not isinstance(given, tuple) or len(given) != 2:
        raise Error(f"'{name}': expected a pair of values and scales, got {type(given).__name__}")
    return given


@final
class QuantizedLinear:
    """A linear layer on GGUF's quantised weights, which stay that small.

    Args:
        blocks: `uint8[outputs, bytes in a row]`, as a GGUF file has it. It is repacked once, on its
            own device, and is not needed afterwards.
        format: `"Q8_0"`, `"Q4_0"`, `"Q4_1"`, `"Q5_0"`, `"Q5_1"`, `"Q4_K"`, `"Q5_K"` or `"Q6_K"`.
        bias: `[outputs]`.

    Attributes:
        layout: Of the packed words, by row, block of 32 weights, and word.
    """

    __module__ = "einforge.ops"

    def __init__(self, blocks: Any, format: str, bias: Any = None) -> None:
        call, embedding, inputs, outputs, layout = _native.call(
            "quantized_linear",
            to_tensor(blocks, "blocks"),
            to_text(getattr(format, "name", format), "format"),
            None if bias is None else to_tensor(bias, "bias"),
        )
        self._call = Callee("QuantizedLinear", call, ["input", "activation", "residual"])
        self._embedding = Callee("QuantizedLinear", embedding, ["ids"])
        self.in_features: int = inputs
        self.out_features: int = outputs
        self.layout = Layout.parse(str(layout))

    def __call__(
        self, input: Any, *, activation: str | None = None, residual: Any = None, out: Any = None
    ) -> Any:
        """As `linear`. `input` is first rounded to 8 bits, with a scale for each 32 values."""
        return self._call(input, activation, residual, out=out)

    def embedding(self, ids: Any, *, out: Any = None) -> Any:
        """The rows `ids` of the weights, in float32."""
        return self._embedding(ids, out=out)
