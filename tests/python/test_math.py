"""Math functions as a user meets them. tests/cpp/codegen measures them far more densely."""

import math

import numpy as np
import pytest

import einforge

FUNCTIONS = {
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "tanh": np.tanh,
    "erf": lambda x: np.vectorize(math.erf)(x.astype("float64")),
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def run(program, **inputs):
    return einforge.compile(program, inputs)(*inputs.values())


def whole_range(dtype):
    limits = np.finfo(dtype)
    ends = np.array([limits.smallest_subnormal, limits.max], np.longdouble)
    sizes = np.concatenate([np.geomspace(*ends, 1001), np.linspace(0, 110, 1001), [np.inf]])
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)


def assert_within_ulps(got, exact, ulps):
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))
        step = np.spacing(np.minimum(np.abs(rounded[finite]), np.finfo(got.dtype).max * 0.75))
        assert (np.abs(got[finite] - exact[finite]) / step).max() <= ulps


@pytest.mark.parametrize(("dtype", "ulps"), [("float16", 1), ("float32", 4), ("float64", 4)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_over_its_whole_range(name, dtype, ulps):
    x = whole_range(dtype)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name](x.astype(np.longdouble))
    assert_within_ulps(run(f"y[P] = {name}(x[P])", x=x), exact, ulps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_power_of_every_kind_of_operand(dtype):
    sizes = np.array([0, 1e-30, 0.5, 1, 1.001, 2, 3, 37.25, 1e30, np.inf], dtype)
    x = np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])
    with np.errstate(all="ignore"):
        exact = np.power(x.astype(np.longdouble)[:, None], x)
    assert_within_ulps(run("y[R, C] = x[R] ** x[C]", x=x), exact, 4)


def test_a_square_is_one_product():
    x = np.random.default_rng(1).standard_normal(1000).astype("float32")
    np.testing.assert_array_equal(run("y[P] = x[P] ** 2", x=x), x * x)


def test_a_huge_angle_leaves_its_neighbours_alone():
    x = np.linspace(-9, 9, 67, dtype="float32")
    kernel = einforge.compile("y[P] = sin(x[P])", {"x": x})
    plain = kernel(x)
    x[5] = 1e22
    mixed = kernel(x)
    assert mixed[5] == pytest.approx(math.sin(float(x[5])), rel=1e-6)
    np.testing.assert_array_equal(np.delete(mixed, 5), np.delete(plain, 5))


def test_a_tail_gives_the_same_bits_as_a_whole_vector():
    y = run("y[P] = erf(tanh(exp(x[P])))", x=np.full(131, -0.7, "float32"))
    np.testing.assert_array_equal(y, np.full_like(y, y[0]))
