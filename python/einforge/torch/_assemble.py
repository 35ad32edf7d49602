"""Turns an ATen graph into one that calls kernels, and PyTorch for the rest."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from einforge.torch import _report
from einforge.torch._lowering.sizes import expression_of
from einforge.torch._nodes import Node, example_of, hint_of, is_empty, is_item, is_tensor, is_view
from einforge.torch._partition import Partition
from einforge.torch._segment import Segment
from einforge.torch._translate import Translator


def _allocate_empty_results(graph: Any) -> None:
    """Such as the statistics that a batch norm gives when it does not train."""
    for node in graph.nodes:
        example = example_of(node)
        is_result = is_item(node) and is_tensor(node) and not is_view(node)
        if is_result and example.ndim == 1 and is_empty(example):
            node.target, node.args = torch.ops.aten.empty.memory_format, ([0],)
            node.kwargs = {"dtype": example.dtype, "device": example.device}


class _Source(NamedTuple):
    """An input, or a dimension of one, whose value is `scale * symbol + offset`."""

    node: Node
    dimension: int | None
    scale: int
    offset: int
    sample: int  # Of the symbol.


def _symbols_of(inputs: Sequence[Node]) -> dict[Any, _Source]:
    """A backward graph may have a symbol only in a size that was padded, say."""
    found: dict[Any, _Source] = {}
    for node in inputs:
        example = example_of(node)
        sizes = [*enumerate(example.shape)] if is_tensor(node) else [(None, example)]
        for d, size in sizes:
            if not isinstance(size, torch.SymInt) or (hint := hint_of(size)) is None:
                continue
            if isinstance(expression := expression_of(size), int):
                continue
            offset, term = expression.as_coeff_Add()
            scale, symbol = term.as_coeff_Mul()
            if symbol.is_Symbol and scale.is_Integer and offset.is_Integer:
                sample = (int(hint) - int(offset)) // int(scale)
                found.setdefault(symbol, _Source(node, d, int(scale), int(offset), sample))
    return found


def _is_static(node: Node) -> bool:
    return is_tensor(node) and all(isinstance(size, int) for size in example_of(node).shape)


def assemble(module: Any, weight_positions: Sequence[int], tune: float) -> Callable[..., Any]:
    """`tune` is seconds for the whole graph."""
    _allocate_empty_results(module.graph)
    inputs = module.graph.find_nodes(op="placeholder")
    symbols = _symbols_of(inputs)
    samples = {symbol: source.sample for symbol, source in symbols.items()}
    partition = Partition(module.graph, samples)
    for node, reason in partition.reasons.items():
        _report.note_fallback(node, reason)
    # A GPU's kernels read weights as they are, so copies would only cost memory.
    weights = {inputs[i] for i in weight_positions if partition.device.type == "cpu"}
    weights = set(filter(_is_static, weights))
    translations = [
        Translator(samples, partition.device).translate(each.lowered, each.results, weights)
        for each in partition.rounds
    ]
    points = sum(translation.points for translation in translations)

    graph = torch.fx.Graph()
    copies: dict[Node, Node] = {}

    def real(node: Node) -> Node:
        if node not in copies:
            copies[node] = graph.node_copy(node, real)
        return copies[node]

    def value_of(symbol: Any) -> Node:
        node, d, scale, offset, _ = symbols[symbol]
        size = real(node)
        if d is not None:
            size = graph.call_function(torch.ops.aten.sym_size.int, (size, d))
        if offset != 0:
            size = graph.call_function(operator.sub, (size, offset))
        return size if scale == 1 else graph.call_function(operator.floordiv, (size, scale))

    for each, translation in zip(partition.rounds, translations, strict=True):
        for node in each.in_pytorch:
            real(node)
        if not each.results:
            continue
        share = tune * translation.points / max(points, 1)
        segment = Segment(translation, each, partition.device, [*symbols], share)
        arguments = [*map(real, segment.sources), *map(value_of, segment.symbols)]
        call = graph.call_function(segment.as_function(), tuple(arguments))
        for i, node in enumerate(each.results):
            copies[node] = graph.call_function(operator.getitem, (call, i))
    real(module.graph.output_node())
    forward: Callable[..., Any] = torch.fx.GraphModule(module, graph).forward
    return forward
