"""Each program of the suites, under its name, as a user of PyTorch would write it.

A function takes the inputs and then the constants, in their order there. Its keyword-only
arguments are the case's parameters of those names.
"""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def conv_relu(x: Tensor, w: Tensor, b: Tensor, *, k: int, stride: int) -> Tensor:
    return F.conv2d(x, w, b, stride, k // 2).relu()


def conv_nhwc(x: Tensor, w: Tensor, *, k: int, stride: int) -> Tensor:
    y = F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), None, stride, k // 2)
    return y.permute(0, 2, 3, 1).contiguous()


def blur(x: Tensor) -> Tensor:
    across = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3
    return (across[:-2] + across[1:-1] + across[2:]) / 3


def laplacian(x: Tensor) -> Tensor:
    planes = x[:-2, 1:-1, 1:-1] + x[2:, 1:-1, 1:-1]
    rows = x[1:-1, :-2, 1:-1] + x[1:-1, 2:, 1:-1]
    columns = x[1:-1, 1:-1, :-2] + x[1:-1, 1:-1, 2:]
    return planes + rows + columns - 6 * x[1:-1, 1:-1, 1:-1]


def bottleneck(x: Tensor, *weights: Tensor) -> Tensor:
    w1, b1, w2, b2, w3, b3 = weights
    narrow = F.conv2d(F.conv2d(x, w1, b1).relu(), w2, b2, padding=1).relu()
    return (F.conv2d(narrow, w3, b3) + x).relu()


