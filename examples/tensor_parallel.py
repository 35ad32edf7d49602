"""Gated MLP blocks whose hidden units are divided among the ranks.

mpirun -np 4 python examples/tensor_parallel.py
"""

import numpy as np

import einforge
from einforge import comm

TOKENS, WIDTH, HIDDEN, LAYERS = 16, 256, 768, 3
MLP = """
g[T, H] +=! x[T, D] * gate[H, D]
u[T, H] +=! x[T, D] * up[H, D]
y[T, D] +=! g[T, H] / (1 + exp(-g[T, H])) * u[T, H] * down[H, D]
"""


def main() -> None:
    random = np.random.default_rng(0)  # Every rank draws the same model.
    weights = random.standard_normal((LAYERS, 3, HIDDEN, WIDTH), "float32") / 16
    gain = random.random(WIDTH, "float32")
    x = residual = random.standard_normal((TOKENS, WIDTH), "float32")
    want = want_residual = x.astype("float64")

    for layer in weights:
        share = np.array_split(layer, comm.size(), axis=1)[comm.rank()]
        constants = dict(zip(("gate", "up", "down"), share, strict=True))
        mlp = einforge.compile(
            MLP, {"x": f"float32[tokens:{TOKENS}, {WIDTH}]"}, constants=constants
        )
        # Each rank has a part of every sum. One call adds those and the residual, and normalises.
        x, residual = comm.allreduce_rms_norm(mlp(x), residual, gain)

        g, u = want @ layer[0].T, want @ layer[1].T
        want_residual = want_residual + (g / (1 + np.exp(-g)) * u) @ layer[2]
        want = want_residual / np.sqrt((want_residual**2).mean(1, keepdims=True) + 1e-6) * gain

    error = comm.allreduce(np.abs(x - want).max(), "max")
    assert error < 1e-4
    if comm.rank() == 0:
        print(f"{comm.size()} ranks agree with the whole model in float64, to {error:.1e}.")


if __name__ == "__main__":
    main()
