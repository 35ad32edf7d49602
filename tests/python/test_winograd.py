"""Convolutions that the model gives to Winograd: their error, and what is not finite."""

import itertools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import einforge

SIDE = 30
CHANNELS_FIRST = f"""
    y[F, H, W] +=! x[C, H + R - 1, W + S - 1].when(
        [1 <= H + R <= {SIDE}, 1 <= W + S <= {SIDE}], 0.0)
        * w[F, C, R, S] where H in {SIDE}, W in {SIDE}
"""


def direct(x, w):
    """In float64, and without BLAS, which may skip a product with zero."""
    padded = np.pad(x.astype(np.float64), [(0, 0), (1, 1), (1, 1)])
    with np.errstate(invalid="ignore"):
        return sum(
            np.einsum("chw,fc->fhw", padded[:, r : r + SIDE, s : s + SIDE], w[:, :, r, s])
            for r, s in itertools.product(range(3), repeat=2)
        )


def compile_winograd(inputs, constants=None):
    """With the model's plan for few channels, since its choice for more depends on the caches."""
    x, w = operands(32)
    # An image this small has too few tiles to share among many threads.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EINFORGE_NUM_THREADS", "2")
        plan = json.loads(einforge.compile(CHANNELS_FIRST, {"x": x}, constants={"w": w}).plan)
    if not constants:
        plan |= {"prepare": [], "run": plan["prepare"] + plan["run"]}
    kernel = einforge.compile(CHANNELS_FIRST, inputs, constants=constants, plan=json.dumps(plan))
    assert json.loads(kernel.plan) == plan
    assert {"rewrite": "winograd", "stage": "y", "outputs": 4} in plan["rewrites"]
    return kernel


def operands(channels, dtype="float32"):
    random = np.random.default_rng(channels)
    x = random.normal(size=(channels, SIDE, SIDE))
    return x.astype(dtype), random.normal(size=(48, channels, 3, 3)).astype(dtype)


@pytest.mark.parametrize(
    ("channels", "dtype", "limit"),
    [(50, "float32", 2e-6), (300, "float32", 4e-6), (50, "float64", 1e-14)],
)
def test_the_error_is_well_within_the_languages_limit(channels, dtype, limit):
    x, w = operands(channels, dtype)
    kernel = compile_winograd({"x": x}, {"w": w})
    for data in [x, x + 1000]:
        want = direct(data, w)
        assert np.linalg.norm(kernel(data) - want) <= limit * np.linalg.norm(want)


@pytest.fixture(scope="module")
def convolve():
    x, w = operands(64)
    return compile_winograd({"x": x, "w": w})


def assert_same(got, want):
    finite = np.isfinite(want)
    assert_array_equal(got[~finite], want[~finite].astype(got.dtype))
    assert_allclose(got[finite], want[finite].astype(got.dtype), rtol=1e-4, atol=1e-3)


def test_an_infinity_or_a_nan_reaches_only_the_outputs_that_read_it(convolve):
    x, w = operands(64)
    x[3, 0, 0], x[5, 9, 14], x[6, 10, 15], x[63, SIDE - 1, 20] = np.nan, np.inf, -np.inf, np.inf
    want = direct(x, w)
    assert np.isfinite(want[0]).sum() == SIDE * SIDE - 4 - 14 - 6
    assert_same(convolve(x, w), want)


def test_an_infinite_weight_keeps_its_sign(convolve):
    x, w = operands(64)
    w[7, 2, 0, 1] = np.inf
    want = direct(x, w)
    assert np.isposinf(want).any()
    assert np.isneginf(want).any()
    assert_same(convolve(x, w), want)


def test_inputs_whose_transform_overflows_give_finite_results(convolve):
    x, w = operands(64)
    x, w = np.sign(x) * np.float32(3e38), w * np.float32(1e-30)
    want = direct(x, w)
    assert np.linalg.norm(convolve(x, w) - want) <= 1e-5 * np.linalg.norm(want)
