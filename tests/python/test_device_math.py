"""einforge's own math functions, on devices whose own are too loose."""

import math

import numpy as np
import pytest
import test_math
from real_gpu import CUDA, needs_gpu
from test_math import assert_within_ulps

import einforge

FUNCTIONS = test_math.FUNCTIONS | {
    "erfc": lambda x: np.vectorize(math.erfc)(x.astype("float64")),
    "exp10": lambda x: np.longdouble(10) ** x,
    "round": lambda x: np.trunc(x + np.copysign(np.longdouble(0.5), x)),
    **{
        name: getattr(np, name)
        for name in ["trunc", "rint", "exp2", "expm1", "log2", "log10", "log1p"]
    },
    **{name: getattr(np, name) for name in ["sinh", "cosh", "cbrt"]},
    **{"a" + name: getattr(np, "arc" + name) for name in ["sin", "cos", "tan"]},
    **{"a" + name: getattr(np, "arc" + name) for name in ["sinh", "cosh", "tanh"]},
}
PAIRS = {"pow": np.power, "atan2": np.arctan2, "hypot": np.hypot, "fmod": np.fmod}
# PoCL has a fused multiply-add, and a shader cannot count on one. HLSL has only 32 bits.
TARGETS = [
    ("opencl", "float32"),
    ("vulkan", "float32"),
    ("vulkan", "float64"),
    ("hlsl", "float32"),
    pytest.param("cuda", "float32", marks=needs_gpu),
    pytest.param("cuda", "float64", marks=needs_gpu),
    pytest.param("opencl", "float64", marks=pytest.mark.slow),
]


def values(dtype, count):
    """Vulkan may take a subnormal number as zero, so there are none."""
    random = np.random.default_rng(count)
    limits = np.finfo(dtype)
    sizes = np.concatenate(
        [
            np.geomspace(np.longdouble(limits.tiny) * 4, np.longdouble(limits.max) / 4, count),
            random.uniform(0, 1, count),
            random.uniform(0, 110, count),
            np.arange(1, count) * np.pi / 2,
            [0, 0.5, 1, 2, np.inf],
        ]
    )
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)


def check(backend, functions, **inputs):
    operands = ", ".join(f"{name}[P]" for name in inputs)
    program = "\n".join(f"y_{name}[P] = {name}({operands})" for name in functions)
    kernel = einforge.compile(
        program, inputs, outputs=[f"y_{name}" for name in functions], backend=backend
    )
    for (name, function), got in zip(functions.items(), kernel(**inputs), strict=True):
        print(name)
        with np.errstate(all="ignore"):
            exact = function(*(x.astype(np.longdouble) for x in inputs.values()))
        is_normal = ~((exact != 0) & (np.abs(exact) < np.finfo(got.dtype).tiny * 2))
        # Python's own erfc is a few ulp off.
        assert_within_ulps(
            got[is_normal], exact[is_normal], 4 + 3 * (name == "erfc" and got.dtype == "float64")
        )


@pytest.mark.parametrize("backend, dtype", TARGETS)
def test_functions_over_their_whole_range(backend, dtype):
    check(backend, FUNCTIONS, x=values(dtype, 4000))


@pytest.mark.parametrize("backend, dtype", TARGETS)
def test_functions_of_two_numbers(backend, dtype):
    x, y = (part.ravel() for part in np.meshgrid(values(dtype, 24), values(dtype, 25)))
    near_one = np.linspace(0.7, 1.42, 4000).astype(dtype)
    far = (np.log(np.finfo(dtype).max) * 0.97 / np.log(near_one)).astype(dtype)
    check(backend, PAIRS, x=np.concatenate([x, near_one]), y=np.concatenate([y, far]))


@pytest.mark.parametrize("backend", ["opencl", "vulkan", "hlsl", CUDA])
@pytest.mark.parametrize("value", ["x[I] * 0.0", "0.0 / x[I]", "x[I] * z[I] / x[I]", "x[I] - x[I]"])
def test_a_driver_folds_no_nan_away(backend, value):
    x = np.array([np.inf, -np.inf, np.nan, 0, -1], "float32")
    got, want = (
        einforge.compile(f"y[I] = {value}", {"x": x, "z": x}, backend=each)(x, np.ones_like(x))
        for each in (backend, "interpreter")
    )
    np.testing.assert_array_equal(got, want)
