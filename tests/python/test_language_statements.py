"""The text of a program, reductions, ranges, scatters, scans and named sizes."""

import numpy as np
import pytest
from language import INF, NAN, array, assert_same, normal, run

import einforge

M = normal(6, 21)
V = normal(21)


@pytest.mark.parametrize(
    "program",
    [
        "t[P]=v[P]*2;o[P]=t[P]+1",
        ";t [ P ] =! v[P] .cast('float32') * 2 ;; o[P] += t[P] + 1 ;",
        "\ufeff# Größe\r\nt[P] = v[P] * 2  # twice; o[P] = 0\r\n\r\no[P] = t[P] + 1\r\n",
        "t[P] = v[P]\n    * 2\n  where\n P in 21\no[P] = t[P] \\\n + 1",
        "Größe[ä_1] = v[ä_1] * 2\nwhere[in] = Größe[in] + 1",
        "exp[v] = v[v] * 2\nif[exp] = exp[exp]\nnot[x] = if[x]\nor[x] = not[x] + 1",
        "t[P] = v[P] /.5; o[P] =.5 * t[P + 0] * 2 + 1",
    ],
)
def test_spelling_is_free(backend, program):
    assert_same(run(backend, program, v=V), V * 2 + 1)


@pytest.mark.parametrize(
    "program,want",
    [
        ("o[R] +=! m[R, C]", M.sum(1)),
        ("o[C] *=! m[R, C]", M.prod(0)),
        ("o[] >=! m[R, C]", M.max()),
        ("o[C] <= m[R, C]", M.min(0)),
        ("o[C] &=! m[R, C] > -1", array((M > -1).all(0), "int8")),
        ("o[C] |=! max(m[R, C] - 1, 0)", array((M > 1).any(0))),
        ("o[R] argmax=! m[R, C]", array(M.argmax(1), "int32")),
        ("o[C] argmin=! m[R, C]", array(M.argmin(0), "int32")),
        ("o[R] hypot=! m[R, C]", np.linalg.norm(M, axis=1)),
        ("o[R] fdim=! -abs(m[R, C])", np.abs(M).sum(1)),
        ("o[C] +=! v[C] where Z in 3", V * 3),
        ("o[C] +=! m[R, C] + v[C]", M.sum(0) + 6 * V),
        ("o[C] &=! v[C]", V),
        ("o[R, C] = m[R, C] where C in 4", M[:, :4]),
        ("o[P] = v[1 * P - 0] + m[0, P]", V + M[0]),
        ("o[R, C] = m[R, v.val(0) - 1 - C] where C in m.val(-1)", M[:, ::-1]),
        ("o[P] = m[P // 21, P % 21] where P in 6 * 21", M.ravel()),
        ("o[P] = v[P].when([P < 21], m[0, P - 21]) where P in 42", np.concatenate([V, M[0]])),
        ("o[R, Q] = m[R, 0] * Q where Q in R.val() + 1", array(np.outer(M[:, 0], np.arange(7)))),
        ("o[P] = 2.0 where P in 3", array([2, 2, 2])),
        ("s[] +=! v[P]; o[P] = v[P] - s[] + s[0]", V),
        ("s[] +=! v[P]; o[P] = s[P]", V.sum(keepdims=True)),
        ("s[P] = v[P] where P in 1; o[] = s[]", V[0]),
        ("o[P] +=! v[J] where P in 21, J in range(P + 1)", V.cumsum()),
        ("o[P] +=! v[J] where P in 21, J in range(P, 21)", V[::-1].cumsum()[::-1]),
        ("o[] +=! v[K] where K in range(0, J), J in range(2, 4)", V[:2].sum() + V[:3].sum()),
        ("o[P] +=! v[J] / J.val() where P in 2, J in range(P, P + 2)", (V[:2] + V[1:3]) / 2),
        ("o[] argmax=! v[J] where J in range(5, 21)", array(5 + V[5:].argmax(), "int32")),
        ("o[R, C] = cumsum(m[R, C], C)", M.cumsum(1)),
        ("o[C, R] = cumsum(m[R, C], R)", M.cumsum(0).T),
        ("o[R, C] = m[R, C] * cumsum(v[C], C)", M * V.cumsum()),
        ("o[R] >=! cumsum(cumsum(m[R, C], C), R)", M.cumsum(1).cumsum(0).max(1)),
        ("o[P] = cumsum(2, P) where P in 3", array([2, 4, 6], "int32")),
    ],
)
def test_statement(backend, program, want):
    assert_same(run(backend, program, m=M, v=V), want, 1e-5)


