"""The fused allreduce against MPI's followed by a separate norm. Run it under mpirun.

The peer is MPI_Allreduce through mpi4py, and then one compiled einforge kernel that adds the
residual and normalises. Both write into tensors that exist. They take turns, and the best counts.
"""

import time

import numpy as np
import torch
from mpi4py import MPI

import einforge
from einforge import comm

WIDTH = 1024
NORM = f"""
h[R, C] = total[R, C] + residual[R, C]
squares[R] +=! h[R, C] ** 2
gain[R] = rsqrt(squares[R] / {WIDTH} + 1e-6)
y[R, C] = h[R, C] * gain[R] * weight[C]
"""


def race(rows: int) -> list[float]:
    x, residual, total, y, h = (torch.randn(rows, WIDTH) for _ in range(5))
    weight = torch.randn(WIDTH)
    inputs = {"total": total, "residual": residual, "weight": weight}
    norm = einforge.compile(NORM, inputs, outputs=["y", "h"])
    sent, received = [x.numpy(), MPI.FLOAT], [total.numpy(), MPI.FLOAT]

    def fused() -> None:
        comm.allreduce_rms_norm(x, residual, weight, out=(y, h))

    def separate() -> None:
        MPI.COMM_WORLD.Allreduce(sent, received)
        norm._call(total, residual, weight, y, h)

    fused()
    ours = y.clone()
    separate()
    torch.testing.assert_close(ours, y)
    calls, best = max(4000 // rows, 20), [np.inf, np.inf]
    for _ in range(9):
        for i, contender in enumerate([fused, separate]):
            MPI.COMM_WORLD.Barrier()
            start = time.perf_counter()
            for _ in range(calls):
                contender()
            seconds = MPI.COMM_WORLD.allreduce(time.perf_counter() - start, MPI.MAX)
            best[i] = min(best[i], seconds / calls)
    return best


def main() -> None:
    torch.set_num_threads(1)
    lines = ["| float32, kB | Fused, µs | MPI and a norm, µs | Ratio |", "|--:|--:|--:|--:|"]
    for rows in 1, 4, 16, 64, 256, 1024:
        fused, separate = race(rows)
        lines += [
            f"| {rows * 4} | {fused * 1e6:.1f} | {separate * 1e6:.1f} | {separate / fused:.2f} |"
        ]
    if comm.rank() == 0:
        print(*lines, sep="\n")


if __name__ == "__main__":
    main()
