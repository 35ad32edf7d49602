"""What the backend has compiled, and what it has left to PyTorch."""

from collections import Counter, deque
from dataclasses import dataclass
from typing import Any, NamedTuple, final

_MOST_KERNELS = 256

_fallbacks: Counter[tuple[str, str]] = Counter()
_kernels: deque[tuple[str, str]] = deque(maxlen=_MOST_KERNELS)


class Fallback(NamedTuple):
    """An operator that runs in PyTorch, why, and at how many places."""

    operator: str
    reason: str
    places: int


@final
@dataclass(frozen=True)
class Report:
    """It prints as a table of the fallbacks.

    Attributes:
        fallbacks: The most frequent first.
        programs: The einsum text of each kernel, of the last 256.
        explanations: What `Kernel.explain()` says of each.
    """

    fallbacks: tuple[Fallback, ...]
    programs: tuple[str, ...]
    explanations: tuple[str, ...]

    def __str__(self) -> str:
        count = len(self.programs)
        heading = f"{count} einforge kernel{'' if count == 1 else 's'}"
        if not self.fallbacks:
            return f"{heading}, and nothing left to PyTorch"
        width = max(len(each.operator) for each in self.fallbacks)
        rows = [f"{n:5} x {operator:<{width}}  {why}" for operator, why, n in self.fallbacks]
        return "\n".join([f"{heading}, and left to PyTorch:", *rows])


def report(*, clear: bool = False) -> Report:
    """Say what `torch.compile(..., backend="einforge")` has done so far in this process.

    Args:
        clear: Start the next report from nothing.
    """
    made = Report(
        tuple(Fallback(*what, places) for what, places in _fallbacks.most_common()),
        tuple(text for text, _ in _kernels),
        tuple(explanation for _, explanation in _kernels),
    )
    if clear:
        _fallbacks.clear()
        _kernels.clear()
    return made


def note_fallback(node: Any, reason: str) -> None:
    name = node.target if hasattr(node.target, "_schema") else node.target.__name__
    _fallbacks[str(name), reason] += 1


def note_kernel(text: str, explanation: str) -> None:
    _kernels.append((text, explanation))
