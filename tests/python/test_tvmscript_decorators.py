"""`@T.prim_func`, `@T.macro` and `@I.ir_module` on Python source."""

# The bodies are never run, so their names need not look used.
# ruff: noqa: F821, F841

import dataclasses
import inspect
import math
import runpy
from math import sqrt

import numpy as np
import pytest

import einforge
from einforge import tir
from einforge.script import ir as I
from einforge.script import s_tir as Ts
from einforge.script import tir as T
from einforge.script import tirx

WIDTH = 6
WEIGHTS = np.array([0.5, 2.0, 4.0], "float32")
X = np.zeros((300, 300))  # A parameter of the same name hides it.

DOUBLE = tir.parse("""
@T.prim_func
def double(X: T.Buffer((6,), "float32"), Y: T.Buffer((6,), "float32")):
    for i in range(6):
        with T.block("Y"):
            v = T.axis.spatial(6, i)
            Y[v] = X[v] * 2
""")


def result(function, *inputs, shape=WIDTH, dtype="float32"):
    out = np.zeros(shape, dtype)
    tir.build(function, backend="interpreter")(*inputs, out)
    return out


def test_every_namespace_gives_the_function_of_the_text():
    @T.prim_func
    def brackets(X: T.Buffer[(WIDTH,), "float32"], Y: T.Buffer[WIDTH, "float32"]) -> None:
        """A docstring."""
        for i in T.serial(WIDTH):
            with T.block("Y"):
                v = T.axis.remap("S", [i])
                Y[v] = X[v] * 2

    @tirx.prim_func(s_tir=True, private=True)
    def handles(x: tirx.handle, y: tirx.handle):
        X = tirx.match_buffer(x, (WIDTH,))
        Y = tirx.match_buffer(y, (WIDTH,))
        for i in range(WIDTH):
            with tirx.sblock("Y"):
                v = tirx.axis.S(WIDTH, i)
                Y[v] = X[v] * 2

    @Ts.function
    def tensors(X: T.Tensor((T.int64(6),), T.float32), Y: T.Buffer(6)):
        for i in range(6):
            with Ts.sblock("Y"):
                v = Ts.axis.spatial(6, i)
                Y[v] = X[v] * 2

    def undecorated(X: T.Buffer(6), Y: T.Buffer(6)):
        for i in range(6):
            with T.block("Y"):
                v = T.axis.spatial(6, i)
                Y[v] = X[v] * 2

    for function in (brackets, handles, tensors, T.prim_func(undecorated)):
        tir.assert_structural_equal(function, DOUBLE)
    assert (brackets.name, handles.params) == ("brackets", ("X", "Y"))


@pytest.mark.parametrize("count,dtype", [(3, "int16"), (np.int64(5), np.dtype("float64"))])
def test_closure_constants(count, dtype):
    step, is_negated = 3, count > 4

    @T.prim_func
    def steps(Y: T.Buffer((count,), dtype)):  # Only the annotation names dtype.
        for i in range(count):
            if is_negated:
                Y[i] = -i * step
            else:
                Y[i] = i * step

    want = np.arange(count) * (-3 if is_negated else 3)
    np.testing.assert_array_equal(result(steps, shape=count, dtype=dtype), want)


def test_values_of_many_kinds():
    @dataclasses.dataclass
    class Tile:
        rows: int
        edges: tuple

    tile, table, lowest = Tile(4, (7, 8)), {"bias": np.float32(1.5)}, -math.inf

    @T.prim_func
    def fill(Y: T.Buffer((WIDTH,), "float32")):
        Y[0] = tile.rows + tile.edges[1]
        Y[1] = table["bias"]
        Y[2] = lowest
        Y[3] = WEIGHTS[2] * X.shape[0]
        Y[4] = math.pi
        Y[5] = sqrt(16)

    want = np.array([12, 1.5, -np.inf, 1200, np.pi, 4], "float32")
    np.testing.assert_array_equal(result(fill), want)


