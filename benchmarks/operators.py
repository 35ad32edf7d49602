"""Times the operator library beside PyTorch, family by family, and prints Markdown tables.

docs/performance.md gives the method.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from functools import partial

import gguf
import numpy as np
import race
import torch
import torch.nn.functional as F
from race import Call
from torch import randn

from einforge import ops

# A name, einforge's call, and each way that PyTorch has of doing the same.
Row = tuple[str, Call, *tuple[Call, ...]]


def both(name: str, ours: Callable, theirs: Callable, *arguments: object) -> Row:
    return name, partial(ours, *arguments), partial(theirs, *arguments)


def linalg() -> Iterator[Row]:
    yield both("matmul 512³", ops.matmul, torch.matmul, randn(512, 512), randn(512, 512))
    pair = randn(384, 384).double(), randn(384, 384).double()
    yield both("matmul 384³, float64", ops.matmul, torch.matmul, *pair)
    yield both(
        "batched, 32 x 128 x 64 x 128",
        ops.matmul,
        torch.matmul,
        randn(32, 128, 64),
        randn(32, 64, 128),
    )
    for rows, dtype in [
        (1, torch.float32),
        (8, torch.float32),
        (1, torch.bfloat16),
        (64, torch.float16),
    ]:
        x, w = randn(rows, 2048).to(dtype), randn(2048, 2048).to(dtype)
        yield both(f"linear, {rows} x 2048², {str(dtype)[6:]}", ops.linear, F.linear, x, w)
    layer = randn(128, 768), randn(3072, 768), randn(3072)
    yield both(
        "linear with GELU, 128 x 768 x 3072",
        partial(ops.linear, activation="gelu"),
        lambda *x: F.gelu(F.linear(*x)),
        *layer,
    )
    for rows in (16, 1024):
        a, b = randn(rows, 512), randn(8, 512, 512).mT
        ends = torch.randint(8, (rows,)).bincount(minlength=8).cumsum(0).int()
        yield both(
            f"grouped, {rows} rows, 8 x 512²",
            partial(ops.grouped_mm, offs=ends),
            partial(F.grouped_mm, offs=ends),
            a,
            b,
        )
    yield both("transpose 2000²", ops.transpose, lambda x: x.T.contiguous(), randn(2000, 2000))


def sampled(logits: torch.Tensor, uniform: torch.Tensor, top_k: int, top_p: float) -> torch.Tensor:
    ranked, order = logits.topk(top_k) if top_k else logits.sort(descending=True)
    odds = ranked.softmax(-1)
    running = (odds * (odds.cumsum(-1) - odds < top_p)).cumsum(-1)
    return order.gather(1, torch.searchsorted(running, uniform[:, None] * running[:, -1:]))[:, 0]


def nn() -> Iterator[Row]:
    image, x, gain = randn(1, 64, 56, 56), randn(512, 1024), randn(1024)
    for name, data, weight, stride, transposed, groups in [
        ("convolution 3 x 3", image, randn(64, 64, 3, 3), 1, False, 1),
        ("depthwise 3 x 3", image, randn(64, 1, 3, 3), 1, False, 64),
        ("transposed 4 x 4", image, randn(64, 32, 4, 4), 2, True, 1),
        ("convolution, 1-d", randn(1, 80, 3000), randn(128, 80, 3), 1, False, 1),
        ("convolution, 3-d", randn(1, 16, 16, 32, 32), randn(32, 16, 3, 3, 3), 1, False, 1),
    ]:
        ones = [1] * (data.ndim - 2)
        settings = [stride] * len(ones), ones, ones, transposed, [0] * len(ones), groups
        yield both(name, ops.convolution, torch.convolution, data, weight, None, *settings)
    yield both("max_pool", ops.max_pool, F.max_pool2d, image, 3, 2, 1)
    yield both("interpolate", ops.interpolate, F.interpolate, image, None, 2.0, "bilinear")
    yield both("softmax", ops.softmax, torch.softmax, x, -1)
    yield both("layer_norm", ops.layer_norm, F.layer_norm, x, (1024,), gain, gain)
    yield both("rms_norm", ops.rms_norm, F.rms_norm, x, (1024,), gain)
    yield both("group_norm", ops.group_norm, F.group_norm, image, 8, gain[:64], gain[:64])
    yield both("gelu", ops.gelu, F.gelu, x)
    yield both("add", ops.add, torch.add, x, gain)
    yield both("silu_and_mul", ops.silu_and_mul, lambda x: F.silu(x[:, :512]) * x[:, 512:], x)

    def rotated(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
        (a, b), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    yield both(
        "RoPE",
        ops.apply_rotary_emb,
        rotated,
        x.view(1, 512, 16, 64),
        randn(512, 32),
        randn(512, 32),
    )
    yield both("gather", ops.gather, torch.gather, x, 1, torch.randint(1024, (512, 256)))
    yield both("scatter", ops.scatter, torch.scatter, x, 1, x.argsort()[:, :256].clone(), x)
    yield both("concat", ops.concat, torch.concat, [x, x + 1], 1)
    yield both("pad", ops.pad, F.pad, image, (1, 1, 1, 1))
    yield both("cumsum", ops.cumsum, torch.cumsum, x, 1)
    logits, uniform = randn(4, 49152) * 3, torch.rand(4)
    yield both("argmax", ops.argmax, torch.argmax, logits, 1)
    yield both("topk, 40 of 49152", ops.topk, torch.topk, logits, 40)
    draw = partial(sampled, logits, uniform)
    yield (
        "top-k and top-p sampling",
        partial(ops.sample, logits, uniform, 1.0, 40, 0.9),
        partial(draw, 40, 0.9),
    )
    yield (
        "top-p sampling (unchecked)",
        partial(ops.sample, logits, uniform, 1.0, 0, 0.9),
        partial(draw, 0, 0.9),
    )
    yield both(
        "expert routing, 8 of 64",
        ops.moe_route,
        lambda x, k: x.topk(k)[0].softmax(-1),
        randn(512, 64),
        8,
    )


def sdpa(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool = False) -> torch.Tensor:
    heads_first = (x.transpose(-3, -2) for x in (q, k, v))
    return F.scaled_dot_product_attention(
        *heads_first, is_causal=causal, enable_gqa=True
    ).transpose(-3, -2)


def attention() -> Iterator[Row]:
    q, k, v = randn(1, 2048, 8, 64), randn(1, 2048, 2, 64), randn(1, 2048, 2, 64)
    yield both("unmasked, 2048 tokens", ops.flash_attn_func, sdpa, q, k, v)
    yield both(
        "causal, 2048 tokens",
        partial(ops.flash_attn_func, causal=True),
        partial(sdpa, causal=True),
        q,
        k,
        v,
    )
    lengths = [700, 30, 250, 64, 900, 104]
    ends = torch.tensor([0, *lengths]).cumsum(0).int()
    yield (
        "ragged, causal",
        partial(ops.flash_attn_varlen_func, q[0], k[0], v[0], ends, ends, 900, 900, causal=True),
        lambda: torch.cat(
            [sdpa(*x, True) for x in zip(*(x.split(lengths, 1) for x in (q, k, v)), strict=True)], 1
        )[0],
    )
    long = randn(1, 1, 8, 128), randn(1, 8192, 2, 128), randn(1, 8192, 2, 128)
    yield both("decode, 8192 keys", ops.flash_attn_with_kvcache, sdpa, *long)
    one, pages, table = (
        randn(8, 1, 8, 64),
        randn(2, 512, 16, 2, 64),
        torch.randperm(512).view(8, 64),
    )
    yield (
        "paged decode, 8 x 1024 keys",
        partial(ops.flash_attn_with_kvcache, one, *pages, cache_seqlens=1024, block_table=table),
        lambda: sdpa(one, *(x[table].flatten(1, 2) for x in pages)),
    )
    wide, latent, rows = (
        randn(2, 1, 16, 576) / 8,
        randn(32, 64, 1, 576),
        torch.randperm(32).view(2, 16),
    )

    def absorbed() -> torch.Tensor:
        keys = latent[rows].view(2, 1, 1024, 576)
        return (wide @ keys.mT / 24).softmax(-1) @ keys[..., :512]

    yield (
        "latent decode, 2 x 1024 keys",
        partial(ops.flash_mla_with_kvcache, wide, latent, rows, 1024, 512),
        absorbed,
    )


def cache() -> Iterator[Row]:
    for batch, tokens in [(16, 1), (1, 256)]:
        pages, new = randn(2, 512, 16, 4, 64), randn(2, batch, tokens, 4, 64)
        table, seen = torch.randperm(512).view(batch, -1), torch.randint(200, (batch,))

        def stored(pages=pages, new=new, table=table, seen=seen, tokens=tokens) -> None:
            at = seen[:, None] + torch.arange(tokens)
            page, slot = table.gather(1, at // 16), at % 16
            pages[0, page, slot], pages[1, page, slot] = new

        yield (
            f"append {batch} x {tokens} tokens",
            partial(ops.append_kv_cache, *pages, *new, seen, table),
            stored,
        )


def quantization() -> Iterator[Row]:
    """Products race PyTorch's float32 product of the dequantised weights, and its quantised one."""
    w = randn(2048, 2048)

    def by_rows(x: torch.Tensor, largest: int = 127, dtype: torch.dtype = torch.int8) -> tuple:
        scale = x.abs().amax(-1, keepdim=True) / largest
        return ((x / scale) if dtype.is_floating_point else (x / scale).round()).to(dtype), scale

    yield both("quantize to int8", partial(ops.quantize, block=(1, -1)), by_rows, w)
    fp8 = torch.float8_e4m3fn
    yield (
        "quantize to fp8",
        partial(ops.quantize, w, fp8, (1, -1)),
        lambda: by_rows(w, 448, fp8)[0].view(torch.uint8),
    )
    whole, scale = by_rows(w)
    yield both("dequantize", partial(ops.dequantize, block=(1, -1)), torch.mul, whole, scale)
    nibbles, steps = ops.quantize(w, "int4", (1, 128))
    tiles = ops.quantize(w, fp8, (128, 128))
    for rows in (1, 128):
        x = randn(rows, 2048)
        yield (
            f"W8A8, {rows} x 2048²",
            partial(ops.w8a8_linear, x, whole, scale),
            partial(F.linear, x, whole * scale),
            lambda x=x: torch._weight_int8pack_mm(x.bfloat16(), whole, scale[:, 0].bfloat16()),
        )
        yield (
            f"W4A16, {rows} x 2048²",
            partial(ops.w4a16_linear, x, nibbles, steps),
            partial(F.linear, x, ops.dequantize(nibbles, steps, "int4", (1, 128))),
        )
        small = ops.quantize(x, fp8, (1, 128))
        plain = ops.dequantize(*small, fp8, (1, 128)), ops.dequantize(*tiles, fp8, (128, 128))
        yield (
            f"fp8, {rows} x 2048²",
            partial(ops.fp8_gemm_nt, small, tiles),
            partial(F.linear, *plain),
        )
        for kind in (gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.Q4_0):
            blocks = gguf.quants.quantize(w.numpy(), kind)
            rounded = torch.from_numpy(gguf.quants.dequantize(blocks, kind))
            yield (
                f"{kind.name}, {rows} x 2048²",
                partial(ops.QuantizedLinear(blocks, kind.name), x),
                partial(F.linear, x, rounded),
            )


