"""A use of each operator, with PyTorch's answer from the same arrays in float64."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from attention_reference import attend_each, attend_ragged, from_pages, rotate

from einforge import ops


class Case(NamedTuple):
    ours: Callable
    theirs: Callable
    arrays: tuple
    tolerance: float


CASES = {}
SEEDED = torch.Generator().manual_seed(0)


def case(name, ours, theirs, *arrays, tolerance=2e-5):
    CASES[name] = Case(ours, theirs, arrays, tolerance)


def alike(name, theirs, *arrays, tolerance=2e-5, tag="", **options):
    """For an operator with PyTorch's parameters."""
    calls = (lambda *given, f=f: f(*given, **options) for f in (getattr(ops, name), theirs))
    case(name + tag, *calls, *arrays, tolerance=tolerance)


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=SEEDED).to(dtype)


def below(end, *shape, dtype=torch.int32):
    return torch.randint(end, shape, generator=SEEDED).to(dtype)


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def signed(*shape):
    return (below(256, *shape) - 128).to(torch.int8)


# Products.
alike("matmul", torch.matmul, normal(2, 1, 30, 20), normal(3, 20, 9))
alike("matmul", torch.matmul, normal(17, 40), normal(40), tag="-gemv")
alike(
    "matmul",
    torch.matmul,
    normal(40).double(),
    normal(2, 40, 7).double(),
    tag="-float64",
    tolerance=1e-13,
)
case(
    "matmul-epilogue",
    lambda a, b, c: ops.matmul(a, b, True, True, bias=c, activation="gelu_tanh"),
    lambda a, b, c: F.gelu(a.T @ b.T + c, approximate="tanh"),
    normal(12, 5),
    normal(7, 12),
    normal(7),
)
case(
    "matmul-int8",
    ops.matmul,
    lambda a, b: a.int() @ b.int(),
    signed(9, 70),
    signed(70, 19),
    tolerance=0,
)
case(
    "linear",
    lambda x, w, b, r: ops.linear(x, w, b, activation="silu", residual=r),
    lambda x, w, b, r: F.silu(F.linear(x, w, b)) + r,
    normal(2, 3, 24),
    normal(10, 24),
    normal(10),
    normal(2, 3, 10),
)
for half in (torch.float16, torch.bfloat16):
    alike(
        "linear",
        F.linear,
        normal(1, 48, dtype=half),
        normal(20, 48, dtype=half),
        tag=f"-{half}",
        tolerance=8e-3,
    )


def grouped(a, b, ends):
    sizes = ends.diff(prepend=ints(0)).tolist()
    rows = torch.cat([x @ w for x, w in zip(a[: ends[-1]].split(sizes), b, strict=True)])
    return F.pad(rows, (0, 0, 0, len(a) - len(rows)))


case(
    "grouped_mm",
    lambda a, b, ends: ops.grouped_mm(a, b, offs=ends),
    grouped,
    normal(50, 12),
    normal(4, 12, 9),
    ints(7, 7, 40, 47),
)
case(
    "m_grouped_gemm_nt_masked",
    lambda a, b, d, m: ops.m_grouped_gemm_nt_masked(a, b, d, m) or d,
    lambda a, b, d, m: torch.where(torch.arange(30)[:, None] < m[:, None, None], a @ b.mT, d),
    normal(3, 30, 20),
    normal(3, 9, 20),
    normal(3, 30, 9),
    ints(13, 0, 30),
)

# Elementwise, and norms.
alike("add", torch.add, normal(3, 1, 20), normal(5, 1))
case("sub", lambda x: ops.sub(2, x), lambda x: 2 - x, normal(7))
case("mul", lambda x: ops.mul(x, 3), lambda x: x * 3, signed(4, 9), tolerance=0)
alike("div", torch.div, below(50, 4, 9), below(9, 9) + 1)
case("cast", lambda x: ops.cast(x, "int32"), lambda x: x.int(), normal(3, 11) * 9, tolerance=0)
for name in ("relu", "gelu", "silu", "sigmoid", "tanh"):
    alike(name, getattr(F, name), normal(3, 5, 7))