def test_each_helper_keeps_its_own_constants():
    def scaler(factor):
        def scale(x, shift=factor + 1):
            scaled = x * factor
            return scaled + shift

        return scale

    def power(x, n):
        return 1 if n == 0 else x * power(x, n - 1)

    twice, thrice = scaler(2), scaler(3)
    first, last = (lambda i: i // 2), (lambda i: WIDTH - 1 - i)

    @T.prim_func
    def mixed(X: T.Buffer(WIDTH), Y: T.Buffer(WIDTH)):
        for i in range(WIDTH):
            Y[i] = twice(X[first(i)]) + thrice(X[last(i)], shift=0) + power(X[i], 3)

    x = np.arange(WIDTH, dtype="float32")
    want = 2 * x[np.arange(WIDTH) // 2] + 3 + 3 * x[::-1] + x**3
    np.testing.assert_array_equal(result(mixed, x), want)


def test_macros():
    amount = 10

    @T.macro
    def add(target, position):
        target[position] += amount

    @T.macro(hygienic=False)
    def start():
        Y[i] = i + WIDTH

    @T.prim_func
    def both(Y: T.Buffer(6)):
        amount = 1000
        for i in range(6):
            start()
            add(Y, i)

    np.testing.assert_array_equal(result(both), np.arange(6) + 16)


def test_symbols_and_types_from_outside():
    n = T.dynamic("n", "int32")
    row = T.Buffer((n,), "float32")

    @T.prim_func
    def spread(X: row, Y: T.Buffer((n * 2,), "float32")):
        for i in range(2 * n):
            Y[i] = X[i // 2]

    x = np.arange(3, dtype="float32")
    np.testing.assert_array_equal(result(spread, x), x.repeat(2))


def test_a_module_whose_functions_call_each_other():
    @I.ir_module
    class Module:
        I.module_attrs({"note": 1})

        @T.prim_func
        def main(X: T.Buffer(WIDTH), Y: T.Buffer(WIDTH)):
            DOUBLE(X, Y)
            Module.shift(Y.data, 5)

        @T.prim_func(private=True)
        def shift(y: T.handle, by: T.int32):
            Y = T.match_buffer(y, (WIDTH,))
            for i in range(WIDTH):
                Y[i] += by

        double = DOUBLE

    assert list(Module) == ["main", "shift", "double"]
    x = np.arange(WIDTH, dtype="float32")
    np.testing.assert_array_equal(result(Module["main"], x), 2 * x + 5)
    tir.assert_structural_equal(tir.parse(Module.script()), Module)


def test_errors_have_the_line_and_column_of_the_file():
    here = inspect.currentframe().f_lineno
    with pytest.raises(einforge.ProgramError, match="unknown intrinsic 'T.sqrtt'") as caught:

        @T.prim_func
        def slip(Y: T.Buffer(6)):
            Y[0] = T.sqrtt(Y[1])

    assert (caught.value.line, caught.value.column) == (here + 5, 22)

    @T.prim_func
    def overrun(Y: T.Buffer(6)):
        Y[6] = 1

    with pytest.raises(einforge.Error, match=f"line {here + 11}"):
        result(overrun)


def test_a_mistake_in_a_helper_points_at_its_call():
    def second(row):
        return row[1, 1]

    with pytest.raises(einforge.ProgramError, match="in 'second': 'Y' has 1 dimension") as caught:

        @T.prim_func
        def slip(Y: T.Buffer(6)):
            Y[0] = second(Y)

    assert "Y[0] = second(Y)" in str(caught.value)


def test_what_a_script_cannot_use():
    things = {1, 2}
    with pytest.raises(einforge.ProgramError, match="'things' is a Python set"):

        @T.prim_func
        def slip(Y: T.Buffer(6)):
            Y[0] = len(things)

    names = {}
    exec("def hidden(a): pass", names)
    with pytest.raises(einforge.Error, match="source of 'hidden' cannot be found"):
        T.prim_func(names["hidden"])
    with pytest.raises(einforge.Error, match="expected a function made by def, got str"):
        T.prim_func("def f(): pass")
    with pytest.raises(einforge.Error, match="has no function"):
        I.ir_module(type("Empty", (), {}))


def test_neither_the_body_nor_a_helper_runs():
    calls = []

    def noted():
        calls.append(1)
        return 1

    with pytest.raises(einforge.ProgramError, match="never executed"):

        @T.prim_func
        def sneaky(Y: T.Buffer(6)):
            Y[0] = noted()

    assert calls == []


def test_postponed_annotations_may_use_other_parameters(tmp_path):
    (tmp_path / "kernels.py").write_text("""from __future__ import annotations
import einforge.script.tir as S

def make(dtype):
    @S.prim_func
    def count(n: S.int32, Y: S.Buffer((n,), dtype)):
        for i in range(n):
            Y[i] = i
    return count
""")
    count = runpy.run_path(str(tmp_path / "kernels.py"))["make"]("int8")
    np.testing.assert_array_equal(result(count, 4, shape=4, dtype="int8"), np.arange(4))
