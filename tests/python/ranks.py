"""What each rank of test_comm.py runs. It can work out every other rank's tensors."""

import sys

sys.modules["torch"] = None  # Importing it would take most of the time.

import ml_dtypes  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402
from numpy.testing import assert_allclose, assert_array_equal  # noqa: E402

import einforge  # noqa: E402
from einforge import comm  # noqa: E402

FLOATS = ["float32", "float64", "float16", ml_dtypes.bfloat16]
OPS = {"sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min}


def tensors(shape, dtype="float32", seed=0):
    """Small whole numbers, so that any order gives the same result."""
    return np.random.default_rng(seed).integers(-3, 4, (comm.size(), *shape)).astype(dtype)


def reductions():
    rank, size = comm.rank(), comm.size()
    for dtype in [*FLOATS, "int8", "uint16", "int32", "int64"]:
        for op, reduce in OPS.items():
            for shape in [(size * 3, 7), (size, 20_011)] if op == "sum" else [(size * 3, 7)]:
                every = tensors(shape, dtype) * np.array(50 if dtype == "int8" else 1, dtype)
                want = reduce(every, axis=0).astype(dtype)
                got = comm.allreduce(every[rank], op)
                assert got.dtype == want.dtype
                assert_array_equal(got, want, f"{op} {dtype}")
                assert_array_equal(comm.reduce_scatter(every[rank], op), np.split(want, size)[rank])
    for shape in (), (0, 3), (1,), (300_001,):
        every = tensors(shape)
        assert_array_equal(comm.allreduce(every[rank, ...]), every.sum(0), strict=True)
    with_nan = np.eye(size, size + 1, dtype="f")[rank] + np.where(
        np.arange(size + 1) == rank, np.nan, 0
    )
    for op in "max", "min":
        assert_array_equal(comm.allreduce(with_nan, op), [np.nan] * size + [0])
    noise = np.random.default_rng(rank).standard_normal(50_000, "f")
    assert len({row.tobytes() for row in comm.allgather(comm.allreduce(noise)[None])}) == 1


def copies():
    rank, size = comm.rank(), comm.size()
    for dtype in "float32", "bool", "float16":
        every = tensors((5, 3), dtype)
        assert_array_equal(comm.allgather(every[rank]), np.concatenate(every), strict=True)
        assert_array_equal(comm.broadcast(every[rank], size - 1), every[-1], strict=True)
    assert comm.allgather(np.int32(rank)).tolist() == list(range(size))


def views():
    rank, size = comm.rank(), comm.size()
    every = tensors((40_000, 2))
    want = every.sum(0)
    x = every[rank].copy()
    assert comm.allreduce(x, out=x) is x
    assert_array_equal(x, want)
    assert_array_equal(comm.allreduce(every[rank].T[:, ::-1]), want.T[:, ::-1])
    out = np.zeros((2, 40_000), "f").T
    assert_array_equal(comm.allreduce(every[rank], out=out), want)
    x = every[rank].copy()
    comm.allreduce(x[:-5], out=x[5:])
    assert_array_equal(x[5:], want[:-5])
    whole = np.zeros((size, 3), "f")
    whole[rank] = rank
    assert_array_equal(comm.allgather(whole[rank : rank + 1], out=whole)[:, 0], range(size))


def norms():
    rank = comm.rank()
    for dtype, shape in [
        *((dtype, (3, 100)) for dtype in FLOATS),
        ("float32", (2, 45, 1000)),
        ("float32", (2, 70_000)),
        ("float32", (8,)),
        ("float32", (0, 8)),
    ]:
        every, residual = tensors(shape, dtype), tensors(shape, dtype, 1)[0]
        weight = tensors(shape[-1:], dtype, 2)[0]
        h = every.astype("d").sum(0) + residual.astype("d")
        y = h / np.sqrt((h * h).mean(-1, keepdims=True) + 0.25) * weight.astype("d")
        x = every[rank].copy()
        for out in None, (x, residual):
            got = comm.allreduce_rms_norm(x, residual, weight, 0.25, out=out)
            assert_array_equal(got[1], h.astype(dtype), strict=True)
            assert_allclose(got[0].astype("d"), y, rtol=4 * float(ml_dtypes.finfo(dtype).eps))


def disagreements():
    is_odd = comm.rank() == comm.size() - 1
    x, w = np.ones((comm.size(), 8), "f"), np.ones(8, "f")
    out = np.zeros_like(x)
    for odd_call, words in [
        (lambda: comm.allreduce(x[:, :4]), r"rank 0 calls allreduce\(float32\[., 8\]\).*\[., 4\]"),
        (lambda: comm.allreduce(x.reshape(-1)), "disagree"),
        (lambda: comm.allreduce(x[:0]), "disagree"),
        (lambda: comm.allreduce(x.astype("int32")), "int32"),
        (lambda: comm.allreduce(x, "max"), "op=max"),
        (lambda: comm.allgather(x), "calls allgather"),
        (lambda: comm.allreduce_rms_norm(x, x, w), "calls allreduce_rms_norm"),
        (lambda: comm.allreduce_rms_norm(x, x, w[1:]), r"'weight': expected float32\[8\]"),
        (lambda: comm.allreduce_rms_norm(x, x, w, out=(out, out)), "overlap"),
        (lambda: comm.allreduce_rms_norm(x, x, w, -1), "'eps'"),
        (lambda: comm.allreduce(x, "mean"), r"rank \d: allreduce: 'op'"),
        (lambda: comm.allreduce(x, out=w), "'out'"),
        (lambda: comm.allreduce(x > 0), "integers or floats"),
        (lambda: comm.allreduce(object()), "expected an array"),
        (lambda: comm.allreduce(x, 3), "another type"),
        (lambda: comm.broadcast(x, 99), "'root'"),
        (lambda: comm.reduce_scatter(x[1:]), "ranks can share"),
    ]:
        with pytest.raises(einforge.Error, match=words):
            odd_call() if is_odd else comm.allreduce(x, out=out)
        assert not out.any()
    with pytest.raises(einforge.Error, match=r"root=0.*root=1"):
        comm.broadcast(x, int(is_odd))
    assert (comm.allreduce(x) == comm.size()).all()


def early_exit():
    if comm.rank() == 1:
        return
    for _ in range(2):
        with pytest.raises(einforge.Error, match="rank 1 has exited"):
            comm.allreduce(np.ones(4, "f"))


def beside_mpi4py():
    from mpi4py import MPI

    assert comm.allreduce(np.int64(comm.rank())) == MPI.COMM_WORLD.allreduce(MPI.COMM_WORLD.rank)
    # The sender waits in a collective, while its message has yet to move.
    letter = np.full(1 << 20, comm.rank())
    sent = MPI.COMM_WORLD.Isend(letter, 1) if comm.rank() == 0 else MPI.REQUEST_NULL
    if comm.rank() == 1:
        MPI.COMM_WORLD.Recv(letter, 0)
    assert comm.allreduce(letter[-1:]) == sum(range(2, comm.size()))
    sent.Wait()


def on_the_mock_gpu():
    rank, size = comm.rank(), comm.size()
    every = tensors((size * 2, 8))
    x, w = einforge.to_device(every[rank], "cuda"), einforge.to_device(np.ones(8, "f"), "cuda")
    for got, want in [
        (comm.allreduce(x, "max"), every.max(0)),
        (comm.reduce_scatter(x), np.split(every.sum(0), size)[rank]),
        (comm.allgather(x), np.concatenate(every)),
        (comm.broadcast(x, 1), every[1]),
        (comm.allreduce_rms_norm(x, x, w)[1], every.sum(0) + every[rank]),
    ]:
        assert isinstance(got, einforge.DeviceArray)
        assert_array_equal(got.numpy(), want)
    with pytest.raises(einforge.Error, match="on cuda"):
        comm.allreduce(x if rank else every[0])


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
    print("passed", flush=True)
