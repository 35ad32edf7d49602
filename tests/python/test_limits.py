"""What is past a stated limit is refused by name, however far past it is."""

import pytest

import einforge
from einforge import tir

X = {"x": "float32[4]"}
FUNCTION = '@T.prim_func\ndef f(A: T.Buffer((4,), "float32")):\n'


def listed(form, count):
    return ", ".join(form.format(k) for k in range(count))


def einsum(text, inputs=X):
    return lambda: einforge.compile(text(), inputs() if callable(inputs) else inputs)


def script(body):
    return lambda: tir.parse(FUNCTION + body())


def nested(line, depth):
    return "".join(" " * (k + 1) + line + "\n" for k in range(depth)) + " " * (depth + 1)


CASES = {
    "text": (einsum(lambda: "y[I] = x[I]" + " " * (40 << 20)), "4 MiB|4194304"),
    "statements": (einsum(lambda: "".join(f"t{k}[I] = x[I]\n" for k in range(100_000))), "10,?000"),
    "name": (einsum(lambda: "y" * 1_000_000 + "[I] = x[I]"), "255"),
    "nesting": (einsum(lambda: "y[I] = " + "(" * 1_000_000), "200"),
    "chain": (einsum(lambda: "y[I] = x[I]" + " + x[I]" * 400_000), "900"),
    "rank": (einsum(lambda: "y[] = 1.0", {"x": f"float32[{listed('1', 100_000)}]"}), "32"),
    "extent": (einsum(lambda: "y[I] = x[I]", {"x": f"float32[{2**50}]"}), r"2\^40|1099511627776"),
    "bytes": (einsum(lambda: "y[I, J] = x[I] * x[J]", {"x": f"float32[{2**29}]"}), "bytes"),
    "axes": (einsum(lambda: f"y[] +=! x[0] where {listed('A{} in 1', 100_000)}"), "64"),
    "points": (einsum(lambda: f"y[] +=! x[0] where {listed('A{} in 9999', 20)}"), "points"),
    "sizes": (
        einsum(
            lambda: "y[I] = x0[I]",
            lambda: {f"x{k}": f"float32[n{k}:4]" for k in range(20_000)},
        ),
        "256",
    ),
    "script text": (script(lambda: "    A[0] = 1.0" + " " * (40 << 20)), "4 MiB|4194304"),
    "indentation": (script(lambda: nested("if A[0] > 0.0:", 2000) + "A[0] = 1.0"), "100"),
    "brackets": (script(lambda: "    A[0] = " + "(" * 1_000_000), "200"),
    "script chain": (script(lambda: "    A[0] = A[1]" + " + A[1]" * 400_000), "900"),
    "loops": (
        script(lambda: f"    for {listed('i{}', 9999)} in T.grid({listed('1', 9999)}): A[0] = 1.0"),
        "500",
    ),
    "list": (script(lambda: "    sizes = [1] * 10**12\n    A[0] = 1.0"), "65,?536"),
    "buffer rank": (script(lambda: "    B = T.alloc_buffer([1] * 9999)\n    A[0] = 1.0"), "32"),
}


@pytest.mark.parametrize("name", CASES)
def test_refusal(name):
    attempt, limit = CASES[name]
    with pytest.raises(einforge.Error, match=limit) as caught:
        attempt()
    assert len(str(caught.value)) < 2000
