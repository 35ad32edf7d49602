"""einforge.grad, against finite differences."""

import ml_dtypes
import numpy as np
import pytest
import tvm_ffi
from gradient_programs import PROGRAMS, arrays_of
from numpy.testing import assert_allclose, assert_array_equal
from real_gpu import CUDA

import einforge

LINEAR = PROGRAMS["linear"][0]


def listed(results):
    return results if isinstance(results, tuple) else (results,)


def differences(kernel, arrays, seeds):
    """Of the sum of the seeds times the results, for each float input."""

    def loss():
        results = listed(kernel(*(x.copy() for x in arrays)))
        return sum((seed * result).sum() for seed, result in zip(seeds, results, strict=True))

    for x in (x for x in arrays if x.dtype.kind == "f"):
        slopes = np.zeros_like(x)
        for at in np.ndindex(x.shape):
            middle = x[at]
            x[at] = middle + 1e-6
            above = loss()
            x[at] = middle - 1e-6
            slopes[at] = (above - loss()) / 2e-6
            x[at] = middle
        yield slopes


def seeds_for(kernel, arrays):
    random = np.random.default_rng(0)
    results = listed(kernel(*(x.copy() for x in arrays)))
    return [random.normal(size=y.shape).astype(y.dtype) for y in results]


@pytest.mark.parametrize("name", PROGRAMS)
def test_first_and_second_derivatives(name, backend):
    named = arrays_of(name)
    kernel, arrays = einforge.compile(PROGRAMS[name][0], named, backend=backend), [*named.values()]
    for _ in range(1 if name == "functions" else 2):  # j1 has no derivative.
        backward, seeds = einforge.grad(kernel), seeds_for(kernel, arrays)
        before = [x.copy() for x in arrays]
        got = listed(backward(*arrays, *seeds))
        assert all(map(np.array_equal, arrays, before))
        for mine, right in zip(got, differences(kernel, arrays, seeds), strict=True):
            assert_allclose(mine, right, rtol=1e-5, atol=1e-6)
        kernel, arrays = backward, [*arrays, *seeds]


@pytest.mark.parametrize("device", ["opencl", CUDA])
@pytest.mark.parametrize("name", [name for name in PROGRAMS if name != "functions"])
def test_a_device_gives_the_same(name, device):
    named = arrays_of(name, "float32")
    here, there = (
        einforge.compile(PROGRAMS[name][0], named, backend=b) for b in ("interpreter", device)
    )
    arguments = [*named.values(), *seeds_for(here, named.values())]
    found = (listed(einforge.grad(kernel)(*arguments)) for kernel in (there, here))
    for got, want in zip(*found, strict=True):
        assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def gradient(text, x, seed=None, **options):
    x = np.asarray(x, "float32")
    kernel = einforge.compile(text, {"x": x}, **options)
    return einforge.grad(kernel)(x, np.ones_like(kernel(x)) if seed is None else seed)


@pytest.mark.parametrize(
    "text, x, want",
    [
        ("y[] >=! x[I]", [1, 3, 3, 2], [0, 0.5, 0.5, 0]),
        ("y[I] = max(x[I], 0)", [-1, 0, 1], [0, 0, 1]),
        ("y[] = min(x[0], x[1])", [2, 2], [0.5, 0.5]),
        ("y[] *=! x[I]", [2, 0, 3], [0, 6, 0]),
        ("y[] *=! x[I]", [2, 0, 0], [0, 0, 0]),
        ("y[I] = sigmoid(x[I])", [-200, 0, 200], [0, 0.25, 0]),
        ("y[I] = x[I] / (1 + exp(-x[I]))", [-200, 0, 200], [0, 0.5, 1]),
        ("y[I] = log(x[I]) if x[I] > 0 else 0", [0, -1, 2], [0, 0, 0.5]),
        ("y[I] = abs(x[I])", [-2, 0, 2], [-1, 0, 1]),
        ("e[I] = exp(x[I]); y[] +=! e[J] where J in 1", [0, 1000], [1, 0]),
        ("e[I] = exp(x[I]); y[] +=! e[I] if x[I] < 9 else 0", [0, 1000], [1, 0]),
        ("k[] argmax=! x[I]; y[] = x[k[]] * floor(x[0])", [2.5, 3], [0, 2]),
        ("y[I] = 1.0 where I in 2", [5, 6], [0, 0]),
    ],
)
def test_edges(text, x, want, backend):
    assert_array_equal(gradient(text, x, backend=backend), want)


