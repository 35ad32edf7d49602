"""Each mistake in a program is refused, at its place, with a sentence that helps."""

import time

import pytest

import einforge

INPUTS = {
    "long": "float32[9]",
    "short": "float32[4]",
    "grid": "float32[3, 3]",
    "ids": "int32[9]",
    "sized": "float32[n:5]",
    "one": "float32[]",
    "pairs": "pair@64[9]",
}


def refusal(program, inputs=INPUTS, **options):
    with pytest.raises(einforge.Error) as caught:
        einforge.compile(program, inputs, backend="interpreter", **options)
    return caught.value


# A "§" marks where the caret belongs.
@pytest.mark.parametrize(
    "marked,message",
    [
        ("§ ; # nothing", "no statements"),
        ("o[P] = long[P] +§", "the text ends"),
        ("o[P] = §(long[P] + 1", "never closed"),
        ("o[P] = long[P] §t[P] = 1", "';' or a new line"),
        ("o §= long[P]", "expected '['"),
        ("o[P] §:= long[P]", "expected '='"),
        ("o[P] = long[P] §? 1", "unexpected character"),
        ("o[P] = long[P] * §1.2e", "not a number"),
        ("o[P] = long[P].cast(§`int8)", "no closing"),
        ("o[P] = long[P] where P §= 3", "expected 'in'"),
        ("o[P] = §lnog[P]", "did you mean 'long'"),
        ("t[P] = §u[P]; u[P] = long[P]", "earlier statement"),
        ("o[P] = §o[P] + long[P]", "its own result"),
        ("t[P] = long[P]; §t[P] = short[P]", "already defined"),
        ("§long[P] = short[P]", "is an input"),
        ("o[P] = §grid[P]", "2 dimension(s), but 1"),
        ("o[P] = long[P] + §short", "needs subscripts"),
        ("o[P] = one[§P] where P in 2", "is a scalar"),
        ("o[§0] +=! long[P]", "bare axes"),
        ("o[P, §P] = grid[P, P]", "twice"),
        ("o[Row] §= grid[Row, Col]", "'Col' is not on the left side"),
        ("o[P, §Free] = long[P]", "where Free in"),
        ("o[Row] = long[Row] * §Rwo", "did you mean 'Row'"),
        ("o[§P] = long[P * 2]", "no extent"),
        ("o[P] = long[P] where P in 3, §P in 4", "two ranges"),
        ("o[P] = long[P] where P in §2 - 3", "is -1"),
        ("o[P] = long[P] where P in §2.5", "an integer is needed"),
        ("o[P] = long[P] where P in range(1, §3)", "runs from 0"),
        ("o[P] = long[P] where P in §ids[0]", "runs from 0"),
        ("o[] +=! long[P] where P in §range(0, 9, 2)", "step"),
        ("o[] +=! long[A] where §A in range(B), B in range(A)", "depends on itself"),
        ("o[P] = long[P] where P in §n:6", "two samples"),
        ("o[P] = long[P] + short[§P]", "'short' can be 4, but dimension 0 has size 4"),
        ("o[P] = long[§P - 1] where P in 9", "can be -1"),
        ("o[P] = long[§P + 1].when(P < 9, 0) where P in 12", "can be 9"),
        ("o[P] = sized[§P + 1] where P in n", "'sized' goes out of range"),
        ("o[P] = cumsum(short[§P], P) where P in 5", "'short' can be 4"),
        ("short[§P * 2] =. long[P]", "'short' can be 4"),
        ("o[P] = long[§short[P]]", "an integer is needed"),
        ("o[P] = long[P] §% 2", "fmod"),
        ("o[P] = ids[P] §^ 2", "bitwise_xor"),
        ("o[P] = ids[P] + 1 §/ 0", "by zero"),
        ("o[P] = ids[P] + 9 §** 9 ** 9", "too large"),
        ("o[P] = §expp(long[P])", "did you mean 'exp'"),
        ("o[P] = long[P].call(§`system`)", "unknown function 'system'"),
        ("o[P] = §__import__(`os`).getpid() + long[P]", "unknown function '__import__'"),
        ("o[P] = §long(P) where P in 9", "square brackets"),
        ("o[P] = §atan2(long[P])", "takes 2"),
        ("o[P] = §bitwise_and(long[P], 1)", "needs integers"),
        ("o[P] = long[P].§exp()", "it is a function"),
        ("o[P] = long[P].§wehn(P > 0, 0)", "did you mean 'when'"),
        ("o[P] = long[P].§when(P > 0)", "needs 'other'"),
        ("o[P] = long[P].when(§long[P], 0)", "a condition is"),
        ("o[P] = long[P].when(P > 0, 0, §`some`)", "`all` or `any`"),
        ("o[P] = long[P].when(P > 0, 0, §merge_ops=`any`)", "did you mean 'merge_op'"),
        ("o[P] = long[P].cast(§`flaot32`)", "did you mean 'float32'"),
        ("o[P] = long[P].cast(§float32)", "`float32`"),
        ("o[P] = long[P].bitcast(§`int64`)", "keeps the width"),
        ("o[P] = long[P] - §inf", "float(`inf`)"),
        ("o[P] = long[P] * grid.val(§2)", "no dimension 2"),
        ("o[P] = long[P].§alter(`gain`)", "only a constant"),
        ("o[P] = long[P] * alter(`g:1`) * §alter(`g:2`)", "another value"),
        ("o[P] = pairs[P] §+ 1", "copied and selected"),
        ("o[P] = cumsum(long[P], §0)", "bare axis"),
        ("o[] §argmax=! grid[R, C]", "exactly one axis"),
        ("o[] §argmx=! long[P]", "did you mean 'argmax'"),
        ("o[] §exp=! long[P]", "takes 1"),
        ("long[P] §*=. 2", "a scatter is"),
        ("t[P] = long[P]; §t[ids[P]] =. 0", "not one"),
        ("o[A, B] = 1 where A in §2 ** 41, B in 1", "limits"),
        ("§o[A, B] = 1 where A in 2 ** 25, B in 2 ** 25", "bytes"),
        ("o[] +=! 1 where A in 2 ** 35, B in §2 ** 35", "points"),
    ],
)
def test_mistake(marked, message):
    error = refusal(marked.replace("§", ""))
    assert isinstance(error, einforge.ProgramError)
    assert message in error.message
    assert (error.line, error.column) == (1, marked.index("§") + 1)


