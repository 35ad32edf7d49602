"""EINFORGE_LOGLEVEL=1, 3 and 5."""

import os

import numpy as np
import pytest

import einforge
from einforge import ops

X = np.array([[1, np.nan, 4], [-2, np.inf, -np.inf]], "float32").T


@pytest.mark.parametrize("level", [0, 1, 3, 5])
def test_each_level_adds_to_the_last(monkeypatch, capfd, level):
    monkeypatch.setenv("EINFORGE_LOGLEVEL", str(level))
    monkeypatch.setenv("EINFORGE_LOGDEST", "stdout")
    ops.softmax(X, 0)
    log = capfd.readouterr().out
    assert ("call softmax" in log) == (level >= 1)
    assert ("input: float32[3, 2] strides=[1, 3] on the CPU" in log) == (level >= 3)
    assert ("dim: 0" in log and "result: float32[3, 2]" in log) == (level >= 3)
    assert ("min=-2 max=4 mean=1 nan=1 inf=2" in log) == (level >= 5)


def test_inputs_are_in_the_file_before_the_kernel_runs(monkeypatch, tmp_path):
    monkeypatch.setenv("EINFORGE_LOGLEVEL", "5")
    monkeypatch.setenv("EINFORGE_LOGDEST", str(tmp_path / "calls-%i.log"))
    ids = np.array([9])
    kernel = einforge.compile("y[P] = x[ids[P], 0]", {"x": X, "ids": ids})
    with pytest.raises(einforge.Error, match="out of range"):
        kernel(X, ids)
    log = (tmp_path / f"calls-{os.getpid()}.log").read_text()
    assert "call the kernel of y" in log and "ids: int64[1]" in log and "max=9" in log
    assert "done" not in log
