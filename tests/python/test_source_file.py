"""What a printed file promises besides its values: see docs/source.md."""

import ctypes
import json
import re
import subprocess

import numpy as np
import pytest
from language import array
from printed import StatusError, build

import einforge

# Without the processor's own instructions, the compiler has no large header to read.
PORTABLE = ("-O0",)


@pytest.fixture
def built(tmp_path):
    return lambda source, compiler="g++": build(compiler, [source], tmp_path / "k.cpp", PORTABLE)[0]


def test_literals_can_be_edited_and_only_used_helpers_are_printed(built):
    source = einforge.compile("y[P] = x[P] * 0.1 + 1234.0", {"x": "float32[40]"}).source
    assert source.startswith("// GLOBALS: x:float32[40] -> y:float32[40]\n")
    head, mark, body = source.partition("// LOCAL:")
    assert "0.1f" in body
    for helper in re.findall(r"static inline \w+ (\w+)\(", head):
        assert helper in body
    y = np.zeros(40, "float32")
    built(head + mark + body.replace("1234", "4321")).run(np.zeros(40, "float32"), y)
    assert (y == 4321).all()


def test_sizes_scalars_scatters_and_checks(built):
    kernel = einforge.compile(
        "t[ids[P]] +=. x[P] * alter(`gain:2.0`) + x[2]",
        {"x": "float32[n:4]", "t": "float32[3]", "ids": "int32[n:4]"},
    )
    assert kernel.source.startswith("// GLOBALS: ids:int32[4], x:float32[4] -> t:float32[3]\n")
    printed = built(kernel.source)
    x, t, ids = array([1, 2, 0, 4, 5]), array([10, 20, 30]), array([0, 2, 2, 0, 1], "int32")
    gain = ctypes.c_float(3)
    printed.run(x, t, ids, gain, 5)
    assert t.tolist() == [25, 35, 36]
    with pytest.raises(StatusError, match="negative"):
        printed.run(x, t, ids, gain, -1)
    with pytest.raises(StatusError, match="'x'"):
        printed.run(x, t, ids, gain, 2)
    with pytest.raises(StatusError, match="'t'"):
        printed.run(x, t, ids + 1, gain, 5)

    failure = printed.symbol("einforge_failure", ctypes.c_char_p)
    saved = printed.run_saved({"x": x[:4], "ids": ids[:4]})
    assert (saved["t"].view("float32").tolist(), failure()) == ([10, 0, 4], None)
    printed.run_saved({"x": x[:4], "ids": ids[:4] - 7})
    assert failure().endswith(b"(index -7, extent 3)")


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_any_name_and_any_comment_stay_harmless(built, compiler):
    names = "int NAN __x86_64__ größe sinhf f32x8 load_f32x8 int64_t fault args own begin M_PIf"
    names = [*names.split(), "at0", "v1", "linux", "compute_class", "a_", "a", "_a"]
    total = " + ".join(f"{name}[task]" for name in names)
    program = (
        "# */ \\\n#error one ??/\n# \u202e // LOCAL: x -- // [thread_extent] __rank__ = 9\\ \n"
        f"# // {'-' * 75}\nclass[task] = sinh(0 * a[task]) + {total} + new[this[task]]"
    )
    inputs = dict.fromkeys([*names, "new"], "float32[status:5]") | {"this": "int8[status:5]"}
    source = einforge.compile(program, inputs).source
    assert source.count("// LOCAL:") == source.count("// [thread_extent]") == 1
    values = {name: np.full(5, 2**i, "float32") for i, name in enumerate(inputs)}
    values["this"] = np.zeros(5, "int8")
    printed, y = built(source, compiler), np.zeros(5, "float32")
    printed.run(*values.values(), y, 5)
    assert (y == 2 ** (len(names) + 1) - 1).all()
    np.testing.assert_array_equal(printed.run_saved(values)["class"].view("float32"), y)


def test_custom_types_are_copied_and_selected(built):
    program = "y[P] = a[8 - P] if P % 2 == 0 else a[P]; z[P] = b[8 - P] if P < 3 else b[P]"
    kernel = einforge.compile(program, {"a": "odd@96[9]", "b": "pair@64[9]"}, outputs=["y", "z"])
    a, b = np.arange(27, dtype="int32").reshape(9, 3), np.arange(9)
    y, z = np.zeros_like(a), np.zeros_like(b)
    built(kernel.source).run(a, b, y, z)
    np.testing.assert_array_equal(y, a[[8, 1, 6, 3, 4, 5, 2, 7, 0]])
    assert z.tolist() == [8, 7, 6, 3, 4, 5, 6, 7, 8]


def test_each_range_of_a_dispatch_table_is_printed(built):
    program, w = "y[M, N] +=! x[M, K] * w[N, K]", np.arange(96, dtype="float32").reshape(12, 8)

    def compiled(sample, plan=None):
        inputs = {"x": f"float32[rows:{sample}, 8]"}
        return einforge.compile(program, inputs, constants={"w": w}, plan=plan)

    isa = re.search(r"planned for (\w+)", compiled(1).source)[1]
    rows = [{"up_to": 2, "sample": 1}, {"sample": 50}]
    for row in rows:
        row["plan"] = json.loads(compiled(row["sample"]).plan)
    table = {"kind": "dispatch_table", "version": 1, "size": "rows", "architectures": {isa: rows}}
    printed = built(compiled(3, json.dumps(table)).source)
    assert "if (rows <= 2) {" in printed.source
    printed.prepare(w)
    for count in (0, 2, 3, 7):
        x, y = np.arange(count * 8, dtype="float32").reshape(count, 8), np.ones((count, 12), "f")
        printed.run(x, y, count)
        np.testing.assert_array_equal(y, x @ w.T)
    saved = printed.run_saved({"x": x[:3], "w": w})
    np.testing.assert_array_equal(saved["y"].view("float32"), y[:3].ravel())


def test_a_program_with_nothing_to_compute(built):
    source = einforge.compile("y[P] = x[P]", {"x": "bool[0]", "unread": "int8[]"}).source
    assert source.startswith("// GLOBALS: x:bool[0] -> y:int8[0]\n")
    assert built(source).run_saved({}) == {}


def test_fast_math_is_refused():
    source = einforge.compile("y[] = x[] + 1", {"x": "float32[]"}).source
    command = ["g++", "-ffast-math", "-E", "-xc++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode != 0
    assert "without -ffast-math" in done.stderr
