"""Cuts an ATen graph into as few kernels as the operators that are left to PyTorch allow.

The graph runs in rounds: PyTorch's operators of that round, and then one kernel. A view belongs to
no round. Each kernel that reads it reads through it, and PyTorch makes a real one if it needs it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from einforge.torch._lowering.sizes import Unsupported
from einforge.torch._nodes import (
    Node,
    data_inputs,
    example_of,
    holds_tensors,
    is_empty,
    is_item,
    is_ordered,
    is_tensor,
    is_view,
)
from einforge.torch._translate import Translator

# They compute nothing, so a report would only be longer with them.
_ALLOCATORS = ("aten::empty", "aten::new_empty")


@dataclass
class Round:
    in_pytorch: list[Node] = field(default_factory=list)
    lowered: list[Node] = field(default_factory=list)  # With the views that they read through.
    results: list[Node] = field(default_factory=list)  # Of `lowered`: those that others need.


def _device_of(graph: Any) -> Any:
    devices = [example_of(node).device for node in graph.nodes if is_tensor(node)]
    return next((device for device in devices if device.type == "cuda"), torch.device("cpu"))


class Partition:
    def __init__(self, graph: Any, samples: Mapping[Any, int]) -> None:
        self.device = _device_of(graph)
        self.reasons: dict[Node, str] = {}  # For the operators that PyTorch computes.
        self.views: set[Node] = set()
        self._nodes = list(graph.nodes)
        self._computed: set[Node] = set()
        self._classify(samples)
        self.rounds = self._gather(self._schedule())

    def _classify(self, samples: Mapping[Any, int]) -> None:
        calls = [node for node in self._nodes if node.op == "call_function"]
        schemas = [node.target._schema for node in calls if hasattr(node.target, "_schema")]
        mutation = next((schema.name for schema in schemas if schema.is_mutable), None)
        for node in filter(holds_tensors, calls):
            if is_item(node):
                for kind in self.views, self._computed:
                    if node.args[0] in kind:
                        kind.add(node)
                continue
            try:
                if mutation:
                    raise Unsupported(f"its graph has {mutation}, which writes in place")
                Translator(samples, self.device).attempt(node)
            except Unsupported as reason:
                name = node.target._schema.name if hasattr(node.target, "_schema") else ""
                is_idle = is_tensor(node) and is_empty(example_of(node))
                if not (is_idle or is_view(node) or name.startswith(_ALLOCATORS)):
                    is_ours = name.startswith("einforge::")
                    self.reasons[node] = "it is a kernel of its own" if is_ours else str(reason)
            else:
                (self.views if is_view(node) else self._computed).add(node)

    def _base(self, node: Node) -> Node:
        while node in self.views:
            node = node.args[0]
        return node

    def _schedule(self) -> dict[Node, int]:
        """PyTorch's operators go as early as they can, and ours as late, near their readers."""
        rounds: dict[Node, int] = {}
        last_ordered = 0
        for node in self._nodes:
            if node in self._computed or node in self.views:
                rounds[node] = max((rounds[each] for each in data_inputs(node)), default=0)
                continue
            waits = [rounds[n] + (self._base(n) in self._computed) for n in node.all_input_nodes]
            rounds[node] = max(waits, default=0)
            if node.op == "call_function" and is_ordered(node):
                rounds[node] = last_ordered = max(rounds[node], last_ordered)
        end = rounds[self._nodes[-1]] = max(rounds.values())
        for node in reversed(self._nodes):
            if node in self._computed or node in self.views:
                needed = (
                    rounds[user] - (user not in self._computed and user not in self.views)
                    for user in node.users
                )
                rounds[node] = max(min(needed, default=end), rounds[node])
        for node in self._computed:
            if is_item(node):
                rounds[node] = rounds[node.args[0]]
        return rounds

    def _gather(self, numbers: Mapping[Node, int]) -> list[Round]:
        rounds = [Round() for _ in range(max(numbers.values()) + 1)]
        readers: dict[Node, set[int | None]] = {node: set() for node in self._nodes}
        for node in reversed(self._nodes):
            # None stands for PyTorch.
            own: set[int | None] = {numbers[node]} if node in self._computed else {None}
            sources = data_inputs(node) if node in self._computed else node.all_input_nodes
            for source in sources:
                readers[source] |= readers[node] if node in self.views else own
        for node in self._nodes:
            if node in self.views:
                for number in readers[node]:
                    if number is not None:
                        rounds[number].lowered.append(node)
            elif node not in self._computed:
                if node.op != "output":
                    rounds[numbers[node]].in_pytorch.append(node)
            elif node.users:
                rounds[numbers[node]].lowered.append(node)
                if readers[node] - {numbers[node]}:
                    rounds[numbers[node]].results.append(node)
        return rounds
