"""Operators, functions and the rules on dtypes."""

import itertools
import math

import numpy as np
import pytest
import torch
from language import FLOATS, INF, INTEGERS, NAN, array, assert_same, normal, run

import einforge

X = array([-2.5, -1, 0, 0.5, 3])
N = array([-7, -1, 0, 2, 7], "int32")


def elementwise(backend, expression, **inputs):
    return run(backend, f"o[P] = {expression}", **(inputs or {"x": X, "n": N}))


@pytest.mark.parametrize(
    "expression,want",
    [
        ("x[P] + n[P] * 2 - P", X + array(N * 2 - np.arange(5))),
        ("x[P] // 2", X / 2),
        ("n[P] / 2", array([-3, 0, 0, 1, 3], "int32")),
        ("(P - 3) // 2", array([-1, -1, 0, 0, 0], "int32")),
        ("n[P] % -3", N % -3),
        ("7 % n[P]", array([0, 0, 0, 1, 0], "int32")),
        ("n[P] * (7 / 2)", array(N * 3.5)),
        ("n[P] + -7 // 2 + 2 ** 3 + (5 & 3) + const(7) / 2", N + 8),
        ("1.0 / -x[P]", array([0.4, 1, INF, -2, -1 / 3])),
        ("+x[P] ** 2", X * X),
        ("n[P] ** 3", N**3),
        ("n[P] ** P", N ** np.arange(5, dtype="int32")),
        ("n[P] ** (P - 4)", array([0, -1, 0, 0, 1], "int32")),
        ("2 ** x[P]", 2**X),
        ("1 << P", 1 << np.arange(5, dtype="int32")),
        ("n[P] >> 1", N >> 1),
        ("n[P] << 32", 0 * N),
        ("n[P].cast(`int8`) << P * 256", array([-7, 0, 0, 0, 0], "int8")),
        ("x[P] >=.5", array([0, 0, 0, 1, 1], "int8")),
        ("n[P] < x[P]", array(N < X, "int8")),
        ("-1 <= n[P] < P", array([0, 1, 1, 1, 0], "int8")),
        ("(n[P] & P) + (n[P] | 0) + ~n[P]", array([1, 2, 1, 2, 2], "int8")),
        ("n[P] and x[P]", array([-2.5, -1, 0, 0.5, 3])),
        ("n[P] or 9", array([-7, -1, 9, 2, 7], "int32")),
        ("not n[P]", array([0, 0, 1, 0, 0], "int8")),
        ("1 if P < 1 else 2.5 if P < 3 else n[P]", array([1, 2.5, 2.5, 2, 7])),
        ("x[P].when(n[P] > 0, -1)", array([-1, -1, -1, 0.5, 3])),
        ("x[P].when([P > 0, P < 4], float(`-inf`))", array([-INF, -1, 0, 0.5, -INF])),
        ("n[P].when([P == 0, x[P] > 0], 0, merge_op=`any`)", array([-7, 0, 0, 2, 7], "int32")),
        ("n[P].when([], 0)", N),
        ("max(n[P], 0.5)", array([0.5, 0.5, 0.5, 2, 7])),
        ("min(x[P], n[P], 1)", array([-7, -1, 0, 0.5, 1])),
        ("f_op(`max`, x[P], 0)", np.maximum(X, 0)),
        ("abs(n[P]) + abs(P - 2)", array([9, 2, 0, 3, 9], "int32")),
        ("x[P].cast(`int16`)", array([-2, -1, 0, 0, 3], "int16")),
        ("(x[P] * 100).cast(`int8`)", array([-128, -100, 0, 50, 127], "int8")),
        ("const(x[P], dtype=`bool`)", array([1, 1, 0, 1, 1], "int8")),
        ("x[P].cast(n.dtype()) + const(1, x[P].cast(`int64`).dtype())", array(X, "int64") + 1),
        ("n[P].cast(`int8`).up_cast()", N),
        ("x[P].call(`ceil`)", array([-2, -1, 0, 1, 3], "int32")),
        ("floor(x[P].cast(`float64`))", array([-3, -1, 0, 0, 3], "int64")),
        ("rceil(x[P])", np.ceil(X)),
        ("x[P].call(`remainder`)", array([0.5, 0, 0, 0.5, 0])),
        ("x[P].call(`remainder`, 2.0)", array([-0.5, -1, 0, 0.5, -1])),
        ("n[P].call(`pow`, [2.0])", N * N),
        ("n[P].call(`exp`, output_dtype=`float32`)", array(np.exp(N))),
        ("sigmoid(x[P])", 1 / (1 + np.exp(-X))),
        ("x[P].call(`atan2`, (n[P],))", np.arctan2(X, array(N))),
        ("sinh(x[P]) + expm1f(x[P])", np.sinh(X) + np.expm1(X)),
        ("ldexp(x[P], n[P])", np.ldexp(X, N)),
        ("isnan(sqrt(x[P])) + isinf(1 / x[P]) * 2", array([1, 1, 2, 0, 0])),
        ("bitwise_xor(bitwise_and(n[P], 6), bitwise_or(bitwise_not(n[P]), 1))", N & 6 ^ (~N | 1)),
        ("bitcast(x[P], `uint32`)", X.view("uint32")),
        ("x[P] * x.val(0) / P.val()", X),
    ],
)
def test_expression(backend, expression, want):
    program = f"o[P] = {expression} where P in 5"
    assert_same(run(backend, program, x=X, n=N), want, 1e-6 if want.dtype.kind == "f" else 0)


