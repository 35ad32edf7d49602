"""Collectives under mpirun, on shared memory and loopback."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mock_gpu import DATA, build_mock, variables_for

import einforge
from einforge import comm

RANKS = Path(__file__).with_name("ranks.py")
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --timeout 280"
ON_THIS_HOST = "--mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader"
EVERYTHING = "reductions", "copies", "views", "norms", "disagreements", "early_exit"


def launch(ranks, *arguments, **variables):
    done = subprocess.run(
        [*f"{MPIRUN} {ON_THIS_HOST} -np {ranks}".split(), sys.executable, *arguments],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("ranks, shares", [(4, "1"), (4, "0"), (2, "1"), (3, "1")])
def test_every_collective(ranks, shares):
    before = set(Path("/dev/shm").glob("einforge-*"))
    output = launch(ranks, RANKS, *EVERYTHING, EINFORGE_SHARED_MEMORY=shares)
    assert output.count("passed") == ranks
    assert set(Path("/dev/shm").glob("einforge-*")) <= before


@pytest.mark.parametrize("order", [("beside_mpi4py", "copies"), ("copies", "beside_mpi4py")])
def test_beside_mpi4py(order):
    through_buffers = {"OMPI_MCA_btl_vader_single_copy_mechanism": "none"}
    assert launch(2, RANKS, *order, "early_exit", **through_buffers).count("passed") == 2


def test_one_rank_needs_no_mpi(script):
    checks = "ranks.reductions(); ranks.copies(); ranks.views(); ranks.norms()"
    maps = script(
        f"import ranks; {checks}; print(open('/proc/self/maps').read())",
        PYTHONPATH=str(RANKS.parent),
    )
    assert "libeinforge" in maps and "libmpi" not in maps


def test_results_are_of_the_callers_type():
    x = torch.arange(6.0).reshape(2, 3)
    assert (comm.rank(), comm.size()) == (0, 1)
    assert torch.equal(comm.allreduce(x.T), x.T)
    y, h = comm.allreduce_rms_norm(x, x, torch.ones(3))
    torch.testing.assert_close((y, h), (torch.nn.functional.rms_norm(2 * x, [3], eps=1e-6), 2 * x))
    with pytest.raises(einforge.Error, match="on the CPU or on cuda"):
        comm.allreduce(einforge.to_device(np.ones(3, "f"), "opencl"))


def test_a_missing_mpi_says_what_to_install(script):
    code = """
    import einforge, pytest
    with pytest.raises(einforge.Error, match="openmpi-bin") as caught:
        einforge.comm.size()
    print(caught.value)
    """
    assert "absent.so" in script(code, PMI_RANK="0", EINFORGE_MPI_LIBRARY="absent.so")


def test_cuda_tensors_go_to_a_mock_of_nccl(tmp_path):
    build_mock(tmp_path)
    build = (
        "clang++-19",
        "-std=c++20",
        "-shared",
        "-fPIC",
        DATA / "nccl.cpp",
        tmp_path / "libcuda.so.1",
    )
    subprocess.run([*build, "-o", tmp_path / "libnccl.so.2"], check=True)
    output = launch(2, RANKS, "on_the_mock_gpu", **variables_for(tmp_path, "sm_80"))
    assert output.count("passed") == 2


def test_the_tensor_parallel_example():
    assert "4 ranks agree" in launch(4, RANKS.parents[2] / "examples/tensor_parallel.py")
