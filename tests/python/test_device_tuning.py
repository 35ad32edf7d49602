"""The tuner, its records and dispatch tables on backends that run on a device."""

import json
from pathlib import Path

import numpy as np
import pytest
from real_gpu import CUDA

import einforge

LAYER = "h[M, N] +=! x[M, K] * w[K, N]; y[M, N] = max(h[M, N], 0.0)"
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((48, 40), "float32")
W = RANDOM.standard_normal((40, 64), "float32")


@pytest.fixture(autouse=True)
def _own_records(tmp_path, monkeypatch):
    monkeypatch.setenv("EINFORGE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.mark.parametrize("backend", ["opencl", "vulkan", CUDA])
def test_a_record_serves_only_its_own_device(command, backend):
    Path("layer.ein").write_text(LAYER)
    np.save("w.npy", W)
    arguments = ["layer.ein", "-i", "x=float32[48, 40]", "-c", "w=w.npy", "--backend", backend]
    done = command("tune", *arguments, "--trials", "5", "-o", "plan.json", EINFORGE_LOGLEVEL="info")
    assert done.stderr.count("tuner: ") >= 5 and "is dropped" not in done.stderr
    command("records", "export", "records.json")
    [record] = json.loads(Path("records.json").read_text())["records"]
    assert backend.replace("cuda", "sm_") in record["machine"]

    kernel = einforge.compile(LAYER, {"x": X}, constants={"w": W}, backend=backend)
    assert json.loads(kernel.plan) == json.loads(Path("plan.json").read_text())
    np.testing.assert_allclose(kernel(X), np.maximum(X @ W, 0), atol=1e-4)
    with pytest.warns(RuntimeWarning, match="does not fit"):
        einforge.compile(LAYER, {"x": X}, constants={"w": W}, plan=kernel.plan)


def test_steering_integers_and_updates_are_tuned():
    target, at = np.zeros((9, 40), "float32"), RANDOM.integers(0, 9, 48, "int32")
    inputs = {"t": target, "at": at, "x": X}
    kernel = einforge.compile("t[at[I], J] +=. x[I, J]", inputs, backend="vulkan", tune=1)
    assert not target.any()
    expected = target.copy()
    np.add.at(expected, at, X)
    np.testing.assert_allclose(kernel(target, at, X), expected, atol=1e-4)


def test_a_table_gains_the_device_beside_the_cpu(command):
    Path("layer.ein").write_text(LAYER)
    inputs = {"x": "float32[rows:48, 40]", "w": "float32[40, 64]"}
    arguments = [word for name, text in inputs.items() for word in ("-i", f"{name}={text}")]
    arguments += ["--size", "rows=1,200", "--trials", "4", "-o", "table.json"]
    for backend in "cpu", "vulkan":
        command("tune", "layer.ein", *arguments, BACKEND=backend)
    architectures = json.loads(Path("table.json").read_text())["architectures"]
    assert len(architectures) == 2 and len(architectures["vulkan"]) == 2
    kernel = einforge.compile(LAYER, inputs, backend="vulkan", plan="table.json")
    for rows in 1, 3, 333:
        x = RANDOM.standard_normal((rows, 40), "float32")
        np.testing.assert_allclose(kernel(x, W), np.maximum(x @ W, 0), atol=1e-4)
