"""How scratch memory grows with a problem, and compile time with a program."""

import os
import resource
import tempfile
import time
from collections.abc import Callable

import numpy as np

import einforge

ATTENTION = """
s[H, I, J] +=! q[H, I, D] * k[H, J, D]
m[H, I] >=! s[H, I, J]
e[H, I, J] = exp((s[H, I, J] - m[H, I]) * 0.125)
z[H, I] +=! e[H, I, J]
o[H, I, D] +=! e[H, I, J] * v[H, J, D]
y[H, I, D] = o[H, I, D] / z[H, I]
"""
PAIRWISE_LOSS = "d[I, J] +=! q[0, I, D] * k[0, J, D]; y[] +=! tanh(d[I, J]) * v[0, I, 0]"

# Statement number i, which makes t{i} of t{i - 1}. Constants differ, so no code is shared.
CHAINS: dict[str, Callable[[int], str]] = {
    "elementwise": lambda i: f"t{i}[R, C] = tanh(t{i - 1}[R, C] * {i}.5) + t{i - 1}[R, C]",
    "row norms": lambda i: (
        f"t{i}[R] +=! t{i - 1}[R, C] * t{i - 1}[R, C]"
        if i % 2
        else f"t{i}[R, C] = t{i - 2}[R, C] * rsqrt(t{i - 1}[R] + {i}.5)"
    ),
    "matrix products": lambda i: f"t{i}[R, C] +=! t{i - 1}[R, K] * w[K, C] * {i}.5",
}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def report_memory(name: str, program: str, heads: int, tokens: int) -> None:
    rng = np.random.default_rng(0)
    inputs = {x: rng.standard_normal((heads, tokens, 64), dtype=np.float32) for x in "qkv"}
    kernel = einforge.compile(program, inputs)
    before = peak_megabytes()
    result = kernel(**inputs)
    grown = peak_megabytes() - before
    print(
        f"{name}, {heads} x {tokens} tokens: {kernel._scratch_bytes / 2**20:.2f} MB of scratch; the"
        f" process grew by {grown:.1f} MB with the {result.nbytes / 2**20:.0f} MB result;"
        f" the scores would take {heads * tokens**2 * 4 / 2**20:.0f} MB"
    )


def compile_seconds(statement: Callable[[int], str], count: int) -> float:
    program = "\n".join(statement(i + 1) for i in range(count))
    inputs = {"t0": "float32[256, 256]", "w": "float32[256, 256]"}
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as os.environ["EINFORGE_CACHE_DIR"]:
            start = time.perf_counter()
            einforge.compile(program, inputs)
            times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    report_memory("Attention", ATTENTION, heads=8, tokens=8192)
    report_memory("Pairwise loss", PAIRWISE_LOSS, heads=1, tokens=16384)
    for name, statement in CHAINS.items():
        short, long = (compile_seconds(statement, count) for count in (20, 200))
        print(
            f"A chain of {name}: 20 statements compile in {short * 1e3:.0f} ms,"
            f" 200 in {long * 1e3:.0f} ms ({long / short:.1f} times)"
        )


if __name__ == "__main__":
    main()
