"""A bad argument is refused by name, before any output is touched."""

import re

import numpy as np
import pytest

import einforge

X = np.ones((3, 4), "float32")


def read_only(array):
    array.flags.writeable = False
    return array


def refuses(message):
    return pytest.raises(einforge.Error, match=re.escape(message))


@pytest.fixture
def add(backend):
    inputs = {"left": "float32[rows:3, 4]", "right": "float32[rows:3, 4]"}
    return einforge.compile("y[R, C] = left[R, C] + right[R, C]", inputs, backend=backend)


@pytest.mark.parametrize(
    "right,message",
    [
        (X.astype("float64"), "expected float32[rows=3, 4], got float64[3, 4]"),
        (X.astype("int32"), "expected float32[rows=3, 4], got int32[3, 4]"),
        (X[:2], "expected float32[rows=3, 4], got float32[2, 4]"),
        (X[:, :3], "expected float32[rows=3, 4], got float32[3, 3]"),
        (X.ravel(), "expected float32[rows=3, 4], got float32[12]"),
        (1.5, "expected float32[rows=3, 4], got a number"),
        ("text", "expected an array, got str"),
        (None, "expected an array, got NoneType"),
        (X.tolist(), "expected an array, got list"),
        (len, "expected an array, got builtin_function_or_method"),
        (2**70, "expected a number of at most 64 bits"),
        (X.astype("U3"), "expected an array that DLPack can pass"),
    ],
)
def test_bad_input(add, right, message):
    out = np.zeros_like(X)
    with refuses(f"input 'right': {message}"):
        add(X, right, out=out)
    assert not out.any()


@pytest.mark.parametrize(
    "out,message",
    [
        (np.zeros((3, 4)), "expected float32[3, 4], got float64[3, 4]"),
        (np.zeros((4, 4), "f4"), "expected float32[3, 4], got float32[4, 4]"),
        (read_only(np.zeros((3, 4), "f4")), "expected a writable array, got a read-only one"),
        (np.zeros((3, 4), ">f4"), "expected native byte order"),
        (np.lib.stride_tricks.as_strided(np.zeros(4, "f4"), (3, 4), (0, 4)), "expected distinct"),
        (np.lib.stride_tricks.as_strided(np.zeros(6, "f4"), (3, 4), (4, 4)), "expected distinct"),
        ("rows", "expected an array, got str"),
        (0, "expected an array, got int"),
    ],
)
def test_bad_output(add, out, message):
    with refuses(f"output 'y': {message}"):
        add(X, X, out=out)
    assert not isinstance(out, np.ndarray) or not out.any()


@pytest.mark.parametrize(
    "args,named,message",
    [
        ((X,), {}, "input 'right' is missing: the kernel takes 2 inputs (left, right)"),
        ((X,), {"rihgt": X}, "it got 1 keyword (rihgt)"),
        ((X, X, X), {}, "the kernel takes 2 inputs (left, right), but got 3"),
        ((X, X), {"left": X}, "input 'left' is given twice"),
        ((X, X), {"row": 3}, "no input, scalar or size named 'row'; did you mean 'rows'?"),
        ((X, X), {"rows": 4}, "input 'left': expected float32[rows=4, 4], got float32[3, 4]"),
        ((X, X), {"rows": -1}, "size 'rows': expected a whole number from 0"),
        ((X, X), {"rows": 3.0}, "size 'rows': expected a whole number from 0"),
        ((X, X), {"out": (X, X)}, "the kernel has 1 output (y), but out= gives 2"),
    ],
)
def test_bad_call(add, args, named, message):
    with refuses(message):
        add(*args, **named)


@pytest.mark.parametrize("dtype,value", [("int8", 128), ("uint32", -1), ("int32", 0.5)])
def test_number_that_does_not_fit(dtype, value):
    with refuses(f"input 'g': expected {dtype}, got"):
        einforge.compile("y[] = g[]", {"g": f"{dtype}[]"})(value)


def test_read_only_scatter_target(backend):
    bins = read_only(np.zeros(2, "int32"))
    kernel = einforge.compile("h[bins[P]] +=. 1.0", {"h": X[0], "bins": bins}, backend=backend)
    assert kernel(np.zeros(4, "f4"), bins).tolist() == [2, 0, 0, 0]
    with refuses("input 'h': expected a writable array"):
        kernel(read_only(np.zeros(4, "f4")), bins)


def test_bool_is_read_as_int8_but_not_written():
    flags = np.array([True, False])
    kernel = einforge.compile("y[I] = x[I] + x[I]", {"x": "int8[2]"})
    assert kernel(flags).tolist() == [2, 0]
    with refuses("output 'y': expected int8[2], got bool[2]"):
        kernel(flags, out=flags.copy())


def test_size_too_small_for_an_access(backend):
    kernel = einforge.compile("y[I] = x[I] where I in 4", {"x": "float32[n:8]"}, backend=backend)
    out = np.zeros(4, "float32")
    with pytest.raises(einforge.Error, match=r"'x'.*n=3"):
        kernel(np.ones(3, "float32"), out=out)
    assert not out.any()


@pytest.mark.parametrize("n", [2**25, 2**32, 2**40])
def test_output_past_the_limit_on_bytes(backend, n):
    kernel = einforge.compile("y[I, J] = x[I] * x[J]", {"x": "float32[n:8]"}, backend=backend)
    with refuses(f"output 'y' would be float32[{n}, {n}]"):
        kernel(np.broadcast_to(np.float32(1), n))


def test_input_past_the_limit_on_bytes():
    kernel = einforge.compile("y[] +=! x[I, J]", {"x": "float32[m:8, n:8]"})
    with refuses("input 'x': expected dimensions from 0 to"):
        kernel(np.broadcast_to(np.float32(1), (2**30, 2**30)))


def test_running_out_of_memory_is_an_error(script):
    code = """
        import resource, einforge
        kernel = einforge.compile("y[I] = 1.0 where I in n:8", {})
        resource.setrlimit(resource.RLIMIT_AS, (2**38, 2**38))
        try:
            kernel(n=2**38)
        except einforge.Error as error:
            print(error, kernel(n=1))
    """
    assert script(code) == f"out of memory: float32[{2**38}] needs {2**40} bytes [1.]\n"


def test_bad_index_is_reported_and_the_kernel_lives_on(backend):
    table, ids = np.ones((10, 64), "float32"), np.zeros(20_000, "int32")
    inputs = {"table": table, "ids": ids}
    kernel = einforge.compile("y[P, D] = table[ids[P], D]", inputs, backend=backend)
    ids[-1] = 77
    with pytest.raises(einforge.Error, match=r"table.*\b77\b.*\b10\b"):
        kernel(table, ids)
    ids[-1] = 9
    assert kernel(table, ids).all()
