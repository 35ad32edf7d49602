"""Running sums, the largest elements, sampling, and the routing of tokens to experts."""

from typing import Any

from einforge.ops._call import CALLEES


def cumsum(input: Any, dim: int = -1, *, out: Any = None) -> Any:
    """As `torch.cumsum`."""
    return CALLEES["cumsum"](input, dim, out=out)


def argmax(input: Any, dim: int = -1, keepdim: bool = False, *, out: Any = None) -> Any:
    """The int64 position of the first largest element. A NaN wins."""
    return CALLEES["argmax"](input, dim, keepdim, out=out)


def topk(input: Any, k: int, dim: int = -1, largest: bool = True, *, out: Any = None) -> Any:
    """Sorted `(values, indices)`, as `torch.topk`. Of equal elements, the first comes first."""
    return CALLEES["topk"](input, k, dim, largest, out=out)


def sample(
    logits: Any,
    uniform: Any,
    temperature: Any = 1.0,
    top_k: int = 0,
    top_p: Any = None,
    *,
    out: Any = None,
) -> Any:
    """Draw an int32 index from the softmax of each row of `logits`.

    Args:
        uniform: The draw: a random number from 0 to 1 for each row.
        temperature: One, or one for each row. With 0, the largest logit wins.
        top_k: Keep that many of the largest. With 0, keep all.
        top_p: One, or one for each row. Of what is left, keep the fewest of the largest whose
            probabilities reach it, and any that tie with them.
    """
    return CALLEES["sample"](logits, uniform, temperature, top_k, top_p, out=out)


def moe_route(
    logits: Any, top_k: int, renormalize: bool = True, scoring: str = "softmax", *, out: Any = None
) -> Any:
    """Each token's best experts, as `(weights, experts)`.

    The weights come from the `"softmax"` or `"sigmoid"` of `logits`; `renormalize` makes them add
    up to 1.
    """
    return CALLEES["moe_route"](logits, top_k, renormalize, scoring, out=out)


def moe_sort(experts: Any, num_experts: int, *, out: Any = None) -> Any:
    """Group the choices `experts[tokens, k]` by expert, for `grouped_mm`.

    Returns:
        The token of each sorted row; the end of each expert's rows; and each choice's row.
    """
    return CALLEES["moe_sort"](experts, num_experts, out=out)
