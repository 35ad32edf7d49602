"""Collectives over the processes that `mpirun` started: MPI for host tensors, NCCL for CUDA's.

Every rank makes the same calls in the same order. If any has a bad argument, or they disagree on
one, all of them raise `einforge.Error`, and nothing is written. `out` may be an input. Without a
launcher there is one rank, and MPI is not needed.
"""

from collections.abc import Sequence
from numbers import Number
from typing import Any, NoReturn

import numpy as np

from einforge import _native
from einforge._errors import Error
from einforge.ops._call import Callee

__all__ = [
    "allgather",
    "allreduce",
    "allreduce_rms_norm",
    "broadcast",
    "rank",
    "reduce_scatter",
    "size",
]


class _Collective(Callee):
    def __init__(self, name: str, *parameters: str) -> None:
        super().__init__(name, _native.function(f"comm_{name}"), parameters)

    def _converted(self, arguments: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        x, *others = arguments
        return super()._converted([np.asarray(x) if isinstance(x, Number) else x, *others], outputs)

    def _refuse(self, error: Error) -> NoReturn:
        """The other ranks are waiting for this one."""
        _native.call("comm_refuse", str(error))
        raise error


_allreduce = _Collective("allreduce", "x", "op")
_allgather = _Collective("allgather", "x")
_reduce_scatter = _Collective("reduce_scatter", "x", "op")
_broadcast = _Collective("broadcast", "x", "root")
_allreduce_rms_norm = _Collective("allreduce_rms_norm", "x", "residual", "weight", "eps")


def rank() -> int:
    """This process's number, from 0. The first call into this module waits for all ranks."""
    return int(_native.call("comm_rank"))


def size() -> int:
    """How many ranks there are."""
    return int(_native.call("comm_size"))


def allreduce(x: Any, op: str = "sum", *, out: Any = None) -> Any:
    """Combine the ranks' tensors element by element, by "sum", "prod", "max" or "min"."""
    return _allreduce(x, op, out=out)


def allgather(x: Any, *, out: Any = None) -> Any:
    """Join the ranks' tensors along the first dimension."""
    return _allgather(x, out=out)


def reduce_scatter(x: Any, op: str = "sum", *, out: Any = None) -> Any:
    """Give each rank its share of `allreduce(x, op)`, along the first dimension."""
    return _reduce_scatter(x, op, out=out)


def broadcast(x: Any, root: int = 0, *, out: Any = None) -> Any:
    """Give every rank the values of `root`. The others' tensors give only a dtype and a shape."""
    return _broadcast(x, root, out=out)


def allreduce_rms_norm(
    x: Any, residual: Any, weight: Any, eps: float = 1e-6, *, out: Any = None
) -> Any:
    """Give `(y, h)`, where `h = allreduce(x) + residual` and `y = rms_norm(h) * weight`.

    The norm is along the last dimension. On one host, all of it is a single pass.
    """
    return _allreduce_rms_norm(x, residual, weight, eps, out=out)
