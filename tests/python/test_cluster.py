"""Tuning on a real Dask cluster of two worker processes."""

import contextlib
import json
import os
import signal
import threading
from pathlib import Path

import distributed
import numpy as np
import psutil
import pytest
import torch
from service import PRODUCT, until

import einforge
from einforge.cluster import Cluster, _tasks

RANDOM = np.random.default_rng(0)
A, B = (RANDOM.random(shape, "f") for shape in ((70, 96), (96, 200)))
SUITE = """
programs:
  scale:
    text: y[I] = x[I] * 2
    inputs: {x: "float32[$n]"}
cases:
  - {program: scale, n: 8}
"""


@pytest.fixture(scope="module", autouse=True)
def _one_thread_each():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EINFORGE_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="module")
def local(_one_thread_each):
    started = Cluster(workers=2)
    yield started._client
    started.close()


@pytest.fixture
def records(command, tmp_path, monkeypatch):
    """Those of this process, which the workers do not share."""
    monkeypatch.setenv("EINFORGE_CACHE_DIR", str(tmp_path))
    return lambda: json.loads(command("records", "export", "/dev/stdout").stdout)["records"]


def searches(client):
    """The measuring processes that are running, with their workers."""
    found = []
    for pid in client.run(os.getpid).values():
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [(pid, child) for child in psutil.Process(pid).children() if child.children()]
    return found


def test_it_listens_only_on_loopback(local):
    pids = [os.getpid(), *local.run(os.getpid).values()]
    sockets = [each for pid in pids for each in psutil.Process(pid).net_connections()]
    assert len(pids) == 3
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_one_kernels_candidates_are_divided(local, records):
    with distributed.get_task_stream(local) as stream, Cluster(local.scheduler.address):
        kernel = einforge.compile(PRODUCT, {"a": A, "b": B}, tune=8)
    np.testing.assert_allclose(kernel(A, B), A @ B, rtol=1e-5)
    assert len(stream.data) == 3 and len({task["worker"] for task in stream.data}) == 2
    (record,) = records()
    assert record["machine"].endswith("1 thread") and record["trials"] > 0
    assert einforge.compile(PRODUCT, {"a": A, "b": B}).plan == kernel.plan


def test_a_lost_workers_task_is_retried(local, records):
    killed = []

    def kill_one():
        running = until(lambda: searches(local))
        killed.append(running[0][1].cpu_affinity())
        os.kill(running[0][0], signal.SIGKILL)

    def model(x, w):
        return torch.tanh(x @ w / 100), (w * w).sum(1)

    x = torch.from_numpy(A), torch.from_numpy(B)
    killer = threading.Thread(target=kill_one)
    killer.start()
    with Cluster(local), torch.no_grad():
        got = torch.compile(model, backend="einforge", options={"tune": 9})(*x)
        torch.testing.assert_close(got, model(*x))
    killer.join()
    assert [len(cores) for cores in killed] == [1]
    assert len(records()) > 1


def test_other_hardware_is_not_used(local, monkeypatch):
    isa = "sse2" if os.uname().machine == "x86_64" else "neon"
    monkeypatch.setenv("EINFORGE_ARCH_LIST", isa)
    monkeypatch.setenv("EINFORGE_NUM_THREADS", "1" if isa == "sse2" else "1000")
    with Cluster(local), pytest.raises(einforge.Error, match=f"no worker has .* {isa}.* has: "):
        einforge.compile(PRODUCT, {"a": A, "b": B}, tune=1)


def test_a_sweep(local, command):
    Path("suite.yaml").write_text(SUITE)
    with Cluster(local) as cluster:
        results = cluster.bench("suite.yaml", {"n": [64, 128, 256]})
        with pytest.raises(einforge.Error, match="absent.yaml"):
            cluster.bench("absent.yaml")
    assert [int(row["params"]["n"]) for row in results["rows"]] == [64, 128, 256]
    Path("results.json").write_text(json.dumps(results))
    assert "scale" in command("diff", "results.json", "results.json").stdout


def test_cores_are_reserved_until_they_are_given_back():
    everything = {"backend": "cpu", "threads": len(os.sched_getaffinity(0))}
    entered = threading.Event()

    def enter():
        with _tasks.reserved({"backend": "cpu", "threads": 1}):
            entered.set()

    with _tasks.reserved(everything):
        threading.Thread(target=enter).start()
        assert not entered.wait(0.3)
    assert entered.wait(60)


def test_dasks_thread_settings_reach_neither_the_caller_nor_a_measurement(monkeypatch):
    monkeypatch.delenv("EINFORGE_NUM_THREADS")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    Cluster(workers=1).close()
    assert "OMP_NUM_THREADS" not in os.environ
    threads = _tasks.describe({"backend": "cpu"})["threads"]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert "obstacle" not in _tasks.describe({"backend": "cpu", "threads": threads})


def test_bad_arguments():
    with pytest.raises(einforge.Error, match="workers"):
        Cluster(workers=0)
    with pytest.raises(einforge.Error, match="address"):
        Cluster(3.5)
