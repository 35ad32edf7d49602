"""How scratch memory grows with a problem."""

import resource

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


def main() -> None:
    report_memory("Attention", ATTENTION, heads=8, tokens=8192)
    report_memory("Pairwise loss", PAIRWISE_LOSS, heads=1, tokens=16384)


if __name__ == "__main__":
    main()