def result_dtype(expression, **dtypes):
    inputs = {name: np.ones(1, dtype) for name, dtype in dtypes.items()}
    return elementwise("interpreter", expression, **inputs).dtype


@pytest.mark.parametrize("a,b", list(itertools.combinations(INTEGERS, 2)))
def test_integers_promote_as_in_numpy(a, b):
    if np.result_type(a, b).kind == "f":
        with pytest.raises(einforge.ProgramError, match="uint64"):
            result_dtype("a[P] + b[P]", a=a, b=b)
    else:
        assert result_dtype("a[P] + b[P]", a=a, b=b) == np.result_type(a, b)


@pytest.mark.parametrize(
    "expression,dtype,want",
    [
        ("a[P] * 0.5", "float16", "float32"),
        ("a[P] * 2", "float16", "float16"),
        ("a[P] * P.cast(`int64`)", "float16", "float16"),
        ("a[P] + a[P].cast(`bfloat16`)", "float16", "float32"),
        ("a[P] + 1", "int8", "int32"),
        ("a[P] + 1", "uint64", "uint64"),
        ("a[P] + P", "int64", "int64"),
        ("a[P] + 2 ** 31", "int8", "int64"),
        ("a[P] % 3", "int8", "int8"),
        ("a[P]", "bool", "int8"),
        ("max(a[P], 0.0)", "float16", "float16"),
        ("max(0, a[P])", "int8", "int8"),
        ("min(a[P], 300)", "int8", "int32"),
        ("a[P].when(P > 0, const(0.0))", "float16", "float32"),
        ("a[P].call(`tanh`, [], `float64`)", "float16", "float16"),
    ],
)
def test_dtype_of(expression, dtype, want):
    assert result_dtype(expression, a=dtype) == want


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_arithmetic_in_every_dtype(backend, dtype):
    a, b = (np.arange(37) * 3 + 90).astype(dtype), (np.arange(37) % 11 + 1).astype(dtype)
    got = elementwise(
        backend, "max(a[P] * b[P] - a[P], b[P]) + (a[P] < b[P]).cast(a.dtype())", a=a, b=b
    )
    assert_same(got, np.maximum(a * b - a, b) + (a < b))


def test_bfloat16_rounds_after_each_operation(backend):
    a = torch.linspace(-9, 9, 41).bfloat16()
    assert torch.equal(elementwise(backend, "a[P] * a[P] / 3 + a[P]", a=a), a * a / 3 + a)


def test_a_literal_keeps_its_digits_beside_float64(backend):
    got = elementwise(backend, "(x[P] * 0.1).when(P > 0, 1 / 3)", x=array([1, 1], "float64"))
    assert_same(got, array([1 / 3, 0.1], "float64"))


def test_axes_wrap_as_values_but_not_as_subscripts(backend):
    p = np.arange(40, dtype="int32")
    got = run(backend, "o[P] = (P * 1103515245 + 12345) % 1000 + (P * 2 ** 30) / 3 where P in 40")
    assert_same(got, (p * 1103515245 + 12345) % 1000 + np.trunc(p * 2**30 / 3).astype("int32"))
    x = normal(40)
    assert_same(run(backend, "o[P] = x[P * 2 ** 30 // 2 ** 30] where P in 40", x=x), x)


def test_index_arithmetic_past_64_bits_wraps_as_int32(backend):
    factor = 2**30 + 1
    got = run(backend, f"o[P] = P * {factor} * {factor} * {factor} > 0 where P in 9")
    assert_same(got, array(np.arange(9, dtype="int32") * factor * factor * factor > 0, "int8"))


def test_normcdf_is_accurate_in_its_tail(backend):
    x = np.linspace(-12, 6, 500, dtype="float32")
    want = array([math.erfc(-float(value) / math.sqrt(2)) / 2 for value in x])
    np.testing.assert_array_max_ulp(elementwise(backend, "normcdf(x[P])", x=x), want, 4)
    assert_same(
        elementwise(backend, "normcdf(x[P])", x=array([-INF, INF, NAN])), array([0, 1, NAN])
    )


def test_a_bit_cast_keeps_every_nan(backend):
    bits = array([0x7F800001, 0xFFC12345, 1], "uint32")
    got = run(backend, "f[P] = b[P].bitcast(`float32`); o[P] = f[P].bitcast(`uint32`)", b=bits)
    assert_same(got, bits)


def test_a_condition_protects_the_conditions_after_it(backend):
    for condition in ["P < 5 and x[P] > 0", "(P < 5) & (x[P] > 0)", "not (P > 4 or x[P] <= 0)"]:
        got = run(backend, f"o[P] = {condition} where P in 7", x=X)
        assert_same(got, array([0, 0, 0, 1, 1, 0, 0], "int8"))


def test_parameters_have_defaults_and_come_by_keyword(backend):
    program = "o[P] = x[P] * const(0.25).alter(`gain`) + alter(`shift:-2`) + alter(`gain:0.25`)"
    kernel = einforge.compile(program, {"x": X}, backend=backend)
    assert_same(kernel(X), X / 4 - 1.75)
    assert_same(kernel(X, gain=2.0, shift=1), X * 2 + 3)


@pytest.mark.parametrize(
    "program,message",
    [
        ("o[] +=! x[P] > 0", "sums in int8"),
        ("o[P] = x[P].cast(`float64`) * (P * 0.1)", "feeds float64"),
        ("o[P] = x[P] / sqrt(P.val())", "drops the fraction"),
        ("o[] max=! x[P]", "starts from 0"),
    ],
)
def test_warns(program, message):
    with pytest.warns(RuntimeWarning, match=message):
        run("interpreter", program, x=X)