case(
    "silu_and_mul", ops.silu_and_mul, lambda x: F.silu(x[..., :11]) * x[..., 11:], normal(2, 3, 22)
)
case("gelu_and_mul", ops.gelu_and_mul, lambda x: F.gelu(x[..., :16]) * x[..., 16:], normal(3, 32))
for angles, interleaved in ((16, False), (5, False), (12, True)):
    case(
        f"apply_rotary_emb-{angles}",
        lambda x, c, s, at, i=interleaved: ops.apply_rotary_emb(x, c, s, i, seqlen_offsets=at),
        lambda x, c, s, at, i=interleaved: rotate(x, c, s, at[:, None] + torch.arange(5), i),
        normal(2, 5, 3, 32),
        normal(20, angles),
        normal(20, angles),
        ints(15, 2),
    )
alike("softmax", torch.softmax, normal(2, 5, 37), dim=-1)
alike("log_softmax", torch.log_softmax, normal(2, 37, 5), dim=1)
case(
    "layer_norm",
    lambda x, w, b: ops.layer_norm(x, (4, 9), w, b),
    lambda x, w, b: F.layer_norm(x, (4, 9), w, b),
    normal(2, 3, 4, 9),
    normal(4, 9),
    normal(4, 9),
)
case(
    "rms_norm",
    lambda x, w: ops.rms_norm(x, 40, w, 1e-3),
    lambda x, w: F.rms_norm(x, (40,), w, 1e-3),
    normal(3, 40),
    normal(40),
)
case(
    "group_norm",
    lambda x, w, b: ops.group_norm(x, 3, w, b),
    lambda x, w, b: F.group_norm(x, 3, w, b),
    normal(2, 6, 5, 7),
    normal(6),
    normal(6),
)

# Windows.
for tag, x, w, (stride, padding, dilation, transposed, extra, groups) in [
    ("1d", (2, 4, 19), (6, 2, 3), ([2], [3], [2], False, [0], 2)),
    ("2d", (1, 3, 9, 12), (5, 3, 3, 2), ([1, 2], [1, 0], [1, 1], False, [0, 0], 1)),
    ("depthwise", (2, 4, 7, 9), (4, 1, 3, 3), ([1, 1], [1, 1], [1, 1], False, [0, 0], 4)),
    ("3d", (1, 2, 5, 6, 7), (3, 2, 2, 3, 2), ([1, 2, 1], [1, 1, 0], [2, 1, 1], False, [0] * 3, 1)),
    ("transposed", (2, 4, 5, 6), (4, 3, 4, 3), ([2, 3], [1, 2], [1, 2], True, [1, 0], 2)),
]:
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    settings |= {"transposed": transposed, "output_padding": extra}
    alike(
        "convolution",
        torch.convolution,
        normal(*x),
        normal(*w),
        normal(w[1] * groups if transposed else w[0]),
        tag=f"-{tag}",
        **settings,
    )
alike(
    "max_pool",
    F.max_pool2d,
    normal(2, 3, 10, 13),
    kernel_size=3,
    stride=2,
    padding=1,
    dilation=(1, 2),
    ceil_mode=True,
)
alike(
    "avg_pool",
    F.avg_pool2d,
    normal(2, 3, 10, 13),
    kernel_size=(3, 4),
    stride=2,
    padding=1,
    ceil_mode=True,
)
alike(
    "avg_pool",
    F.avg_pool1d,
    normal(2, 3, 13),
    tag="-1d",
    kernel_size=4,
    padding=2,
    count_include_pad=False,
)
alike("adaptive_avg_pool", F.adaptive_avg_pool2d, normal(2, 3, 10, 12), output_size=(4, 3))
alike("interpolate", F.interpolate, normal(2, 3, 5, 7), size=(10, 9))
alike(
    "interpolate",
    F.interpolate,
    normal(2, 3, 5, 7),
    tag="-linear",
    scale_factor=1.7,
    mode="bilinear",
)
alike(
    "interpolate",
    F.interpolate,
    normal(1, 2, 4, 5, 6),
    tag="-corners",
    size=(7, 3, 1),
    mode="trilinear",
    align_corners=True,
)

case(
    "conv2d",
    ops.conv2d,
    lambda x, w: F.conv2d(x.movedim(3, 1), w.movedim(3, 1), padding=1).movedim(1, 3),
    normal(2, 6, 7, 4),
    normal(5, 3, 3, 4),
)

