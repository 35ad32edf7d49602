"""Inputs that are known to have broken other tensor compilers."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest
from language import INF, NAN, array, assert_same, normal, run

import einforge

WIDTHS = [1, 3, 7, 8, 9, 15, 16, 17, 31, 33, 63, 65, 66, 127, 257]


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_division_with_every_sign_and_at_the_limits(backend, dtype):
    lo, hi = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [lo, lo + 1, -24, -10, -1, 0, 1, 10, 24, hi - 1, hi]
    # Enough copies that the loop runs on several threads.
    pairs = list(itertools.product(values, values))
    n, d = (np.tile(array(column, dtype), 2000) for column in zip(*pairs, strict=True))
    truncated = [0 if b == 0 else abs(a) // abs(b) * (-1) ** ((a < 0) != (b < 0)) for a, b in pairs]
    quotients = array([lo if q > hi else q for q in truncated], dtype)
    rests = array([0 if b == 0 else a % b for a, b in pairs], dtype)
    assert_same(run(backend, "o[P] = n[P] // d[P]", n=n, d=d), np.tile(quotients, 2000))
    assert_same(run(backend, "o[P] = n[P] % d[P]", n=n, d=d), np.tile(rests, 2000))


def test_division_of_an_index_that_may_be_negative(backend):
    program = "o[P] = x[(P - n) // 10 + 3] + x[(P - n) % 7] where P in 2 * n"
    kernel = einforge.compile(program, {"x": "int32[7]", "a": "int8[n:5]"}, backend=backend)
    x, p = 3 ** np.arange(7, dtype="int32"), np.arange(-24, 24)
    assert_same(kernel(x, np.zeros(24, "int8")), x[np.trunc(p / 10).astype(int) + 3] + x[p % 7])


def test_offsets_past_32_bits(backend):
    # Only the pages that are touched take memory.
    x = np.frombuffer(mmap.mmap(-1, 2**32 + 64, flags=mmap.MAP_PRIVATE), "int8")
    x[2**32 + 1], x[2**31] = 7, 5
    assert run(backend, "o[P] = x[P * 2 ** 30 + P // 4] where P in 5", x=x).tolist() == [
        0,
        0,
        5,
        0,
        7,
    ]
    ids = array([2**32 + 1, 1], "int64")
    assert run(backend, "o[P] = x[ids[P]]", x=x, ids=ids).tolist() == [7, 0]
    rows = x[: 2**32 + 4].reshape(2**30 + 1, 4)
    program = "o[R] >=! x[R * 2 ** 29, C] where R in 3"
    assert run(backend, program, x=rows).tolist() == [0, 5, 7]


def test_a_product_with_over_2_to_the_32_points_compiles():
    inputs = {"a": "float32[8192, 14336]", "b": "float32[14336, 8192]"}
    assert einforge.compile("c[M, N] +=! a[M, K] * b[K, N]", inputs).plan


@pytest.mark.parametrize("width", [5, 16, 37, 66])
def test_nan_in_each_operand_lane_and_tail(backend, width):
    x, y = normal(width, width), normal(width, width, seed=1)
    np.fill_diagonal(x, NAN)
    for name, operator, function in [("max", ">=!", np.maximum), ("min", "<=!", np.minimum)]:
        for a, b in ["xy", "yx"]:
            got = run(backend, f"o[R, C] = {name}({a}[R, C], {b}[R, C])", x=x, y=y)
            assert_same(got, function(x, y))
        for kept in "RC":
            assert np.isnan(run(backend, f"o[{kept}] {operator} x[R, C]", x=x)).all()
    assert_same(run(backend, "o[R, C] = max(x[R, C], 0)", x=x), np.maximum(x, 0))


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("b,m,n,k", [np.where(np.arange(4) == zero, 0, 4) for zero in range(4)])
def test_a_zero_on_each_axis(backend, b, m, n, k, named):
    x, y = normal(b, m, k), normal(b, k, n)
    inputs = (
        {"x": "float32[b:2, m:3, k:4]", "y": "float32[b:2, k:4, n:5]"}
        if named
        else {"x": x, "y": y}
    )
    kernel = einforge.compile("o[B, M, N] +=! x[B, M, K] * y[B, K, N]", inputs, backend=backend)
    assert_same(kernel(x, y), x @ y)


@pytest.mark.parametrize(
    "operator,identity",
    [("+=!", 0), ("*=!", 1), (">=!", -INF), ("<=!", INF), ("&=!", 1), ("|=!", 0)],
)
def test_an_empty_reduction_gives_its_identity(backend, operator, identity):
    assert_same(run(backend, f"o[R] {operator} x[R, C]", x=normal(2, 0)), array([identity] * 2))


def before_a_guard_page(values):
    """A copy after whose last byte nothing may be read or written."""
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), "uint8")
    page = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[size - values.nbytes : size].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


@pytest.mark.parametrize("width", WIDTHS)
def test_tails_stay_inside_their_tensors(backend, width):
    x = normal(5, width)
    for program, want in [
        ("o[R, C] = x[R, C] * 2", x * 2),
        ("o[C, R] = x[R, C]", x.T),
        ("o[C] +=! x[R, C]", x.sum(0)),
        ("o[R] +=! x[R, C]", x.sum(1)),
        ("o[A, B] +=! x[R, A] * x[R, B]", x.T @ x),
    ]:
        out = before_a_guard_page(np.full_like(want, NAN))
        einforge.compile(program, {"x": x}, backend=backend)(before_a_guard_page(x), out=out)
        assert_same(out, want, 1e-4)


@pytest.mark.parametrize("dtype,sign", [("int8", 1), ("int8", -1), ("uint8", 1)])
@pytest.mark.parametrize("width", [2, 15, 16, 17, 33, 65])
def test_unused_lanes_of_a_short_reduction_hold_the_identity(backend, width, dtype, sign):
    x = (sign * np.random.default_rng(width).integers(5, 120, (3, width))).astype(dtype)
    program = "a[R] <=! x[R, C]; b[R] >=! x[R, C]; c[R] argmin=! x[R, C]; d[R] argmax=! x[R, C]"
    got = einforge.compile(program, {"x": x}, outputs=list("abcd"), backend=backend)(x)
    assert np.array_equal(got, [x.min(1), x.max(1), x.argmin(1), x.argmax(1)])


def test_a_long_sum_keeps_its_digits(backend):
    count = 2**24 + 2**22
    assert run(backend, f"o[] +=! one[] where P in {count}", one=array(1)) == count
    x = np.full((2**20, 4), 0.1, "float32")
    assert_same(run(backend, "o[C] +=! x[R, C]", x=x), array(x.sum(0, dtype="float64")), 1e-5)


def test_a_choice_of_floats_may_follow_a_sum_of_integers():
    x = np.array([1, -5], "int32")
    kernel = einforge.compile("s[] +=! x[I]; y[] = 0.5 if s[] < 0 else 1.5", {"x": x})
    assert kernel(x) == 0.5
