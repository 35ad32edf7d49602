"""print() in a program, on both backends."""

import numpy as np
import pytest

import einforge

X = np.array([1.5, -2, 0, 4], np.float32)


@pytest.fixture
def printed(backend, capfd):
    """Runs a program, and gives what it printed, less the place at the start of each line."""

    def run(text, constants=None, **inputs):
        options = {"backend": backend, "constants": constants}
        quiet = einforge.compile(text, inputs, **options)(*map(np.copy, inputs.values()))
        assert capfd.readouterr().out == ""
        loud = einforge.compile(text, inputs, debug=True, **options)(*inputs.values())
        np.testing.assert_array_equal(loud, quiet)
        return [line.split(": ", 1)[1] for line in capfd.readouterr().out.splitlines()]

    return run


def test_a_line_has_the_place_the_value_and_the_point(backend, capfd):
    text = "t[R, C] = x[R, C] + 1\ny[R] +=! print(t[R, C]\n  / 2) * 4"
    kernel = einforge.compile(text, {"x": "float32[rows:9, 2]"}, debug=True, backend=backend)
    assert kernel(X.reshape(2, 2).T).tolist() == [7, 8]
    assert capfd.readouterr().out == (
        "2:16 in y: t[R, C] / 2 = 1.25 at R=0, C=0\n"
        "2:16 in y: t[R, C] / 2 = 0.5 at R=0, C=1\n"
        "2:16 in y: t[R, C] / 2 = -0.5 at R=1, C=0\n"
        "2:16 in y: t[R, C] / 2 = 2.5 at R=1, C=1\n"
    )
    kernel(np.empty((0, 2), np.float32))
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("debug", [False, True])
def test_the_plan_is_that_of_the_program_without_it(debug):
    text = "m[R] >=! x[R, C]; e[R, C] = exp(x[{0}(R), C] - {0}(m[R])); y[R] +=! {0}(e[R, C])"
    inputs = {"x": "float32[64, 200]"}
    plain = einforge.compile(text.format(""), inputs)
    assert einforge.compile(text.format("print"), inputs, debug=debug).plan == plain.plan


@pytest.mark.parametrize(
    ("value", "points"),
    [
        ("print(P) if x[P] > 0 else 7", [0, 3]),
        ("7 if x[P] > 0 else print(P)", [1, 2]),
        ("x[P] if print(P) else 7", [0, 1, 2, 3]),
        ("print(P).when([P > 0, x[P - 1] != 0], 7) + x[P]", [1, 2]),
        ("x[P].when([P == 0, P == 2], print(P), merge_op=`any`)", [1, 3]),
        ("x[P].when([P > 1, print(P)], 7)", [2, 3]),
        ("x[P].when([P > 1, print(P)], 7, merge_op=`any`)", [0, 1]),
        ("(x[P] > 0) & print(P)", [0, 3]),
        ("(x[P] > 0) | print(P)", [1, 2]),
        ("x[P] and print(P)", [0, 1, 3]),
        ("x[P] or print(P)", [2]),
        ("0 < x[P] < print(P)", [0, 3]),
        ("(print(P) if x[P + 1] >= 0 else 7) if P < 3 else x[P]", [1, 2]),
        ("cumsum(print(P), P) if x[P] > 0 else 7", [0, 1, 2, 3]),
        ("x[P].cast(print(P).dtype())", []),
    ],
)
def test_only_what_is_reached_prints(printed, value, points):
    assert printed(f"y[P] = {value}", x=X) == [f"P = {p} at P={p}" for p in points]


def test_ranges_that_follow_data(printed):
    lines = printed(
        "y[R] +=! print(x[J]) where R in 3, J in range(ptr[R], ptr[R + 1])",
        constants={"ptr": np.array([0, 1, 1, 3], np.int32)},
        x=X,
    )
    assert lines == ["x[J] = 1.5 at R=0, J=0", "x[J] = -2 at R=2, J=1", "x[J] = 0 at R=2, J=2"]


def test_a_value_that_is_recomputed_or_unused_prints_once(printed):
    text = "unused[] = print(7); t[P] = print(x[P]) * 2; y[P, Q] = t[P] + t[Q]"
    assert printed(text, x=X[:2]) == ["7 = 7", "x[P] = 1.5 at P=0", "x[P] = -2 at P=1"]


def test_each_statement_sees_its_own_version_of_an_updated_input(printed):
    h = np.array([10], np.int32)
    text = "h[0] +=. print(h[0]); h[0] +=. print(h[0]) + 1; y[] = print(h[0])"
    assert printed(text, h=h) == ["h[0] = 10", "h[0] = 20", "h[0] = 41"]
    assert h[0] == 41


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (np.float32(0.1), "0.1"),
        (np.float64(1) / 3, "0.3333333333333333"),
        (np.float16(-0.25), "-0.25"),
        (-np.float32("nan"), "nan"),
        (np.float32("-inf"), "-inf"),
        (np.uint64(2**64 - 1), "18446744073709551615"),
        (np.int8(-128), "-128"),
        (np.True_, "1"),
    ],
)
def test_dtypes(printed, value, shown):
    assert printed("y[] = print(x[])", x=np.array(value)) == [f"x[] = {shown}"]


def test_the_cap_counts_the_lines_of_each_print(printed):
    x = np.arange(50_000, dtype=np.int32)
    lines = printed("y[P] = print(x[P]) + (print(-P) if x[P] == 49999 else 0)", x=x)
    assert lines == [
        *(f"x[P] = {p} at P={p}" for p in range(1000)),
        "x[P] has more than 1000 values; the rest are left out",
        "-P = -49999 at P=49999",
    ]


@pytest.mark.parametrize(
    ("value", "last"),
    [("x[print(ids[P])]", "ids[P] = 9 at P=1"), ("print(x[ids[P]])", "x[ids[P]] = 4 at P=0")],
)
def test_what_led_to_a_failure_is_printed(backend, capfd, value, last):
    inputs = {"x": X, "ids": np.array([3, 9], np.int32)}
    kernel = einforge.compile(f"y[P] = {value}", inputs, debug=True, backend=backend)
    with pytest.raises(einforge.Error, match=r"'x'.*index 9, extent 4"):
        kernel(*inputs.values())
    assert capfd.readouterr().out.endswith(last + "\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y[P] = print(x[P], P)", "print"),
        ("y[P] = print(`x`) + x[P]", "not a string"),
        ("y[P] = x[P] where P in print(2)", "cannot be part of a range"),
        ("y[P] = print(x[P + 1]) where P in 4", "can be 4"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(einforge.ProgramError, match=message):
        einforge.compile(text, {"x": X}, debug=True)


@pytest.mark.filterwarnings("ignore:.*is not tuned")
def test_tuning_and_saving_print_nothing_and_keep_it(tmp_path, capfd):
    kernel = einforge.compile("y[] +=! print(x[P])", {"x": X[:1]}, debug=True, tune=0.2)
    kernel.save(tmp_path / "kernel.einforge")
    assert einforge.load(tmp_path / "kernel.einforge")(X[:1]) == 1.5
    assert capfd.readouterr().out == "1:15 in y: x[P] = 1.5 at P=0\n"


def test_the_command_prints_once_even_as_it_checks(command):
    program = '- einstein_v2("y[P] = print(P) where P in 2", {})'
    shown = command("--debug", "--check", COMPUTE_V1=program, VERBOSE="0").stdout
    assert [line for line in shown.splitlines() if " in y: " in line] == [
        "1:14 in y: P = 0 at P=0",
        "1:14 in y: P = 1 at P=1",
    ]
