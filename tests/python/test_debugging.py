"""What debuggers, perf and the cache see of compiled code."""

import ctypes
import gc
import os
import re
from pathlib import Path

import debugged
import numpy as np
import pytest

import einforge


def test_gdb_shows_names_lines_and_tensors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EINFORGE_CACHE_DIR", "a cache")
    places = [Path(folder, "bin/einforge") for folder in einforge.__path__]
    shown = debugged.run_under_gdb(
        next(filter(Path.exists, places)),
        *["break einforge_gap", "run", "backtrace", "list", "print x[41]", "print rows"],
        *["tbreak 2", "continue", "backtrace 1", "print task", "delete"],
        "continue",
    )
    assert re.search(debugged.frame("einforge_gap", 4), shown), shown
    assert re.search(r"(?m)^#\d+ .* in (main|__libc_start_\w+) ", shown), shown
    for number, line in enumerate(debugged.PROGRAM.splitlines(), 1):
        assert f"{number}\t{line}\n" in shown
    assert re.findall(r"(?m)^\$\d = (.*)", shown) == ["41.5", "3", "0"]
    assert re.search(debugged.frame("einforge_gap", 2), shown), shown
    assert "exited normally" in shown


def test_a_debugger_sees_debug_kernels_for_as_long_as_they_live():
    library = re.search(r"/.*/libeinforge\.so", Path("/proc/self/maps").read_text())[0]
    descriptor = (ctypes.c_void_p * 3).in_dll(ctypes.CDLL(library), "__jit_debug_descriptor")

    def count(entry):
        return 1 + count(ctypes.c_void_p.from_address(entry).value) if entry else 0

    gc.collect()
    before, counts, kernels = count(descriptor[2]), [], {}
    for n, debug in enumerate([False, True, True, True]):
        kernels[n] = einforge.compile("y[P] = x[P] * 2", {"x": "int32[8]"}, debug=debug)
        counts.append(count(descriptor[2]) - before)
    for n in [2, 0, 3, 1]:
        del kernels[n]
        counts.append(count(descriptor[2]) - before)
    assert counts == [0, 1, 2, 3, 2, 2, 1, 0]


def test_debug_code_stays_out_of_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EINFORGE_CACHE_DIR", str(tmp_path))
    x = np.arange(5, dtype=np.int32)

    def files_after(debug):
        kernel = einforge.compile("y[P] = x[P] * 3", {"x": x}, debug=debug)
        assert kernel(x).tolist() == [0, 3, 6, 9, 12]
        return {path.suffix: path.read_bytes() for path in (tmp_path / "code").iterdir()}

    assert files_after(True) == {".einforge-text": b"y[P] = x[P] * 3"}
    ordinary = files_after(False)
    assert b".debug_info" not in ordinary[".einforge"]
    assert files_after(True) == ordinary


def test_identical_groups_and_views_with_negative_strides():
    text = "a[M, N] +=! x[M, K] * w[K, N]; b[M, N] +=! a[M, K] * w[K, N]"
    x = (np.arange(260 * 300, dtype=np.float32).reshape(260, 300) % 3)[::-1, 7:263]
    w = np.eye(256, dtype=np.float32)[::-1]
    kernel = einforge.compile(text, {"x": x, "w": w}, outputs=["a", "b"], debug=True)
    a, b = kernel(x, w)
    np.testing.assert_array_equal(a, x[:, ::-1])
    np.testing.assert_array_equal(b, x)


@pytest.fixture
def profiled(command, monkeypatch):
    """Runs a program, and gives its errors and its perf map, which is removed afterwards."""
    monkeypatch.delenv("PERF_BUILDID_DIR", raising=False)
    Path("gap.ein").write_text(debugged.PROGRAM)
    np.save("x.npy", np.ones((3, 40), np.float32))

    def run(*flags, prepare=lambda path: None, **variables):
        def start():
            path = Path(f"/tmp/perf-{os.getpid()}.map")
            Path("map").write_text(str(path))
            path.unlink(missing_ok=True)
            prepare(path)

        done = command(*flags, "run", "gap.ein", "-i", "x=x.npy", before_start=start, **variables)
        return done.stderr, Path(Path("map").read_text())

    yield run
    Path(Path("map").read_text()).unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("flags", "variable"), [([], "PERF_BUILDID_DIR"), (["--debug"], "EINFORGE_PERF_MAP")]
)
def test_perf_is_told_the_stages_of_each_function(profiled, flags, variable):
    _, path = profiled(*flags, **{variable: "1"})
    assert path.stat().st_mode & 0o777 == 0o600
    assert re.fullmatch(r"[0-9a-f]{8,} [0-9a-f]{2,4} einforge_gap \[top, gap\]\n", path.read_text())


@pytest.mark.parametrize("variables", [{}, {"PERF_BUILDID_DIR": "1", "EINFORGE_PERF_MAP": "0"}])
def test_there_is_no_perf_map_unless_it_is_wanted(profiled, variables):
    assert not profiled("--debug", **variables)[1].exists()


def test_the_perf_map_is_not_written_through_a_link(profiled, tmp_path):
    other = tmp_path / "other"
    other.write_text("kept")
    errors, _ = profiled(prepare=lambda path: path.symlink_to(other), EINFORGE_PERF_MAP="1")
    assert "perf will not know" in errors
    assert other.read_text() == "kept"
