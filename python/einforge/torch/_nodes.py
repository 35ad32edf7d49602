"""Questions about the nodes of an ATen graph."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from einforge.torch._lowering.sizes import expression_of

Node = Any


def example_of(node: Node) -> Any:
    """What tracing found: a fake tensor, a sequence of them, or a number."""
    return node.meta.get("val")


def is_tensor(node: Node) -> bool:
    return isinstance(example_of(node), torch.Tensor)


def holds_tensors(node: Node) -> bool:
    example = example_of(node)
    items = example if isinstance(example, Sequence) else [example]
    return any(isinstance(item, torch.Tensor) for item in items)


def is_real(node: Node) -> bool:
    """Whether it is a float that only the run knows."""
    return isinstance(example_of(node), torch.SymFloat)


def data_inputs(node: Node) -> list[Node]:
    """All but the integers, which a kernel works out from its sizes."""
    return [each for each in node.all_input_nodes if holds_tensors(each) or is_real(each)]


def is_item(node: Node) -> bool:
    """Whether it picks one of an operator's results."""
    return node.target is operator.getitem


def is_view(node: Node) -> bool:
    target = node.args[0].target if is_item(node) else node.target
    return getattr(target, "is_view", False) or target is torch.ops.aten._unsafe_view.default


def is_empty(example: Any) -> bool:
    return any(expression_of(size) == 0 for size in example.shape)


def is_ordered(node: Node) -> bool:
    """Whether it draws random numbers, or has another effect that no edge shows."""
    tags = getattr(node.target, "tags", ())
    return torch.Tag.nondeterministic_seeded in tags or node.is_impure()


def hint_of(size: Any) -> int | None:
    return size.node.hint if isinstance(size, torch.SymInt) else size  # type: ignore[no-any-return]


def memory_order(example: Any) -> list[int]:
    """Its dimensions, outermost first. Those of size 1, or that broadcast, keep their places."""
    strides = {
        d: stride
        for d, stride in enumerate(map(hint_of, example.stride()))
        if stride and expression_of(example.shape[d]) != 1
    }
    ranked = iter(sorted(strides, key=lambda d: -strides[d]))
    return [next(ranked) if d in strides else d for d in range(example.ndim)]


def broadcast_dims(example: Any) -> list[int]:
    return [
        d
        for d, (size, stride) in enumerate(zip(example.shape, example.stride(), strict=True))
        if expression_of(stride) == 0 and expression_of(size) != 1
    ]
