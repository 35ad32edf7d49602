""".npy files, as the command reads and writes them."""

import io
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

DTYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def saved(array, save=np.save, **options):
    file = io.BytesIO()
    save(file, array, **options)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + data


def with_shape(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


@pytest.fixture
def copy(command):
    """Passes a file through the command."""

    def run(data, rank, status=0):
        axes = ", ".join("ABC"[:rank])
        Path("copy.ein").write_text(f"y[{axes}] = x[{axes}]")
        Path("x.npy").write_bytes(data)
        arguments = ["copy.ein", "--backend=interpreter", "-i", "x=x.npy", "-o", "y=y.npy"]
        done = command("run", *arguments, status=status)
        return done.stderr if status else np.load("y.npy")

    return run


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_in_every_order(copy, dtype):
    x = (np.arange(24) * 5 + 1).astype(dtype).reshape(2, 3, 4)
    for stored in x, np.asfortranarray(x).astype(f">{dtype}"):
        assert_array_equal(copy(saved(stored), 3), x, strict=True)
    assert Path("y.npy").read_bytes().endswith(x.tobytes())


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0), (1, 1, 1)])
def test_small_shapes(copy, shape):
    x = np.full(shape, 2.5)
    assert_array_equal(copy(saved(x), len(shape)), x, strict=True)


def test_bool_and_bfloat16(copy):
    assert_array_equal(copy(saved([True, False]), 1), np.int8([1, 0]), strict=True)
    x = np.array([1.5, -3], ml_dtypes.bfloat16)
    assert_array_equal(copy(saved(x), 1).view(x.dtype), x)


@pytest.mark.parametrize(
    "data",
    [
        saved(np.int16([1, 2]), np.lib.format.write_array, version=(2, 0)),
        saved(np.int16([1, 2]), np.lib.format.write_array, version=(3, 0)),
        with_header('{"shape":(2L,),"fortran_order":False,"descr":"=i2"}', b"\1\0\2\0"),
    ],
)
def test_other_writers(copy, data):
    assert copy(data, 1).tolist() == [1, 2]


GOOD = saved(np.float32([1, 2, 3]))


@pytest.mark.parametrize(
    "data,message",
    [
        (b"", "it is empty"),
        (b"1,2,3\n", "does not start as an .npy file does"),
        (saved([1], np.savez), ".npz archive"),
        (GOOD[:7], "ends inside its header"),
        (GOOD[:40], "ends inside its header"),
        (GOOD[:-1], "float32[3] takes 12 bytes, but 11 follow"),
        (GOOD + GOOD, "more data follows"),
        (GOOD[:6] + b"\4" + GOOD[7:], "unknown version 4"),
        (GOOD[:6] + b"\2\0\xff\xff\xff\xff", "header is longer"),
        (GOOD.replace(b"shape", b"descr"), "header is damaged"),
        (GOOD.replace(b"False", b"Maybe"), "header is damaged"),
        (with_header("{'descr': '<f4"), "header is damaged"),
        (with_shape("(-1,)"), "header is damaged"),
        (with_shape(f"({10**30},)"), "header is damaged"),
        (with_shape(f"({2**32}, {2**32})"), "at most"),
        (saved(np.array([None])), "dtype is '|O'"),
        (saved(np.complex64([1])), "dtype is '<c8'"),
        (saved(np.zeros(1, "i4,f4")), "records"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_is_refused_by_name(copy, data, message):
    error = copy(data, 1, status=1)
    assert "'x.npy'" in error and message in error
    assert not Path("y.npy").exists()
