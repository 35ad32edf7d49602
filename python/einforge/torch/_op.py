"""Custom operators, registered with `torch.library`."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from einforge import _plugin
from einforge._errors import Error
from einforge._options import listed_names, planning, to_text
from einforge.torch._operator import Definition, operator_of
from einforge.torch._tensors import device_of


def op(
    program: str,
    inputs: Sequence[str] | None = None,
    *,
    outputs: Sequence[str] | None = None,
    tune: float = 0,
) -> Callable[..., Any]:
    """Make a PyTorch operator, with autograd, of a program in the einsum language.

    It takes tensors by position or by name, and `alter` scalars by name. It gives a tensor, or a
    tuple of several. Its kernels are compiled by the first call, for any size of batch.

    Args:
        program: Such as `"y[B, N] +=! x[B, K] * w[N, K]"`.
        inputs: The names in call order. By default, in the order that the text mentions them.
        outputs: The results, in order. By default, what the last statement assigns.
        tune: Seconds to search for a faster plan, for each kernel.

    Raises:
        ProgramError: For a mistake in the syntax. The first call finds any other.
    """
    outline = _plugin.outline(to_text(program, "program"))
    names = outline.inputs if inputs is None else [to_text(name, "inputs") for name in inputs]
    if sorted(names) != sorted(outline.inputs) or not names:
        read = ", ".join(outline.inputs) or "none"
        raise Error(f"inputs: expected the one or more tensors that it reads ({read}), got {names}")
    results = listed_names(outputs, "outputs") or [outline.last]
    return register(Definition(program, names, results, planning(None, tune)[1]).encode())


@functools.cache
def register(encoded: str) -> Callable[..., Any]:
    operator = operator_of(encoded)
    definition = operator.definition
    keywords = _plugin.outline(definition.program).keywords
    parameters = [f"Tensor {_identifier(name)}" for name in definition.inputs]
    parameters += ["*", *(f"Scalar? {name}=None" for name in keywords)] if keywords else []
    results = ", ".join(["Tensor"] * len(definition.outputs))
    is_single = len(definition.outputs) == 1

    def adapted(function: Callable[..., list[Any]]) -> Callable[..., Any]:
        def call(*tensors: Any, **named: Any) -> Any:
            found = function(tensors, _given(named))
            return found[0] if is_single else tuple(found)

        return call

    def remember(ctx: Any, inputs: Any, output: Any, keyword_only_inputs: Any = None) -> None:
        _remember(ctx, encoded, inputs, [output] if is_single else output)
        ctx.keywords = _given(keyword_only_inputs or {})

    registered = torch.library.custom_op(
        f"einforge::op_{hashlib.sha256(encoded.encode()).hexdigest()[:16]}",
        adapted(operator),
        mutates_args=(),
        schema=f"({', '.join(parameters)}) -> {results if is_single else f'({results})'}",
    )
    registered.register_fake(adapted(operator.pretend))
    registered.register_autograd(
        lambda ctx, *seeds: tuple(_differentiate(ctx, ctx.needs_input_grad, seeds)),
        setup_context=remember,
    )
    return registered  # type: ignore[no-any-return]


def _identifier(name: str) -> str:
    """A schema takes neither Python's keywords nor letters beyond ASCII."""
    try:
        torch._C.parse_schema(f"f(Tensor {name}) -> Tensor")
    except (RuntimeError, UnicodeError):
        return name + "_" if name.isascii() else "x" + name.encode().hex()
    return name


def _given(named: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in named.items() if value is not None}


def _remember(ctx: Any, encoded: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    """Only the inputs are kept: the backward kernel computes again what else it needs."""
    ctx.save_for_backward(*inputs)
    ctx.encoded = encoded
    ctx.are_real = [output.is_floating_point() for output in outputs]


@functools.lru_cache(1024)
def _derivative(encoded: str, wrt: tuple[int, ...]) -> str:
    definition = operator_of(encoded).definition
    return definition._replace(gradients=[*definition.gradients, wrt]).encode()


def _differentiate(ctx: Any, needed: Sequence[bool], seeds: Sequence[Any]) -> list[Any]:
    real = [seed for seed, is_real in zip(seeds, ctx.are_real, strict=True) if is_real]
    tensors, keywords = [*ctx.saved_tensors, *real], ctx.keywords
    wrt = tuple(i for i, is_needed in enumerate(needed) if is_needed)
    # The two sides of a sum get one tensor, as they do in PyTorch.
    firsts = [wrt[k] for k in operator_of(_derivative(ctx.encoded, wrt)).twins(tensors)]
    distinct = tuple(dict.fromkeys(firsts))
    encoded = _derivative(ctx.encoded, distinct)
    found = _gradient(tensors, encoded, " ".join(keywords), [*keywords.values()])
    gradients = {i: found[distinct.index(first)] for i, first in zip(wrt, firsts, strict=True)}
    return [gradients.get(i) for i in range(len(needed))]


def _run_gradient(tensors: Any, encoded: str, names: str, values: Any) -> list[Any]:
    return operator_of(encoded)(tensors, dict(zip(names.split(), values, strict=True)))


def _pretend_gradient(tensors: Any, encoded: str, names: str, values: Any) -> list[Any]:
    wrt = [tensors[i] for i in operator_of(encoded).definition.gradients[-1]]
    return [torch.empty(x.shape, dtype=x.dtype, device=device_of(tensors)) for x in wrt]


def _remember_gradient(ctx: Any, inputs: Any, output: Any) -> None:
    tensors, encoded, names, values = inputs
    _remember(ctx, encoded, tensors, output)
    ctx.keywords = dict(zip(names.split(), values, strict=True))


def _differentiate_gradient(ctx: Any, seeds: Any) -> tuple[Any, ...]:
    unused: list[Any] | None = None if ctx.keywords else []
    return _differentiate(ctx, ctx.needs_input_grad[0], seeds), None, None, unused


_gradient = torch.library.custom_op(
    "einforge::gradient",
    _run_gradient,
    mutates_args=(),
    schema="(Tensor[] tensors, str definition, str names, Scalar[] values) -> Tensor[]",
)
_gradient.register_fake(_pretend_gradient)
_gradient.register_autograd(_differentiate_gradient, setup_context=_remember_gradient)
