"""Compiled code against the reference evaluator.

RANDOM_PROGRAMS=1000:5000 picks other seeds, and RANDOM_DEVICE_PROGRAMS those for devices.
"""

import os
import random

import numpy as np
import pytest
from fenced import fenced, fenced_copy, poison_scratch
from isas import host_isas
from random_programs import random_program
from real_gpu import needs_gpu

import einforge

pytestmark = pytest.mark.filterwarnings("error:.*please report", "ignore:.*feeds float64")
SEEDS = range(*map(int, os.environ.get("RANDOM_PROGRAMS", "150").split(":")))
DEVICE_SEEDS = range(*map(int, os.environ.get("RANDOM_DEVICE_PROGRAMS", "48").split(":")))
ISAS = host_isas()
# PoCL gets the plans of a CPU, unless it stands in for a GPU.
DEVICES = [
    ("opencl", ""),
    ("vulkan", ""),
    ("opencl", "generic"),
    ("emulator", "A100"),
    ("vulkan", "H100"),
    ("emulator", "MI250"),
]


def strided(values):
    """A copy that is a slice of a larger array."""
    if values.ndim == 0:
        return values.copy()
    view = np.zeros([size + 3 for size in values.shape], values.dtype)
    view = view[tuple(slice(1, size + 1) for size in values.shape)]
    view[...] = values
    return view


def backwards(values):
    """A copy whose strides are negative, and in the opposite order."""
    return np.flip(np.flip(values).copy("F")) if values.ndim else values.copy()


def compiled(program, backend, debug=False):
    return einforge.compile(
        program.text,
        program.declared,
        constants=program.constants,
        outputs=list(program.tolerances),
        backend=backend,
        debug=debug,
    )


def as_tuple(returned):
    return returned if isinstance(returned, tuple) else (returned,)


def results(program, backend, expected, seed):
    dice = random.Random(seed)
    kernel = compiled(program, backend, debug=seed % 7 == 0)

    def copy(values):
        if seed % 5 == 0:
            return dice.choice([strided, strided, backwards])(values)
        return fenced_copy(values, at_end=dice.random() < 0.7)

    inputs = {name: copy(values) for name, values in program.inputs.items()}
    # A scatter's target is its own output.
    outputs = tuple(
        inputs[name] if name in inputs else fenced(like, at_end=dice.random() < 0.7)
        for name, like in zip(program.tolerances, expected, strict=True)
    )
    poison_scratch()
    return as_tuple(kernel(*inputs.values(), out=outputs))


@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_code_agrees_with_the_reference(seed, monkeypatch):
    dice = random.Random(-seed)
    monkeypatch.setenv("EINFORGE_ARCH_LIST", dice.choice([ISAS[0], *ISAS]))
    monkeypatch.setenv("EINFORGE_NUM_THREADS", dice.choice(["1", "2", "2", "3", "8"]))
    compare(seed, "cpu")


@pytest.mark.parametrize("seed", DEVICE_SEEDS)
def test_devices_agree_with_the_reference(seed, monkeypatch):
    backend, hardware = DEVICES[seed % len(DEVICES)]
    monkeypatch.setenv("HARDWARE_CONFIG", hardware)
    compare(seed, backend)


@needs_gpu
@pytest.mark.parametrize("seed", DEVICE_SEEDS)
def test_cuda_agrees_with_the_reference(seed):
    compare(seed, "cuda", can_collide=False)


def compare(seed, backend, can_collide=True):
    program = random_program(seed)
    if not can_collide:  # On a GPU, any of the assignments to one element may be the last.
        program.statements = [line.replace(" =. ", " >=. ") for line in program.statements]
    print(program)
    expected = as_tuple(compiled(program, "interpreter")(*map(np.copy, program.inputs.values())))
    actual = results(program, backend, expected, seed)
    for (name, tolerance), want, got in zip(
        program.tolerances.items(), expected, actual, strict=True
    ):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if tolerance:
            # In a long chain the bound can outgrow the values themselves.
            largest = float(np.abs(want[np.isfinite(want)]).max(initial=0))
            allowed = min(tolerance, 0.01 * largest + 1e-5)
            np.testing.assert_allclose(got, want, rtol=0, atol=allowed, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)
