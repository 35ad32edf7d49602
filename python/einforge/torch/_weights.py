"""Keeps a kernel's prepared weights in step with the model's."""

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from einforge import _plugin

# A weight that is new for this many calls in a row costs more to prepare than that saves.
_RESTLESS = 3

_everyone: "weakref.WeakSet[PreparedKernels]" = weakref.WeakSet()


def refresh() -> None:
    """Have every compiled model prepare its weights again at its next call.

    It is needed after a write that PyTorch does not count, as one through `.data` or NumPy.
    """
    for kernels in list(_everyone):
        kernels.forget()


@dataclass
class _Prepared:
    kernel: _plugin.Kernel
    # Batch norm's statistics and fused optimisers' steps change without a new version.
    sample: Callable[[], list[int]]
    marks: tuple[list[int], list[int]]  # Each weight's version, and a digest of a few elements.
    changes: list[int]  # For how many calls in a row each has been new.
    watches: list[Any] = field(default_factory=list)


class PreparedKernels:
    """One kernel for each model that shares a graph, which lasts as long as its weights."""

    def __init__(
        self, build: Callable[[Sequence[Any], Sequence[bool], Sequence[Any]], _plugin.Kernel]
    ) -> None:
        """`build` takes the weights, which of them are constants, and the other inputs."""
        self._build = build
        self._fixed: list[bool] = []
        self._plain: _plugin.Kernel | None = None  # For when none is a constant.
        self._prepared: dict[tuple[int, ...], _Prepared] = {}
        self._lock = threading.Lock()
        _everyone.add(self)

    def forget(self) -> None:
        for prepared in list(self._prepared.values()):
            prepared.marks = [], []

    def find(
        self, weights: Sequence[Any], inputs: Sequence[Any]
    ) -> tuple[_plugin.Kernel, Sequence[Any]]:
        """The kernel, and the weights that it takes after the inputs."""
        with self._lock:
            self._fixed = self._fixed or [True] * len(weights)
            while any(self._fixed):
                if (kernel := self._find_prepared(weights, inputs)) is not None:
                    return kernel, [w for w, f in zip(weights, self._fixed, strict=True) if not f]
            self._plain = self._plain or self._build(weights, self._fixed, inputs)
            return self._plain, weights

    def _find_prepared(
        self, weights: Sequence[Any], inputs: Sequence[Any]
    ) -> _plugin.Kernel | None:
        """None if it has made some weights inputs instead."""
        fixed = [weight for weight, is_fixed in zip(weights, self._fixed, strict=True) if is_fixed]
        try:
            versions = [weight._version for weight in fixed]
        except RuntimeError:  # A tensor made under inference_mode() counts no writes.
            self._thaw([weight.is_inference() for weight in fixed])
            return None
        key = tuple([weight.data_ptr() for weight in fixed])
        known = self._prepared.get(key)
        if known is None:
            like = next(iter(self._prepared.copy().values()), None)
            kernel = (
                like.kernel.with_constants(fixed)
                if like
                else self._build(weights, self._fixed, inputs)
            )
            sample = _plugin.watch(fixed)
            self._remember(key, fixed, _Prepared(kernel, sample, (versions, sample()), []))
            return kernel
        marks = versions, known.sample()
        if known.marks == marks:
            known.changes = []
            return known.kernel

        old = set(enumerate(zip(*known.marks, strict=True)))
        streaks = known.changes or [0] * len(fixed)
        known.changes = [
            0 if mark in old else streak + 1
            for mark, streak in zip(enumerate(zip(*marks, strict=True)), streaks, strict=True)
        ]
        if max(known.changes) >= _RESTLESS:
            self._thaw([streak > 0 for streak in known.changes])
            return None
        known.kernel, known.marks = known.kernel.with_constants(fixed), marks
        return known.kernel

    def _thaw(self, chosen: Sequence[bool]) -> None:
        """`chosen` follows the weights that are constants."""
        rest = iter(chosen)
        self._fixed = [is_fixed and not next(rest) for is_fixed in self._fixed]
        self._prepared.clear()

    def _remember(self, key: tuple[int, ...], weights: Sequence[Any], prepared: _Prepared) -> None:
        # Once any of the memory is freed, its address may come to hold other weights.
        table = self._prepared
        prepared.watches = [
            weakref.ref(weight.untyped_storage(), lambda _: table.pop(key, None))
            for weight in weights
        ]
        table[key] = prepared
