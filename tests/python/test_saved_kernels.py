"""`einforge save`, `eval` and `compile`."""

import re
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from antares_runs import MATVEC, MATVEC_SUM, RULE, checksum, compute, pattern, results

NO_RESULT = "[Antares] Incorrect compute kernel from evaluator.\n"
CENTRE = compute("s[C] +=! x[R, C]; y[R, C] = x[R, C] - s[C] + 1234.0", ["s"], x="float32[64, 48]")
CENTRED = pattern(0, 64, 48) - pattern(0, 64, 48).sum(0)

# In Antares's own calling convention: the products first, and then their sums.
BY_HAND = f"""// GLOBALS: m:float32[6, 9], v:float32[9] -> r:float32[6]
// BACKEND: c-mcpu (default)
// CONFIG: null
// COMPUTE_V1: {MATVEC}


{RULE}
// LOCAL: products -- m:float32[6, 9], v:float32[9] -> t:float32[6, 9]

extern "C" void products(const int rank, void** args) {{
  // [thread_extent] __rank__ = 9
  float *m = (float*)args[0], *v = (float*)args[1], *t = (float*)args[2];
  for (int p = 0; p < 6; ++p) t[p * 9 + rank] = m[p * 9 + rank] * v[rank];
}}

{RULE}
// LOCAL: sums -- t:float32[6, 9] -> r:float32[6]

extern "C" void sums(const int rank, void** args) {{
  // [thread_extent] __rank__ = 6
  float *t = (float*)args[0], sum = 0;
  for (int q = 0; q < 9; ++q) sum += t[rank * 9 + q];
  ((float*)args[1])[rank] = sum;
}}
"""


def write_by_hand(old="", new=""):
    assert old in BY_HAND
    Path("k.cpp").write_text(BY_HAND.replace(old, new))


def make(folder):
    return subprocess.run(
        ["make", "-s"], cwd=folder, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True
    )


def test_saved_file_has_antares_header_and_trailer(command):
    done = command("save", "k.cpp", COMPUTE_V1=MATVEC, BACKEND="c-scpu", DEVICE_NAME="my\ndesk")
    text = Path("k.cpp").read_text()
    assert text.startswith(
        "// GLOBALS: m:float32[6, 9], v:float32[9] -> r:float32[6]\n"
        f"// BACKEND: c-scpu (my desk)\n// CONFIG: null\n// COMPUTE_V1: {MATVEC}\n\n\n"
    )
    assert f"{RULE}\n// LOCAL: template_op_kernel0 -- m:float32[6, 9], v:float32[9] -> r:" in text
    source, seconds = re.fullmatch(
        r"(.*)\n// Saved Perf = (\S+) sec / run; Step Produced = 0; Planned Steps = 0;\n",
        text,
        re.S,
    ).groups()
    assert float(seconds) == pytest.approx(results(done)["TPR"], rel=1e-4)
    assert done.stdout.startswith(f"{RULE}\n{source}{RULE}\n")


def test_eval_runs_edits_to_a_formatted_file(command):
    command("save", "plain.cpp", COMPUTE_V1=CENTRE, CODE_ONLY="1")
    command("save", "k.cpp", COMPUTE_V1=CENTRE, CODE_ONLY="1", FORMAT="1")
    assert Path("k.cpp").read_text() != Path("plain.cpp").read_text()
    head, mark, body = Path("k.cpp").read_text().partition("// LOCAL:")
    Path("k.cpp").write_text(head + mark + body.replace("1234", "4321"))
    done = command("eval", "k.cpp", CHECK="1", status=1)
    assert results(done)["K/1"] == checksum(CENTRED + 4321)
    assert "Checked: False" in done.stdout and "in 'y', 3072 of 3072 elements" in done.stderr


def test_header_keeps_a_long_program_and_its_values(command):
    text = """- N = 3  # Größe
        einstein_v2('''t[P] = x[P] * const(1.0).alter("gain")  # // LOCAL: "a\\\\b"
                       h[ids[P] + 1] +=. t[P]''',
                    {"x": "float32[n:4]", "ids": "int32[n:4]", "h": f"float32[{N}]",
                     "unused": "int8[2]"}, ["t"])"""
    saved = command("save", "k.cpp", COMPUTE_V1=text, VAMAP="n:6,gain:2")
    header = Path("k.cpp").read_text().split("\n\n")[0].splitlines()
    assert header[3].startswith("// COMPUTE_V1: - einstein_v2(")
    assert "// LOCAL:" not in header[3]
    assert header[4:] == ["// VAMAP: n:6,gain:2"]
    done = command("eval", "k.cpp", CHECK="1", VAMAP="n:6, gain:2")
    want = {"K/0": 4 * pattern(1, 6).sum(), "K/1": checksum(2 * pattern(1, 6))}
    assert want.items() < results(done).items() and want.items() < results(saved).items()
    assert not done.stderr