def test_the_first_subscript_gives_the_extent_and_a_nested_one_comes_first(backend):
    ids = array([5, 0, 20], "int32")
    assert_same(run(backend, "o[P] = m[P, ids[P]]", m=M, ids=ids), M[np.arange(3), ids])


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8"])
def test_ranges_from_a_tensor(backend, dtype):
    program = "o[R] +=! v[J] where R in ptr.val(0) - 1, J in range(ptr[R], ptr[R + 1])"
    got = run(backend, program, ptr=array([0, 19, 19, 21, 3], dtype), v=V)
    assert_same(got, array([V[:19].sum(), 0, V[19:].sum(), 0]), 1e-5)
    with pytest.raises(einforge.Error, match="'v'"):
        run(backend, program, ptr=array([0, 22], dtype), v=V)


def test_argmax_takes_the_first_extreme_and_nan_before_any(backend):
    x = array([[1, 3, 3, 0], [1, NAN, INF, NAN], [-INF] * 4])
    assert_same(run(backend, "o[R] argmax=! x[R, C]", x=x), array([1, 1, 0], "int32"))


def test_halves_accumulate_in_float32(backend):
    ones = np.ones(5000, "float16")
    assert run(backend, "o[] +=! x[P]", x=ones) == 5000
    assert run(backend, "o[P] = cumsum(x[P], P)", x=ones)[-1] == 5000
    assert run(backend, "t[0] +=. x[P]", t=np.zeros(2, "float16"), x=ones).tolist() == [5000, 0]
    a, b = array([300, 300, 1], "float16"), array([300, -300, 2], "float16")
    assert run(backend, "o[] +=! a[P] * b[P]", a=a, b=b) == 2  # 90000 is no float16


def test_several_outputs_in_the_order_asked(backend):
    program = "s[R] +=! m[R, C]; y[R, C] = m[R, C] - s[R]; k[] argmin=! s[R]"
    k, y, s = einforge.compile(program, {"m": M}, outputs=["k", "y", "s"], backend=backend)(M)
    assert_same(s, M.sum(1), 1e-5)
    assert_same(y, M - s[:, None], 1e-5)
    assert_same(k, array(s.argmin(), "int32"))


@pytest.mark.parametrize(
    "operator,update",
    [("+=.", np.add.at), (">=.", np.maximum.at), ("<=.", np.minimum.at), ("=.", np.put)],
)
def test_scatter_updates_its_target_in_place(backend, operator, update):
    ids = array(np.arange(21) ** 2 % 5, "int32")
    target, want = normal(7), normal(7)
    update(want, ids, V)
    assert run(backend, f"t[ids[P]] {operator} v[P]", t=target, ids=ids, v=V) is target
    assert_same(target, want, 1e-6)


def test_colliding_assignments_leave_the_last_in_axis_order(backend):
    got = run(backend, "t[A + B] =.10 * A + B + 0.9 where B in 3, A in 2", t=np.zeros(5, "int16"))
    assert_same(got, array([0, 10, 11, 12, 0], "int16"))


def test_a_scatter_reads_old_contents_and_later_statements_read_new(backend):
    target = array([1, 2, 3, 4])
    program = "a[P] = t[P] * 10; t[P + 1] =. t[P] where P in 3; t[0] +=. 5; o[P] = t[P] + a[P]"
    assert_same(run(backend, program, t=target), array([16, 21, 32, 43]))
    assert_same(target, array([6, 1, 2, 3]))


