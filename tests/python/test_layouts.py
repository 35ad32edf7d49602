"""The algebra of layouts, against the offsets that it stands for."""

import itertools
import math
import random

import numpy as np
import pytest
from language import assert_same, normal

import einforge
from einforge import ops
from einforge.ops import Layout


def offsets(layout):
    return [layout(i) for i in range(math.prod(layout.sizes))]


def random_layout(dice, strides):
    def pairs(values):
        return [dice.choices(values, k=2), dice.choice(values)]

    return Layout(pairs([1, 2, 3, 4]), pairs(strides))


def test_nested_coordinates_and_the_picture():
    layout = Layout(((2, 2), 3), ((1, 6), 2))
    assert (layout.shape, layout.sizes, layout.cosize, layout(3, 1)) == (((2, 2), 3), (4, 3), 12, 9)
    assert layout.picture() == "((2,2),3):((1,6),2)\n 0  2  4\n 1  3  5\n 6  8 10\n 7  9 11"
    assert Layout.parse(" ((2, 2), 3) : ((1, 6), 2) ") == layout
    assert str(Layout((2, (1, 6)), (1, (7, 2))).coalesce()) == "(12):(1)"


def test_coalescing_and_composing_keep_the_function():
    dice, composed = random.Random(0), 0
    for _ in range(1500):
        outer, inner = random_layout(dice, [1, 2, 4, 6, 12]), random_layout(dice, [0, 1, 2, 3, 4])
        assert offsets(outer.coalesce()) == offsets(outer)
        try:
            both = outer.compose(inner)
        except einforge.Error:
            continue
        composed += 1
        assert both.sizes == inner.sizes and offsets(both) == [*map(outer, offsets(inner))]
    assert composed > 200


def test_tiles():
    layout = Layout.blocked((8, 12), (4, 2))
    tiled = layout.tile(2, 6)
    assert tiled.sizes == (2, 6, 4, 2)
    for i, j, row, column in itertools.product(*map(range, tiled.sizes)):
        assert tiled(i, j, row, column) == layout(row * 2 + i, column * 6 + j)


def test_a_swizzle_spreads_each_column_over_the_banks():
    layout = Layout((8, 8), (8, 1)).swizzle(3, 0, 3)
    assert sorted(offsets(layout)) == [*range(64)] and Layout.parse(str(layout)) == layout
    assert all(len({layout(row, column) % 8 for row in range(8)}) == 8 for column in range(8))


@pytest.mark.parametrize("swizzle", [(0, 0, 0), (2, 1, 3)])
def test_programs_read_blocked_storage_in_place(swizzle):
    layout = Layout.blocked((32, 24), (16, 4)).swizzle(*swizzle)
    w, x = normal(32, 24), normal(5, 24, seed=1)
    storage = ops.to_layout(w, layout)
    assert all(storage[layout(*at)] == w[at] for at in np.ndindex(w.shape))
    inputs = {"x": x, "w": storage}
    text = f"y[M, N] +=! x[M, K] * w[{layout.subscript('N', 'K')}] where N in 32"
    for program in (text, lambda x, w: ops.linear(x, ops.from_layout(w, layout))):
        assert_same(einforge.compile(program, inputs)(x, storage), x @ w.T, 1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Layout((2, 3), (1,)), "not nested as the shape is"),
        (lambda: Layout((2, 0), (1, 2)), "positive sizes"),
        (lambda: Layout((2**30, 2**30), (1, 1)), "at most"),
        (lambda: Layout((2.5,), (1,)), "expected integers"),
        (lambda: Layout.parse("(" * 999), "expected a shape and strides"),
        (lambda: Layout(6, 1).tile(4), "4 does not divide 6"),
        (lambda: Layout(6, 1)(6), "outside a size of 6"),
        (lambda: Layout(6, 1).swizzle(3, 0, 1), "bits <= shift"),
        (lambda: ops.from_layout(normal(5), Layout(6, 1)), "needs 6 elements, got 5"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(einforge.Error, match=message):
        call()
