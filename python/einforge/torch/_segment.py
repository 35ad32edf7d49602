"""Calls one kernel for a part of a graph."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.node import map_arg

from einforge import _plugin
from einforge._device import synchronize
from einforge._errors import Error
from einforge.torch import _report
from einforge.torch._lowering.sizes import evaluate, expression_of
from einforge.torch._nodes import Node, data_inputs, example_of, is_item, is_view
from einforge.torch._partition import Round
from einforge.torch._tensors import backend_of
from einforge.torch._translate import Input, Translation
from einforge.torch._weights import PreparedKernels

Layout = tuple[Any, list[int], list[int], list[int] | None]


def _adapter(described: Input) -> Callable[[Any], Any] | None:
    """Gives the view of a tensor that its declaration describes."""
    order, uniform = described.order, described.uniform
    if not uniform and order == sorted(order):
        return None

    def adapt(tensor: Any) -> Any:
        for d in uniform:
            if tensor.stride(d) != 0:
                raise Error(f"{described.node.name} was traced as a broadcast, and is none")
            tensor = tensor.narrow(d, 0, 1)
        return tensor.permute(order)

    return adapt


class Segment:
    """It is compiled by its first call, which brings the weights."""

    def __init__(
        self, translation: Translation, part: Round, device: Any, symbols: list[Any], tune: float
    ) -> None:
        self._translation, self._part, self._device, self._tune = translation, part, device, tune
        own = set(part.lowered)
        read = (each for node in part.lowered for each in data_inputs(node) if each not in own)
        self.sources: list[Node] = list(dict.fromkeys(read))
        self.symbols = symbols
        places = {node: i for i, node in enumerate(self.sources)}
        self._inputs = [(places[each.node], _adapter(each)) for each in translation.inputs]
        self._weights = [(places[each.node], _adapter(each)) for each in translation.weights]
        self._kernels = PreparedKernels(self._compile)
        self._settle = functools.lru_cache(256)(self._work_out)
        self._is_refused = False
        # A device reports a bad index only to one who waits for it.
        self._waits = translation.has_gathers and device.type != "cpu"

    def as_function(self) -> Callable[..., Sequence[Any]]:
        def einforge_kernel(*arguments: Any) -> Sequence[Any]:
            return self._call(arguments)

        return einforge_kernel

    def _call(self, arguments: Sequence[Any]) -> Sequence[Any]:
        if self._is_refused:
            return self._run_in_pytorch(arguments)
        try:
            return self._run(arguments)
        except Error as error:
            reason = str(error).partition("\n")[0]
        # For a bad index, this raises what eager raises.
        results = self._run_in_pytorch(arguments)
        self._is_refused = True
        for node in self._part.lowered:
            if not is_item(node) and not is_view(node):
                _report.note_fallback(node, f"its kernel was refused: {reason}")
        warnings.warn(f"einforge leaves a part of this model to PyTorch: {reason}", stacklevel=1)
        return results

    def _run(self, arguments: Sequence[Any]) -> Sequence[Any]:
        keywords, layouts = self._settle(tuple(arguments[len(self.sources) :]))
        inputs, weights = (
            [adapt(arguments[i]) if adapt else arguments[i] for i, adapt in listed]
            for listed in (self._inputs, self._weights)
        )
        kernel, unprepared = self._kernels.find(weights, inputs)
        results, outputs = [], []
        for dtype, shape, strides, stored in layouts:
            result = torch.empty_strided(shape, strides, dtype=dtype, device=self._device)
            results.append(result)
            if stored is not None:
                result = result.as_strided(stored, _dense_strides(stored))
            outputs.append(result.view(torch.int8) if dtype == torch.bool else result)
        kernel.run(keywords, [*inputs, *unprepared, *outputs])
        if self._waits:
            synchronize(backend_of(self._device))
        return results

    def _work_out(self, values: tuple[int, ...]) -> tuple[dict[str, int], list[Layout]]:
        value_of = functools.cache(
            functools.partial(evaluate, values=dict(zip(self.symbols, values, strict=True)))
        )
        layouts: list[Layout] = []
        for _, dtype, *sizes in self._translation.outputs:
            shape, strides, stored = ([value_of(size) for size in each] for each in sizes)
            if not _is_dense(shape, strides):
                raise Error(f"PyTorch expects a result of shape {shape} to have strides {strides}")
            is_plain = stored == shape and strides == _dense_strides(shape)
            layouts.append((dtype, shape, strides, None if is_plain else stored))
        return {name: value_of(size) for name, size in self._translation.sizes.items()}, layouts

    def _compile(
        self, weights: Sequence[Any], fixed: Sequence[bool], inputs: Sequence[Any]
    ) -> _plugin.Kernel:
        translation = self._translation
        given = list(zip(translation.weights, weights, fixed, strict=True))
        declared = [*translation.inputs, *(each for each, _, is_fixed in given if not is_fixed)]
        kernel = _plugin.compile(
            translation.text,
            {each.name: each.declaration for each in declared},
            [output.name for output in translation.outputs],
            backend_of(self._device),
            constants={each.name: weight for each, weight, is_fixed in given if is_fixed},
            samples={
                each.name: tensor
                for each, tensor in zip(translation.inputs, inputs, strict=True)
                if self._tune and each.declaration.startswith(("int", "bool"))
            },
            tune=self._tune,
            is_generated=True,
        )
        _report.note_kernel(translation.text, kernel.explanation)
        return kernel

    def _run_in_pytorch(self, arguments: Sequence[Any]) -> Sequence[Any]:
        values = dict(zip(self.sources, arguments, strict=False))
        sizes = dict(zip(self.symbols, arguments[len(self.sources) :], strict=True))

        def value_of(node: Node) -> Any:
            if node in values:
                return values[node]
            return evaluate(expression_of(example_of(node)), sizes)

        for node in self._part.lowered:
            positional, named = map_arg((node.args, node.kwargs), value_of)
            values[node] = node.target(*positional, **named)
        return [values[node] for node in self._part.results]


def _dense_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for d in reversed(range(1, len(shape))):
        strides[d - 1] = strides[d] * max(shape[d], 1)
    return strides


def _is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    ranked = sorted(((s, n) for n, s in zip(shape, strides, strict=True) if n > 1), reverse=True)
    return 0 in shape or [s for s, _ in ranked] == _dense_strides([n for _, n in ranked])