FAMILIES = {family.__name__: family for family in (linalg, nn, attention, cache, quantization)}


def seconds_of(*calls: Call) -> list[float]:
    times = race.race([(str(i), call) for i, call in enumerate(calls)])
    return [min(times[str(i)]) for i in range(len(calls))]


def check(name: str, ours: Call, theirs: Call) -> None:
    """Loosely, since the tests do it closely. Two right draws from a whole row may differ."""
    got, want = (x[0] if isinstance(x, tuple) else x for x in (ours(), theirs()))
    if want is None or "unchecked" in name:
        return
    if not (got.double() - want.double()).norm() <= 2e-2 * want.double().norm():
        raise SystemExit(f"{name}: wrong result")


def print_bandwidths() -> None:
    """Each GEMV's weights are far larger than the caches, as is the array that is summed."""
    stream = torch.ones(1 << 27)
    peers = (
        partial(torch.sum, stream),
        partial(torch.mv, stream.view(8192, -1), torch.ones(1 << 14)),
    )
    print("\n| GEMV | GB/s | Memory, GB/s | Share |\n|---|--:|--:|--:|")
    for name in ("Q8_0", "Q4_0", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"):
        values, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
        blocks = np.full((1 << 17, 4096 // values * size), 40, "uint8")
        ours, *theirs = seconds_of(partial(ops.QuantizedLinear(blocks, name), randn(4096)), *peers)
        rate, most = blocks.nbytes / ours / 1e9, stream.nbytes / min(theirs) / 1e9
        print(f"| {name} | {rate:.1f} | {most:.1f} | {rate / most:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "names", nargs="*", default=[*FAMILIES, "bandwidth"], help=", ".join(FAMILIES)
    )
    names = parser.parse_args().names
    if unknown := set(names) - {*FAMILIES, "bandwidth"}:
        parser.error(f"there is no family {min(unknown)!r}")
    torch.manual_seed(0)
    race.keep_freed_memory()
    print("| Operator | einforge, µs | PyTorch, µs | Ratio |\n|---|--:|--:|--:|")
    for family in filter(names.__contains__, FAMILIES):
        ratios = []
        for name, *calls in FAMILIES[family]():
            check(name, *calls[:2])
            ours, *theirs = seconds_of(*calls)
            ratios.append(min(theirs) / ours)
            print(
                f"| {name} | {ours * 1e6:.0f} | {min(theirs) * 1e6:.0f} | {ratios[-1]:.2f} |",
                flush=True,
            )
        print(f"| **{family}** | | | **{statistics.geometric_mean(ratios):.2f}** |")
    if "bandwidth" in names:
        print_bandwidths()


if __name__ == "__main__":
    main()
