"""Tuning from the command: Antares's variables, `tune`, `records` and `clean`."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from antares_runs import checksum, compute, pattern, results

PRODUCT = "r[P, T] +=! m[P, Q] * v[Q, T]"
MATMUL = compute(PRODUCT, m="float32[24, 40]", v="float32[40, 48]")
MATMUL_SUM = checksum(pattern(0, 24, 40) @ pattern(1, 40, 48))
INPUTS = ["-i", "m=float32[rows:24, 40]", "-i", "v=float32[40, 48]"]
RECORDS = Path("cache/records.sqlite")


@pytest.fixture(autouse=True)
def _own_cache(command, tmp_path, monkeypatch):
    monkeypatch.setenv("EINFORGE_CACHE_DIR", str(tmp_path / "cache"))
    Path("product.ein").write_text(PRODUCT)


def best_config(text):
    (word,) = shlex.split(re.search(r"^\[Best Config\] (.*)$", text, re.M)[1])
    return word.removeprefix("CONFIG=")


def header_config(text):
    return json.loads(re.search(r"^// CONFIG: (.*)$", text, re.M)[1])


def stored(command):
    command("records", "export", "stored.json")
    return json.loads(Path("stored.json").read_text())["records"]


def write_records(path, **seconds_by_group):
    common = {"machine": "abacus", "family": "f", "points": 1, "choices": {}, "trials": 5}
    records = [
        {"group": group, "summary": f"the {group}", "seconds": seconds, "model_seconds": 8}
        | common
        | {"time": 86400}
        for group, seconds in seconds_by_group.items()
    ]
    Path(path).write_text(json.dumps({"version": 1, "kind": "tuning_records", "records": records}))


def test_step_tunes_in_rounds_and_saves(command):
    done = command("save", "k.cpp", COMPUTE_V1=MATMUL, STEP="6", BATCH="2", CHECK="1")
    counts = [int(count) for count in re.findall(r"^STEP\[(\d+) / 6\] ", done.stdout, re.M)]
    assert len(counts) >= 3 and counts == sorted(set(counts)) and counts[-1] == 6
    assert results(done)["K/0"] == MATMUL_SUM and not stored(command)
    text = Path("k.cpp").read_text()
    assert text.endswith("; Planned Steps = 6;\n// Antares Tuning Completed in 6 steps.\n")

    config = best_config(done.stdout)
    assert header_config(text) == json.loads(config)
    again = command("save", "again.cpp", COMPUTE_V1=MATMUL, CONFIG=config, STEP="6")
    assert "STEP[" not in again.stdout and "STEP has no effect" in again.stderr
    assert Path("again.cpp").read_text().split("// Saved")[0] == text.split("// Saved")[0]


def test_commit_records_and_needs_force_to_replace(command):
    command(COMPUTE_V1=MATMUL, STEP="3", COMMIT="1")
    first = stored(command)
    assert "COMMIT=force" in command(COMPUTE_V1=MATMUL, STEP="2", COMMIT="1", status=1).stderr
    assert first and stored(command) == first
    command(COMPUTE_V1=MATMUL, STEP="2", COMMIT="force")
    assert stored(command) != first
    assert "COMMIT has no effect" in command(COMPUTE_V1=MATMUL, COMMIT="1").stderr


def test_records_are_followed_unless_config_is_given(command):
    command(COMPUTE_V1=MATMUL, STEP="1", COMMIT="1")
    (record,) = stored(command)
    record |= {"seconds": 1e-12, "choices": {"0:unknown": [1]}}
    whole = {"version": 1, "kind": "tuning_records", "records": [record]}
    Path("fast.json").write_text(json.dumps(whole))
    command("records", "import", "fast.json")
    done = command(COMPUTE_V1=MATMUL)
    assert header_config(done.stdout) and results(done)["K/0"] == MATMUL_SUM
    assert header_config(command(COMPUTE_V1=MATMUL, CONFIG="null").stdout) is None


def test_progress_shows_only_a_bar(command):
    done = command(COMPUTE_V1=MATMUL, STEP="3", PROGRESS="1")
    bars = done.stdout.strip().splitlines()
    assert all(bar.endswith("%") for bar in bars) and bars[-1].endswith("100%")
    assert json.loads(best_config(done.stderr))


def test_step_reports_no_round_for_a_program_that_is_not_tuned(command):
    done = command(COMPUTE_V1=MATMUL, STEP="3", DEFINES='{"twice(x)": "(2 * (x))"}', CODE_ONLY="1")
    assert "not tuned" in done.stderr and "STEP[" not in done.stdout


def test_config_of_antares_is_replaced_with_a_warning(command):
    done = command(COMPUTE_V1=MATMUL, CONFIG='{"Fr:D0": [-1, 2, 4]}')
    assert results(done)["K/0"] == MATMUL_SUM and "plan" in done.stderr
    assert "Fr:D0" not in done.stdout


def test_ctrl_c_keeps_the_best_so_far(command_path):
    variables = {"COMPUTE_V1": MATMUL, "STEP": "1000000", "BATCH": "2", "VERBOSE": "0"}
    with subprocess.Popen(
        [command_path, "save", "k.cpp"],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline().startswith("STEP[")
            assert "// Saved Perf" in Path("k.cpp").read_text()
            process.send_signal(signal.SIGINT)
            output = process.communicate(timeout=60)[0]
        finally:
            process.kill()
    text = Path("k.cpp").read_text()
    assert process.returncode == 0 and "Tuning Completed" not in text
    assert header_config(text) == json.loads(best_config(output))


def test_tune_writes_a_plan_that_run_follows(command):
    files = ["-o", "plan.json", "--curve", "curve.json"]
    done = command("tune", "product.ein", *INPUTS, "--trials", "4", *files)
    assert "Measured 4 candidates" in done.stdout and stored(command)
    curve = json.loads(Path("curve.json").read_text())
    points = curve.pop("points")
    assert curve == {"version": 1, "kind": "tuning_curve", "name": "product"}
    assert set(points[-1]) == {"trials", "elapsed", "seconds"} and points[-1]["trials"] == 4

    for flags in ["--plan", "plan.json"], ["--tune", "0.1"]:
        done = command("run", "product.ein", *INPUTS, *flags, "-o", "r=r.npy")
        assert "--tune" in flags or not done.stderr
        np.testing.assert_array_equal(np.load("r.npy"), pattern(0, 24, 40) @ pattern(1, 40, 48))


def test_tune_over_a_size_keeps_other_architectures(command):
    flags = ["tune", "product.ein", *INPUTS, "--trials", "2", "--size", "rows=1,64", "--no-record"]
    command(*flags, "-o", "table.json")
    table = json.loads(Path("table.json").read_text())
    (host,) = table["architectures"]
    table["architectures"] = {"abacus": table["architectures"][host]}
    Path("table.json").write_text(json.dumps(table), encoding="utf-16")
    command(*flags, "-o", "table.json")
    assert set(json.loads(Path("table.json").read_text())["architectures"]) == {"abacus", host}
    assert not command("run", "product.ein", *INPUTS, "--plan", "table.json").stderr
    assert not stored(command)

    for text in "not JSON", '{"not": "a table"}':
        Path("notes.txt").write_text(text)
        assert "notes.txt" in command(*flags, "-o", "notes.txt", status=1).stderr
        assert Path("notes.txt").read_text() == text


@pytest.mark.parametrize(
    "arguments,variables,status,message",
    [
        ([], {"STEP": "build"}, 2, "STEP must be a whole number"),
        (["--batch", "0"], {}, 2, "--batch must be a whole number from 1"),
        ([], {"CONFIG": "Release"}, 2, "CONFIG must be a plan or its file"),
        ([], {"STEP": "2", "BACKEND": "interpreter"}, 1, "interpreter"),
        (["tune"], {}, 2, "or set COMPUTE_V1"),
        (["tune", "product.ein", "--step", "3"], {}, 2, "does not take --step"),
        (["tune", "product.ein", "--seconds", "nan"], {}, 2, "--seconds must be a number above 0"),
        (["tune", "product.ein", "--trials", "1.5"], {}, 2, "--trials must be a whole number"),
        (["tune", "product.ein", "--size", "rows=1,2"], {}, 2, "needs --output"),
        (["tune", "product.ein", "--size", "rows=1,x", "-o", "t"], {}, 2, "it has 'x'"),
        (["tune", "product.ein", *INPUTS, "--size", "cols=1", "-o", "t"], {}, 1, "cols"),
        (["tune", "product.ein", "-o", "./product.ein"], {}, 2, "would be written over"),
        (["tune", "product.ein", "--curve", "no/c.json"], {}, 1, "cannot write 'no/c.json'"),
        (["records"], {}, 2, "subcommand"),
        (["records", "import", "none.json"], {}, 1, "none.json"),
    ],
)
def test_refusal(command, arguments, variables, status, message):
    done = command(*arguments, status=status, **variables)
    assert message in done.stderr and not done.stdout


def test_import_and_merge_keep_the_faster_record(command):
    assert command("records", "list").stdout.startswith("0 records") and not RECORDS.exists()
    write_records("mine.json", a=2, b=2)
    write_records("theirs.json", a=1, b=4, c=4)
    command("records", "import", "mine.json")
    command("records", "import", "theirs.json", "--cache-dir", "theirs")
    assert "Stored 2 of 3 records" in command("records", "merge", "theirs/records.sqlite").stdout
    assert {r["group"]: r["seconds"] for r in stored(command)} == {"a": 1, "b": 2, "c": 4}
    lines = command("records", "list").stdout.splitlines()
    assert lines[0] == "abacus" and lines[-1].startswith("3 records")
    assert lines[2].split() == ["1", "s", "8.00", "5", "1970-01-02", "the", "a"]


def test_export_to_standard_output_appends(command_path):
    Path("log").write_text("before\n")
    with Path("log").open("a") as log:
        subprocess.run([command_path, "records", "export", "/dev/stdout"], stdout=log, check=True)
    assert json.loads(Path("log").read_text().removeprefix("before\n"))["records"] == []
    assert Path("log").read_text().startswith("before\n")


def test_bad_records_change_nothing(command):
    write_records("good.json", a=2)
    write_records("bad.json", b="fast")
    assert "bad.json" in command("records", "import", "good.json", "bad.json", status=1).stderr
    assert not stored(command)

    command("records", "import", "good.json")
    assert "itself" in command("records", "export", RECORDS, status=1).stderr
    RECORDS.write_text("damaged" * 100)
    for arguments in ["list"], ["export", "good.json"], ["import", "good.json"]:
        assert "records.sqlite" in command("records", *arguments, status=1).stderr
    assert RECORDS.read_text() == "damaged" * 100 and "the a" in Path("good.json").read_text()


def test_clean_removes_records_only_when_told(command):
    write_records("mine.json", a=2)
    command("records", "import", "mine.json")
    assert "clean --records" in command("clean").stdout and stored(command)
    command("clean", "--records")
    assert not list(Path("cache").glob("records*")) and not stored(command)


@pytest.mark.parametrize("action", ["tune", "export"])
def test_output_never_replaces_a_constant(command, action):
    Path("p.ein").write_text("y[I] = x[I] * w[I]")
    np.save("w.npy", np.ones(8, "float32"))
    arguments = ["p.ein", "-i", "x=float32[8]", "-c", "w=w.npy", "-o", "./w.npy"]
    assert "would replace 'w.npy'" in command(action, *arguments, status=2).stderr
    assert np.load("w.npy").sum() == 8
