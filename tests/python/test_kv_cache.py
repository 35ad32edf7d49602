"""The KV caches, and what the operators on them refuse."""

import random

import numpy as np
import pytest
import torch
from attention_reference import attend
from real_gpu import CUDA

import einforge
from einforge import ops


def step(cache, sequences, past, tokens, tolerance=1e-5):
    """Appends random tokens to the cache and to `past`, and checks attention on them."""
    q, k, v = (torch.randn(len(sequences), tokens, heads, 16) for heads in (4, 2, 2))
    where = cache.reserve(sequences, tokens)
    got = ops.flash_attn_with_kvcache(q.numpy(), k=k, v=v, causal=True, **cache.layer(1), **where)
    got = got.cpu() if isinstance(got, torch.Tensor) else got
    for i, sequence in enumerate(sequences):
        past[sequence] = torch.cat([past[sequence], torch.stack([k[i], v[i]])], 1)
        want = attend(q[i], *past[sequence], causal=True)[0].numpy()
        assert np.linalg.norm(np.asarray(got)[i] - want) <= tolerance * np.linalg.norm(want)


def start(cache, past):
    past[sequence := cache.add()] = torch.empty(2, 0, 2, 16)
    return sequence


def test_random_use_with_shared_prefixes_and_stale_slots():
    torch.manual_seed(0)
    dice, cache, past, refused = random.Random(0), ops.PagedKVCache(2, 2, 16, 24, 4), {}, 0
    for storage in cache.layer(1).values():
        storage[:] = np.nan
    for _ in range(300):
        chosen = dice.choice([*past]) if past else start(cache, past)
        action, kept = dice.random(), dice.randint(0, cache.length(chosen))
        if action < 0.2:
            past[cache.fork(chosen, kept)] = past[chosen][:, :kept]
        elif action < 0.35:
            cache.release(chosen)
            del past[chosen]
        elif action < 0.4:
            cache.truncate(chosen, kept)
            past[chosen] = past[chosen][:, :kept]
        else:
            try:
                step(
                    cache, dice.sample([*past], min(len(past), 3)), past, dice.choice([1, 1, 3, 11])
                )
            except einforge.Error as error:
                refused += "the KV cache is full" in str(error) or pytest.fail(str(error))
        assert all(cache.length(each) == tokens.shape[1] for each, tokens in past.items())
    for each in past:
        cache.release(each)
    assert refused > 0 and cache.free_pages == 24


def test_a_fork_copies_one_page_when_it_writes():
    cache = ops.PagedKVCache(1, 1, 4, 4, 8)
    first = cache.add()
    cache.reserve([first], 20)
    second = cache.fork(first)
    assert cache.free_pages == 1
    table = cache.reserve([first, second])["block_table"]
    assert cache.free_pages == 0 and (table[0] == table[1]).tolist() == [True, True, False]


@pytest.mark.parametrize("device", ["cpu", "opencl", CUDA])
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [("float16", 2e-3), ("int8", 2e-2), ("float8_e4m3fn", 8e-2), ("float8_e5m2", 0.15)],
)
def test_narrow_storage(device, dtype, tolerance):
    torch.manual_seed(0)
    cache, past = ops.PagedKVCache(2, 2, 16, 8, dtype=dtype, backend=device), {}
    step(cache, [first := start(cache, past)], past, 19, tolerance)
    past[second := cache.fork(first)] = past[first]
    step(cache, [first, second], past, 1, tolerance)


def test_a_contiguous_cache_fills_up_and_keeps_what_it_holds():
    cache, past = ops.ContiguousKVCache(2, 2, 16, batch=2, capacity=40), {}
    sequences = [start(cache, past), start(cache, past)]
    step(cache, sequences, past, 39)
    for batch, tokens in [(sequences, 2), ([cache.add()], 1)]:
        with pytest.raises(einforge.Error, match="the KV cache is full"):
            cache.reserve(batch, tokens)
    step(cache, sequences, past, 1)


@pytest.mark.parametrize("device", ["cpu", "opencl", CUDA])
@pytest.mark.parametrize(
    ("lengths", "table", "message"),
    [
        ([3, -1], [[0, 1], [2, 3]], "'cache_seqlens' must be 0 or more"),
        ([3, 8], [[0, 1], [2, 3]], "leave room in the cache"),
        ([3, 2**32], [[0, 1], [2, 3]], "leave room in the cache"),
        ([3, 4], [[0, 1], [2, 4]], "'block_table' names a page that the cache lacks"),
        ([3, 5], [[0, 1], [-1, 3]], "'block_table' names a page that the cache lacks"),
        ([3], [[0, 1], [2, 3]], "'cache_seqlens' has 1 for batch"),
    ],
)
def test_nothing_is_written_before_a_refusal(device, lengths, table, message):
    caches = [np.zeros((4, 4, 2, 8), "float32") for _ in "kv"]
    if device != "cpu":
        caches = [einforge.to_device(each, device) for each in caches]
    new = np.ones((2, 1, 2, 8), "float32")

    def call():
        where = {"cache_seqlens": np.array(lengths), "block_table": np.array(table)}
        ops.flash_attn_with_kvcache(new, *caches, new, new, **where)
        einforge.synchronize(device)

    with pytest.raises(einforge.Error, match=message):
        call()
    assert not any(np.asarray(each).any() for each in caches)


def test_a_read_only_cache_is_read_and_never_written():
    q, cache = np.ones((1, 1, 2, 8), "float32"), np.ones((1, 4, 2, 8), "float32")
    cache.flags.writeable = False
    assert np.allclose(ops.flash_attn_with_kvcache(q, cache, cache), 1)
    with pytest.raises(einforge.Error, match="'k_cache': expected a writable array"):
        ops.flash_attn_with_kvcache(q, cache, cache, q * 2, q * 2, cache_seqlens=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cache: cache.reserve([0, 0]), "listed twice"),
        (lambda cache: cache.reserve([7]), "there is no sequence 7"),
        (lambda cache: cache.reserve([0], -1), "0 or more tokens"),
        (lambda cache: cache.fork(0, 1), "has 0 tokens"),
        (lambda cache: cache.layer(2), "a layer from 0 to 1"),
        (lambda cache: cache.release("0"), "expected integers"),
        (lambda _: ops.PagedKVCache(1, 1, 8, 4, 0), "for page_size, got 0"),
        (lambda _: ops.PagedKVCache(1, 1, 8, 4, dtype="int4"), "expected a float dtype"),
    ],
)
def test_refusals(call, message):
    cache = ops.PagedKVCache(2, 1, 8, 4)
    cache.add()
    with pytest.raises(einforge.Error, match=message):
        call(cache)
