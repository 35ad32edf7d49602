"""Kernels and arrays on devices: OpenCL's and Vulkan's for CPUs, and a GPU if there is one."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from device_programs import CASES
from numpy.testing import assert_array_equal
from real_gpu import CUDA, needs_gpu

import einforge
from einforge import ops

X = np.arange(24, dtype="float32").reshape(4, 6)
MATMUL = "y[M, N] +=! a[M, K] * b[K, N]"
GATHER = "y[I] = t[p[I]]", {"t": "float32[6]", "p": "int32[2]"}


@pytest.fixture(params=["opencl", "vulkan", CUDA])
def device(request):
    return request.param


def forms():
    """The quick tests run each form on two of the targets."""
    targets = [("opencl", ""), ("vulkan", ""), ("opencl", "generic"), ("hlsl", "")]
    return [
        pytest.param(name, *target, marks=[] if (i + j) % 4 < 2 else [pytest.mark.slow])
        for i, name in enumerate(CASES)
        for j, target in enumerate(targets)
    ] + [pytest.param(name, "cuda", "", marks=needs_gpu) for name in CASES]


@pytest.mark.parametrize("name, backend, hardware", forms())
def test_each_form_is_right(name, backend, hardware, monkeypatch):
    if hardware:
        monkeypatch.setenv("HARDWARE_CONFIG", hardware)
    CASES[name].check(CASES[name].compile(backend))


@pytest.mark.parametrize(
    "name", ["transpose", "row_sums", "softmax", "scan", "scatter_add", "product", "attention"]
)
def test_oclgrind_finds_no_race(name):
    code = "import sys; sys.modules['torch'] = None  # It takes long to import.\n"
    code += f"from device_programs import CASES; c = CASES[{name!r}]; "
    code += "kernel = c.compile('opencl'); c.check(kernel); print(kernel.explain())"
    done = subprocess.run(
        ["oclgrind", "--data-races", "--uniform-writes", sys.executable, "-c", code],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "") and "Oclgrind" in done.stdout


def test_arrays_stay_on_the_device(device):
    kernel = einforge.compile(MATMUL, {"a": X, "b": X.T}, backend=device)
    there = einforge.to_device(X, device)
    assert repr(there) == f"<einforge.DeviceArray float32[4, 6] on {device}:0>"
    for result in kernel(there, X.T), kernel(a=X, b=einforge.to_device(X.T, device)):
        assert type(result) is einforge.DeviceArray and result.shape == (4, 4)
        assert_array_equal(result, X @ X.T)
    assert kernel(2 * X, X.T, out=result) is result
    einforge.synchronize(device)
    assert_array_equal(result.numpy(), 2 * X @ X.T)
    assert type(kernel(X, X.T)) is np.ndarray


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", ml_dtypes.bfloat16, "float64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_an_array_comes_back_as_it_went(device, dtype, shape):
    values = (np.arange(15)[: int(np.prod(shape))].reshape(shape) % 7).astype(dtype)
    back = np.asarray(einforge.to_device(values.T, device))
    assert back.dtype == values.dtype
    assert_array_equal(back, values.T)


def test_operators_run_where_their_operands_are(device):
    there = einforge.to_device(X, device)
    image, window = X.reshape(1, 4, 3, 2), X.reshape(3, 2, 2, 2)
    for got, want in [
        (einforge.einsum("ij,kj->ik", there, X), X @ X.T),
        (ops.matmul(X, there, transa=True), X.T @ X),
        (ops.conv2d(einforge.to_device(image, device), window), ops.conv2d(image, window)),
    ]:
        assert got.backend == f"{device}:0"
        assert_array_equal(got, want)


def test_constants_may_come_from_a_device_and_are_saved(device, tmp_path):
    constants = {"b": einforge.to_device(X.T, device)}
    kernel = einforge.compile(
        MATMUL, {"a": einforge.to_device(X, device)}, constants=constants, backend=device
    )
    kernel.save(tmp_path / "kernel")
    assert_array_equal(einforge.load(tmp_path / "kernel")(einforge.to_device(X, device)), X @ X.T)
    with pytest.raises(einforge.Error, match="a library is for the CPU"):
        kernel.save(tmp_path / "kernel.so")


def test_an_output_may_be_its_own_input(device):
    square = X[:, :4]
    there = einforge.to_device(square, device)
    einforge.compile(MATMUL, {"a": square, "b": square}, backend=device)(there, there, out=there)
    assert_array_equal(there, square @ square)


def test_a_bad_index_is_raised_at_the_next_wait(device):
    kernel = einforge.compile(*GATHER, backend=device)
    bad, table = np.array([1, 6], "int32"), einforge.to_device(X[0], device)
    with pytest.raises(einforge.Error, match="index 6, extent 6"):
        kernel(X[0], bad)
    kernel(table, bad)
    with pytest.raises(einforge.Error, match="index 6, extent 6"):
        einforge.synchronize(device)
    assert_array_equal(kernel(table, bad - 1), [0, 5])


def test_the_call_after_one_without_memory_works(device):
    kernel = einforge.compile("t[I, J] = x[I] * x[J]", {"x": "float32[n:4]"}, backend=device)
    with pytest.raises(einforge.Error, match="memory|bytes"):
        kernel(einforge.to_device(np.ones(1 << 20, "float32"), device))
    assert_array_equal(kernel(X[0]), np.outer(X[0], X[0]))


def test_many_threads_share_a_kernel(device):
    kernel = einforge.compile("s[] +=! x[I, J]; y[I, J] = x[I, J] - s[]", {"x": X}, backend=device)
    with ThreadPoolExecutor(4) as pool:
        for i, result in enumerate(pool.map(lambda i: kernel(X + i), range(40))):
            assert_array_equal(result, X + i - (X + i).sum())


def test_a_loop_that_the_driver_would_cut_short_is_refused():
    """Mesa's driver for CPUs silently ends a thread's loops after 65,535 turns."""
    kernel = einforge.compile("y[I] = cumsum(x[I], I)", {"x": "int32[n:64]"}, backend="vulkan")
    if "llvmpipe" not in kernel.explain():
        pytest.skip("the first Vulkan device is hardware")
    assert kernel(np.ones(1 << 16, "int32"))[-1] == 1 << 16
    with pytest.raises(einforge.Error, match="turns"):
        kernel(np.ones(1 << 24, "int32"))


@pytest.mark.parametrize(
    "action, message",
    [
        (lambda: einforge.to_device(X, "cpu"), "expected the backend of a device, got 'cpu'"),
        (lambda: einforge.to_device([1], "opencl"), "expected an array, got list"),
        (lambda: einforge.to_device(X, "opencl:99"), "99"),
        (lambda: einforge.to_device(X, "metal"), "Xcode"),
        (lambda: einforge.compile("y[I] = x[I] + 1", {"x": "int64[4]"}, backend="hlsl"), "int64"),
        (
            lambda: einforge.compile("y[I] = x[I] + 1", {"x": "float64[4]"}, backend="metal"),
            "float64",
        ),
        (
            lambda: einforge.compile(*GATHER)(
                einforge.to_device(X[0], "opencl"), np.zeros(2, "int32")
            ),
            "'t': expected a tensor on the CPU, got one on opencl:0",
        ),
        (
            lambda: einforge.einsum(
                "ij,ij", *(einforge.to_device(X, b) for b in ("opencl", "vulkan"))
            ),
            "or on opencl:0, got one on vulkan:0",
        ),
        (lambda: einforge.compile(*GATHER, backend="ipu")(X[0], np.zeros(2, "int32")), "Poplar"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(einforge.Error, match=message):
        action()
