"""Many callers, many workers, and fork."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import einforge

CHAIN = "t[M, K] +=! x[M, J] * w[J, K]; u[K] +=! t[M, K]; y[M, K] = t[M, K] - u[K]"
W = np.random.default_rng(0).integers(-3, 4, (128, 128)).astype("float32")
COUNT_THREADS = """
    import os, signal, numpy as np, einforge
    def threads(): return len(os.listdir("/proc/self/task"))
    a = np.ones((512, 512), "float32")
    def square(): return einforge.compile("c[M, N] +=! a[M, K] * a[K, N]", {"a": a})
"""


def chain(x):
    return x @ W - (x @ W).sum(0)


def compile_chain():
    return einforge.compile(CHAIN, {"x": "float32[rows:256, 128]"}, constants={"w": W})


@pytest.mark.parametrize("threads", [1, 3, 17])
def test_any_number_of_workers(monkeypatch, threads):
    monkeypatch.setenv("EINFORGE_NUM_THREADS", str(threads))
    kernel = compile_chain()
    for rows in 256, 1, 1001:
        x = np.random.default_rng(rows).integers(-3, 4, (rows, 128)).astype("float32")
        assert_array_equal(kernel(x), chain(x))


def test_callers_with_other_sizes_and_strides_share_a_kernel():
    kernel = compile_chain()
    big = np.random.default_rng(1).integers(-3, 4, (400, 200)).astype("float32")
    views = [big[: 100 + 7 * i, i : i + 128] for i in range(40)]
    views += [view.copy() for view in views]
    with ThreadPoolExecutor(8) as pool:
        for x, got in zip(views * 3, pool.map(kernel, views * 3), strict=True):
            assert_array_equal(got, chain(x))


def test_compiling_from_many_threads():
    def scaled(factor):
        return einforge.compile(f"y[I] = x[I] * {factor % 6}.0", {"x": W[0]})(W[0])

    with ThreadPoolExecutor(6) as pool:
        for factor, got in enumerate(pool.map(scaled, range(24))):
            assert_array_equal(got, W[0] * (factor % 6))


def test_gil_is_released():
    x = np.ones((1024, 1024), "float32")
    kernel = einforge.compile("y[M, N] +=! x[M, K] * x[K, N]", {"x": x})
    out = np.empty_like(x)
    allowed, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: allowed.wait() and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the other thread runs only if this one lets go.
    try:
        other.start()
        allowed.set()
        assert any(kernel(x, out=out) is out and ran.is_set() for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_team_smaller_than_asked(script):
    code = """
    before = threads()
    assert (square()(a) == 512).all()
    print(threads() - before)
    """
    assert script(COUNT_THREADS + code, EINFORGE_NUM_THREADS="8", OMP_THREAD_LIMIT="3") == "2\n"


def test_workers_start_only_where_they_help(script):
    code = """
    before = threads()
    einforge.compile("y[I] = x[I] + 1.0", {"x": a[0]})(a[0])
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cpus)])
    square()(a)
    print(threads() - before)
    """
    assert script(COUNT_THREADS + code) == "0\n"


def test_workers_are_pytorchs(script):
    code = """
    import torch
    torch.set_num_threads(3)
    torch.ones(1 << 20).exp()
    before = set(os.listdir("/proc/self/task"))
    os.environ["EINFORGE_NUM_THREADS"] = "3"
    square()(a)
    print(set(os.listdir("/proc/self/task")) == before)
    print(len({line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}))
    """
    assert script(COUNT_THREADS + code) == "True\n1\n"


@pytest.mark.parametrize("parent_work", ["square()(a)", "__import__('torch').ones(1 << 20).exp()"])
def test_child_of_a_fork_runs_in_parallel(script, parent_work):
    code = f"""
    {parent_work}
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(threads() if (square()(a) == 512).all() else 99)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), (square()(a) == 512).all())
    """
    assert script(COUNT_THREADS + code, EINFORGE_NUM_THREADS="3") == "3 True\n"
