"""Writes the program for a set of nodes, by the rules of their operators."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.fx.node import map_aggregate

from einforge.torch._lowering.indexing import Factor, dense
from einforge.torch._lowering.program import Program
from einforge.torch._lowering.rules import PREPARED, RULES, Call
from einforge.torch._lowering.sizes import Size, Sizes, Unsupported, expression_of
from einforge.torch._lowering.values import DTYPES, Real, Value
from einforge.torch._nodes import (
    Node,
    broadcast_dims,
    data_inputs,
    example_of,
    holds_tensors,
    is_empty,
    is_item,
    is_real,
    is_tensor,
    memory_order,
)


class Input(NamedTuple):
    name: str
    declaration: str
    node: Node
    order: list[int]  # Of its dimensions, as the kernel takes it.
    uniform: list[int]  # The dimensions that the kernel takes one element of.


class Output(NamedTuple):
    """Its sizes are in PyTorch's symbols."""

    name: str
    dtype: Any
    shape: list[Size]
    strides: list[Size]
    stored: list[Size]  # The same memory, as the kernel sees it.


@dataclass
class Translation:
    text: str
    inputs: list[Input]
    weights: list[Input]  # Inputs that are better constants.
    outputs: list[Output]
    sizes: dict[str, Size]  # What each named size stands for.
    points: int  # A measure of its work.
    has_gathers: bool


def _subject_of(node: Node) -> str:
    name: str = node.target._opname.strip("_").removeprefix("native_")
    return next((word for word in ("attention", "batch_norm") if word in name), name)


def _needs_preparing(nodes: Sequence[Node], weights: Collection[Node]) -> set[Node]:
    """The nodes that lead from weights alone to an operand that is worth preparing."""
    fixed = set(weights)
    for node in nodes:
        if all(each in fixed for each in data_inputs(node)):
            fixed.add(node)
    found: set[Node] = set()
    for node in reversed(nodes):
        operands = [node.args[i] for i in PREPARED.get(str(node.target), ())]
        found.update(fixed.intersection(data_inputs(node) if node in found else operands))
    return found


class Translator:
    def __init__(self, samples: Mapping[Any, int], device: Any) -> None:
        self._program = Program(Sizes(samples))
        self._device = device
        self._values: dict[Node, Any] = {}
        self._declared: dict[tuple[Node, bool], tuple[Input, Value]] = {}
        self._prepared: set[Node] = set()

    def attempt(self, node: Node) -> None:
        """Raises Unsupported unless `node` can be lowered."""
        if str(node.target) not in RULES:
            raise Unsupported("einforge has no rule for it")
        result = self._lower(node)
        if isinstance(result, Value):
            return
        for user in node.users:
            if not is_item(user) or (user.users and result[user.args[1]] is None):
                raise Unsupported("one of its results is known only to PyTorch")
            if is_tensor(user):
                self._check(example_of(user))

    def translate(
        self, nodes: Sequence[Node], results: Sequence[Node], weights: Collection[Node]
    ) -> Translation:
        """`nodes` are in order, and whatever else they read is an input."""
        self._prepared = _needs_preparing(nodes, weights)
        outputs: dict[Node, Output] = dict.fromkeys(results)  # type: ignore[assignment]
        for node in nodes:
            value = self._values[node.args[0]][node.args[1]] if is_item(node) else self._lower(node)
            if node in outputs:
                outputs[node], value = self._store_as(example_of(node), value)
            self._values[node] = value

        lines, names = self._program.needed_for(output.name for output in outputs.values())
        sizes = self._program.sizes
        used = [(each, is_fixed) for (_, is_fixed), (each, _) in self._declared.items()]
        # These statements are never run. They declare the sizes that no input's shape may give.
        heading = [f"size_{n}[A] = 0 where A in {n}:{sizes.sample(n)}" for n in sizes.meanings]
        return Translation(
            "\n".join([*heading, *(line.text for line in lines)]),
            [each for each, is_fixed in used if each.name in names and not is_fixed],
            [each for each, is_fixed in used if each.name in names and is_fixed],
            list(outputs.values()),
            {str(name): meaning for name, meaning in sizes.meanings.items()},
            sum(line.points for line in lines),
            self._program.has_gathers,
        )

    def _check(self, example: Any) -> None:
        if example.layout != torch.strided or example.is_neg() or example.is_nested:
            raise Unsupported("a tensor is not a plain strided one")
        if example.dtype not in DTYPES:
            raise Unsupported(f"a tensor is {example.dtype}")
        if example.device != self._device:
            raise Unsupported(f"a tensor is on {example.device}")
        if is_empty(example):
            raise Unsupported("a tensor is empty")
        for size in (*example.shape, *example.stride()):
            self._program.sizes.of(size)

    def _input(self, node: Node, is_fixed: bool) -> Value:
        if (node, is_fixed) not in self._declared:
            example, program = example_of(node), self._program
            self._check(example)
            order, uniform = memory_order(example), broadcast_dims(example)
            shape = [program.sizes.of(size) for size in example.shape]
            subject, program.subject = program.subject, "weight" if is_fixed else "input"
            name, value = program.declare(example.dtype, shape, order, uniform)
            program.subject = subject
            described = Input(name, program.declarations[name], node, order, uniform)
            self._declared[node, is_fixed] = described, value
        return self._declared[node, is_fixed][1]

    def _number(self, node: Node) -> Value:
        if (node, False) not in self._declared:
            name, value = self._program.declare(torch.float64, [], [])
            self._declared[node, False] = Input(name, "float64[]", node, [], []), value
        return self._declared[node, False][1]

    def _lower(self, node: Node) -> Any:
        examples: dict[int, Any] = {}
        prepares = node in self._prepared or bool(PREPARED[str(node.target)])

        def argument(item: Any) -> Any:
            if not isinstance(item, torch.fx.Node):
                return item
            example = example_of(item)
            if is_real(item):
                return Real(self._number(item).at([]))
            if not holds_tensors(item):
                if not isinstance(example, torch.SymInt | int):
                    raise Unsupported("an argument is a number that only the run knows")
                return self._program.sizes.of(example)
            if not is_tensor(item):
                raise Unsupported("an argument is another operator's list")
            if node.target is torch.ops.aten.cat.default and is_empty(example):
                return None
            value = self._values.get(item) or self._input(item, prepares and item in self._prepared)
            # Two nodes may share a Value, and differ in what they are to PyTorch.
            value = Value(value.dims, value.dtype, value.at, value.is_checked)
            examples[id(value)] = example
            return value

        arguments, options = map_aggregate((node.args, node.kwargs), argument)
        if is_tensor(node):
            self._check(example_of(node))
        self._program.subject = _subject_of(node)
        call = Call(self._program, example_of(node), examples)
        return RULES[str(node.target)](call, *arguments, **options)

    def _store_as(self, example: Any, value: Value) -> tuple[Output, Value]:
        """In the layout that eager PyTorch gives, on which later views rely."""
        program, order = self._program, memory_order(example)
        dims = dense([tuple(Factor(factor.extent) for factor in dim) for dim in value.dims], order)
        program.subject = "output"
        stored = program.store(value, dims)
        shape, strides = (
            [*map(expression_of, example.shape)],
            [*map(expression_of, example.stride())],
        )
        extents = [program.sizes.meaning(factor.extent) for d in order for factor in dims[d]]
        return Output(program.lines[-1].tensor, example.dtype, shape, strides, extents), stored