# Moving and picking.
alike("transpose", torch.transpose, normal(3, 20, 17), dim0=1, dim1=2, tolerance=0)
alike("permute", torch.permute, normal(3, 4, 5), dims=(2, 0, 1), tolerance=0)
alike("flatten", torch.flatten, normal(2, 3, 4, 5), start_dim=1, end_dim=2, tolerance=0)
alike("unflatten", torch.unflatten, normal(2, 24, 3), dim=1, sizes=(2, -1, 3), tolerance=0)
alike("unsqueeze", torch.unsqueeze, normal(2, 3), dim=-1, tolerance=0)
alike("select", torch.select, normal(2, 6, 3), dim=1, index=-2, tolerance=0)
case(
    "slice",
    lambda x: ops.slice(x, 1, -9, 99, 2),
    lambda x: x[:, -9::2],
    normal(2, 12, 3),
    tolerance=0,
)
case(
    "concat",
    lambda *x: ops.concat(x, 1),
    lambda *x: torch.concat(x, 1),
    normal(2, 3, 9),
    normal(2, 1, 9),
    normal(2, 5, 9),
    tolerance=0,
)
alike("pad", F.pad, normal(2, 4, 9), pad=(2, -1, 0, 3), value=1.5, tolerance=0)
for mode in ("reflect", "replicate", "circular"):
    alike("pad", F.pad, normal(2, 4, 9), tag=f"-{mode}", pad=(2, 5, 3, 0), mode=mode, tolerance=0)
case(
    "gather",
    lambda x, i: ops.gather(x, 1, i),
    lambda x, i: x.gather(1, i),
    normal(4, 9, 6),
    below(9, 3, 12, 6, dtype=torch.int64),
    tolerance=0,
)
case(
    "scatter",
    lambda x, i, s: ops.scatter(x, 1, i, s),
    lambda x, i, s: x.scatter(1, i, s),
    normal(4, 9),
    normal(3, 9).argsort()[:, :5].clone(),
    normal(4, 6),
    tolerance=0,
)
case(
    "scatter-add",
    lambda x, i, s: ops.scatter(x, 0, i, s, reduce="add"),
    lambda x, i, s: x.scatter_add(0, i.long(), s),
    normal(4, 9),
    below(4, 7, 9),
    normal(7, 9),
)
case(
    "index_select",
    lambda x, i: ops.index_select(x, 1, i),
    lambda x, i: x.index_select(1, i),
    normal(2, 9, 5),
    below(9, 4),
    tolerance=0,
)
alike("embedding", F.embedding, below(9, 2, 3), normal(9, 20), tolerance=0)
BLOCKED = ops.Layout.blocked((6, 8), (2, 4))
case(
    "to_layout",
    lambda x: ops.to_layout(x, BLOCKED),
    lambda x: x.view(3, 2, 2, 4).transpose(1, 2).flatten(),
    normal(6, 8),
    tolerance=0,
)
case(
    "from_layout",
    lambda x: ops.from_layout(x, BLOCKED),
    lambda x: x.view(3, 2, 2, 4).transpose(1, 2).reshape(6, 8),
    normal(48),
    tolerance=0,
)

# Selection.
alike("cumsum", torch.cumsum, normal(3, 40), dim=1)
alike("argmax", torch.argmax, normal(3, 50, 2), dim=1, keepdim=True, tolerance=0)
alike("topk", torch.topk, normal(2, 1003), k=7, tolerance=0)
alike("topk", torch.topk, normal(30, 3), tag="-smallest", k=30, dim=0, largest=False, tolerance=0)


def drawn(logits, uniform, temperature, top_k, top_p):
    ranked, order = logits.sort(descending=True)
    odds = (ranked[:, : top_k or None] / temperature).softmax(-1)
    odds = odds * (odds.cumsum(-1) - odds < top_p)
    if not top_k:  # Then the draw runs over the whole row in its own order.
        odds, order = odds.gather(1, order.argsort()), order.sort().values
    passed = odds.cumsum(-1) <= (uniform * odds.sum(-1))[:, None]
    return order.gather(1, passed.sum(-1, keepdim=True))[:, 0].int()


for k in (0, 10):
    case(
        f"sample-{k}",
        lambda x, u, k=k: ops.sample(x, u, 0.7, k, 0.8),
        lambda x, u, k=k: drawn(x, u, 0.7, k, 0.8),
        normal(12, 200),
        normal(12).sigmoid(),
        tolerance=0,
    )
