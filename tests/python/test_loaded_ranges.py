"""Ranges and subscripts that data decides, in the language and in fused tiles."""

import numpy as np
import pytest
from language import assert_same, normal

import einforge
from einforge import ops


def run(text, backend="cpu", **inputs):
    return einforge.compile(text, inputs, backend=backend)(**inputs)


def test_as_index_is_exact_where_int32_would_wrap(backend):
    big, x = np.array([2**31 - 1], "int32"), np.arange(4, dtype="float32")
    text = "y[P] = x[min(max({}(big[0]) + P, 0), 3)] where P in 2"
    assert run(text.format("as_index"), backend, big=big, x=x).tolist() == [3, 3]
    assert run(text.format(""), backend, big=big, x=x).tolist() == [3, 0]
    ranged = "y[] +=! x[J] where J in range(0, min(big[0] + 5, 4))"
    assert run(ranged, backend, big=big, x=x) == 6
    with pytest.raises(einforge.ProgramError, match="'as_index' needs int32, but has float32"):
        run("y[P] = as_index(x[P])", backend, x=x)


@pytest.mark.parametrize("size", ["0", "n:1", "n:50"])
@pytest.mark.parametrize("end", ["ends[D]", "ends[0]"])
def test_an_empty_statement_loads_no_end(size, end):
    text = f"""top[A] >=! x[A, D]; e[A, D] = exp(x[A, D] - top[A]); z[A] +=! e[A, D]
               y[C, D] +=! e[A, D] / z[A] * w[A, C] where A in range(0, {end})"""
    x, w, ends = np.ones((33, 0), "float32"), normal(33, 131), np.ones(0, "int64")
    declared = {"x": f"float32[33, {size}]", "w": w, "ends": f"int64[{size}]"}
    top, y = einforge.compile(text, declared, outputs=["top", "e", "y"], debug=True)(x, w, ends)[
        ::2
    ]
    assert (top == -np.inf).all() and y.shape == (131, 0)


def test_check_index_raises_its_message(backend):
    text = "y[P] = ids[P] if check_index(ids[P], 5, `no such word`) else -1"
    assert run(text, backend, ids=np.array([0, 4])).tolist() == [0, 4]
    for bad in (-1, 5):
        with pytest.raises(einforge.Error, match=rf"no such word \(index {bad}, extent 5\)"):
            run(text, backend, ids=np.array([0, bad]))


def test_a_reductions_result_picks_from_an_intermediate():
    x, w = normal(40, 9), normal(9, 30, seed=1)
    text = "t[R, C] +=! x[R, K] * w[K, C]; at[R] argmax=! x[R, K]; y[R] = t[R, at[R]]"
    assert_same(run(text, x=x, w=w), (x @ w)[range(40), x.argmax(1)], 1e-5)


@pytest.mark.parametrize("keys", [40, 1300])
def test_a_softmax_over_ranges_that_differ_by_batch_and_by_row(keys):
    seen = "where J in range(max(first[B], 0), min(last[B] + I, s.val(2)))"
    text = f"""
        s[B, I, J] +=! q[B, I, D] * k[B, J, D]
        top[B, I] >=! s[B, I, J] {seen}
        e[B, I, J] = exp(s[B, I, J] - top[B, I])
        y[B, I, D] +=! e[B, I, J] * k[B, J, D] {seen}
    """
    first, last = np.array([[-3, 30, keys - 9, 5], [0, 20, keys - 2, keys + 9]], "int32")
    inputs = {
        "q": normal(4, 19, 16),
        "k": normal(4, keys, 16, seed=1),
        "first": first,
        "last": last,
    }
    assert_same(run(text, **inputs), run(text, "interpreter", **inputs), 1e-5)


@pytest.mark.parametrize("causal", [False, True])
def test_scores_are_never_stored_whatever_the_samples(script, causal):
    """Stored, they would take a gigabyte."""
    peak = script(f"""
        import re, sys
        sys.modules["torch"] = None
        import numpy as np
        from einforge import ops
        x, ends = np.ones((1, 16384, 1, 8), "float32"), np.array([0, 16384])
        assert np.allclose(ops.flash_attn_func(x, x, x, causal={causal}), 1)
        assert np.allclose(ops.flash_attn_varlen_func(*[x[0]] * 3, ends, ends, *[16384] * 2), 1)
        assert np.allclose(ops.flash_attn_with_kvcache(x, x, x, cache_seqlens=16384), 1)
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """)
    assert int(peak) < 500_000


@pytest.mark.parametrize("queries", [1, 3, 20])
def test_attention_to_no_keys_gives_zeros(queries):
    q, none = normal(2, queries, 2, 8), normal(2, 0, 2, 8)
    y, logarithm = ops.flash_attn_func(q, none, none, return_softmax_lse=True)
    assert not y.any() and (logarithm == -np.inf).all()
    stale = np.full((2, 4, 2, 8), np.nan, "float32")
    assert not ops.flash_attn_with_kvcache(q, stale, stale, cache_seqlens=0).any()
