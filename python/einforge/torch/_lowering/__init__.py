"""From ATen operators to einsum text. Importing a module of rules registers them."""

from einforge.torch._lowering import (  # noqa: F401
    assembly,
    attention,
    convolution,
    creation,
    gathers,
    norms,
    pointwise,
    pooling,
    products,
    reductions,
    views,
)
