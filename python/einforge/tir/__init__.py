"""TVM's TensorIR: parse TVMScript, check it, schedule it and run it.

>>> function = tir.parse(text)
>>> tir.build(function)(a, b, c)
"""

from einforge._errors import ScheduleError
from einforge.tir import analysis
from einforge.tir._function import (
    IRModule,
    PrimFunc,
    assert_structural_equal,
    from_einsum,
    parse,
    structural_difference,
    structural_equal,
)
from einforge.tir._handles import Block, BlockRV, ExprRV, For, ForKind, LoopRV
from einforge.tir._kernel import Kernel, KernelModule, build
from einforge.tir._passes import (
    compact_buffers,
    inject_software_pipeline,
    insert_barriers,
    lower_cross_thread_reductions,
    lower_match_buffers,
    sink_allocations,
)
from einforge.tir._schedule import Schedule
from einforge.tir._tensor_intrin import TensorIntrin
from einforge.tir._trace import Trace
from einforge.tir._tune import tune

__all__ = [
    "Block",
    "BlockRV",
    "ExprRV",
    "For",
    "ForKind",
    "IRModule",
    "Kernel",
    "KernelModule",
    "LoopRV",
    "PrimFunc",
    "Schedule",
    "ScheduleError",
    "TensorIntrin",
    "Trace",
    "analysis",
    "assert_structural_equal",
    "build",
    "compact_buffers",
    "from_einsum",
    "inject_software_pipeline",
    "insert_barriers",
    "lower_cross_thread_reductions",
    "lower_match_buffers",
    "parse",
    "sink_allocations",
    "structural_difference",
    "structural_equal",
    "tune",
]
