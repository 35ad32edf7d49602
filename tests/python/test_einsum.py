"""einforge.einsum against numpy.einsum."""

import itertools

import numpy as np
import pytest
from language import assert_same, normal

import einforge


@pytest.mark.parametrize(
    "subscripts,shapes",
    [
        ("ij,jk->ik", [(5, 7), (7, 3)]),
        (" i j , j k ", [(5, 7), (7, 3)]),
        ("ba", [(2, 3)]),
        ("aB", [(2, 3)]),
        ("ii", [(4, 4)]),
        ("ii->i", [(4, 4)]),
        ("iji->j", [(4, 2, 4)]),
        ("i,j", [(3,), (4,)]),
        ("ij->", [(3, 4)]),
        (",i", [(), (3,)]),
        ("", [()]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 6)]),
        ("i...,...i->...", [(3, 2, 1), (5, 3)]),
        ("a...b->b...a", [(2, 3, 4, 5)]),
        ("...i->i", [(3,)]),
        ("ij,ij->i", [(3, 1), (1, 4)]),
        ("ij,jk->ik", [(3, 0), (0, 4)]),
        ("i,i->i", [(0,), (1,)]),
        ("ij,jk,k->i", [(40, 50), (50, 60), (60,)]),
        ("ij,ik->i", [(30, 40), (30, 50)]),
        ("bi,ijk,bj->bk", [(20, 16), (16, 17, 18), (20, 17)]),
        ("ij,jk,ik,->ik", [(30, 40), (40, 50), (30, 50), ()]),
    ],
)
def test_notation(subscripts, shapes):
    operands = [normal(*shape, seed=i).astype("float64") for i, shape in enumerate(shapes)]
    assert_same(einforge.einsum(subscripts, *operands), np.einsum(subscripts, *operands), 1e-11)


DTYPES = ["bool", "int8", "uint8", "int32", "uint64", "float16", "float32"]


@pytest.mark.parametrize("first,second", list(itertools.combinations_with_replacement(DTYPES, 2)))
def test_result_dtype(first, second):
    a, b = (np.arange(12).reshape(3, 4) // 4 * 7).astype(first), np.arange(6, 10).astype(second)
    want = np.einsum("ij,j", a, b)
    assert_same(einforge.einsum("ij,j", a, b), want.astype("int8") if want.dtype == bool else want)


@pytest.mark.parametrize("count", [8, 14])
def test_a_chain_that_only_a_good_order_can_finish(count):
    matrices = [normal(12, 12, seed=i).astype("float64") / 3 for i in range(count)]
    letters = "abcdefghijklmno"
    subscripts = ",".join(letters[i : i + 2] for i in range(count))
    assert_same(einforge.einsum(subscripts, *matrices), np.linalg.multi_dot(matrices), 1e-10)


def test_an_empty_sum_stays_zero_beside_infinity():
    inputs = {"a": "float32[64, k:64]", "b": "float32[k:64]", "s": "float32[64]"}
    kernel = einforge.compile("y[I] +=! a[I, K] * b[J] * s[I]", inputs)
    got = kernel(normal(64, 0), normal(0), np.full(64, np.inf, "float32"))
    assert_same(got, np.zeros(64, "float32"))


@pytest.mark.parametrize(
    "subscripts,shapes,message",
    [
        ("ij,jk", [(2, 3)], "2 operand"),
        ("ij", [(2,)], "1 dimension"),
        ("i1", [(2, 3)], "only letters"),
        ("...i...", [(2, 3)], "only letters"),
        ("i->i->i", [(2,)], "only letters"),
        ("ij,jk", [(2, 3), (4, 5)], "'j' has size 4"),
        ("...,...", [(2,), (3,)], "has size 3"),
        ("ii", [(1, 3)], "repeats 'i'"),
        ("i->ii", [(2,)], "repeats 'i'"),
        ("i->j", [(2,)], "in no operand"),
        ("...i->i", [(2, 3)], "needs it too"),
    ],
)
def test_refuses(subscripts, shapes, message):
    with pytest.raises(einforge.Error, match=message):
        einforge.einsum(subscripts, *(normal(*shape) for shape in shapes))