def test_a_bool_target_stays_zero_or_one(backend):
    seen = run(backend, "t[P % 2] +=. P where P in 9", t=np.zeros(3, "bool"))
    assert seen.view("int8").tolist() == [1, 1, 0]


@pytest.mark.parametrize("index", [-1, 7, 2**40])
def test_a_scatter_out_of_range_raises(backend, index):
    with pytest.raises(einforge.Error, match="'bins'"):
        run(backend, "bins[ids[P]] +=. 1", bins=normal(7), ids=array([0, index], "int64"))


def test_a_guard_skips_a_bad_index(backend):
    ids = array([3, -1, 99, 20], "int32")
    got = run(
        backend, "o[P] = v[ids[P]] if keep[P] else 0", v=V, ids=ids, keep=(ids >= 0) & (ids < 21)
    )
    assert_same(got, array([V[3], 0, 0, V[20]]))


def test_extents_follow_named_sizes(backend):
    program = "o[P] +=! v[P * 2 + K] / n where P in (n - 1) // 2, K in 3"
    kernel = einforge.compile(program, {"v": "float32[n:9]"}, backend=backend)
    for n in (21, 9, 4, 2, 0):
        want = array([V[p : p + 3].sum() / n for p in range(0, n - 2, 2)])
        assert_same(kernel(V[:n]), want, 1e-6)


def test_extents_built_on_extents_do_not_grow():
    step = "t{1}[P] = t{0}[P] where P in t{0}.val(0) + t{0}.val(0) - t{0}.val(0);"
    program = "".join(step.format(i, i + 1) for i in range(1000))
    assert_same(einforge.compile(program, {"t0": "float32[n:4]"}, backend="interpreter")(V), V)


def test_a_size_that_no_shape_gives_comes_by_keyword(backend):
    kernel = einforge.compile("o[P] = v[P] where P in count:4", {"v": V}, backend=backend)
    assert_same(kernel(V), V[:4])
    assert_same(kernel(V, count=21), V)
    with pytest.raises(einforge.Error, match="'v'"):
        kernel(V, count=22)


def test_an_axis_may_share_a_sizes_name(backend):
    kernel = einforge.compile(
        "o[N] = v[N + 1] where N in N - 1", {"v": "float32[N:5]"}, backend=backend
    )
    assert_same(kernel(V), V[1:])
    with pytest.raises(einforge.Error, match="negative"):
        kernel(V[:0])


def test_sizes_that_do_not_fit_are_refused_before_any_write(backend):
    inputs = {"a": "float32[n:8, k:2]", "b": "float32[m:4]"}
    kernel = einforge.compile("o[R, C] = a[R, C] + b[R * k + C]", inputs, backend=backend)
    assert_same(kernel(M[:4, :5], V), M[:4, :5] + V[:20].reshape(4, 5))
    assert kernel(M[:0], V[:0]).shape == (0, 21)
    out = np.zeros((4, 6), "float32")
    with pytest.raises(einforge.Error, match="'b'"):
        kernel(M[:4, :6], V, out=out)
    assert not out.any()


def test_sizes_at_which_an_index_would_overflow_are_refused(backend):
    program = "o[P] >=! v[(P * n * n + 1) % 21] where P in 4, Z in n:3"
    kernel = einforge.compile(program, {"v": V}, backend=backend)
    assert_same(kernel(V, n=5), V[(np.arange(4) * 25 + 1) % 21])
    with pytest.raises(einforge.Error, match="overflow"):
        kernel(V, n=2**32)


@pytest.mark.parametrize("bits", [32, 64, 96])
def test_a_custom_type_is_copied_and_selected(command, bits):
    envelope = (
        '- einstein_v2("o[P] = a[P].when(P % 3 == 0, b[18 - P])",'
        f' {{"a": "pair@{bits}[19]", "b": "pair@{bits}[19]"}})'
    )
    assert "Checked: True" in command(COMPUTE_V1=envelope, CHECK="1").stdout