case(
    "moe_route",
    lambda x: ops.moe_route(x, 3, False),
    lambda x: (x.softmax(-1).topk(3)[0], x.topk(3)[1].int()),
    normal(9, 16),
)
case(
    "moe_route-sigmoid",
    lambda x: ops.moe_route(x, 2, scoring="sigmoid")[0],
    lambda x: F.normalize(x.sigmoid().topk(2)[0], 1),
    normal(9, 8),
)


def sorted_by_expert(experts):
    order = experts.flatten().argsort(stable=True)
    ends = experts.flatten().bincount(minlength=5).cumsum(0)
    return (order // 2).int(), ends.int(), order.argsort().view(-1, 2).int()


case("moe_sort", lambda x: ops.moe_sort(x, 5), sorted_by_expert, below(4, 11, 2), tolerance=0)

# Attention.
LSE = {"return_softmax_lse": True}
for tag, queries, keys, options in [
    ("causal", 70, 600, {"causal": True}),
    ("blind", 40, 25, {"window_size": (3, 2), "softcap": 2.0}),
    ("decode", 1, 150, {"softmax_scale": 0.4}),
    ("few", 3, 150, {"causal": True, "window_size": (70, 0)}),
]:
    case(
        f"flash_attn_func-{tag}",
        lambda *x, o=options: ops.flash_attn_func(*x, **o, **LSE),
        lambda *x, o=options: attend_each(*x, **o),
        normal(2, queries, 4, 16),
        normal(2, keys, 2, 16),
        normal(2, keys, 2, 24),
    )
case(
    "flash_attn_varlen_func",
    lambda *x: ops.flash_attn_varlen_func(*x[:5], 60, 90, causal=True, alibi_slopes=x[5], **LSE),
    lambda *x: attend_ragged(*x[:5], causal=True, slopes=x[5]),
    normal(70, 4, 16),
    normal(100, 2, 16),
    normal(100, 2, 16),
    ints(0, 3, 3, 10, 70),
    ints(0, 1, 5, 10, 100),
    normal(4).abs() / 9,
)

TABLE = torch.tensor([[5, 0, -1, -1], [2, 6, 1, 4]], dtype=torch.int32)


def appended(cache, new, seen):
    cache = cache.clone()
    for row, tokens, first in zip(TABLE, new, seen, strict=True):
        for at, token in enumerate(tokens, first):
            cache[row[at // 16], at % 16] = token
    return cache


def paged_step(q, k_cache, v_cache, k, v, cos, sin, seen, table):
    at = seen[:, None] + torch.arange(q.shape[1])
    caches = appended(k_cache, rotate(k, cos, sin, at, False), seen), appended(v_cache, v, seen)
    past = (from_pages(cache, table, seen + q.shape[1]) for cache in caches)
    return attend_each(rotate(q, cos, sin, at, False), *past, causal=True)[0], *caches


for count in (1, 12):
    case(
        f"flash_attn_with_kvcache-{count}",
        lambda *x: (
            ops.flash_attn_with_kvcache(
                *x[:8], block_table=x[8], causal=True, rotary_interleaved=False
            ),
            *x[1:3],
        ),
        paged_step,
        normal(2, count, 4, 16),
        normal(7, 16, 2, 16),
        normal(7, 16, 2, 16),
        normal(2, count, 2, 16),
        normal(2, count, 2, 16),
        normal(64, 8),
        normal(64, 8),
        ints(16, 50),
        TABLE,
    )
case(
    "flash_attn_with_kvcache-contiguous",
    lambda q, k, v, n, rows, pad: ops.flash_attn_with_kvcache(
        q, k, v, cache_seqlens=n, cache_batch_idx=rows, cache_leftpad=pad, **LSE
    ),
    lambda q, k, v, n, rows, pad: attend_each(
        q, *([x[r, a:b] for r, a, b in zip(rows, pad, n, strict=True)] for x in (k, v))
    ),
    normal(2, 1, 2, 16),
    normal(3, 100, 2, 16),
    normal(3, 100, 2, 16),
    ints(100, 9),
    ints(2, 0),
    ints(21, 0),
)
case(
    "flash_mla_with_kvcache",
    lambda q, cache, table, n: ops.flash_mla_with_kvcache(q, cache, table, n, 16),
    lambda q, cache, table, n: attend_each(
        q, from_pages(cache, table, n), from_pages(cache[..., :16], table, n)
    ),
    normal(2, 1, 8, 24),
    normal(7, 16, 1, 24),
    TABLE,
    ints(20, 64),
)
case(
    "append_kv_cache",
    lambda *x: ops.append_kv_cache(*x) or x[:2],
    lambda kc, vc, k, v, seen, _: (appended(kc, k, seen), appended(vc, v, seen)),
    normal(7, 16, 2, 8),
    normal(7, 16, 2, 8),
    normal(2, 5, 2, 8),
    normal(2, 5, 2, 8),
    ints(13, 59),
    TABLE,
    tolerance=0,
)

# Quantisation.


def spread(scale, block, shape):
    for dim, size in enumerate(block):
        scale = scale.repeat_interleave(size, dim).narrow(dim, 0, shape[dim])
    return scale


def quantized(x, block, largest, encode):
    scale = F.max_pool2d(x.float().abs()[None], block, ceil_mode=True)[0] / largest
    return encode(x.float() / spread(scale, block, x.shape)), scale.double()


def nibbles(x):
    codes = (x.round() + 8).to(torch.uint8)
    return codes[:, ::2] + codes[:, 1::2] * 16


def unpacked(x):
    return torch.stack([x % 16, x // 16], -1).flatten(1).double()


def fp8(x, dtype=torch.float8_e4m3fn):
    return x.to(dtype).view(torch.uint8)


def from_fp8(x, dtype=torch.float8_e4m3fn):
    return x.view(dtype).double()


case(
    "quantize",
    lambda x: ops.quantize(x, block=(1, -1)),
    lambda x: quantized(x, (1, 30), 127, lambda y: y.round().to(torch.int8)),
    normal(5, 30),
)
case(
    "quantize-int4",
    lambda x: ops.quantize(x, "int4", (1, 8)),
    lambda x: quantized(x, (1, 8), 7, nibbles),
    normal(5, 32),
)
case(
    "quantize-fp8",
    lambda x: ops.quantize(x, "float8_e4m3fn", (4, 8)),
    lambda x: quantized(x, (4, 8), 448, fp8),
    normal(10, 30),
)
case("dequantize", ops.dequantize, lambda x, scale: x * scale, signed(5, 30), normal())
case(
    "dequantize-int4",
    lambda x, scale: ops.dequantize(x, scale, "int4", (2, 8)),
    lambda x, scale: (unpacked(x) - 8) * spread(scale, (2, 8), (5, 32)),
    below(256, 5, 16, dtype=torch.uint8),
    normal(3, 4),
)
case(
    "w8a8_linear",
    ops.w8a8_linear,
    lambda x, w, ws, xs, bias: F.linear(x * xs, w * ws, bias),
    signed(5, 70),
    signed(9, 70),
    normal(9, 1),
    normal(5, 1),
    normal(9),
)
case(
    "w8a8_linear-floats",
    ops.w8a8_linear,
    lambda x, w, scale: F.linear(x, w * scale),
    normal(1, 70),
    signed(9, 70),
    normal(),
    tolerance=2e-2,
)
for rows in (1, 30):
    case(
        f"w4a16_linear-{rows}",
        ops.w4a16_linear,
        lambda x, w, *each: (
            x
            @ (
                (unpacked(w) - each[1].repeat_interleave(32, 1)) * each[0].repeat_interleave(32, 1)
            ).T
        ),
        normal(rows, 96),
        below(256, 21, 48, dtype=torch.uint8),
        normal(21, 3),
        normal(21, 3) + 8,
    )
case(
    "fp8_gemm_nt",
    lambda a, sa, b, sb: ops.fp8_gemm_nt((a, sa), (b, sb), out_dtype="float32"),
    lambda a, sa, b, sb: (
        (from_fp8(a) * spread(sa, (1, 128), a.shape))
        @ (from_fp8(b) * spread(sb, (128, 128), b.shape)).T
    ),
    fp8(normal(5, 200)),
    normal(5, 2),
    fp8(normal(130, 200)),
    normal(2, 2),
)
