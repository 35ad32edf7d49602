"""Arithmetic, activations, RoPE, softmax and the normalisations."""

from typing import Any

from einforge.ops._call import CALLEES, Ints, dtype_name


def add(input: Any, other: Any, *, out: Any = None) -> Any:
    """`input + other`, broadcast. Either may be a number."""
    return CALLEES["add"](input, other, out=out)


def sub(input: Any, other: Any, *, out: Any = None) -> Any:
    """`input - other`, broadcast. Either may be a number."""
    return CALLEES["sub"](input, other, out=out)


def mul(input: Any, other: Any, *, out: Any = None) -> Any:
    """`input * other`, broadcast. Either may be a number."""
    return CALLEES["mul"](input, other, out=out)


def div(input: Any, other: Any, *, out: Any = None) -> Any:
    """`input / other`, broadcast. Either may be a number."""
    return CALLEES["div"](input, other, out=out)


def cast(input: Any, dtype: Any, *, out: Any = None) -> Any:
    """Convert. A float that becomes an integer truncates and saturates."""
    return CALLEES["cast"](input, dtype_name(dtype), out=out)


def relu(input: Any, *, out: Any = None) -> Any:
    """`max(input, 0)`."""
    return CALLEES["relu"](input, out=out)


def gelu(input: Any, approximate: str = "none", *, out: Any = None) -> Any:
    """GELU; with `approximate="tanh"`, its usual approximation."""
    return CALLEES["gelu"](input, approximate, out=out)


def silu(input: Any, *, out: Any = None) -> Any:
    """`input * sigmoid(input)`."""
    return CALLEES["silu"](input, out=out)


def sigmoid(input: Any, *, out: Any = None) -> Any:
    """`1 / (1 + exp(-input))`."""
    return CALLEES["sigmoid"](input, out=out)


def tanh(input: Any, *, out: Any = None) -> Any:
    """The hyperbolic tangent."""
    return CALLEES["tanh"](input, out=out)


def silu_and_mul(input: Any, *, out: Any = None) -> Any:
    """SiLU of the first half of the last dimension, times the second half."""
    return CALLEES["silu_and_mul"](input, out=out)


def gelu_and_mul(input: Any, approximate: str = "none", *, out: Any = None) -> Any:
    """GELU of the first half of the last dimension, times the second half."""
    return CALLEES["gelu_and_mul"](input, approximate, out=out)


def apply_rotary_emb(
    x: Any,
    cos: Any,
    sin: Any,
    interleaved: bool = False,
    *,
    seqlen_offsets: Any = 0,
    out: Any = None,
) -> Any:
    """RoPE of `x[batch, tokens, heads, features]`, with tables `[positions, angles]`.

    Token `t` is at `seqlen_offsets + t`, with one offset or one for each sequence. Feature `i`
    pairs with `i + angles`, or if `interleaved` with its neighbour. Those past `2 * angles` stay.
    """
    return CALLEES["apply_rotary_emb"](x, cos, sin, interleaved, seqlen_offsets, out=out)


def softmax(input: Any, dim: int = -1, *, out: Any = None) -> Any:
    """As `torch.softmax`."""
    return CALLEES["softmax"](input, dim, out=out)


def log_softmax(input: Any, dim: int = -1, *, out: Any = None) -> Any:
    """As `torch.log_softmax`."""
    return CALLEES["log_softmax"](input, dim, out=out)


def layer_norm(
    input: Any,
    normalized_shape: Ints,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    out: Any = None,
) -> Any:
    """As `torch.nn.functional.layer_norm`."""
    return CALLEES["layer_norm"](input, normalized_shape, weight, bias, eps, out=out)


def rms_norm(
    input: Any,
    normalized_shape: Ints,
    weight: Any = None,
    eps: float | None = None,
    *,
    out: Any = None,
) -> Any:
    """As `torch.nn.functional.rms_norm`."""
    return CALLEES["rms_norm"](input, normalized_shape, weight, eps, out=out)


def group_norm(
    input: Any,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    out: Any = None,
) -> Any:
    """As `torch.nn.functional.group_norm`."""
    return CALLEES["group_norm"](input, num_groups, weight, bias, eps, out=out)
