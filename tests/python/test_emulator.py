"""The backend that plans for a GPU, and runs the plan in the loop interpreter."""

import numpy as np
import pytest
from interpreted import blank, function, whole_numbers
from numpy.testing import assert_array_equal

import einforge
from einforge import tir

PRODUCT = "C[I, J] +=! A[I, K] * B[K, J]"


def emulated(program, inputs, **options):
    return einforge.compile(program, inputs, backend="emulator", **options)


@pytest.mark.parametrize("hardware", ["A100", "MI300", "generic"])
def test_constants_scratch_and_named_sizes(hardware, monkeypatch):
    monkeypatch.setenv("HARDWARE_CONFIG", hardware)
    b = whole_numbers(5, 7)
    kernel = emulated(
        "W[K, J] = B[K, J] * 2; C[I, J] +=! A[I, K] * W[K, J]; D[J] >=! C[I, J]",
        {"A": "float32[rows:4, 5]"},
        constants={"B": b},
    )
    for rows in (1, 4, 9):
        a = whole_numbers(rows, 5)
        assert_array_equal(kernel(a), (a @ (2 * b)).max(0))


def test_it_follows_a_plan():
    x = {"A": whole_numbers(6, 5), "B": whole_numbers(5, 7)}
    first = emulated(PRODUCT, x)
    second = emulated(PRODUCT, x, plan=first.plan)
    assert second.plan == first.plan
    assert second.explain() == first.explain()
    assert second.source is None
    assert_array_equal(second(**x), x["A"] @ x["B"])


def test_an_update_and_its_checked_index():
    x = {"T": blank(4), "P": np.array([3, 0, 3], "int32"), "V": whole_numbers(3)}
    kernel = emulated("T[P[I]] +=. V[I] where I in 3", x)
    want = x["T"].copy()
    np.add.at(want, x["P"], x["V"])
    assert_array_equal(kernel(**x), want)
    x["P"][1] = 4
    with pytest.raises(einforge.Error, match=r"\(index 4, extent 4\)"):
        kernel(**x)


def test_an_extern():
    einforge.register_extern("emulated_triple", lambda x: 3 * x)
    a = whole_numbers(5)
    assert_array_equal(emulated("B[I] = emulated_triple(A[I])", {"A": a})(a), 3 * a)


def test_an_unknown_profile_is_refused(monkeypatch):
    monkeypatch.setenv("HARDWARE_CONFIG", "A101")
    with pytest.raises(einforge.Error, match="A101"):
        emulated("B[I] = A[I]", {"A": blank(4)})


def test_a_function_that_is_not_lifted_is_interpreted():
    body = """
        for t in T.thread_binding(32, thread="threadIdx.x"):
            B[t] = T.tvm_warp_shuffle_xor(0, A[t], 1, 32, 32)
    """
    a, b = whole_numbers(32), blank(32)
    tir.build(function(body, A=a, B=b), backend="emulator")(a, b)
    assert_array_equal(b, a[np.arange(32) ^ 1])


@pytest.mark.filterwarnings("error")
def test_an_ordered_fold_of_one_point_beside_a_long_sum():
    program = "t[] +=! x[I]; y[] fdim=! t[] * -2.0 where D in 1"
    x = np.ones(700, "float32")
    want = einforge.compile(program, {"x": x}, backend="interpreter")(x)
    assert einforge.compile(program, {"x": x}, backend="emulator")(x) == want
