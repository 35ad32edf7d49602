"""Strided, offset and overlapping arguments."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import einforge

# Small strided tensors are copied, and large ones get code of their own.
SIZES = pytest.mark.parametrize("n", [5, 130])


def numbers(*shape, dtype="float32"):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def misaligned(array):
    view = np.zeros(array.nbytes + 1, "uint8")[1:].view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


WRITABLE_VIEWS = {
    "offset": lambda big, n: big.ravel()[3 : 3 + n * n].reshape(n, n),
    "sliced": lambda big, n: big[2 : n + 2, 1 : n + 1],
    "rows reversed": lambda big, n: big[:n, :n][::-1],
    "columns reversed": lambda big, n: big[:n, :n][:, ::-1],
    "every other": lambda big, n: big[::2, 1::2],
    "transposed": lambda big, n: big[:n, :n].T,
    "misaligned": lambda big, n: misaligned(big[:n, :n]),
}
VIEWS = {
    **WRITABLE_VIEWS,
    "one row broadcast": lambda big, n: np.broadcast_to(big[0, :n], (n, n)),
    "one column broadcast": lambda big, n: np.broadcast_to(big[:n, :1], (n, n)),
    "sliding windows": lambda big, n: np.lib.stride_tricks.sliding_window_view(big[0], n)[:n],
    "big-endian": lambda big, n: big[:n, :n].astype(">f4"),
    "field of packed records": lambda big, n: np.rec.fromarrays([big, big], "i1,f4").f1[:n, :n],
}
PROGRAMS = {
    "y[R, C] = x[R, C] * 2.0": lambda x: x * 2,
    "y[C, R] = x[R, C]": lambda x: x.T,
    "y[R, C] +=! x[R, K] * x[K, C]": lambda x: x @ x,
    "s[R] +=! x[R, C]; y[R, C] = x[R, C] - s[R]": lambda x: x - x.sum(1, keepdims=True),
}


@SIZES
@pytest.mark.parametrize("program", PROGRAMS)
def test_one_kernel_takes_every_view(program, n):
    kernel = einforge.compile(program, {"x": f"float32[{n}, {n}]"})
    for name, view in VIEWS.items():
        x = view(numbers(2 * n, 2 * n), n)
        assert_array_equal(kernel(x), PROGRAMS[program](x.astype("float32")), err_msg=name)


@SIZES
@pytest.mark.parametrize("program", PROGRAMS)
def test_output_view_leaves_its_surroundings_alone(program, n):
    x = numbers(n, n)
    kernel = einforge.compile(program, {"x": x})
    for name, view in WRITABLE_VIEWS.items():
        got, want = np.full((2, 2 * n, 2 * n), 99, "float32")
        view(want, n)[...] = PROGRAMS[program](x)
        assert_array_equal(kernel(x, out=view(got, n)), PROGRAMS[program](x), err_msg=name)
        assert_array_equal(got, want, err_msg=name)


@pytest.mark.parametrize("dtype", ["int8", "float16", "int64"])
def test_permuted_views_of_each_width(backend, dtype):
    x = numbers(7, 40, 33, dtype=dtype).transpose(2, 0, 1)[::-1]
    kernel = einforge.compile("y[A, B, C] = x[A, B, C]", {"x": x}, backend=backend)
    assert_array_equal(kernel(x), x, strict=True)


def test_slice_of_a_large_cache_is_not_copied(monkeypatch, capfd):
    cache, q = numbers(4, 1024, 64), numbers(4, 64)
    inputs = {"q": q, "k": "float32[4, length:512, 64]"}
    kernel = einforge.compile("s[H, J] +=! q[H, D] * k[H, J, D]", inputs)
    monkeypatch.setenv("EINFORGE_LOGLEVEL", "info")
    compiled = []
    for length in 1024, 3, 700, 701, 0:
        k = cache[:, :length]
        assert_array_equal(kernel(q, k), np.einsum("hd,hjd->hj", q, k))
        compiled.append("cache:" in capfd.readouterr().err)
    assert compiled == [False, False, True, False, False]  # Code for strides, once.


def test_strided_call_uses_the_prepared_constants():
    big, w = numbers(100, 200), numbers(96, 70)
    inputs = {"x": "float32[100, 96]"}
    kernel = einforge.compile("y[M, N] +=! x[M, K] * w[K, N]", inputs, constants={"w": w})
    assert_array_equal(kernel(big[:, 5:101]), big[:, 5:101] @ w)


def test_empty_views(backend):
    x = numbers(8, 8)
    kernel = einforge.compile("y[C] +=! x[R, C]", {"x": "float32[m:8, n:8]"}, backend=backend)
    assert kernel(x[:0, ::2]).tolist() == [0] * 4
    assert kernel(x[::-1, :0], out=x[0, :0]).shape == (0,)


@SIZES
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("rows,columns", [(0, 0), (1, 0), (0, 1)])
def test_output_that_overlaps_the_input(program, n, rows, columns):
    kernel = einforge.compile(program, {"x": f"float32[{n}, {n}]"})
    for step in 1, -1:
        big = numbers(n + rows, n + columns)
        x, out = (big[:n, :n], big[rows:, columns:])[::step]
        want = PROGRAMS[program](x.copy())
        assert_array_equal(kernel(x, out=out), want)


def test_small_input_inside_a_large_output(backend):
    y = numbers(50, 50)
    want = np.outer(y[7], y[7])
    einforge.compile("y[I, J] = x[I] * x[J]", {"x": y[7]}, backend=backend)(y[7], out=y)
    assert_array_equal(y, want)


@SIZES
def test_outputs_may_interleave_but_not_overlap(backend, n):
    x, both = numbers(n, n), np.zeros((n, 2 * n), "float32")
    program = "p[R, C] = x[R, C] + 1.0; q[R, C] = x[R, C] - 1.0"
    kernel = einforge.compile(program, {"x": x}, outputs=["p", "q"], backend=backend)
    with pytest.raises(einforge.Error, match="output 'q'.*output 'p'"):
        kernel(x, out=(both[:, :n], both[:, n - 1 : -1]))
    assert not both.any()
    for p, q in (both[:, :n], both[:, n:]), (both[:, ::2], both[:, 1::2]):
        kernel(x, out=(p, q))
        assert_array_equal([p, q], [x + 1, x - 1])


@pytest.mark.parametrize("source", [slice(None), slice(0, 10)])
def test_scatter_reads_other_inputs_as_they_were(backend, source):
    x = np.arange(20, dtype="float32")
    count = len(x[source])
    want = np.concatenate([x[source][::-1], x[count:]])
    program = f"t[{count - 1} - P] =. v[P]"
    einforge.compile(program, {"t": x, "v": x[source]}, backend=backend)(x, x[source])
    assert_array_equal(x, want)


@SIZES
@pytest.mark.parametrize("name", WRITABLE_VIEWS)
def test_scatter_into_a_view(backend, name, n):
    target, rows, v = (
        WRITABLE_VIEWS[name](numbers(2 * n, 2 * n), n),
        np.int32([3, 1]),
        numbers(2, n),
    )
    want = target.copy()
    want[rows] += v
    inputs = {"t": target, "rows": rows, "v": v}
    einforge.compile("t[rows[P], C] +=. v[P, C]", inputs, backend=backend)(target, rows, v)
    assert_array_equal(target, want)


def test_scatter_target_that_is_not_an_output(backend):
    t, at = np.zeros(4, "float32"), np.int32([1, 1])
    program = "t[at[P]] +=. 1.0; y[I] = t[I] * 2.0"
    kernel = einforge.compile(program, {"t": t, "at": at}, backend=backend)
    assert kernel(t[::-1], at).tolist() == [0, 4, 0, 0]
    assert t.tolist() == [0, 0, 2, 0]
    with pytest.raises(einforge.Error, match="output 'y'.*updated input 't'"):
        kernel(t, at, out=t)
