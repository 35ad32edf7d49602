"""kernel.source, built by g++ and clang with warnings as errors, against the JIT."""

import os
import re
from dataclasses import dataclass, field

import numpy as np
import pytest
from language import FLOATS, INTEGERS, normal
from printed import COMPILERS, build
from random_programs import random_program

import einforge

pytestmark = pytest.mark.filterwarnings("ignore:.*(feeds float64|truncated|16 bits|8 bits)")

SEEDS = range(*map(int, os.environ.get("RANDOM_PROGRAMS", "120").split(":")))


@dataclass
class Case:
    """A program whose every statement with a name in capitals or `y` is an output."""

    text: str
    inputs: dict[str, np.ndarray]
    tolerance: float = 0.0
    constants: dict[str, np.ndarray] = field(default_factory=dict)

    def compile(self):
        outputs = re.findall(r"(?:^|; )(y\w*)\[", self.text)
        return einforge.compile(self.text, self.inputs, constants=self.constants, outputs=outputs)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def each(formulas):
    return "; ".join(f"y{i:02}[P] = {formula}" for i, formula in enumerate(formulas))


def edges(dtype):
    """Every pair of the values at which arithmetic goes wrong."""
    if dtype in FLOATS:
        limits = np.finfo(dtype)
        values = [0, -1, 2.5, -7.5, 300, limits.max, limits.smallest_subnormal, -np.inf, np.nan]
    else:
        limits = np.iinfo(dtype)
        values = [0, 1, 3, 7, 64, 100, limits.max, limits.min, -1 if limits.min else limits.max - 1]
    a, b = np.meshgrid(*[np.array(values, dtype)] * 2)
    return {"a": a.ravel(), "b": b.ravel()}


def operators(dtype):
    common = ["a[P] + b[P]", "a[P] * b[P]", "a[P] / b[P]", "max(a[P], b[P])", "min(a[P], b[P])"]
    common += ["abs(a[P])", "a[P] if a[P] < b[P] or not b[P] != 3 else b[P]"]
    if dtype in FLOATS:
        own = ["rfloor(a[P])", "rint(a[P])", "sqrt(a[P])", "copysign(a[P], b[P])", "isnan(a[P])"]
    else:
        own = ["a[P] - b[P]", "a[P] % b[P]", "a[P] << b[P]", "a[P] >> b[P]"]
        own += ["bitwise_xor(a[P], bitwise_not(b[P]))", "a[P] / const(7, a.dtype())"]
    return Case(each(common + own), edges(dtype))


def casts(dtype, targets=(*INTEGERS, *FLOATS)):
    formulas = [f"a[P].cast(`{target}`)" for target in targets]
    return Case(each([*formulas, "a[P].cast(`bfloat16`).cast(`float32`)"]), edges(dtype))


def functions(dtype, names):
    x = np.array([*np.linspace(-9, 9, 14), 0, 1e-30, 1e22, np.inf, np.nan], dtype)
    formulas = [f"{name}(x[P]{', x[18 - P]' * (name == 'pow')})" for name in names.split()]
    return Case(each(formulas), {"x": x}, 4 * np.finfo(dtype).eps)


def whole(dtype, *shape, below=100):
    return np.random.default_rng(shape).integers(0, below, shape).astype(dtype)


def structures():
    x, ids = whole("float32", 37, 21), whole("int32", 29, below=21)
    narrow = {"a": whole("int8", 48, 128) - 50, "b": whole("int8", 128, 64) - 50}
    return {
        "matmul": Case(
            "y[M, N] +=! x[M, K] * w[K, N]", {"x": x}, constants={"w": whole("float32", 21, 19)}
        ),
        "dot": Case("y[M, N] +=! a[M, K].up_cast() * b[K, N].up_cast()", narrow),
        "softmax": Case(
            "m[R] >=! x[R, C]; e[R, C] = exp(x[R, C] - m[R]); s[R] +=! e[R, C]; "
            "y[R, C] = e[R, C] / s[R]; y2[R] argmax=! x[R, C]",
            {"x": normal(5, 21)},
            1e-6,
        ),
        "moves": Case(
            "y[C, R] = x[R, C]; y2[P] = x[1, 20 - P] where P in 21; y3[R] = x[R, 2]; "
            "y4[P] = x[0, P * 2 - 3].when(3 <= P * 2 < 24, -1) where P in 19",
            {"x": x},
        ),
        "gather": Case(
            "y[P] = x[3, ids[P]]; y2[P] = z[ids[P]]", {"x": x, "ids": ids, "z": x[0].astype("int8")}
        ),
        "scan": Case("y[R, C] = cumsum(x[R, C], C); y2[R, C] = cumsum(x[R, C], R)", {"x": x}),
        "long sum": Case("y[] +=! x[P] * x[P]", {"x": whole("float32", 100_003, below=3)}),
        # LLVM 19 drops the select if it can tell that a lane is 0 / 0.
        "guarded quotient": Case(
            "y[D] +=! a[D, A, B] * (a[D, A, B + 2] / b[D, A, B + 2]).when([B + 2 < 7], 0)",
            dict.fromkeys("ab", np.ones((17, 5, 7), "float32")),
        ),
        # Fused, the product would keep the digits that make it differ from its rounded self.
        "exact": Case("y[P] = x[P] * x[P] - z[P] == 0", {"x": normal(19), "z": normal(19) ** 2}),
    }


