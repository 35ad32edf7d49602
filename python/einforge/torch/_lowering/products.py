"""Matrix products."""

from typing import Any

from einforge.torch._lowering.indexing import dense, refine
from einforge.torch._lowering.pointwise import compute
from einforge.torch._lowering.rules import Call, rule
from einforge.torch._lowering.values import Value, literal, working_type
from einforge.torch._lowering.views import reshape


def _multiply(call: Call, a: Value, b: Value) -> Value:
    """In the working type. A vector is a row on the left, and a column on the right."""
    a = a if a.rank > 1 else reshape(a, [1, *a.shape])
    b = b if b.rank > 1 else reshape(b, [*b.shape, 1])
    batch = [refine(own, other) for own, other in zip(a.dims[:-2], b.dims[:-2], strict=True)]
    statement = call.statement(dense([*batch, a.dims[-2], b.dims[-1]]))
    *outer, row, column = statement.indices
    depth, wide = statement.over(refine(a.dims[-1], b.dims[-2])), working_type(call.dtype)
    term = f"{a.read([*outer, row, depth], wide)} * {b.read([*outer, depth, column], wide)}"
    return reshape(statement.assign(term, wide, "+=!"), call.shape)


@rule("mm bmm mv dot _int_mm", prepared=(0, 1))
def _product(call: Call, a: Value, b: Value) -> Value:
    return call.program.convert(_multiply(call, a, b), call.dtype)


@rule("addmm baddbmm addmv", prepared=(1, 2))
def _product_with_bias(
    call: Call, bias: Value, a: Value, b: Value, *, beta: Any = 1, alpha: Any = 1
) -> Value:
    total = _multiply(call, a, b)
    formula = "{0}" if alpha == 1 else "{0} * {2}"
    # With beta 0 PyTorch does not read the bias, which may hold NaN.
    formula += "" if beta == 0 else " + {1}" if beta == 1 else " + {1} * {3}"
    scales = [literal(number, total.dtype) for number in (alpha, beta)]
    operands: list[Value | str] = [total, bias.to(total.dtype), *scales]
    return compute(call.program, formula, operands, call.shape, call.dtype)
