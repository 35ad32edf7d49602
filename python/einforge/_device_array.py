"""The array type of einforge's devices."""

from typing import Any, final

import tvm_ffi

from einforge import _native
from einforge._numpy import to_numpy


@final
class DeviceArray:
    """A dense array on a device, from `einforge.to_device` or from a kernel that was given one.

    `numpy.asarray` waits for the device and copies it back. DLPack passes it on with no copy.
    """

    __module__ = "einforge"
    __slots__ = ("_tensor",)

    def __init__(self, tensor: tvm_ffi.Tensor) -> None:
        self._tensor = tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape)

    @property
    def ndim(self) -> int:
        return self._tensor.ndim

    @property
    def dtype(self) -> str:
        return f"{self._tensor.dtype}"

    @property
    def backend(self) -> str:
        """With the device's number, as in `"opencl:0"`."""
        return str(_native.call("backend_of", self._tensor))

    def numpy(self) -> Any:
        """Wait for the device, and copy the array to the CPU.

        Raises:
            Error: If a check has failed on the device since the last wait.
        """
        return to_numpy(_native.call("to_host", self._tensor))

    def __repr__(self) -> str:
        return f"<einforge.DeviceArray {self.dtype}{list(self.shape)} on {self.backend}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError(f"an array on {self.backend} cannot reach NumPy without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def __dlpack__(self, *, stream: Any = None, **options: Any) -> Any:
        if isinstance(stream, int):  # 1 is CUDA's name for the null stream.
            _native.call("lend", self._tensor, 0 if stream == 1 else stream)
        if stream != -1:  # That one asks for no waiting.
            _native.call("synchronize", self.backend)
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()

    def __tvm_ffi_object__(self) -> tvm_ffi.Tensor:
        return self._tensor