def test_a_softmax_needs_no_gradient_of_its_maximum():
    def stages(name):
        return einforge.grad(einforge.compile(PROGRAMS[name][0], arrays_of(name))).explain()

    assert "m.hits" in stages("shift_that_stays") and "m.hits" not in stages("softmax")


def test_windows_are_gathered_and_not_scattered():
    for name in "strided_window", "max_pool", "flatten", "cross_entropy":
        kernel = einforge.compile(PROGRAMS[name][0], arrays_of(name))
        assert ".more" not in einforge.grad(kernel).explain()
    kernel = einforge.compile(PROGRAMS["gather"][0], arrays_of("gather"))
    assert "scatter" in einforge.grad(kernel).explain()


def test_names_sizes_constants_and_keywords():
    text = "y[P] +=! x[2 * P + K] * w[K] * alter(`gain:1.0`) where P in (n - 1) // 2"
    text += "; k[] argmax=! y[P]"
    w = np.array([1, 10, 100], "float32")
    kernel = einforge.compile(text, {"x": "float32[n:9]"}, constants={"w": w}, outputs=["k", "y"])
    backward = einforge.grad(kernel, ["gain", "x"])
    assert repr(backward) == "<einforge.Kernel (x, d_y) -> grad_gain, grad_x>"
    x, seed = np.ones(6, "float32"), np.array([1, 2], "float32")
    of_gain, of_x = backward(x, d_y=seed, gain=2)
    assert of_gain == 333
    assert_array_equal(of_x, [2, 20, 204, 40, 400, 0])
    with pytest.raises(einforge.Error, match="'d_y' must have the shape of the output 'y'"):
        backward(x, x)


def test_narrow_floats_sum_in_float32():
    x = np.ones((1000, 1), ml_dtypes.bfloat16)
    kernel = einforge.compile(LINEAR, {"x": x, "w": x[:1]})
    of_w = einforge.grad(kernel, "w")(x, x[:1], x)
    assert of_w.dtype == x.dtype and of_w[0, 0] == 1000


def test_it_is_saved_and_exported(tmp_path):
    named = arrays_of("gather")
    backward = einforge.grad(einforge.compile(PROGRAMS["gather"][0], named))
    arguments = *named.values(), np.ones((6, 3))
    backward.save(tmp_path / "saved")
    assert (tmp_path / "saved").read_bytes().startswith(b"einforge kernel 2\n")
    assert_array_equal(einforge.load(tmp_path / "saved")(*arguments), backward(*arguments))
    backward.save(tmp_path / "backward.so")
    out = np.full((5, 3), np.nan)
    tvm_ffi.load_module(tmp_path / "backward.so").backward(*arguments, out)
    assert_array_equal(out, backward(*arguments))
    assert "# The gradient of:" in backward.source


@pytest.mark.parametrize(
    "text, wrt, message",
    [
        ("y[I] = x[I] * c[I]", "z", "no input 'z'"),
        ("y[I] = x[I] * c[I]", "c", "'c' is a constant"),
        ("y[I] = x[p[I]]", "p", "'p' is int32, and only floats"),
        ("y[I] = x[I]", ["x", "x"], "listed twice"),
        ("y[I] = x[I]", [], "one or more names"),
        ("y[] argmax=! x[I]", "x", "no output of the program holds floats"),
        ("y[I] = lgamma(x[I])", "x", "derivative of 'lgamma' is not known"),
        ("y[] hypot=! x[I]", "x", "'y' is reduced by a function"),
    ],
)
def test_refusals(text, wrt, message):
    inputs = {"x": "float32[4]", "p": "int32[4]"}
    kernel = einforge.compile(text, inputs, constants={"c": np.ones(4, "float32")})
    with pytest.raises(einforge.Error, match=message):
        einforge.grad(kernel, wrt)
