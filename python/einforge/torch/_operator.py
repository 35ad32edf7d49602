"""A program as an operator on PyTorch's tensors, for any shapes and dtypes, or its gradient."""

import functools
import json
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from einforge import _plugin
from einforge._device import synchronize
from einforge.torch._tensors import backend_of, device_of, dtype_name

# A dimension of an input, by their positions.
Place = tuple[int, int]
# The dtype and shape of each input.
Types = tuple[tuple[Any, Any], ...]


class Definition(NamedTuple):
    """It travels in graphs as JSON, so that they need nothing else to run."""

    program: str
    inputs: list[str]
    outputs: list[str]
    tune: float = 0
    is_static: bool = False  # Whether no size is named, as for a kernel that was tuned so.
    gradients: Sequence[Sequence[int]] = ()  # For each order, the inputs whose gradients it gives.

    def encode(self) -> str:
        return json.dumps(self)


@functools.lru_cache(1024)
def operator_of(encoded: str) -> "Operator":
    return Operator(Definition(*json.loads(encoded)))


class Operator:
    """Its tensors are the program's inputs, and then the gradients of each order's outputs."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._outline = _plugin.outline(definition.program)
        self._updated = [] if definition.gradients else self._outline.updated
        ties = self._outline.ties
        self._ties = {
            (i, d): tie
            for i, name in enumerate(definition.inputs)
            for d, tie in enumerate(ties.get(name, ()))
        }
        # The batch is what the first result and an input both start with, or else an input does.
        leading = [tie for (_, d), tie in self._ties.items() if d == 0]
        first = [*ties.get(definition.outputs[0], ())][:1]
        batch = [tie for tie in first if tie in leading] or leading[:1]
        self._varying = set[int]() if definition.is_static else set(batch)
        self._last_sizes: dict[Place, int] = {}
        self._kernels: dict[Any, _plugin.Kernel] = {}
        self._find = functools.lru_cache(256)(self._kernel_for)
        self._known_twins = functools.lru_cache(256)(self._twins_for)
        self._lock = threading.Lock()

    def __call__(self, tensors: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        device = device_of(tensors)
        kernel = self._find(self._types_of(tensors), device)
        given = [tensor.resolve_neg() for tensor in tensors]
        for name in self._updated:
            i = self.definition.inputs.index(name)
            given[i] = given[i].clone(memory_format=torch.contiguous_format)
        results, outputs = [], []
        for result in kernel.results(given, keywords):
            if result.updated_input is None:
                dtype = getattr(torch, result.dtype)
                results.append(torch.empty(result.shape, dtype=dtype, device=device))
            else:
                results.append(given[result.updated_input])
            outputs.append(results[-1])
        kernel.run(keywords, [*given, *outputs])
        if device.type != "cpu" and kernel.has_checks:
            synchronize(backend_of(device))
        return results

    def pretend(self, tensors: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """Empty results of the right shapes, for tracing."""
        signature = _plugin.describe(*self._traced_program(self._types_of(tensors)))
        return [
            torch.empty(result.shape, dtype=getattr(torch, result.dtype), device=device_of(tensors))
            for result in signature.results(tensors, keywords, torch.sym_min, torch.sym_max)
        ]

    def twins(self, tensors: Sequence[Any]) -> list[int]:
        """For each result, the position of the first that is sure to be equal."""
        types = self._types_of(tensors)
        is_symbolic = any(isinstance(size, torch.SymInt) for _, shape in types for size in shape)
        return (self._twins_for if is_symbolic else self._known_twins)(types)

    def _types_of(self, tensors: Sequence[Any]) -> Types:
        return tuple((t.dtype, t.shape) for t in tensors[: len(self.definition.inputs)])

    def _twins_for(self, types: Types) -> list[int]:
        return _plugin.twins(*self._traced_program(types))

    def _traced_program(self, types: Types) -> Any:
        """Each symbolic size gets a name."""
        symbols: dict[Any, str] = {}

        def dimension(size: Any) -> str:
            if isinstance(size, int):
                return str(size)
            name = symbols.setdefault(size.node.expr, f"size_{len(symbols)}")
            return f"{name}:{2 if size.node.hint is None else size.node.hint}"

        shapes = [[*map(dimension, shape)] for _, shape in types]
        return self._program([dtype for dtype, _ in types], shapes)

    def _program(self, dtypes: Sequence[Any], shapes: Sequence[Sequence[str]]) -> Any:
        program, names, outputs, *_, gradients = self.definition
        inputs = {
            name: f"{dtype_name(dtype)}[{', '.join(shape)}]"
            for name, dtype, shape in zip(names, dtypes, shapes, strict=False)
        }
        return program, inputs, outputs, gradients

    def _kernel_for(self, types: Types, device: Any) -> _plugin.Kernel:
        """A size that has changed is named from then on, as the batch is from the start."""
        sizes = {(i, d): types[i][1][d] for i, d in self._ties if d < len(types[i][1])}
        with self._lock:
            if not self.definition.is_static:
                self._varying |= {
                    self._ties[p] for p, n in sizes.items() if self._last_sizes.get(p, n) != n
                }
            self._last_sizes = sizes
            shapes = [[str(size) for size in shape] for _, shape in types]
            names: dict[tuple[int, int], str] = {}
            for (i, d), size in sizes.items():
                if (tie := self._ties[i, d]) in self._varying:
                    shapes[i][d] = names.setdefault((tie, size), f"size_{len(names)}")
            dtypes = [dtype for dtype, _ in types]
            key = repr((dtypes, shapes, device))
            if key not in self._kernels:
                samples = {name: f"{name}:{size}" for (_, size), name in names.items()}
                shapes = [[samples.get(size, size) for size in shape] for shape in shapes]
                program, inputs, outputs, gradients = self._program(dtypes, shapes)
                self._kernels[key] = _plugin.compile(
                    program,
                    inputs,
                    outputs,
                    backend_of(device),
                    gradients=gradients,
                    tune=self.definition.tune,
                )
            return self._kernels[key]
