"""Attention, with FlashAttention's parameters. docs/operators.md says what they mean."""

from typing import Any

from einforge.ops._call import CALLEES, Ints, dtype_name


def flash_attn_func(
    q: Any,
    k: Any,
    v: Any,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Ints = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Any = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    return_softmax_lse: bool = False,
    out: Any = None,
) -> Any:
    """Attention on `[batch, tokens, heads, features]`. Masks are aligned to the last key.

    With `return_softmax_lse` it also gives the log-sum-exp, as `[batch, heads, queries]`.
    """
    result = CALLEES["flash_attn_func"](
        q,
        k,
        v,
        dropout_p,
        softmax_scale,
        causal,
        window_size,
        softcap,
        alibi_slopes,
        return_softmax_lse or return_attn_probs,
        out=out,
    )
    return (*result, None) if return_attn_probs else result


def flash_attn_varlen_func(
    q: Any,
    k: Any,
    v: Any,
    cu_seqlens_q: Any,
    cu_seqlens_k: Any,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Ints = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Any = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    return_softmax_lse: bool = False,
    out: Any = None,
) -> Any:
    """Attention on sequences that lie end to end in `[tokens, heads, features]`.

    With `return_softmax_lse` it also gives the log-sum-exp, as `[heads, queries]`.
    """
    result = CALLEES["flash_attn_varlen_func"](
        q,
        k,
        v,
        cu_seqlens_q,
        cu_seqlens_k,
        max_seqlen_q,
        max_seqlen_k,
        dropout_p,
        softmax_scale,
        causal,
        window_size,
        softcap,
        alibi_slopes,
        return_softmax_lse or return_attn_probs,
        out=out,
    )
    return (*result, None) if return_attn_probs else result


def flash_attn_with_kvcache(
    q: Any,
    k_cache: Any,
    v_cache: Any,
    k: Any = None,
    v: Any = None,
    rotary_cos: Any = None,
    rotary_sin: Any = None,
    cache_seqlens: Any = None,
    cache_batch_idx: Any = None,
    cache_leftpad: Any = None,
    block_table: Any = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Ints = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Any = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
    *,
    k_scale: Any = None,
    v_scale: Any = None,
    cache_dtype: Any = None,
    out: Any = None,
) -> Any:
    """Append `k` and `v` to the caches, after `cache_seqlens` tokens, and attend to all of them.

    A cache is `[batch, capacity, heads, features]` or, with a `block_table`,
    `[pages, page size, heads, features]`. For one of bytes, see `append_kv_cache`.
    """
    return CALLEES["flash_attn_with_kvcache"](
        q,
        k_cache,
        v_cache,
        k,
        v,
        rotary_cos,
        rotary_sin,
        cache_seqlens,
        cache_batch_idx,
        cache_leftpad,
        block_table,
        softmax_scale,
        causal,
        window_size,
        softcap,
        rotary_interleaved,
        alibi_slopes,
        num_splits,
        return_softmax_lse,
        k_scale,
        v_scale,
        dtype_name(cache_dtype),
        out=out,
    )


def flash_mla_with_kvcache(
    q: Any,
    k_cache: Any,
    block_table: Any,
    cache_seqlens: Any,
    head_dim_v: int,
    tile_scheduler_metadata: Any = None,
    num_splits: Any = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    *,
    out: Any = None,
) -> Any:
    """Latent attention, whose values are the first `head_dim_v` features of its paged keys.

    It gives the result and the log-sum-exp. FlashMLA's two scheduling arguments are not needed.
    """
    return CALLEES["flash_mla_with_kvcache"](
        q, k_cache, block_table, cache_seqlens, head_dim_v, softmax_scale, causal, out=out
    )


def append_kv_cache(
    k_cache: Any,
    v_cache: Any,
    k: Any,
    v: Any,
    cache_seqlens: Any,
    block_table: Any = None,
    cache_batch_idx: Any = None,
    *,
    k_scale: Any = None,
    v_scale: Any = None,
    cache_dtype: Any = None,
) -> None:
    """Store `k` and `v`, `[batch, tokens, heads, features]`, after `cache_seqlens` tokens.

    Args:
        k_scale: For a cache of int8 or fp8, floats of its shape without the features. Each new
            token's head is scaled to fit, and its scale is stored here. fp8 may go without.
        v_scale: Likewise.
        cache_dtype: For uint8 caches, `"float8_e4m3fn"`, the default, or `"float8_e5m2"`.
    """
    CALLEES["append_kv_cache"](
        k_cache,
        v_cache,
        k,
        v,
        cache_seqlens,
        block_table,
        cache_batch_idx,
        k_scale,
        v_scale,
        dtype_name(cache_dtype),
    )
