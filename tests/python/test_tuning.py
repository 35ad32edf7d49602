"""The tuner and dispatch tables on the real machine. tests/cpp/tune has the search's own rules."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

import einforge

LINEAR = "t[M, N] +=! x[M, K] * w[N, K]; y[M, N] = max(t[M, N], 0.0)"
RNG = np.random.default_rng(3)
W = RNG.standard_normal((80, 96), "float32")


def linear(rows="rows:64", **options):
    return einforge.compile(LINEAR, {"x": f"float32[{rows}, 96]"}, constants={"w": W}, **options)


def assert_computes_linear(kernel, *counts):
    for count in counts:
        x = RNG.standard_normal((count, 96), "float32")
        assert_allclose(kernel(x), np.maximum(x @ W.T, 0), atol=1e-4)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EINFORGE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_tuned_kernel_is_right_and_the_next_compile_has_its_plan(cache):
    for seconds in 1, 6, 36:  # A busy machine may not get to a candidate in the first.
        tuned = linear(tune=seconds)
        if (cache / "records.sqlite").exists():
            break
    assert_computes_linear(tuned, 64, 0, 1, 301)
    with sqlite3.connect(cache / "records.sqlite") as records:
        assert records.execute("SELECT count(*) FROM records WHERE trials > 0").fetchone() == (1,)
    assert linear().plan == tuned.plan


def test_program_of_several_groups_with_indices_and_an_update():
    program = """
        e[B, D] = table[ids[B], D]
        c[D] +=! e[B, D]
        counts[ids[B]] +=. 1
        y[B, D] = e[B, D] - c[D]
    """
    ids = RNG.integers(50, size=300, dtype="int32")
    table = RNG.standard_normal((50, 64), "float32")
    counts = np.zeros(50, "int32")
    inputs = {"ids": ids, "table": table, "counts": counts}
    kernel = einforge.compile(program, inputs, outputs=["y", "counts"], tune=2)
    assert not counts.any()
    y, _ = kernel(ids, table, counts)
    assert_allclose(y, table[ids] - table[ids].sum(0), atol=1e-3)
    assert counts.tolist() == np.bincount(ids, minlength=50).tolist()


def test_integers_that_steer_through_another_stage_keep_their_samples(recwarn):
    # Made-up steps are never negative, so only these stay in range.
    steps = np.full((50, 4), -2, "int32")
    table = RNG.standard_normal((20, 64), "float32")
    program = "j[P] +=! steps[P, Q]; y[P, D] = table[-1 - j[P], D]"
    kernel = einforge.compile(program, {"steps": steps, "table": table}, tune=2)
    assert [str(warning.message) for warning in recwarn] == []
    assert_allclose(kernel(steps, table), table[[7] * 50])


def test_ctrl_c_gives_the_best_so_far():
    code = """
        import einforge, numpy as np
        a = np.ones((64, 64), "float32")
        kernel = einforge.compile("y[M, N] +=! a[M, K] * a[K, N]", {"a": a}, tune=1000)
        print(kernel(a).sum())
    """
    with subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, "EINFORGE_LOGLEVEL": "info"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "tuner:" in line)
        os.killpg(process.pid, signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, float(out)) == (0, 64**3)
    assert "interrupted" in err


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf"), "5", True])
def test_bad_time_is_refused(seconds):
    with pytest.raises(einforge.Error, match="tune"):
        linear(tune=seconds)


@pytest.fixture
def table(tmp_path):
    """Two rows with different plans, for every architecture."""
    small, large = (json.loads(linear(f"rows:{rows}").plan) for rows in (16, 4096))
    small["run"][0]["registers"]["rows"] = []
    rows = [{"up_to": 20, "sample": 16, "plan": small}, {"sample": 4096, "plan": large}]
    architectures = dict.fromkeys(["avx512", "avx2", "sse2", "neon"], rows)
    return {"kind": "dispatch_table", "version": 1, "size": "rows", "architectures": architectures}


def saved(tmp_path, table, encoding="utf-8"):
    path = tmp_path / "table.json"
    path.write_text(json.dumps(table, indent=1), encoding, newline="\r\n")
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_kernel_follows_a_table(tmp_path, table, encoding, recwarn):
    kernel = linear(plan=saved(tmp_path, table, encoding))
    assert not recwarn.list
    assert "rows up to 20" in kernel.explain() and "rows above 20" in kernel.explain()
    assert json.loads(kernel.plan) == table
    assert_computes_linear(kernel, 0, 1, 20, 21, 500)
    wide = RNG.standard_normal((2000, 200), "float32")[:, :96]
    assert_allclose(kernel(wide), np.maximum(wide @ W.T, 0), atol=1e-4)


def test_each_size_runs_the_plan_of_its_row(table):
    """A sum that is split rounds differently, which shows which plan ran."""
    program, inputs = "y[] +=! x[I]", {"x": "float32[n:1000000]"}
    plans = [json.loads(einforge.compile(program, inputs).plan) for _ in range(2)]
    plans[0]["rewrites"][0]["block"] = 7
    rows = [{"up_to": 5000, "sample": 5000, "plan": plans[0]}, {"sample": 10**6, "plan": plans[1]}]
    table.update(size="n", architectures=dict.fromkeys(table["architectures"], rows))
    first, second, both = (
        einforge.compile(program, inputs, plan=json.dumps(plan)) for plan in [*plans, table]
    )
    for count, expected in (5000, first), (5001, second):
        samples = RNG.standard_normal((8, count), "float32")
        assert [first(x) for x in samples] != [second(x) for x in samples]
        assert [both(x) for x in samples] == [expected(x) for x in samples]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"version": 2}, "format version is 2"),
        ({"size": "columns"}, "no named size 'columns'"),
        ({"architectures": {}}, "no plans for"),
    ],
)
def test_table_that_does_not_fit_is_a_warning(tmp_path, table, change, message):
    with pytest.warns(RuntimeWarning, match=message):
        kernel = linear(plan=saved(tmp_path, table | change))
    assert_computes_linear(kernel, 33)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"size": "rows",', '"size": "rows"', r"line 5"),
        ('"size": "rows",', "", "field size is missing"),
        ('"up_to": 20', '"up_to": "20"', r"architectures\.\w+\[0\]\.up_to must be a whole number"),
        ('"sample": 4096', '"sample": 0', r"\[1\]\.sample must be from 1"),
        ('"sample": 4096', '"sample": 4096, "up_to": 9', "the last row has no end"),
    ],
)
def test_bad_table_names_its_line_or_field(tmp_path, table, old, new, message):
    path = saved(tmp_path, table)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(einforge.Error, match=f"table.json.*{message}"):
        linear(plan=path)


def test_missing_plan_file_is_refused(tmp_path):
    with pytest.raises(einforge.Error, match="nothing.json"):
        linear(plan=tmp_path / "nothing.json")
