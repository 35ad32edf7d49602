"""Moving and picking elements. Each gives a new array, and refuses a negative index."""

from collections.abc import Sequence
from typing import Any

from einforge.ops._call import CALLEES, Ints


def transpose(input: Any, dim0: int = -2, dim1: int = -1, *, out: Any = None) -> Any:
    """Swap two dimensions."""
    return CALLEES["transpose"](input, dim0, dim1, out=out)


def permute(input: Any, dims: Ints, *, out: Any = None) -> Any:
    """As `torch.permute`."""
    return CALLEES["permute"](input, dims, out=out)


def flatten(input: Any, start_dim: int = 0, end_dim: int = -1, *, out: Any = None) -> Any:
    """As `torch.flatten`."""
    return CALLEES["flatten"](input, start_dim, end_dim, out=out)


def unflatten(input: Any, dim: int, sizes: Ints, *, out: Any = None) -> Any:
    """As `torch.unflatten`."""
    return CALLEES["unflatten"](input, dim, sizes, out=out)


def unsqueeze(input: Any, dim: int, *, out: Any = None) -> Any:
    """As `torch.unsqueeze`."""
    return CALLEES["unsqueeze"](input, dim, out=out)


def select(input: Any, dim: int, index: int, *, out: Any = None) -> Any:
    """As `torch.select`, whose `index` may count from the end."""
    return CALLEES["select"](input, dim, index, out=out)


def slice(
    input: Any,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int | None = 1,
    *,
    out: Any = None,
) -> Any:
    """Python's `start:end:step` along `dim`, with a positive step."""
    return CALLEES["slice"](input, dim, start, end, step, out=out)


def concat(tensors: Sequence[Any], dim: int = 0, *, out: Any = None) -> Any:
    """As `torch.concat`."""
    return CALLEES["concat"](tensors, dim, out=out)


def pad(
    input: Any, pad: Ints, mode: str = "constant", value: float | None = None, *, out: Any = None
) -> Any:
    """As `torch.nn.functional.pad`."""
    return CALLEES["pad"](input, pad, mode, value, out=out)


def gather(input: Any, dim: int, index: Any, *, out: Any = None) -> Any:
    """As `torch.gather`."""
    return CALLEES["gather"](input, dim, index, out=out)


def scatter(
    input: Any, dim: int, index: Any, src: Any, *, reduce: str | None = None, out: Any = None
) -> Any:
    """As `torch.scatter`. With `reduce="add"`, `"max"` or `"min"` it combines."""
    return CALLEES["scatter"](input, dim, index, src, reduce, out=out)


def index_select(input: Any, dim: int, index: Any, *, out: Any = None) -> Any:
    """As `torch.index_select`."""
    return CALLEES["index_select"](input, dim, index, out=out)


def embedding(input: Any, weight: Any, *, out: Any = None) -> Any:
    """The rows `input` of `weight`."""
    return CALLEES["embedding"](input, weight, out=out)
