"""A machine that runs out of something gives a right result or a clear error, and goes on."""

import os
import resource
import signal
import subprocess
import threading
import time

import numpy as np
import pytest

import einforge
from _einforge_command import native_command

LIMIT_MEMORY = """
    import resource, numpy as np, einforge

    def leave(megabytes):
        pages = int(open("/proc/self/statm").read().split()[0])
        limit = pages * resource.getpagesize() + int(megabytes * 2**20) if megabytes else -1
        resource.setrlimit(resource.RLIMIT_AS, (limit, -1))
"""


def chain(length):
    """No two statements compile to the same loops."""
    steps = (
        f"t{i + 1}[R, C] = cumsum(tanh(t{i}[R, C] * {1 / (i + 2)}), {'RC'[i % 2]})"
        for i in range(length)
    )
    return "\n".join(steps)


@pytest.mark.parametrize(
    "program",
    ["y[I, J] = x[I] * x[J]", "t[I, J] = cumsum(x[I] * x[J], J); y[J] +=! t[I, J] * t[J, I]"],
    ids=["output", "scratch"],
)
def test_a_call_without_memory_raises_and_the_next_one_works(script, program):
    code = f"""
    kernel = einforge.compile({program!r}, {{"x": "float32[n:1000]"}})
    small = kernel(np.ones(9, "f"))
    leave(200)
    try:
        kernel(np.ones(20_000, "f"))
    except einforge.Error as error:
        print(error)
    assert (kernel(np.ones(9, "f")) == small).all()
    """
    assert "out of memory" in script(LIMIT_MEMORY + code)


def test_a_compile_without_memory_raises_and_the_next_one_works(script, tmp_path):
    code = f"""
    einforge.compile("y[I] = x[I]", {{"x": "float32[9]"}})
    x = np.ones((70, 90), "f")
    for step in range(1, 99):
        leave(0.05 * 1.4**step)
        try:
            kernel = einforge.compile({chain(40)!r}, {{"t0": x}})
            break
        except (einforge.Error, MemoryError) as error:
            leave(0)
            print(type(error).__name__, error)
    leave(0)
    want = einforge.compile({chain(40)!r}, {{"t0": x}}, backend="interpreter")(x)
    np.testing.assert_allclose(kernel(x), want, rtol=1e-3)
    """
    lines = script(LIMIT_MEMORY + code, EINFORGE_CACHE_DIR=str(tmp_path)).splitlines()
    assert lines and all("memory" in line.lower() for line in lines)


def test_ctrl_c_in_a_compile_leaves_a_sound_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EINFORGE_CACHE_DIR", str(tmp_path))
    x = np.ones((70, 90), "float32")

    def compile_and_wait():
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        einforge.compile(chain(40), {"t0": x})
        time.sleep(60)

    with pytest.raises(KeyboardInterrupt):
        compile_and_wait()
    want = einforge.compile(chain(40), {"t0": x}, backend="interpreter")(x)
    np.testing.assert_allclose(einforge.compile(chain(40), {"t0": x})(x), want, rtol=1e-3)


def test_a_full_disk_costs_the_cache_one_warning(tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    done = subprocess.run(
        [native_command(), "--check"],
        env={**os.environ, "EINFORGE_CACHE_DIR": str(tmp_path)},
        cwd=tmp_path,
        preexec_fn=fill_disk,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Checked: True" in done.stdout, done.stderr
    assert done.stderr.count("File too large") == 1
    assert not list(tmp_path.glob("code/*"))


@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_dropped_kernels_leave_nothing(script, tmp_path, count):
    code = f"""
    import ctypes, gc, os, numpy as np, einforge

    class Heap(ctypes.Structure):
        _fields_ = [("counts", ctypes.c_size_t * 10)]

    heap = ctypes.CDLL(None).mallinfo2
    heap.restype = Heap

    def held_after(numbers):
        for k in numbers:
            x, w = np.ones(k % 50 + 1, "f"), np.full(3, k, "f")
            program = f"y{{k}}[I{{k}}] = x[I{{k}}] * {{k}}.0 + w[0]"
            assert einforge.compile(program, {{"x": x}}, constants={{"w": w}})(x)[0] == 2 * k
        gc.collect()
        counts = heap().counts
        code = [line for line in open("/proc/self/maps") if "r-x" in line]
        return np.array([counts[4] + counts[7], len(code), len(os.listdir("/proc/self/fd"))])

    before = held_after(range(100))
    print(*(held_after(range(100, 100 + {count})) - before))
    """
    grown, mappings, files = map(int, script(code, EINFORGE_CACHE_DIR=str(tmp_path)).split())
    print(grown)
    assert (mappings, files) == (0, 0) and grown < 65536
