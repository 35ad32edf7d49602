"""The table of rules. A rule takes a Call and then its operator's arguments, and gives Values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from einforge.torch._lowering.indexing import Dim
from einforge.torch._lowering.program import Program, Statement
from einforge.torch._lowering.sizes import Size

Rule = TypeVar("Rule", bound=Callable[..., Any])

# By name, since not every version of PyTorch has every operator.
RULES: dict[str, Callable[..., Any]] = {}
# The positions of the arguments that are worth preparing, if they are weights.
PREPARED: dict[str, Sequence[int]] = {}


@dataclass(frozen=True)
class Call:
    program: Program
    results: Any  # The fake tensors that PyTorch expects: one, or a sequence.
    examples: Mapping[int, Any]  # The fake tensor of each argument, by the id of its Value.

    @property
    def example(self) -> Any:
        """Of the first result."""
        if isinstance(self.results, Sequence):
            return next(result for result in self.results if result is not None)
        return self.results

    @property
    def dtype(self) -> Any:
        return self.example.dtype

    @property
    def shape(self) -> list[Size]:
        return self.shape_of(self.example)

    def shape_of(self, example: Any) -> list[Size]:
        return [self.program.sizes.of(size) for size in example.shape]

    def statement(self, dims: Sequence[Dim]) -> Statement:
        return self.program.statement(dims)


def full_name(name: str) -> str:
    """ "relu" is "aten.relu.default"."""
    name = name if name.startswith("prims.") else f"aten.{name}"
    return name if name.count(".") == 2 else f"{name}.default"


def rule(names: str, prepared: Sequence[int] = ()) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for name in map(full_name, names.split()):
            RULES[name] = function
            PREPARED[name] = prepared
        return function

    return register
