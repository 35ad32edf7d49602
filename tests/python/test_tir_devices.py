"""TensorIR as it is written, on OpenCL and Vulkan. RANDOM_DEVICE_SCHEDULES=0:500 picks seeds."""

import os
import re

import numpy as np
import pytest
from as_written import blank, floats, integers, parse
from numpy.testing import assert_array_equal
from random_steps import Walker, register_intrinsics
from random_tir import random_function
from real_gpu import CUDA, needs_gpu
from test_random_schedules import Judge

import einforge
from einforge import tir

# The last three keep a shared buffer in a loop whose iterations get threads.
SEEDS = [
    *range(*map(int, os.environ.get("RANDOM_DEVICE_SCHEDULES", "24").split(":"))),
    413,
    440,
    531,
]
LIMITS = "must have a constant bound|may have more than the|must be a constant|cannot outlive"

TILED = """
def f(A: T.Buffer((40, 24), "float32"), B: T.Buffer((40,), "float32")):
    for block in T.thread_binding(5, thread="blockIdx.x"):
        tile = T.decl_buffer((8, 24), "float32", scope="shared")
        for t in T.thread_binding(24, thread="threadIdx.x"):
            for i in range(8):
                tile[i, t] = A[block * 8 + i, t]
        for t in T.thread_binding(8, thread="threadIdx.x"):
            B[block * 8 + t] = T.float32(0)
            for k in range(24):
                B[block * 8 + t] = B[block * 8 + t] + tile[t, k]
"""


@pytest.fixture(params=["opencl", "vulkan", CUDA])
def device(request):
    return request.param


def build(text, device):
    return tir.build(parse(text), backend=device, lift=False)


def test_threads_share_a_tile_of_arrays_on_the_device(device):
    a, b = floats(40, 24), einforge.to_device(blank(40), device)
    build(TILED, device)(einforge.to_device(a, device), b)
    assert_array_equal(b, a.sum(1))


def test_rows_that_reduce_unequally_often(device):
    text = """
    def f(A: T.Buffer((3, 3, 8), "int32"), B: T.Buffer((3, 3), "int32")):
        for y in T.thread_binding(3, thread="threadIdx.y"):
            for x in T.thread_binding(8, thread="threadIdx.x"):
                total = T.decl_buffer((1,), "int32", scope="local")
                for k in range(y + 1):
                    with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", 0):
                        T.tvm_thread_allreduce(T.uint32(1), A[y, k, x], True, total[0], x)
                    if x == 0:
                        B[y, k] = total[0]
    """
    a, b = integers(3, 3, 8), blank(3, 3, dtype="int32")
    build(text, device)(a, b)
    assert_array_equal(b, np.where(np.tri(3), a.sum(-1), 77))


def test_an_access_out_of_range_is_caught(device):
    text = """
    def f(A: T.Buffer((4,), "float32"), P: T.Buffer((4,), "int32")):
        for t in T.thread_binding(4, thread="threadIdx.x"):
            A[P[t]] = T.float32(1)
    """
    with pytest.raises(einforge.Error, match="index 400000000, extent 4"):
        build(text, device)(blank(4), np.array([0, 1, 400000000, 3], "int32"))


TOO_MANY = """
def f(A: T.Buffer((2400,), "float32")):
    for t in T.thread_binding(2400, thread="threadIdx.x"):
        A[t] = T.float32(0)
"""
OUTLIVING = """
def f(A: T.Buffer((2,), "float32")):
    x = T.decl_buffer((1,), "float32", scope="local")
    x[0] = A[0]
    for b in T.thread_binding(2, thread="blockIdx.x"):
        x[0] = x[0] + T.float32(1)
        A[b] = x[0]
"""


@pytest.mark.parametrize(
    "text, message",
    [
        (TOO_MANY, "line 3: the loop 't' may have more than the"),
        (OUTLIVING, "line 5: on a device, the local buffer 'x' cannot outlive the blocks"),
        (
            TILED.replace("T.float32(0)", 'T.call_extern("float32", "cbrtf", A[0, 0])'),
            "'cbrtf' runs on the CPU",
        ),
    ],
)
def test_refusals(text, message):
    with pytest.raises(einforge.ProgramError, match=message):
        build(text, "opencl")


@pytest.mark.parametrize(
    "seed, backend",
    [(seed, ["opencl", "vulkan"][seed % 2]) for seed in SEEDS]
    + [pytest.param(seed, "cuda", marks=needs_gpu) for seed in SEEDS],
)
def test_random_schedules_are_right_or_beyond_a_limit(seed, backend):
    register_intrinsics()
    program = random_function(seed)
    function = tir.parse(program.text)
    walker = Walker(function, seed, lambda *_: None)
    walker.walk()
    try:
        Judge(function, program.arguments).compare(walker.sch.func, backend)
    except einforge.Error as refusal:
        if not re.search(LIMITS, str(refusal)):
            raise
