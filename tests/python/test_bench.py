"""`einforge bench` and `profile`, and the suites that they read."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
QUICK = ["--rounds", "5", "--turn", "0", "--cpu-threads", "1"]
SUITE = """\
programs:
  gemm:
    text: y[M, N] +=! a[M, K] * b[K, N]
    inputs:
      a: $dtype[$m, 8]
    constants:
      b: ${dtype}[8, 4]
    params: {dtype: float32}
  gather:
    text: y[P] = table[ids[P]]
    inputs: {ids: "int32[100]", table: "float32[$words]"}
cases:
  - {program: gemm, m: [2, 16]}
  - {name: lookup, program: gather, words: 7}
"""


@pytest.fixture
def suite(tmp_path):
    path = tmp_path / "suite.yaml"
    path.write_text(SUITE)
    return path


def listed(command, *arguments):
    return json.loads(command("bench", "--list", *arguments).stdout)["cases"]


def rows_in(path):
    return json.loads(Path(path).read_text())["rows"]


def test_a_result_has_the_machine_the_work_and_the_samples(command, suite):
    table = command("bench", suite, *QUICK, "-o", "out.json").stdout
    assert re.findall(r"^(\w+(?: m=\d+)?) ", table, re.M) == [
        "Case",
        "gemm m=2",
        "gemm m=16",
        "lookup",
    ]
    result = json.loads(Path("out.json").read_text())
    assert result["machine"]["cpu"] and result["machine"]["cores"] >= 1
    row = result["rows"][1]
    assert row["params"] == {"m": "16", "dtype": "float32"}
    assert (row["flops"], row["bytes"]) == (2 * 16 * 8 * 4, 4 * (16 * 8 + 8 * 4 + 16 * 4))
    assert (row["threads"], row["unit"], row["level"]) == (1, "float32", "L1")
    assert len(row["samples"]) == 5 and row["seconds"] == min(row["samples"]) > 0
    assert row["peak"] > 0 and row["bandwidth_memory"] > 0
    assert "3 same" in command("diff", "out.json", "out.json").stdout


def test_arguments_replace_and_sweep_parameters(command, suite):
    cases = listed(command, suite, "m=3", "dtype=float64,int8")
    assert [(case["name"], case["params"]) for case in cases] == [
        ("gemm", {"m": "3", "dtype": "float64"}),
        ("gemm", {"m": "3", "dtype": "int8"}),
        ("lookup", {"words": "7"}),
    ]
    assert (cases[1]["inputs"]["a"]["dtype"], cases[1]["inputs"]["a"]["shape"]) == ("int8", [3, 8])
    assert cases[2]["inputs"]["ids"]["most"] == 6
    kept, passed = listed(command, suite, "--only", "g*", "m=1", "constants=yes,No")
    assert (list(kept["constants"]), list(passed["inputs"])) == (["b"], ["a", "b"])


def test_flags_reach_the_compiler(command, suite):
    least = "neon" if "asimd" in Path("/proc/cpuinfo").read_text() else "sse2"
    flags = ["threads=1,2", f"isa={least}", "tune=0.05"]
    command("bench", suite, "--only=lookup", *flags, *QUICK, "-o", "out.json")
    assert [(row["threads"], row["isa"]) for row in rows_in("out.json")] == [(1, least), (2, least)]


def test_a_failing_case_does_not_lose_the_others(command, suite):
    suite.write_text(SUITE.replace("cases:", "    values: {ids: [0, 6]}\ncases:"))
    sweeps = ["m=2,-1,99999999999", "words=3,7"]
    done = command("bench", suite, *sweeps, *QUICK, "-o", "out.json", status=1)
    assert "3 of 5 cases failed" in done.stderr
    errors = [row.get("error") for row in rows_in("out.json")]
    assert errors[0] is None and errors[4] is None
    assert "line 5, field 'programs.gemm.inputs.a'" in errors[1]
    assert "this machine has" in errors[2]
    assert "extent 3" in errors[3]


def test_csv_has_a_column_for_each_parameter_and_no_formulas(command, suite):
    name = '=HYPERLINK("x"), größe'
    suite.write_text(SUITE.replace("name: lookup", f"name: '{name}'"))
    command("bench", suite, *QUICK, "--backend", "interpreter", "-o", "out.csv")
    with Path("out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["name"], row["param.m"], row["param.words"]) for row in rows] == [
        ("gemm", "2", ""),
        ("gemm", "16", ""),
        (f"'{name}", "", "7"),
    ]
    assert float(rows[0]["seconds"]) == min(map(float, rows[0]["samples"].split()))
    assert f"\n{name} " in command("diff", "out.csv", "out.csv").stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_in_other_folders(command, tmp_path, encoding):
    files = {
        "a/suite.yaml": "include: b/more.yaml\nparams:\n  n: [1, 2]\n",
        "a/b/more.yaml": "programs:\n  p:\n    file: p.ein\n    inputs:\n      x: int8[$n]\n",
        "a/b/p.ein": "t[I] = x[I] * $n  # $ a row\ny[I] = t[I] + 1\n",
    }
    (tmp_path / "a/b").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
    assert [case["text"][:15] for case in listed(command, "a/suite.yaml")] == [
        "t[I] = x[I] * 1",
        "t[I] = x[I] * 2",
    ]


@pytest.mark.parametrize(
    "before, after, message",
    [
        ("constants:", "constnats:", "line 6, field 'programs.gemm.constnats'.*mean 'constants'"),
        ("program: gather", "program: gater", "line 14, field 'cases.program'.*mean 'gather'"),
        ("words: 7", "word: 7", "line 14, field 'cases.word'.*mean 'words'"),
        (", words: 7", "", r"line 14, field 'cases'.*needs a value for \$words"),
        ("words: 7", "words: 7, words: 8", "line 14, field 'cases.words': it is given twice"),
        ("words: 7", "words: 7, threads: 0", "line 14, field 'cases.threads'.*from 1 to"),
        ("words: 7", "words: 7, isa: avx3", "line 14, field 'cases.isa'.*avx3"),
        ("[2, 16]", "[]", "line 13, field 'cases.m': the list is empty"),
        ("[2, 16]", "[[2]]", "line 13, field 'cases.m': expected a number or text"),
        ('"int32[100]"', "int32[100]", "line 11: this is not YAML.*quote"),
        ("a[M, K] *", "a[M, K] @", "line 3, field 'programs.gemm.text': line 1, column"),
        ("float32}", "flot32}", "line 5, field 'programs.gemm.inputs.a'.*mean 'float32'"),
        ("cases:", "    values: {ids: [0, 0.5]}\ncases:", "line 12.*int32 cannot hold '0.5'"),
        ("cases:", "---\ncases:", "line 12: a suite is one YAML document"),
        ("programs:", "version: 2\nprograms:", "line 1, field 'version': version 2 is newer"),
        ("programs:", "include: suite.yaml\nprograms:", "line 1.*include each other"),
        ("programs:", "include: none.yaml\nprograms:", "line 1, field 'include': cannot read"),
        (SUITE, "", "line 1: expected a mapping"),
    ],
)
def test_a_bad_suite_names_its_line_and_field(command, suite, before, after, message):
    suite.write_text(SUITE.replace(before, after))
    error = command("bench", suite.name, "--list", status=1).stderr
    assert re.search(f"'suite.yaml', {message}", error), error


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["thread=2"], 1, "did you mean 'threads'"),
        (["m=1,"], 1, "a value is empty"),
        (["tune=nan"], 1, "a number of seconds"),
        (["--only", "lokup"], 1, "did you mean 'lookup'"),
        (["gemm"], 2, "NAME=VALUE"),
        (["--turn", "nan"], 2, "from 0 to 60"),
        (["-o", "out.txt"], 2, ".json or .csv"),
        (["-o", "nowhere/out.json"], 1, "cannot write 'nowhere/out.json'"),
    ],
)
def test_bad_arguments(command, suite, arguments, status, message):
    assert message in command("bench", suite, *arguments, status=status).stderr


def test_profile_reads_a_program_or_a_suite(command, suite):
    Path("p.ein").write_text("s[] +=! x[ids[P]] * alter(`gain:2.0`); y[I] = x[I] - s[]")
    tensors = ["-i", "x=float32[n:50000]", "--seconds", "0", "--cpu-threads", "1"]
    table = command("profile", "p.ein", "-i", "ids=int32[999]", *tensors).stdout
    assert table.split()[:7] == [
        "Launch",
        "Threads",
        "Time",
        "Share",
        "GFLOP/s",
        "GB/s",
        "Roofline",
    ]
    assert re.search(r"\by +1 +[\d.]+ .?s +\d+% +[\d.]+ +[\d.]+ +\d+% +L[23], [\d.]+ GB/s", table)
    np.save("ids.npy", np.int32([50000]))
    assert (
        "index 50000" in command("profile", "p.ein", "-i", "ids=ids.npy", *tensors, status=1).stderr
    )

    done = command("profile", suite, "--only=gemm", "m=x,4", *tensors[2:], status=1)
    assert re.search(r"gemm m=x .*\nfailed: .*\n\ngemm m=4 .*\nLaunch", done.stdout)


@pytest.mark.parametrize("name", ["suite.yaml", "variety.yaml", "unusual.yaml"])
def test_the_projects_suites_are_sound(command, name):
    cases = listed(command, BENCHMARKS / name)
    assert len({case["name"] for case in cases}) == len(cases) >= 20
    references = (BENCHMARKS / "references.py").read_text()
    assert [case["name"] for case in cases if f'"{case["program"]}":' not in references] == []


@pytest.mark.slow
def test_the_projects_programs_agree_with_their_references(script):
    printed = script(f"""
        import sys
        sys.path.insert(0, {str(BENCHMARKS)!r})
        import race, workloads
        for name, make in (workloads.SUITE | workloads.VARIETY | workloads.UNUSUAL).items():
            race.checked_kernel(make())
            print(name)
    """)
    assert "transformer_layer" in printed.split()