def test_an_error_shows_its_line_with_a_caret():
    assert str(refusal("größe[P] = long[P]\r\no[P] = größe[P] + shrot[P]")) == (
        "line 2, column 19: unknown tensor 'shrot'; did you mean 'short'?\n"
        "  o[P] = größe[P] + shrot[P]\n"
        "                    ^~~~~"
    )


@pytest.mark.parametrize(
    "inputs,options,message",
    [
        ({"x": "float32"}, {}, "looks like"),
        ({"x": "float31[3]"}, {}, "did you mean 'float32'"),
        ({"x": "pair@40[3]"}, {}, "multiple of 32"),
        ({"x": "float32[-3]"}, {}, "not a dimension"),
        ({"x": "float32[rows]"}, {}, "rows:48"),
        ({"x": "float32[n:3]", "y": "float32[n:4]"}, {}, "two samples"),
        ({"x": f"float32[{2**40}, {2**40}]"}, {}, "bytes"),
        ({"x": "float32[" + "1, " * 33 + "]"}, {}, "33 dimensions"),
        ({"x.y": "float32[3]"}, {}, "cannot name a tensor"),
        ({"x": "float32[3]"}, {"constants": {"x": 1.0}}, "twice"),
        ({"x": "float32[3]"}, {"outputs": ["otu"]}, "did you mean 'out'"),
        ({"x": "float32[3]"}, {"outputs": ["x"]}, "no statement computes"),
        ({"x": "float32[3]"}, {"outputs": ["out", "out"]}, "twice"),
    ],
)
def test_bad_declaration(inputs, options, message):
    assert message in str(refusal("out[P] = x[P]", inputs, **options))


@pytest.mark.parametrize(
    "program",
    [
        "o[P] = " + "(" * 10**5 + "long[P]" + ")" * 10**5,
        "o[P] = long[P]" + " + 1.0" * 10**5,
        "o[P] = max(" + "long[P] + P, P, " * 10**4 + "0)",
        "o[P] = long[P]" + " < P" * 10**5,
        "o[P] = long[P].when([" + "P > 0, P > 1, " * 10**4 + "], 0)",
        "o[P] = ids[P]" + ".call(`pow`, ids[P])" * 100,
        "o[] +=! 1 where " + ", ".join(f"A{i} in A{i + 1}" for i in range(10**4)) + ", A10000 in 1",
        "".join(f"t{i}[P] = long[P];" for i in range(10_001)),
        "o" * 1000 + "[P] = long[P]",
        "o[P] = long[P]" + " " * (5 << 20),
    ],
    ids=lambda program: program[:20],
)
def test_a_limit_is_refused_at_once(program):
    start = time.process_time()
    error = refusal(program)
    assert time.process_time() - start < 5
    assert isinstance(error, einforge.ProgramError)
    assert any(word in error.message for word in ("limit", "at most", "more than"))
    assert len(str(error)) < 600