def transformer_layer(x: Tensor, *weights: Tensor, tokens: int, d: int, heads: int) -> Tensor:
    g1, b1, wqkv, bqkv, wo, bo, g2, b2, wu, bu, wd, bd = weights
    qkv = F.linear(F.layer_norm(x, (d,), g1, b1), wqkv.view(-1, d), bqkv.view(-1))
    q, k, v = qkv.view(1, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(tokens, -1)
    x = x + F.linear(attended, wo.view(d, -1), bo)
    return x + F.linear(F.gelu(F.linear(F.layer_norm(x, (d,), g2, b2), wu, bu)), wd, bd)


def gravity(x: Tensor, m: Tensor) -> Tensor:
    towards = x[None] - x[:, None]
    pull = (towards.square().sum(2) + 0.01).rsqrt() ** 3 * m
    return (towards * pull[..., None]).sum(1)


def sobel(x: Tensor) -> Tensor:
    s, d = x[:-2] + 2 * x[1:-1] + x[2:], x[2:] - x[:-2]
    u, v = s[:, 2:] - s[:, :-2], d[:, :-2] + 2 * d[:, 1:-1] + d[:, 2:]
    return (u * u + v * v).sqrt()


def box_overlap(a: Tensor, b: Tensor) -> Tensor:
    (ax, ay, aw, ah), (bx, by, bw, bh) = a.T[..., None], b.T
    w = (torch.minimum(ax + aw, bx + bw) - torch.maximum(ax, bx)).relu()
    h = (torch.minimum(ay + ah, by + bh) - torch.maximum(ay, by)).relu()
    return w * h / (aw * ah + bw * bh - w * h)


def grey(x: Tensor) -> Tensor:
    red, green, blue = x.int().unbind(2)
    return ((red * 77 + green * 150 + blue * 29) >> 8).byte()


def cost_volume(a: Tensor, b: Tensor, *, shifts: int, cols: int) -> Tensor:
    return torch.stack([(a * b[..., s : s + cols]).sum(0) for s in range(shifts)])


def group_norm_nhwc(x: Tensor) -> Tensor:
    variance, mean = torch.var_mean(x, (1, 3), correction=0, keepdim=True)
    return (x - mean) * (variance + 1e-5).rsqrt()


TORCH: dict[str, Callable[..., Tensor]] = {
    "gemm": lambda a, b: torch.mm(a, b),
    "gemm_transposed": lambda a, b: a.T @ b,
    "gemm_int8": lambda x, w: torch._int_mm(x, w),
    "linear": lambda x, w: F.linear(x, w),
    "linear_gelu": lambda x, w, b: F.gelu(F.linear(x, w, b)),
    "gated_mlp": lambda x, wg, wu, wd: F.linear(F.silu(F.linear(x, wg)) * F.linear(x, wu), wd),
    "batched_scores": lambda q, k: q @ k.mT,
    "contraction": lambda s, t: torch.einsum("aebf,dfce->abcd", s, t).contiguous(),
    "min_plus": lambda a, b: (a[:, :, None] + b[None]).amin(1),
    "nearest": lambda x, c: torch.cdist(x, c).square().amin(1),
    "conv_relu": conv_relu,
    "conv_nhwc": conv_nhwc,
    "conv_3d": lambda x, w: F.conv3d(x, w, padding=1),
    "depthwise": lambda x, w, *, c, k: F.conv2d(x, w, None, 1, k // 2, 1, c),
    "max_pool": lambda x: F.max_pool2d(x, 3, 2),
    "blur": blur,
    "laplacian": laplacian,
    "softmax": lambda x: x.softmax(-1),
    "column_softmax": lambda x: x.softmax(0),
    "layer_norm": lambda x, g, b, *, cols: F.layer_norm(x, (cols,), g, b),
    "add_rms_norm": lambda x, r, g, *, cols: F.rms_norm(x + r, (cols,), g, 1e-6),
    "batch_norm": lambda x: F.batch_norm(x, None, None, training=True),
    "column_sum": lambda x: x.sum(0),
    "middle_sum": lambda x: x.sum(1),
    "squared_error": lambda a, b: F.mse_loss(a, b, reduction="sum"),
    "argmax": lambda x: x.argmax(1),
    "cumsum": lambda x: x.cumsum(1),
    "swiglu": lambda g, u: F.silu(g) * u,
    "transpose": lambda x: x.T.contiguous(),
    "reverse_axes": lambda x: x.permute(2, 1, 0).contiguous(),
    "channels_first": lambda x: x.permute(2, 0, 1).contiguous() * 0.5,
    "upsample": lambda x: F.interpolate(x, scale_factor=2),
    "embedding_bag": lambda ids, table: F.embedding_bag(ids, table, mode="sum"),
    "attention": lambda q, k, v: F.scaled_dot_product_attention(q, k, v),
    "causal_attention": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    "bottleneck": bottleneck,
    "transformer_layer": transformer_layer,
    "fir": lambda x, w: F.conv1d(x[:, None], w[None, None])[:, 0],
    "gravity": gravity,
    "tone_curve": lambda x, curve: curve[x.int()],
    "small_products": lambda a, b: a @ b,
    "covariance": lambda x: (c := x - x.mean(0)).T @ c,
    "bilinear_form": lambda a, b, w: torch.einsum("bi,oij,bj->bo", a, w, b),
    "kronecker": lambda a, b: torch.kron(a, b),
    "pixel_shuffle": lambda x, *, r: F.pixel_shuffle(x, r),
    "grey": grey,
    "sobel": sobel,
    "integral_image": lambda x: x.cumsum(1).cumsum(0),
    "cost_volume": cost_volume,
    "box_overlap": box_overlap,
    "sparse_rows": lambda v, ids, x: (v * x[ids]).sum(1),
    "cross_entropy": lambda x, ids: F.cross_entropy(x, ids, reduction="sum"),
    "group_norm_nhwc": group_norm_nhwc,
    "complex_product": lambda a, b: torch.view_as_real(
        torch.view_as_complex(a) * torch.view_as_complex(b)
    ),
    "polynomial": lambda x, c, *, terms: (x[:, None] * torch.arange(terms)).cos() @ c,
    "transposed_gemv": lambda a, x: a @ x @ a,
    "tensor_times_factors": lambda x, b, c: (x @ c * b).sum(1),
}

# Where NumPy calls OpenBLAS, which is twice as fast as PyTorch's MKL on some AMD chips.
NUMPY: dict[str, Callable[..., np.ndarray]] = {
    "gemm": np.matmul,
    "gemm_transposed": lambda a, b: a.T @ b,
    "linear": lambda x, w: x @ w.T,
    "contraction": lambda s, t: np.ascontiguousarray(
        np.einsum("aebf,dfce->abcd", s, t, optimize=True)
    ),
}
