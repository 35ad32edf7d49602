"""Other shapes and other kinds of program, which keep the planner from fitting one suite."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
import workloads as w
from torch import Tensor, randn
from workloads import Workload


def gemm_as(dtype: torch.dtype, n: int) -> Workload:
    work = w.gemm(n, n, n)
    work.inputs = {name: x.to(dtype) for name, x in work.inputs.items()}
    return work


def gemm_transposed(m: int, n: int, k: int) -> Workload:
    inputs = {"a": randn(k, m), "b": randn(k, n)}
    return Workload(
        "y[M, N] +=! a[K, M] * b[K, N]", inputs, lambda a, b: a.T @ b, numpy=lambda a, b: a.T @ b
    )


def gated_mlp(m: int, d: int, hidden: int) -> Workload:
    return Workload(
        "g[M, H] +=! x[M, K] * wg[H, K]; u[M, H] +=! x[M, K] * wu[H, K];"
        "h[M, H] = g[M, H] / (1.0 + exp(-g[M, H])) * u[M, H]; y[M, N] +=! h[M, H] * wd[N, H]",
        {
            "x": randn(m, d),
            "wg": randn(hidden, d) / d**0.5,
            "wu": randn(hidden, d) / d**0.5,
            "wd": randn(d, hidden),
        },
        lambda x, wg, wu, wd: F.linear(F.silu(F.linear(x, wg)) * F.linear(x, wu), wd),
        ("wg", "wu", "wd"),
    )


def causal_attention(heads: int, s: int, d: int) -> Workload:
    past = "where J in range(0, I + 1)"
    return Workload(
        f"s[B, H, I, J] +=! q[B, H, I, D] * k[B, H, J, D]; m[B, H, I] >=! s[B, H, I, J] {past};"
        f"e[B, H, I, J] = exp((s[B, H, I, J] - m[B, H, I]) * {d**-0.5});"
        f"z[B, H, I] +=! e[B, H, I, J] {past};"
        f"o[B, H, I, D] +=! e[B, H, I, J] * v[B, H, J, D] {past};"
        "y[B, H, I, D] = o[B, H, I, D] / z[B, H, I]",
        {name: randn(1, heads, s, d) for name in "qkv"},
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    )


def decode_attention(heads: int, past: int, d: int) -> Workload:
    work = w.attention(heads, past, d)
    work.inputs["q"] = randn(1, heads, 1, d)
    return work


def nearest(points: int, centres: int, d: int) -> Workload:
    return Workload(
        "s[P, C] +=! (x[P, D] - c[C, D]) * (x[P, D] - c[C, D]); y[P] <=! s[P, C]",
        {"x": randn(points, d), "c": randn(centres, d)},
        lambda x, c: torch.cdist(x, c).square().amin(1),
    )


def column_softmax(rows: int, cols: int) -> Workload:
    return Workload(
        "m[C] >=! x[R, C]; e[R, C] = exp(x[R, C] - m[C]); s[C] +=! e[R, C];"
        "y[R, C] = e[R, C] / s[C]",
        {"x": randn(rows, cols)},
        lambda x: x.softmax(0),
    )


def batch_norm(n: int, c: int, size: int) -> Workload:
    count = n * size * size
    return Workload(
        f"s[C] +=! x[N, C, H, W]; d[N, C, H, W] = x[N, C, H, W] - s[C] / {count}.0;"
        "v[C] +=! d[N, C, H, W] * d[N, C, H, W];"
        f"y[N, C, H, W] = d[N, C, H, W] * rsqrt(v[C] / {count}.0 + 1e-5)",
        {"x": randn(n, c, size, size)},
        lambda x: F.batch_norm(x, None, None, training=True),
    )


def upsample(c: int, size: int) -> Workload:
    return Workload(
        f"y[N, C, H, W] = x[N, C, H // 2, W // 2] where H in {2 * size}, W in {2 * size}",
        {"x": randn(1, c, size, size)},
        lambda x: F.interpolate(x, scale_factor=2),
    )


def unary(program: str, shape: tuple[int, ...], peer: Callable[[Tensor], Tensor]) -> Workload:
    return Workload(program, {"x": randn(shape)}, peer)


VARIETY: dict[str, Callable[[], Workload]] = {
    "gemm_16": lambda: w.gemm(16, 16, 16),
    "gemm_tall": lambda: w.gemm(20000, 24, 96),
    "gemm_deep": lambda: w.gemm(32, 48, 50000),
    "gemm_flat": lambda: w.gemm(4, 3000, 1000),
    "gemm_1000": lambda: w.gemm(1000, 1000, 1000),
    "gemm_float64": lambda: gemm_as(torch.float64, 384),
    "gemm_transposed": lambda: gemm_transposed(512, 512, 1024),
    "gemv_int8": lambda: w.gemm_int8(17, 2048, 2048),
    "linear_batch32": lambda: w.linear(32, 4096, 1024),
    "gated_mlp": lambda: gated_mlp(96, 576, 1536),
    "conv_small_image": lambda: w.conv_relu(1, 512, 512, 7, 3, 1),
    "conv_batch": lambda: w.conv_relu(8, 32, 48, 30, 5, 1),
    "conv_expand": lambda: w.conv_relu(1, 64, 256, 56, 1, 1),
    "conv_to_rgb": lambda: w.conv_relu(1, 32, 3, 128, 3, 1),
    "depthwise_5x5": lambda: w.depthwise(480, 14, 5),
    "long_attention": lambda: w.attention(2, 2048, 64),
    "causal_attention": lambda: causal_attention(8, 1024, 64),
    "decode_attention": lambda: decode_attention(8, 4096, 128),
    "nearest": lambda: nearest(4096, 256, 32),
    "short_softmax": lambda: w.softmax(20000, 10),
    "long_softmax": lambda: w.softmax(3, 200000),
    "column_softmax": lambda: column_softmax(512, 2048),
    "small_layer_norm": lambda: w.layer_norm(8192, 96),
    "batch_norm": lambda: batch_norm(16, 64, 28),
    "narrow_column_sum": lambda: w.column_sum(300000, 7),
    "odd_transpose": lambda: w.transpose(999, 1001),
    "upsample": lambda: upsample(64, 56),
    "channels_first": lambda: unary(
        "y[C, H, W] = x[H, W, C] * 0.5",
        (720, 1280, 3),
        lambda x: x.permute(2, 0, 1).contiguous() * 0.5,
    ),
    "argmax": lambda: unary("y[R] argmax=! x[R, C]", (64, 32000), lambda x: x.argmax(1)),
    "cumsum": lambda: unary("y[R, C] = cumsum(x[R, C], C)", (512, 2000), lambda x: x.cumsum(1)),
}
