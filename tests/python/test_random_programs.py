"""Compiled code against the reference evaluator. RANDOM_PROGRAMS=1000:5000 picks other seeds."""

import os

import numpy as np
import pytest
from random_programs import random_program

import einforge

SEEDS = range(*map(int, os.environ.get("RANDOM_PROGRAMS", "150").split(":")))


def strided(values):
    """A copy that is a slice of a larger array."""
    if values.ndim == 0:
        return values.copy()
    view = np.zeros([size + 3 for size in values.shape], values.dtype)
    view = view[tuple(slice(1, size + 1) for size in values.shape)]
    view[...] = values
    return view


def results(program, backend, copy=np.copy, debug=False):
    kernel = einforge.compile(
        program.text,
        program.declared,
        constants=program.constants,
        outputs=list(program.tolerances),
        backend=backend,
        debug=debug,
    )
    returned = kernel(*map(copy, program.inputs.values()))
    return returned if isinstance(returned, tuple) else (returned,)


@pytest.mark.filterwarnings("ignore:.*feeds float64")
@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_code_agrees_with_the_reference(seed):
    program = random_program(seed)
    print(program)
    expected = results(program, "interpreter")
    actual = results(program, "cpu", strided if seed % 5 == 0 else np.copy, debug=seed % 7 == 0)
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
