"""Shapes large enough to be packed, chunked, split and fused, on each instruction set."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from isas import host_isas
from language import INF, NAN, normal

import einforge

MATMUL = "y[M, N] +=! a[M, K] * b[K, N]"
ATTENTION = """
s[H, I, J] +=! q[H, I, D] * k[H, J, D]
t[H, I, J] = s[H, I, J] + mask[I, J]
m[H, I] >=! t[H, I, J] {keys}
e[H, I, J] = exp((t[H, I, J] - m[H, I]) * 0.25)
z[H, I] +=! e[H, I, J] {keys}
y[H, I, D] +=! e[H, I, J] / z[H, I] * v[H, J, D] {keys}
"""


@pytest.fixture(autouse=True, params=host_isas())
def isa(request, monkeypatch):
    monkeypatch.setenv("EINFORGE_ARCH_LIST", request.param)
    monkeypatch.setenv("EINFORGE_NUM_THREADS", "3")
    return request.param


def assert_close(got, want):
    """Each element is within 1e-5 of the typical one, or of itself."""
    assert got.shape == want.shape
    typical = np.sqrt(np.nanmean(np.square(want))) if want.size else 0
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5 * typical)


def wide(x):
    return x.astype("float64")


@pytest.mark.parametrize("m,n,k", [(131, 517, 2600), (5, 3001, 700), (9, 20, 70000), (900, 7, 65)])
@pytest.mark.parametrize("constant", [False, True])
def test_matmul(isa, m, n, k, constant):
    a, b = normal(m, k), normal(k, n)
    inputs = {"a": a} if constant else {"a": a, "b": b}
    kernel = einforge.compile(MATMUL, inputs, constants={"b": b} if constant else None)
    assert isa in kernel.explain() and "vectors of" in kernel.explain()
    assert_close(kernel(**inputs), wide(a) @ b)


def test_transposed_operands_and_a_long_epilogue():
    a, b = normal(300, 203), normal(411, 300)
    program = "t[M, N] +=! a[K, M] * b[N, K]; y[N, M] = tanh(t[M, N] * 0.01) + erf(t[M, N] * 0.02)"
    t = torch.from_numpy(b @ wide(a))
    want = (t * 0.01).tanh() + (t * 0.02).erf()
    assert_close(einforge.compile(program, {"a": a, "b": b})(a, b), want.numpy())


def test_sizes_far_from_their_samples_and_slices():
    kernel = einforge.compile(MATMUL, {"a": "float32[m:64, k:64]", "b": "float32[k:64, n:64]"})
    store = normal(3100, 700)
    for m, n, k in [(1, 1, 1), (601, 333, 690), (3, 699, 0), (13, 650, 699)]:
        a, b = store[:m, :k], store[1000 : 1000 + 3 * k : 3, 1 : n + 1]
        assert_close(kernel(a, b), wide(a) @ b)


@pytest.mark.parametrize("left,right", [("int8", "int8"), ("uint8", "int8"), ("uint8", "uint8")])
def test_byte_products_are_exact_at_the_extremes(left, right):
    rng = np.random.default_rng(0)
    a = rng.choice([np.iinfo(left).min, 3, np.iinfo(left).max], (37, 1023)).astype(left)
    b = rng.choice([np.iinfo(right).min, 5, np.iinfo(right).max], (1023, 150)).astype(right)
    program = "y[M, N] +=! a[M, K].cast(`int32`) * b[K, N].cast(`int32`)"
    got = einforge.compile(program, {"a": a}, constants={"b": b})(a)
    np.testing.assert_array_equal(got, a.astype("int64") @ b)


@pytest.mark.parametrize("stride,taps", [(1, 3), (2, 7), (2, 1)])
def test_padded_convolution(stride, taps):
    x, w, pad = normal(2, 19, 45, 45), normal(70, 19, taps, taps), taps // 2
    want = F.conv2d(torch.tensor(wide(x)), torch.tensor(wide(w)), None, stride, pad).relu()
    row, column = f"H * {stride} + R - {pad}", f"W * {stride} + S - {pad}"
    program = f"""
        t[N, F, H, W] +=! (x[N, C, {row}, {column}] if 0 <= {row} < 45 and 0 <= {column} < 45
            else 0.0) * w[F, C, R, S] where H in {want.shape[2]}, W in {want.shape[3]}
        y[N, F, H, W] = max(t[N, F, H, W], 0.0)
    """
    assert_close(einforge.compile(program, {"x": x}, constants={"w": w})(x), want.numpy())


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("queries,keys", [(70, 4700), (300, 1700)], ids=["online", "whole rows"])
def test_attention_survives_masked_blocks(queries, keys, causal):
    q, k, v = normal(2, queries, 24), normal(2, keys, 24), normal(2, keys, 24, seed=1)
    mask = np.zeros((queries, keys), "float32")
    mask[0, :1100] = -INF  # Two whole blocks come before the first score.
    mask[1] = -INF
    mask[2, 600] = NAN
    mask[3, 1200] = 3000  # The maximum grows late.
    inputs = {"q": q, "k": k, "v": v, "mask": mask}
    program = ATTENTION.format(
        keys=f"where J in range(0, I + {keys - queries + 1})" if causal else ""
    )
    kernel = einforge.compile(program, inputs)
    assert ("online" in kernel.explain()) == (keys > 4096)

    scores = wide(q) @ k.transpose(0, 2, 1) + mask
    if causal:
        scores[:, np.arange(keys) > np.arange(queries)[:, None] + keys - queries] = -INF
    want = torch.tensor(scores * 0.25).softmax(-1).numpy() @ v
    assert np.isnan(want[:, 1:3]).all() and not np.isnan(want[:, 0]).any()
    assert_close(kernel(**inputs), want)


def test_a_total_of_a_large_intermediate():
    a = normal(4200, 9)
    kernel = einforge.compile("d[I, J] +=! a[I, K] * a[J, K]; y[] +=! abs(d[I, J])", {"a": a})
    assert kernel._scratch_bytes < 4200**2
    assert_close(kernel(a), np.abs(wide(a) @ a.T).sum())


@pytest.mark.parametrize("shape", [(1 << 21, 3), (40000, 300)])
def test_long_column_sums_keep_their_digits(shape):
    x = np.full(shape, 0.1, "float32")
    assert_close(einforge.compile("y[C] +=! x[R, C]", {"x": x})(x), wide(x).sum(0))


def test_a_tiny_divisor_has_no_reciprocal_but_still_divides():
    x, d = np.full((3, 100), 1e-10, "float32"), np.array([1e-42, 0, INF], "float32")
    got = einforge.compile("y[R, C] = x[R, C] / d[R]", {"x": x, "d": d})(x, d)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(got, x / d[:, None], rtol=1e-6)


def test_a_quotient_that_is_rounded_is_exact():
    x = np.arange(0, 4100, 41, dtype="float32")
    got = einforge.compile("y[P] = floor(x[P] / 41.0)", {"x": x})(x)
    np.testing.assert_array_equal(got, np.arange(100))


@pytest.mark.parametrize("scores", ["s[R, C]", "((x[R, C] + mask[R, C]) * 0.3)"])
def test_a_scaled_score_equals_its_maximum_however_large(scores):
    x, mask = normal(3, 70), np.full((3, 70), -1e30, "float32")
    program = f"""
        s[R, C] = (x[R, C] + mask[R, C]) * 0.3; m[R] >=! {scores}; e[R, C] = exp({scores} - m[R])
        z[R] +=! e[R, C]; y[R, C] = e[R, C] / z[R]
    """
    got = einforge.compile(program, {"x": x, "mask": mask})(x, mask)
    assert_close(got, np.full((3, 70), 1 / 70))


def test_a_tensor_has_one_value_wherever_it_is_recomputed():
    x, d = normal(200, 33), normal(200)
    program = "s[R, C] = x[R, C] / d[R]; m[R] >=! s[R, C]; y[R] |=! s[R, C] == m[R]"
    assert einforge.compile(program, {"x": x, "d": d})(x, d).all()


def test_an_empty_sum_reads_none_of_its_factors():
    types = {"a": "float32[n:100]", "b": "float32[100]", "s": "float32[n:100]"}
    kernel = einforge.compile("y[] +=! a[J] * b[K] * s[0]", types)
    assert kernel(torch.empty(0), torch.ones(100), torch.empty(0)) == 0


def test_a_bound_is_loaded_only_where_its_range_is_reached():
    ids = np.tile(np.array([1, 99], "int32"), 64)
    inputs = {"x": np.ones(5, "float32"), "ids": ids, "lens": np.array([2, 3], "int32")}
    ranges = "I in 64, J in range(2 * I, 2 * I + 1), K in range(0, lens[ids[J]])"
    program = f"y[I] +=! x[K] where {ranges}"
    assert einforge.compile(program, inputs)(**inputs).tolist() == [3] * 64


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [3, 5, 7, 9])
def test_lanes_that_a_guard_turns_off_are_not_zero_over_zero(dtype, width):
    a = np.ones((17, 5, width), dtype)
    term = f"a[D, A, B] * (a[D, A, B + 2] / b[D, A, B + 2]).when([B + 2 < {width}], 0)"
    got = einforge.compile(f"y[D] +=! {term}", {"a": a, "b": a})(a, a)
    assert (got == 5 * (width - 2)).all()


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_planes_are_interleaved(dtype, channels):
    x = (np.arange(channels * 3 * 1003) % 251).astype(dtype).reshape(channels, 3, 1003)
    kernel = einforge.compile("y[H, W, C] = x[C, H, W]", {"x": x})
    np.testing.assert_array_equal(kernel(x), x.transpose(1, 2, 0))
    wider = np.zeros((3, 1003, 5), dtype)
    kernel(x, out=wider[..., :channels])
    np.testing.assert_array_equal(wider[..., :channels], x.transpose(1, 2, 0))
    assert not wider[..., channels:].any()


@pytest.mark.parametrize("period", [5, 12, 23, 70])
def test_quotients_and_remainders_along_the_vectors(period):
    a, b = normal(9, 13), normal(3, period)
    term = f"a[R // 3, C // {period}] * b[R % 3, C % {period}]"
    kernel = einforge.compile(
        f"y[R, C] = {term} where R in 27, C in {13 * period}", {"a": a, "b": b}
    )
    np.testing.assert_array_equal(kernel(a, b), np.kron(a, b))
