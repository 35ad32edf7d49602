"""What the tests of the language share."""

import numpy as np

import einforge

INF, NAN = np.inf, np.nan
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]


def array(values, dtype="float32"):
    return np.array(values, dtype)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def run(backend, program, /, **inputs):
    return einforge.compile(program, inputs, backend=backend)(*inputs.values())


def assert_same(got, want, tolerance=0.0):
    want = np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if tolerance:
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, want)
