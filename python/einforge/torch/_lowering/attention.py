"""Scaled dot-product attention, and its gradients."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from einforge.torch._lowering.indexing import Dim, Index, dense, flat, regroup_digits, whole
from einforge.torch._lowering.pointwise import compute
from einforge.torch._lowering.program import Statement
from einforge.torch._lowering.rules import Call, rule
from einforge.torch._lowering.sizes import Unsupported, quotient, spell
from einforge.torch._lowering.values import (
    MINUS_INFINITY,
    Value,
    choose,
    literal,
    working_type,
)
from einforge.torch._lowering.views import reshape

# Heads inside positions, which is how the projection that follows reads them.
_BY_POSITION = (0, 2, 1, 3)


class _Attention:
    """Its tensors are [batch, head, position, feature]."""

    def __init__(
        self, call: Call, q: Value, k: Value, dropout: float, is_causal: bool, scale: float | None
    ) -> None:
        if dropout:
            raise Unsupported("it has dropout")
        self.call, self.is_causal, self.wide = call, is_causal, working_type(q.dtype)
        batch, heads, self.rows, depth = q.shape
        self.groups, self.columns = k.shape[1:3]
        self.sharing = quotient(heads, self.groups)
        if self.sharing is None or k.shape[0] != batch:
            raise Unsupported("its keys are not seen to match its queries")
        self.outer = [whole(batch), (*whole(self.groups), *whole(self.sharing))]
        self.scale = f"rsqrt({literal(depth, self.wide)})"
        if scale is not None or isinstance(depth, int):
            self.scale = literal(1 / math.sqrt(depth) if scale is None else scale, self.wide)

    def group_of(self, head: Index) -> Index:
        return regroup_digits(head, [self.groups, self.sharing])[0]

    def pairs(self, queries: Value, keys: Value) -> Value:
        """The product of each query with each key."""
        dims = dense([*self.outer, whole(self.rows), whole(self.columns)])
        statement = self.call.statement(dims)
        batch, head, row, column = statement.indices
        depth = statement.over(whole(queries.shape[3]))
        left = queries.read([batch, head, row, depth], self.wide)
        right = keys.read([batch, self.group_of(head), column, depth], self.wide)
        return statement.assign(f"{left} * {right}", self.wide, "+=!")

    def scores(self, q: Value, k: Value, mask: Value | None) -> Value:
        formula = "{0} * {1}"
        operands: list[Value | str] = [self.pairs(q, k), self.scale]
        if mask is not None:
            is_bool = mask.dtype == torch.bool
            formula += f" if {{2}} else {MINUS_INFINITY}" if is_bool else " + {2}"
            operands.append(mask if is_bool else mask.to(self.wide))
        return self.each(formula, *operands)

    def each(self, formula: str, *operands: Any, dtype: Any = None) -> Value:
        shape = operands[0].shape
        return compute(self.call.program, formula, operands, shape, dtype or self.wide)

    def visible(self, statement: Statement, row: Index) -> Index:
        if not self.is_causal:
            return statement.over(whole(self.columns))
        end = f"{flat(row)} + 1"
        end = end if self.rows == self.columns else f"min({end}, {spell(self.columns)})"
        return statement.between("0", end, self.columns)

    def fold_rows(self, scores: Value, operator: str) -> Value:
        statement = self.call.statement(dense([*self.outer, whole(self.rows), ()]))
        batch, head, row, _ = statement.indices
        term = scores.read([batch, head, row, self.visible(statement, row)], self.wide)
        return statement.assign(term, self.wide, operator)

    def mix_keys(self, weights: Value, values: Value) -> Value:
        """For each query, the weighted sum of `values`."""
        statement = self._by_position([*self.outer, whole(self.rows), whole(values.shape[3])])
        batch, head, row, feature = statement.indices
        column = self.visible(statement, row)
        left = weights.read([batch, head, row, column], self.wide)
        right = values.read([batch, self.group_of(head), column, feature], self.wide)
        return statement.assign(f"{left} * {right}", self.wide, "+=!")

    def mix_queries(self, weights: Value, values: Value) -> Value:
        """For each key, the weighted sum of `values`."""
        dims = [self.outer[0], *map(whole, (self.groups, self.columns, values.shape[3]))]
        statement = self._by_position(dims)
        batch, group, column, feature = statement.indices
        head, row = group + statement.over(whole(self.sharing)), statement.over(whole(self.rows))
        seen = [f"{flat(column)} <= {flat(row)}"] if self.is_causal else []
        left = choose(seen, weights.read([batch, head, row, column], self.wide), "0")
        right = values.read([batch, head, row, feature], self.wide)
        return statement.assign(f"{left} * {right}", self.wide, "+=!")

    def _by_position(self, dims: Sequence[Dim]) -> Statement:
        return self.call.statement(dense(dims, _BY_POSITION))


@rule("_scaled_dot_product_flash_attention_for_cpu")
def _forward(
    call: Call,
    q: Value,
    k: Value,
    v: Value,
    dropout: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> tuple[Value, Value]:
    attention = _Attention(call, q, k, dropout, is_causal, scale)
    scores = attention.scores(q, k, attn_mask)
    top = attention.fold_rows(scores, ">=!")
    # Tensor cores need both factors narrow.
    narrow = q.dtype if call.example.is_cuda else attention.wide
    weights = attention.each("exp({0} - {1})", scores, top, dtype=narrow)
    total = attention.fold_rows(weights, "+=!")
    # A query that sees no key gives zeros.
    unless_blind = f"0 if {{2}} == {MINUS_INFINITY} else "
    mixed = attention.mix_keys(weights, v)
    result = attention.each(unless_blind + "{0} / {1}", mixed, total, top, dtype=q.dtype)
    logarithm = attention.each(unless_blind + "{0} + log({1})", top, total, top)
    return result, reshape(logarithm, q.shape[:3])


def _on_gpu(lower: Callable[..., Value]) -> Callable[..., list[Value | None]]:
    """Only PyTorch's own backward kernels know the other results, so training is left to it."""
    return lambda call, *arguments, **options: [
        lower(call, *arguments, **options),
        *[None] * (len(call.results) - 1),
    ]