QUICK = {
    **structures(),
    **{f"operators {dtype}": operators(dtype) for dtype in ("int8", "uint64", "float32")},
    **{
        f"casts {dtype}": casts(dtype, ("uint8", "int64", "float16"))
        for dtype in ("int16", "float64")
    },
    "math": functions("float32", "log sin tanh sinh"),
}
THOROUGH = {
    **{f"operators {dtype}": operators(dtype) for dtype in INTEGERS + FLOATS},
    **{f"casts {dtype}": casts(dtype) for dtype in INTEGERS + FLOATS},
    **{
        f"math {dtype}": functions(dtype, "exp log sin cos tan tanh erf erfc rsqrt pow asin")
        for dtype in ("float32", "float64")
    },
}


def check_cases(compiler, cases, path, flags=("-march=native", "-fopenmp")):
    kernels = [case.compile() for case in cases.values()]
    built = build(compiler, [kernel.source for kernel in kernels], path, flags)
    for (name, case), kernel, printed in zip(cases.items(), kernels, built, strict=True):
        expected = as_tuple(kernel(*case.inputs.values()))
        outputs = [np.full_like(want, 77) for want in expected]
        if case.constants:
            printed.prepare(*case.constants.values())
        printed.run(*case.inputs.values(), *outputs)
        saved = printed.run_saved(case.inputs | case.constants)
        saved_names = sorted(name for name in saved if re.fullmatch(r"y\d*", name))
        for output, want, got in zip(saved_names, expected, outputs, strict=True):
            message = f"{name}: {output}"
            np.testing.assert_allclose(got, want, rtol=case.tolerance, err_msg=message)
            if not case.tolerance:
                np.testing.assert_array_equal(got, want, err_msg=message)
            np.testing.assert_array_equal(saved[output].view(got.dtype), got.ravel(), message)


def flags_for(compiler):
    """Clang's OpenMP library is a package of its own."""
    return ("-march=native", "-fopenmp") if compiler == "g++" else ("-march=native",)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_source_computes_what_the_jit_does(compiler, tmp_path):
    check_cases(compiler, QUICK, tmp_path / "all.cpp", flags_for(compiler))


@pytest.mark.slow
@pytest.mark.parametrize("target", [("-march=native",), ()], ids=["native", "portable"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_dtype(compiler, target, tmp_path):
    check_cases(compiler, structures() | THOROUGH, tmp_path / "all.cpp", target)


def sizes_of(program, source):
    bound = {}
    for name, declared in program.declared.items():
        dims = re.findall(r"[\w:]+", declared.partition("[")[2])
        bound |= {
            d.partition(":")[0]: n for d, n in zip(dims, program.inputs[name].shape, strict=True)
        }
    parameters = re.search(r"int einforge_run\((.*?)\) \{", source, re.S)[1]
    return [bound[name] for name in re.findall(r"(?<![\w])int64_t (n[A-D])\b", parameters)]


@pytest.mark.slow
@pytest.mark.parametrize("first", SEEDS[::10])
def test_random_programs(first, tmp_path):
    programs = [random_program(seed) for seed in range(first, first + 10)]
    kernels = [
        einforge.compile(p.text, p.declared, constants=p.constants, outputs=list(p.tolerances))
        for p in programs
    ]
    compiler = COMPILERS[first // 10 % 2]
    built = build(compiler, [k.source for k in kernels], tmp_path / "all.cpp", flags_for(compiler))
    for program, kernel, printed in zip(programs, kernels, built, strict=True):
        print(program)
        expected = as_tuple(kernel(*map(np.copy, program.inputs.values())))
        inputs = {name: np.array(value) for name, value in program.inputs.items()}
        outputs = {
            name: inputs.get(name, np.full_like(want, 77))
            for name, want in zip(program.tolerances, expected, strict=True)
        }
        if program.constants:
            printed.prepare(*program.constants.values())
        printed.run(*(inputs | outputs).values(), *sizes_of(program, printed.source))
        for (name, got), want in zip(outputs.items(), expected, strict=True):
            if tolerance := program.tolerances[name]:
                np.testing.assert_allclose(got, want, rtol=0, atol=2 * tolerance, err_msg=name)
            else:
                np.testing.assert_array_equal(got, want, err_msg=name)
