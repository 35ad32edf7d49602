"""Antares's PyTorch plugin."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import torch

from einforge import _plugin
from einforge._errors import Error
from einforge._options import to_text
from einforge.torch._op import register
from einforge.torch._operator import Definition
from einforge.torch._tensors import backend_of, dtype_name

Info = tuple[str, Any, list[int]]


def _info(name: str, sample: Any) -> Info:
    if isinstance(sample, torch.Tensor):
        return name, sample.dtype, list(sample.shape)
    if isinstance(sample, tuple) and len(sample) == 3:
        return name, sample[1], list(sample[2])
    raise Error(
        f"input '{name}': expected a sample tensor or another op's output(), "
        f"got {type(sample).__name__}"
    )


class CustomOp(torch.nn.Module):  # type: ignore[misc]
    """A program for fixed shapes, as Antares's `CustomOp`. Unlike that, it has autograd.

    Args:
        ir: The program.
        input_orders: Names, in call order, each with a sample tensor or another op's `output()`.
        extra_outputs: Results beside the last statement's. All come in the order of their names.
        device: Where it runs, and where arguments are moved to. By default, the CPU.
    """

    def __init__(
        self,
        ir: str,
        input_orders: Mapping[str, Any],
        extra_outputs: Sequence[str] = (),
        device: Any = None,
    ) -> None:
        super().__init__()
        if not isinstance(input_orders, Mapping):
            raise Error(f"input_orders: expected a mapping, got {type(input_orders).__name__}")
        self.device = torch.device("cpu" if device is None else device)
        self._inputs = [_info(name, sample) for name, sample in input_orders.items()]
        outline = _plugin.outline(to_text(ir, "ir"))
        self.output_names = sorted({outline.last, *outline.written.intersection(extra_outputs)})
        self._program = (
            ir,
            {name: f"{dtype_name(dtype)}{shape}" for name, dtype, shape in self._inputs},
            self.output_names,
        )
        results = _plugin.describe(*self._program, []).results([], {})
        self.output_infos: list[Info] = [
            (name, getattr(torch, result.dtype), result.shape or [1])
            for name, result in zip(self.output_names, results, strict=True)
        ]
        self._definition: str | None = None

    def tune(self, step: int = 100, use_cache: bool = False, timeout: float = -1) -> "CustomOp":
        """Try up to `step` plans, for at most `timeout` seconds if positive, and record the best.

        With `use_cache`, a program that has a record is not searched again.
        """
        if not isinstance(step, int) or step < 0:
            raise Error(f"step: expected a number of trials, 0 or more, got {step!r}")
        if step > 0:
            self._compile(tune=max(timeout, 0), trials=step, trusts_records=use_cache)
        return self

    def request_code(self) -> str:
        """The kernel's source."""
        return self._compile().source()

    def emit(self) -> "CustomOp":
        """Compile the kernel, which a call needs."""
        self.kernel_sources = re.split(r"(?m)^// -{75}\n(?=// LOCAL: )", self.request_code())[1:]
        ir, inputs, outputs = self._program
        self._definition = Definition(ir, list(inputs), outputs, is_static=True).encode()
        self._operator = register(self._definition)
        return self

    def output(self, index: int = 0) -> Info:
        """A result's name, dtype and shape, which another op takes in place of a sample."""
        return self.output_infos[index]

    def to(self, *arguments: Any, **options: Any) -> NoReturn:
        raise Error("a CustomOp stays on the device that it was made for; pass device= instead")

    def forward(self, *tensors: Any) -> Any:
        if self._definition is None:
            raise Error("call emit() before the op itself")
        if len(tensors) != len(self._inputs):
            names = ", ".join(name for name, _, _ in self._inputs)
            raise Error(
                f"the op takes {len(self._inputs)} inputs ({names}), but got {len(tensors)}"
            )
        for tensor, (name, dtype, shape) in zip(tensors, self._inputs, strict=True):
            if _info(name, tensor)[1:] != (dtype, shape):
                raise Error(
                    f"input '{name}': expected {dtype_name(dtype)}{shape}, "
                    f"got {dtype_name(tensor.dtype)}{list(tensor.shape)}"
                )
        found = self._operator(*(tensor.to(self.device) for tensor in tensors))
        results = [torch.atleast_1d(x) for x in (found if isinstance(found, tuple) else [found])]
        return results[0] if len(results) == 1 else tuple(results)

    def _compile(self, **search: Any) -> _plugin.Kernel:
        return _plugin.compile(*self._program, backend_of(self.device), **search)