@rule("_scaled_dot_product_flash_attention")
@_on_gpu
def _flash(call: Call, *arguments: Any, scale: float | None = None) -> Value:
    q, k, _, *settings = arguments
    if settings[1:] and settings[1] and q.shape[2] != k.shape[2]:
        raise Unsupported("its causal mask is aligned to the last key")
    return _forward(call, *arguments[:5], scale=scale)[0]


@rule("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
@_on_gpu
def _with_bias(call: Call, *arguments: Any, scale: float | None = None) -> Value:
    q, k, v, bias, _, *settings = arguments
    return _forward(call, q, k, v, *settings[:2], attn_mask=bias, scale=scale)[0]


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def _backward(
    call: Call,
    y: Value,
    q: Value,
    k: Value,
    v: Value,
    result: Value,
    logarithm: Value,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value]:
    attention = _Attention(call, q, k, dropout, is_causal, scale)
    logarithm = reshape(logarithm, [*logarithm.shape, 1])
    weights = attention.each("exp({0} - {1})", attention.scores(q, k, attn_mask), logarithm)
    statement = call.statement(dense([*attention.outer, whole(attention.rows), ()]))
    at = [*statement.indices[:3], statement.over(whole(y.shape[3]))]
    term = f"{y.read(at, attention.wide)} * {result.read(at, attention.wide)}"
    average = statement.assign(term, attention.wide, "+=!")
    of_scores = attention.each(
        "{0} * ({1} - {2}) * {3}", weights, attention.pairs(y, v), average, attention.scale
    )
    gradients = [
        attention.mix_keys(of_scores, k),
        attention.mix_queries(of_scores, q),
        attention.mix_queries(weights, y),
    ]
    return [gradient.to(q.dtype) for gradient in gradients]
