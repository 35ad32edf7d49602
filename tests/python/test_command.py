"""The `einforge` command: Antares's bare run, the small commands, and `run`."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import einforge

MATVEC = '- einstein_v2("r[P] +=! v[Q] * m[P, Q]", {"v": "float32[9]", "m": "float32[6, 9]"})'
EXAMPLES = Path(__file__).parents[2] / "examples"


def pattern(number, *shape):
    return ((np.arange(np.prod(shape)) + number + 1) % 71).reshape(shape)


def checksum(values):
    return float(((np.arange(values.size) + 1) % 83) @ values.ravel())


def results(done):
    return json.loads(re.search(r"^\[EvalAgent\] Results = (.*)$", done.stdout, re.M)[1])


def compute(program, outputs=(), **inputs):
    return f"- einstein_v2({program!r}, {inputs!r}, {list(outputs)!r})"


MATVEC_SUM = checksum(pattern(0, 6, 9) @ pattern(1, 9))


@pytest.mark.parametrize("name", ["c-scpu", "c-mcpu", "c-mcpu_avx512", "CPU", "interpreter"])
def test_report(command, name):
    done = command(BACKEND=name, COMPUTE_V1=MATVEC, CHECK="1")
    lines = done.stdout.splitlines()
    assert lines[0] == "// GLOBALS: m:float32[6, 9], v:float32[9] -> r:float32[6]"
    assert lines[-2].startswith(f'[EvalAgent] Results = {{"K/0": {MATVEC_SUM}, "TPR": ')
    last = r"\[Antares\] Average time cost / run = (\S+) sec, (\S+) gflops. \(Checked: True\)"
    seconds, gflops = map(float, re.fullmatch(last, lines[-1]).groups())
    assert seconds == results(done)["TPR"]
    assert seconds * gflops * 1e9 == pytest.approx(2 * 6 * 9, rel=1e-4)


def test_default_program_quietly(command):
    done = command(VERBOSE="0", CPU_THREADS="3")
    assert results(done)["K/0"] == checksum(pattern(0, 1024, 512) + pattern(1, 1024, 512))
    assert len(done.stdout.splitlines()) == 2 and "Checked: None" in done.stdout


def test_arguments_are_sorted_and_only_read_inputs_count(command):
    program = "zed[P] = c[P] * 2; acc[P] = zed[P] - b[P]"
    tensors = dict.fromkeys("cba", "float32[5]")
    sums = results(command(COMPUTE_V1=compute(program, ["zed", "never"], **tensors)))
    b, c = pattern(0, 5), pattern(1, 5)
    assert (sums["K/0"], sums["K/1"]) == (checksum(2 * c - b), checksum(2 * c))


def test_scatter_target_starts_at_zero(command):
    text = compute("h[ids[P] + 1] +=. w[P]", h="float32[3]", ids="int32[4]", w="float32[4]")
    done = command(COMPUTE_V1=text, CHECK="1")
    assert results(done)["K/0"] == 2 * pattern(1, 4).sum()


@pytest.mark.parametrize(
    "dtype,values",
    [
        ("float16", pattern(0, 100) - 3),
        ("bfloat16", pattern(0, 100) - 3),
        ("float64", pattern(0, 100) - 3),
        ("int64", np.full(100, -3)),
        ("int16", np.full(100, -3, "int16").view("uint8")),
        ("int8", (pattern(0, 25).astype("int32").view("int8") - 3).view("uint8")),
    ],
)
def test_pattern_and_checksum_of_each_type(command, dtype, values):
    text = compute(f"y[P] = (x[P] - 3).cast(`{dtype}`)", x=f"{dtype}[100]")
    assert results(command(COMPUTE_V1=text, CHECK="1"))["K/0"] == checksum(values)


def test_result(command):
    assert "Checked: True" in command(COMPUTE_V1=MATVEC, RESULT=str(MATVEC_SUM * 1.000001)).stdout
    done = command(COMPUTE_V1=MATVEC, RESULT=str(MATVEC_SUM * 1.0001), CHECK="1", status=1)
    assert "Checked: False" in done.stdout and "K/0 of 'r'" in done.stderr
    assert "2 checksums" in command(COMPUTE_V1=MATVEC, RESULT="1, 2", status=1).stderr


def test_value_path(command):
    Path("values").mkdir()
    np.save("values/m.npy", np.float32([1, 2, 3, 4]))
    want = checksum(np.resize([1, 2, 3, 4], (6, 9)) @ pattern(1, 9))
    done = command(COMPUTE_V1=MATVEC, VALUE_PATH="values", CHECK="1")
    assert results(done)["K/0"] == want and "repeated" in done.stderr

    np.save("v.npy", np.ones(9))
    assert "'./v.npy' holds float64[9]" in command(COMPUTE_V1=MATVEC, status=1).stderr


def test_failure_in_the_run(command):
    done = command(COMPUTE_V1=compute("y[P] = t[i[P] - 1]", t="float32[4]", i="int32[4]"), status=1)
    assert done.stdout.endswith("[Antares] Incorrect compute kernel from evaluator.\n")
    assert "'t'" in done.stderr


def test_flag_wins_over_variable(command):
    flags = ["--compute", MATVEC, "--backend=c-scpu", "--check=0", "--verbose", "--cpu-threads=1"]
    variables = {"BACKEND": "c-ipu", "CHECK": "1", "VERBOSE": "0", "CPU_THREADS": "many"}
    done = command(*flags, COMPUTE_V1="nonsense", **variables)
    assert "// BACKEND: c-scpu" in done.stdout and "Checked: None" in done.stdout


def test_small_commands(command):
    assert {"cpu", "interpreter", "c-scpu", "c-mcpu"} <= set(command("backends").stdout.split("\n"))
    assert command("check-backend").stdout == "c-mcpu\n"
    assert command("check-backend", BACKEND="c-scpu").stdout == "c-scpu\n"
    assert command("--version").stdout == f"einforge {einforge.__version__}\n"
    assert command("help").stdout == command("--help").stdout
    assert "[$COMPUTE_V1]" in command("help", CPU_THREADS="many").stdout


@pytest.mark.parametrize(
    "arguments,variables,status,message",
    [
        (["bakends"], {}, 2, "did you mean 'backends'"),
        (["--fast"], {}, 2, "--fast"),
        (["run"], {}, 2, "FILE"),
        (["run", "p.ein", "--input", "x"], {}, 2, "--input must be NAME=FILE"),
        (["run", "p.ein", "-o", "a=f.npy", "-o", "b=./f.npy"], {}, 2, "both be saved"),
        (["run", "p.ein", "--check"], {}, 2, "with no command"),
        ([], {"CHECK": "maybe"}, 2, "CHECK must be 0 or 1, but it is 'maybe'"),
        ([], {"CPU_THREADS": "0"}, 2, "CPU_THREADS must be a whole number"),
        ([], {"RESULT": "1;2"}, 2, "RESULT must be numbers"),
        (["--value-path", "nowhere"], {}, 2, "--value-path must be a folder"),
        ([], {"EINFORGE_NUM_THREADS": "-1"}, 1, "EINFORGE_NUM_THREADS"),
        (["check-backend"], {"BACKEND": "c-cuda"}, 1, "not available"),
        ([], {"COMPUTE_V1": compute("y[P] = nothing[P]")}, 1, "nothing"),
        (["run", "p.ein"], {}, 1, "cannot read 'p.ein': No such file"),
        (["run", "."], {}, 1, "cannot read '.': Is a directory"),
        (["run", "/dev/zero"], {}, 1, "longer than the limit"),
    ],
)
def test_refusal(command, arguments, variables, status, message):
    done = command(*arguments, status=status, **variables)
    assert message in done.stderr and not done.stdout


def test_run_the_example(command):
    np.save("x.npy", np.log(np.float32([[1, 3], [1, 1]])))
    command("run", EXAMPLES / "softmax.ein", "--input", "x=x.npy", "--output", "y=y.npy")
    np.testing.assert_allclose(np.load("y.npy"), [[0.25, 0.75], [0.5, 0.5]], rtol=1e-6)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_run_prints_the_last_result(command, encoding):
    Path("p.ein").write_bytes("# Größe\r\nt[P] = x[P] * 2\r\n\r\ny[P] = t[P] + 1".encode(encoding))
    np.save("x.npy", np.int32([1, 2]))
    assert command("run", "-i", "x=x.npy", "p.ein").stdout == "y: int32[2] = [3, 5]\n"


def test_run_names_the_file_and_line_of_a_mistake(command):
    Path("p.ein").write_text("t[P] = 1.0 where P in 2\ny[P] = u[P]\n")
    error = command("run", "p.ein", status=1).stderr
    assert "p.ein" in error and "line 2" in error and "^" in error


def test_run_replaces_its_outputs_all_or_not_at_all(command, tmp_path):
    Path("p.ein").write_text("t[P] = x[P] + 1; y[P] = x[t[P]]")
    np.save("x.npy", np.int32([0, 5]))
    np.save("t.npy", [7])
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    start = ["run", "p.ein", "-i", "x=x.npy", "-o", "t=t.npy", "-o"]
    assert "cannot write 'no/y.npy'" in command(*start, "y=no/y.npy", status=1).stderr
    assert "'x'" in command(*start, "y=y.npy", status=1).stderr
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_run_may_save_over_its_input_through_a_link(command):
    Path("p.ein").write_text("x[P] +=. 1.0 where P in 2")
    np.save("x.npy", np.float32([1, 2, 3]))
    Path("link.npy").symlink_to("x.npy")
    command("run", "p.ein", "-i", "x=link.npy", "-o", "x=link.npy")
    assert np.load("x.npy").tolist() == [2, 3, 3] and Path("link.npy").is_symlink()
