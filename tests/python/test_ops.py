"""ops.matmul and ops.conv2d, on einforge's kernels and on the libraries."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from convolution import convolve
from language import assert_same, normal

import einforge
from einforge import ops

LIBRARIES = [None, "cblas", "onednn"]


def layouts(matrix):
    """The same values by rows, by columns, in a wider array, with gaps and backwards."""
    yield matrix
    yield np.asfortranarray(matrix)
    yield np.pad(matrix, 3)[3:-3, 3:-3]
    yield matrix.repeat(2, 1)[:, ::2]
    yield matrix[::-1].copy()[::-1]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("transa", "transb"), [(False, 0), (True, 0), (0, 1), (np.True_, True)])
@pytest.mark.parametrize("shape", [(9, 20, 6), (1, 5, 1), (4, 1, 3)])
def test_matmul(library, transa, transb, shape):
    m, k, n = shape
    a, b = normal(m, k), normal(k, n, seed=1)
    lhs, rhs = a.T.copy() if transa else a, b.T.copy() if transb else b
    for left, right in itertools.product(layouts(lhs), layouts(rhs)):
        assert_same(ops.matmul(left, right, transa, transb, library), a @ b, 1e-5)


@pytest.mark.parametrize("library", LIBRARIES)
def test_matmul_of_empty_and_broadcast_operands(library):
    for m, k, n in [(0, 3, 2), (3, 0, 2), (3, 2, 0)]:
        got = ops.matmul(normal(m, k), normal(k, n), library=library)
        assert_same(got, np.zeros((m, n), "float32"))
    rows, b = np.broadcast_to(normal(1, 4), (5, 4)), normal(4, 3)
    assert_same(ops.matmul(rows, b, library=library), rows @ b, 1e-5)


@pytest.mark.parametrize(
    ("library", "dtype"), [(None, "int32"), (None, "float16"), (None, "float64"), ("cblas", "f8")]
)
def test_matmul_keeps_the_dtype(library, dtype):
    a = np.arange(12).reshape(3, 4).astype(dtype)
    assert_same(ops.matmul(a, a, transb=True, library=library), a @ a.T)


@pytest.mark.parametrize("library", [None, "onednn"])
@pytest.mark.parametrize("pad", ["SAME", "valid"])
@pytest.mark.parametrize(
    ("data", "window", "stride"),
    [
        ((3, 9, 8, 4), (3, 2), 1),
        ((2, 10, 7, 3), (4, 3), 2),
        ((1, 7, 11, 17), (1, 1), 3),
        ((2, 5, 5, 1), (5, 5), 2**31 - 1),
    ],
)
def test_conv2d(library, pad, data, window, stride):
    x, w = normal(*data), normal(5, *window, data[3])
    want = convolve(x, w, pad == "SAME", stride)
    assert_same(ops.conv2d(x, w, pad, stride, library), want, 1e-4)
    out = np.zeros(want.shape, "float32")
    assert ops.conv2d(x, w, pad, stride, out=out) is out
    assert_same(out, want, 1e-4)
    assert_same(
        ops.conv2d(np.asfortranarray(x), w[::-1], pad, stride, library), want[..., ::-1], 1e-4
    )


@pytest.mark.parametrize("library", [None, "onednn"])
def test_conv2d_at_the_edges(library):
    x, w = normal(1, 2, 3, 2), normal(2, 7, 6, 2)
    assert_same(ops.conv2d(x, w, "SAME", 1, library), convolve(x, w, True, 1), 1e-5)
    assert ops.conv2d(x[:0], w, "SAME", 2, library).shape == (0, 1, 2, 2)
    assert_same(ops.conv2d(x[..., :0], w[..., :0], "SAME", 1, library), np.zeros_like(x))


A, X, W = normal(3, 4), normal(1, 4, 4, 2), normal(3, 2, 2, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.matmul(A, A), "'rhs' has 3 for depth, in dimension 0, but 'lhs' has 4"),
        (
            lambda: ops.matmul(A, A, True, True, "cblas"),
            r"is 3 in 'lhs', float32\[3, 4\] transposed",
        ),
        (
            lambda: ops.matmul(A[0], A.T, library="cblas"),
            r"'lhs': .* 2 dimensions, got float32\[4\]",
        ),
        (lambda: ops.matmul(A, A.T.astype("f8")), "'rhs': expected float32, as 'lhs' is"),
        (lambda: ops.matmul(A, [[1]]), "matmul: a tensor or an integer is of another type"),
        (lambda: ops.matmul(A, A, transb="no"), "'transb': expected True or False"),
        (
            lambda: ops.matmul(A, A.T, library="mkl"),
            "'cblas', 'onednn' or 'cublas', or none, got 'mkl'",
        ),
        (lambda: ops.matmul(A, A.T, library="cublas"), "needs a GPU"),
        (lambda: ops.matmul(*[np.eye(2, dtype="i4")] * 2, library="cblas"), "float32 or float64"),
        (lambda: ops.matmul(*[np.eye(2)] * 2, library="onednn"), "float32 for oneDNN, got float64"),
        (lambda: ops.conv2d(X, W, "FULL"), "'SAME' or 'VALID', got 'FULL'"),
        (lambda: ops.conv2d(X, W[..., :1]), "'data' has 2 channels, but 'weight' takes 1"),
        (lambda: ops.conv2d(X[0], W), "'data': expected 4 dimensions"),
        (lambda: ops.conv2d(X[:, :1], W, "VALID"), "window height of 1 to 1"),
        (lambda: ops.conv2d(X, W, stride=0), "'stride': expected an integer from 1"),
        (lambda: ops.conv2d(X, W, stride=1.5), "stride: expected a positive integer"),
        (lambda: ops.conv2d(X, W, library="cblas"), "CBLAS has no convolution"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(einforge.Error, match=message):
        call()


@pytest.mark.parametrize("library", LIBRARIES)
def test_many_threads(library):
    a = [normal(70, 90, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        products = list(pool.map(lambda x: ops.matmul(x, x, transb=True, library=library), a))
    for x, product in zip(a, products, strict=True):
        assert_same(product, x @ x.T, 1e-4)


def test_own_kernel_is_compiled_once(monkeypatch, capfd):
    monkeypatch.setenv("EINFORGE_JIT_VERBOSE", "1")
    a = normal(11, 11)
    for compiles in (True, False):
        ops.matmul(a, a)
        assert ("total" in capfd.readouterr().err) == compiles


def test_without_the_libraries(script, tmp_path):
    """Files that cannot be loaded stand in front of the real ones."""
    for name in ["libopenblas.so.0", "libdnnl.so.2", "libdnnl.so.3"]:
        (tmp_path / name).write_text("no library" * 100)
    printed = script(
        """
        import einforge, numpy as np
        a = np.ones((2, 2), "float32")
        product = "c[M, N] = extern(`tvm.contrib.{}.matmul`, a[M, K], a[K, N], 0, 0)"
        conv = "c[N, H, W, O] = extern(`tvm.contrib.mps.conv2d`, x[N,H,W,C], x[O,R,S,C], 0, 1)"
        x = a.reshape(1, 2, 2, 1)
        for attempt in [
            lambda: einforge.ops.matmul(a, a, library="cblas"),
            lambda: einforge.ops.conv2d(x, x, library="onednn"),
            lambda: einforge.compile(product.format("cblas"), {"a": a}),
            lambda: einforge.compile(product.format("mps"), {"a": a})(a).tolist(),
            lambda: einforge.compile(conv, {"x": x})(x).ravel().tolist(),
        ]:
            try:
                print(attempt())
            except einforge.Error as error:
                print(str(error).splitlines()[0])
        """,
        LD_LIBRARY_PATH=str(tmp_path),
    ).splitlines()
    assert printed[0].endswith("install libopenblas-dev")
    assert printed[1].endswith("install libdnnl-dev")
    assert printed[2].startswith("line 1") and printed[2].endswith("install libopenblas-dev")
    assert printed[3:] == ["[[2.0, 2.0], [2.0, 2.0]]", "[4.0, 2.0, 2.0, 1.0]"]
