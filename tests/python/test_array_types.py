"""Results come back in the caller's array type."""

import ml_dtypes
import numpy as np
import pytest
import torch
import tvm_ffi
from numpy.testing import assert_array_equal

import einforge

DOUBLE = "y[I] = x[I] + x[I]"
X = np.arange(5, dtype="float32")


class Foreign:
    """The least that an array library offers."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(other):
        return Foreign(np.from_dlpack(other))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.uint8])
def test_torch(dtype):
    x = torch.arange(5).to(dtype)
    kernel = einforge.compile(DOUBLE, {"x": {"dtype": dtype, "shape": x.shape}})
    for result in kernel(x), kernel(x=x), kernel(x, out=torch.empty_like(x)):
        torch.testing.assert_close(result, x + x)
    torch.testing.assert_close(einforge.einsum("i,i->i", x, x), x * x)


def test_torch_with_several_outputs_and_a_parameter():
    x = torch.nn.Parameter(torch.arange(5.0))
    kernel = einforge.compile(f"{DOUBLE}; s[] +=! y[I]", {"x": x}, outputs=["s", "y"])
    torch.testing.assert_close(kernel(x), (torch.tensor(20.0), 2 * x.detach()))


def test_torch_beside_an_array_that_needs_converting():
    kernel = einforge.compile("y[I] = a[I] + b[I]", {"a": X, "b": X})
    result = kernel(torch.from_numpy(X), np.broadcast_to(np.float32(1), 5))
    torch.testing.assert_close(result, torch.arange(1.0, 6))


@pytest.mark.parametrize("x", [torch.empty(5, device="meta"), torch.ones(5).to_sparse()])
def test_torch_tensor_without_plain_memory(x):
    with pytest.raises(einforge.Error, match="input 'x'"):
        einforge.compile(DOUBLE, {"x": X})(x)


def test_numpy_bfloat16():
    x = np.arange(10).astype(ml_dtypes.bfloat16)[::2]
    kernel = einforge.compile(DOUBLE, {"x": x})
    assert_array_equal(kernel(x), x + x, strict=True)
    assert_array_equal(kernel(x, out=np.zeros_like(x)), x + x, strict=True)


def test_array_api():
    kernel = einforge.compile(DOUBLE, {"x": Foreign(X)})
    frozen = Foreign(np.broadcast_to(X, 5))
    for x in Foreign(X), frozen:
        assert_array_equal(kernel(x).array, 2 * X)
    with pytest.raises(einforge.Error, match="read-only"):
        kernel(X, out=frozen)


def test_tvm_ffi_tensor():
    result = einforge.compile(DOUBLE, {"x": X})(tvm_ffi.from_dlpack(X))
    assert isinstance(result, tvm_ffi.Tensor)
    assert_array_equal(np.from_dlpack(result), 2 * X)


@pytest.mark.parametrize("dtype,bits", [("int64", 64), ("complex64", 64), ("complex128", 128)])
def test_custom_type_goes_by_width(backend, dtype, bits):
    x = np.arange(4).astype(dtype)
    inputs = {"x": f"pair@{bits}[4]"}
    kernel = einforge.compile("y[I] = x[3 - I] where I in 4", inputs, backend=backend)
    assert_array_equal(kernel(x), x[::-1], strict=True)
    with pytest.raises(einforge.Error, match=rf"expected pair@{bits}\[4\], got float32\[4\]"):
        kernel(X[:4])


def test_records_as_a_custom_type():
    x = np.array([(1, 0.5), (2, 1.5)], "int32, float32")
    kernel = einforge.compile("y[I] = x[1 - I] where I in 2", {"x": "pair@64[2]"})
    assert_array_equal(kernel(x, out=np.zeros_like(x)), x[::-1])
