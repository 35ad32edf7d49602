"""Compile a few kernels, check them, and print their times beside NumPy's."""

import functools
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import einforge


class Example(NamedTuple):
    program: str
    shapes: dict[str, tuple[int, ...]]
    numpy: Callable[..., np.ndarray]


def softmax(x: np.ndarray) -> np.ndarray:
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


EXAMPLES = {
    "matmul": Example(
        "y[M, N] +=! a[M, K] * b[K, N]", {"a": (512, 512), "b": (512, 512)}, np.matmul
    ),
    "softmax": Example(
        """
        top[R] >=! x[R, C]
        e[R, C] = exp(x[R, C] - top[R])
        total[R] +=! e[R, C]
        y[R, C] = e[R, C] / total[R]
        """,
        {"x": (1024, 1024)},
        softmax,
    ),
    "attention": Example(
        """
        s[H, I, J] +=! q[H, I, D] * k[H, J, D]
        top[H, I] >=! s[H, I, J] * 0.125
        e[H, I, J] = exp(s[H, I, J] * 0.125 - top[H, I])
        total[H, I] +=! e[H, I, J]
        o[H, I, D] +=! e[H, I, J] * v[H, J, D]
        y[H, I, D] = o[H, I, D] / total[H, I]
        """,
        {"q": (8, 512, 64), "k": (8, 512, 64), "v": (8, 512, 64)},
        lambda q, k, v: softmax(q @ k.mT * 0.125) @ v,
    ),
    "min-plus": Example(
        "y[I, J] <=! d[I, K] + d[K, J]", {"d": (256, 256)}, lambda d: (d[:, :, None] + d).min(1)
    ),
}


def milliseconds(call: Callable[[], object]) -> float:
    time.sleep(0.3)  # Lets the other library's threads stop spinning.
    times: list[float] = []
    while sum(times) < 0.3 or len(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> int:
    random = np.random.default_rng(0)
    kernels = {}
    print(f"{'':10} {'compile':>10} {'einforge':>10} {'NumPy':>10} {'speed-up':>9} {'error':>8}")
    for name, (program, shapes, numpy) in EXAMPLES.items():
        inputs = {key: random.standard_normal(shape, np.float32) for key, shape in shapes.items()}
        start = time.perf_counter()
        kernel = kernels[name] = einforge.compile(program, inputs)
        compiling = (time.perf_counter() - start) * 1e3

        want = numpy(*(x.astype(np.float64) for x in inputs.values()))
        error = np.linalg.norm(kernel(*inputs.values()) - want) / np.linalg.norm(want)
        if not error < 1e-5:
            print(f"{name} is wrong: its relative error is {error:.2g}", file=sys.stderr)
            return 1

        ours, theirs = (
            milliseconds(functools.partial(f, *inputs.values())) for f in (kernel, numpy)
        )
        print(
            f"{name:10} {compiling:7.1f} ms {ours:7.2f} ms {theirs:7.2f} ms"
            f" {theirs / ours:8.1f}x {error:8.0e}"
        )
    print(f"\nHow the attention kernel works:\n{kernels['attention'].explain()}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