def test_header_keeps_defines(command):
    text = compute("y[P] = x[P].call(`twice`)", x="float32[5]")
    command("save", "k.cpp", COMPUTE_V1=text, DEFINES='{"twice(v)": "2 * (v)"}', CODE_ONLY="1")
    done = command("eval", "k.cpp")
    assert results(done)["K/0"] == checksum(2 * pattern(0, 5)) and not done.stderr


def test_failed_save_leaves_the_old_file(command, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    Path("k.cpp").write_text("old")
    command("save", "k.cpp", COMPUTE_V1=compute("y[P] = nothing[P]"), status=1)
    command("save", "k.cpp", COMPUTE_V1=MATVEC, RESULT="1", status=1)
    assert "no source" in command("save", "k.cpp", BACKEND="interpreter", status=1).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    killed = {"before_start": limit_file_size, "status": -signal.SIGXFSZ}
    command("save", "k.cpp", COMPUTE_V1=MATVEC, **killed)
    assert Path("k.cpp").read_text() == "old" and len(list(tmp_path.glob("*.partial"))) == 1
    done = command("save", "nowhere/k.cpp", STEP="1000000", status=1)
    assert "cannot write 'nowhere/k.cpp'" in done.stderr and not done.stdout


@pytest.mark.parametrize("encoding,threads", [("utf-8", "1"), ("utf-8-sig", "4"), ("utf-16", "2")])
def test_eval_a_file_written_by_hand(command, encoding, threads):
    Path("k.cpp").write_text(BY_HAND, encoding=encoding, newline="\r\n")
    done = command("eval", "k.cpp", CHECK="1", CPU_THREADS=threads, COMPUTE_V1="not read")
    assert results(done)["K/0"] == MATVEC_SUM and "Checked: True" in done.stdout
    assert done.stdout.startswith(f"{RULE}\n{BY_HAND}{RULE}\n") and not done.stderr


def test_eval_only_warns_of_what_it_cannot_use(command):
    write_by_hand("- einstein_v2", "- import os; einstein_v2")
    done = command("eval", "k.cpp", BACKEND="c-scpu", STEP="9", VAMAP="n:1", VERBOSE="0")
    assert results(done)["K/0"] == MATVEC_SUM and len(done.stdout.splitlines()) == 2
    for warning in "saved for c-mcpu", "STEP has no effect", "VAMAP has no effect", "cannot import":
        assert warning in done.stderr


def test_ab_debug_dumps_each_kernel(command):
    write_by_hand()
    lines = command("eval", "k.cpp", AB_DEBUG="2").stderr.splitlines()
    products = pattern(0, 6, 9) * pattern(1, 9)
    assert lines == 2 * [
        f"[AB_DEBUG] products: t:float32[6, 9] = {products.ravel().tolist()}",
        f"[AB_DEBUG] sums: r:float32[6] = {products.sum(1).tolist()}",
    ]
    for backend in "c-mcpu", "interpreter":
        done = command(COMPUTE_V1=MATVEC, AB_DEBUG="1", BACKEND=backend)
        assert done.stderr.count(f"r:float32[6] = {products.sum(1).tolist()}") == 1


@pytest.mark.parametrize(
    "old,new,message",
    [
        ("// GLOBALS:", "//", "has no `// GLOBALS:` line"),
        ("// LOCAL:", "//", "has no `// LOCAL:` line"),
        ("float32[9] -> r", "float32[9] r", "line 1: expected ' -> '"),
        ("GLOBALS: m:float32", "GLOBALS: m:real32", "line 1: unknown dtype"),
        ("GLOBALS: m:float32[6, 9]", "GLOBALS: m[6, 9]", "line 1: expected a tensor"),
        ("GLOBALS: m:float32[6, 9]", f"GLOBALS: m:float32[{2**39}, {2**39}]", "too large"),
        ("sums -- t:float32[6, 9]", "sums -- t:float32[7, 9]", "line 17: t:float32[7, 9] does not"),
        ("sums -- t:", "sums -- u:", "line 17: sums reads 'u'"),
        ("LOCAL: sums --", "LOCAL: sums();", "line 17: expected `// LOCAL: NAME"),
        ("__rank__ = 6", "__rank__ = six", "line 20: expected `__rank__ = N`"),
        ("sum = 0;", "sum = 0; // [thread_extent] __rank__ = 5", "line 21: the extent of sums"),
        ('extern "C" void sums', "void sums", 'line 17: there is no `extern "C" void sums'),
        ("sum = 0", "sum = nought", "k.cpp:21:"),
        ("// COMPUTE_V1:", "//", "CHECK needs the program"),
        ('"v": "float32[9]"', '"v": "float64[9]"', "CHECK needs GLOBALS to fit"),
    ],
)
def test_eval_names_what_is_wrong_with_a_file(command, old, new, message):
    write_by_hand(old, new)
    assert message in command("eval", "k.cpp", CHECK="1", status=1).stderr


@pytest.mark.parametrize(
    "code,message",
    [
        ("*(volatile int*)(long)(rank + 8) = 1;", "crashed with SIGSEGV"),
        ("throw 1;", "crashed with SIGABRT"),
        ("for (volatile int i = 0; i == 0;) {}", "longer than EXPECTED_TIMEOUT"),
    ],
)
def test_eval_reports_a_crash_or_a_hang(command, code, message):
    write_by_hand("sum = 0;", f"sum = 0; {code}")
    timeout = "0.05" if "TIMEOUT" in message else "inf"
    done = command("eval", "k.cpp", EXPECTED_TIMEOUT=timeout, status=1)
    assert done.stdout.endswith(NO_RESULT) and message in done.stderr


def test_failed_index_check_stops_eval_and_the_project(command):
    text = compute("y[P] = t[i[P] - 2]", t="float32[4]", i="int32[4]")
    command("save", "k.cpp", COMPUTE_V1=text, CODE_ONLY="1")
    done = command("eval", "k.cpp", status=1)
    assert done.stdout.endswith(NO_RESULT) and "'t'" in done.stderr
    command("compile", "k.cpp", "project")
    made = make("project")
    assert made.returncode != 0 and "'t'" in made.stderr


def test_project_runs_every_kernel_alone(command):
    program = (
        "s[C] +=! x[R, C] * n[R]; y[R, C] = x[R, C] - s[C] + C;"
        "h[C] = (s[C] / -256).cast(`float16`);"
        "b[C] = (s[C] * C).cast(`bfloat16`); int[] +=! n[R].cast(`int64`) + z[R].cast(`int64`)"
    )
    tensors = {"x": "float32[64, 48]", "n": "int32[64]", "z": "int8[64]"}
    command("save", "k.cpp", COMPUTE_V1=compute(program, "yhb", **tensors), CODE_ONLY="1")
    assert Path("k.cpp").read_text().count("// LOCAL:") > 1
    command("compile", "k.cpp", "a b/project")
    Path("k.cpp").unlink()
    made = make(Path("a b/project").rename("moved"))
    assert made.stdout.splitlines() == [
        "b:bfloat16[48] = [0, 64, ..., 3008]",
        "h:float16[48] = [-0.25, -0.25, ..., -0.25]",
        "int:int64[1] = [64]",
        "y:float32[64, 48] = [-63, -62, ..., -16]",
    ], made.stderr


def test_compile_replaces_only_its_own_files(command):
    write_by_hand()
    command("compile", "k.cpp", "project")
    write_by_hand("sum = 0", "sum = 100")
    command("compile", "k.cpp", "project")
    write_by_hand("sum = 0", "sum = nought")
    assert "nought" in command("compile", "k.cpp", "project", status=1).stderr
    assert make("project").stdout == "r:float32[6] = [109, 109, ..., 109]\n"

    write_by_hand()
    Path("Makefile").write_text("mine")
    assert "would be lost" in command("compile", "k.cpp", ".", status=1).stderr
    assert Path("Makefile").read_text() == "mine" and not Path("main.cpp").exists()
    assert "cannot make the folder" in command("compile", "k.cpp", "Makefile", status=1).stderr


def test_compile_keeps_a_saved_kernel_that_has_the_name_of_its_copy(command):
    write_by_hand("sum = 0", "sum = 100")
    mine = Path("k.cpp").rename("kernels.cpp").read_text()
    write_by_hand()
    assert "would be lost" in command("compile", "k.cpp", ".", status=1).stderr
    command("compile", "kernels.cpp", ".")
    assert Path("kernels.cpp").read_text() == mine


def test_eval_reads_value_path(command):
    write_by_hand()
    np.save("v.npy", np.ones(9, "float32"))
    assert results(command("eval", "k.cpp", CHECK="1"))["K/0"] == checksum(pattern(0, 6, 9).sum(1))
