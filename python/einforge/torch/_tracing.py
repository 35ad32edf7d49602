"""From a captured graph to ATen graphs, by AOTAutograd and PyTorch's own decompositions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition

from einforge.torch._assemble import assemble
from einforge.torch._lowering.rules import RULES
from einforge.torch._nodes import memory_order

aten = torch.ops.aten

# Beyond those that lead to the core operators.
_DECOMPOSED = """
    _adaptive_avg_pool2d _log_softmax_backward_data _native_batch_norm_legit
    _native_batch_norm_legit_functional _softmax_backward_data _unsafe_masked_index
    _unsafe_masked_index_put_accumulate _batch_norm_no_update _batch_norm_with_update_functional
    cudnn_batch_norm cudnn_batch_norm_backward elu gelu_backward hardsigmoid hardswish leaky_relu
    linalg_vector_norm native_batch_norm native_batch_norm_backward native_group_norm
    native_group_norm_backward native_layer_norm_backward reflection_pad1d reflection_pad2d
    reflection_pad3d replication_pad1d replication_pad2d replication_pad3d squeeze std std_mean
    unbind upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d
    upsample_nearest2d upsample_nearest3d upsample_trilinear3d var var_mean
"""


def _dropout(x: Any, p: float, train: bool | None) -> Any:
    """As PyTorch's CPU kernel, whose random numbers it takes. Only the mask is left to PyTorch."""
    if x.device.type != "cpu" or train is False or not 0 < p < 1:
        return NotImplemented
    # They are drawn in the order of memory.
    order = memory_order(x)
    mask = aten.bernoulli.p(x.new_empty([x.shape[d] for d in order], dtype=torch.bool), 1 - p)
    mask = mask.permute([order.index(d) for d in range(x.ndim)])
    return x * mask * (1 / (1 - p)), mask


def _is_random(operator: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ())


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """An operator with a rule stays whole, and a random one must keep eager's numbers."""
    names = {f"aten::{name}" for name in _DECOMPOSED.split()}
    table = {
        operator: function
        for operator, function in decomposition_table.items()
        if hasattr(operator, "_schema") and operator._schema.name in names
    }
    table.update(core_aten_decompositions().items())
    kept = {op: f for op, f in table.items() if str(op) not in RULES and not _is_random(op)}
    return kept | {aten.native_dropout.default: _dropout}


def _weights_of_inference() -> Sequence[int]:
    context = torch._guards.TracingContext.try_get()
    if context is None or context.fw_metadata is None:
        return []
    facts = context.fw_metadata
    return [i for i in facts.static_input_indices if i not in facts.mutated_inp_runtime_indices]


def compilers(tune: float, freezes: bool) -> dict[str, Any]:
    """AOTAutograd's settings."""

    def compiler(seconds: float, freezes: bool) -> Callable[..., Any]:
        return lambda graph, _: make_boxed_func(
            assemble(graph, _weights_of_inference() if freezes else [], seconds)
        )

    return {
        "inference_compiler": compiler(tune, freezes),
        "fw_compiler": compiler(tune / 3, freezes=False),
        "bw_compiler": compiler(tune * 2 / 3, freezes=False),
        "partition_fn": min_cut_rematerialization_partition,
        "decompositions": decompositions(),
    }


def compile_captured(module: Any, examples: Sequence[Any], tune: float, freezes: bool) -> Any:
    return aot_autograd(**compilers(tune, freezes))(module, examples)
