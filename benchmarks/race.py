"""Times einforge beside PyTorch eager, torch.compile and NumPy, and prints a Markdown table.

docs/performance.md gives the method. Run it on an idle machine.
"""

import argparse
import ctypes
import functools
import itertools
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

# Each library reads these when it loads. They give every peer its best kernels, and keep its idle
# threads from spinning through the next contender's turn.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "24")
os.environ.setdefault("TORCHINDUCTOR_FREEZING", "1")

import torch
from variety import VARIETY
from workloads import SUITE, Workload

import einforge

Call = Callable[[], object]
ROUNDS = 7
TURN_SECONDS = 0.04


class Frozen(torch.nn.Module):
    """The reference with its constants as parameters, which torch.compile may pack."""

    def __init__(self, work: Workload) -> None:
        super().__init__()
        self.function = work.reference
        self.constants = torch.nn.ParameterList(
            torch.nn.Parameter(work.inputs[name], requires_grad=False) for name in work.constants
        )

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.function(*inputs, *self.constants)


def variables(work: Workload) -> dict[str, torch.Tensor]:
    return {name: x for name, x in work.inputs.items() if name not in work.constants}


def peer_calls(work: Workload) -> dict[str, Call]:
    calls: dict[str, Call] = {"eager": functools.partial(work.reference, *work.inputs.values())}
    if work.numpy:
        calls["NumPy"] = functools.partial(work.numpy, *(x.numpy() for x in work.inputs.values()))
    torch.compiler.reset()
    for mode in ["default", "max-autotune"] if work.constants else ["default"]:
        compiled = torch.compile(Frozen(work).eval(), dynamic=False, mode=mode)
        calls[f"Inductor ({mode})"] = functools.partial(compiled, *variables(work).values())
    return calls


def checked_kernel(work: Workload) -> tuple[Call, float]:
    """A call of the compiled program, and the seconds that compiling took."""
    constants = {name: work.inputs[name] for name in work.constants}
    start = time.perf_counter()
    kernel = einforge.compile(work.program, variables(work), constants=constants)
    seconds = time.perf_counter() - start
    call = functools.partial(kernel, *variables(work).values())
    exact = work.reference(
        *(x.double() if x.is_floating_point() else x for x in work.inputs.values())
    )
    error = (call().double() - exact).norm() / exact.double().norm()
    if not error <= (1e-5 if exact.is_floating_point() else 0):
        raise SystemExit(f"wrong result, by {error:.1e}: {work.program}")
    return call, seconds


def times_for(call: Call, seconds: float) -> list[float]:
    stamps = [time.perf_counter()]
    while stamps[-1] - stamps[0] < seconds:
        call()
        stamps.append(time.perf_counter())
    return [end - start for start, end in itertools.pairwise(stamps)]


def race(calls: dict[str, Call]) -> dict[str, float]:
    """Contenders take turns. Noise only adds time, so each one's best median counts."""
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(TURN_SECONDS)
            times_for(call, TURN_SECONDS / 4)
            best[name] = min(best[name], statistics.median(times_for(call, TURN_SECONDS)))
    return best


def keep_freed_memory() -> None:
    """Otherwise glibc unmaps large results, and everyone is timed on page faults."""
    m_trim_threshold, m_mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(m_trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(m_mmap_max, 0)


def main() -> None:
    everything = SUITE | VARIETY
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="workloads; default: the suite")
    parser.add_argument("--variety", action="store_true", help="run the second suite")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in everything]:
        parser.error(f"no workload {unknown[0]}; there are {', '.join(everything)}")
    keep_freed_memory()
    torch.set_grad_enabled(False)

    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    model = cpu[1] if cpu else "CPU"
    print(f"{model}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| Workload | Compile, ms | einforge, µs | Fastest peer | Peer, µs | Ratio |")
    print("|---|--:|--:|---|--:|--:|")
    ratios = []
    for name in options.names or (VARIETY if options.variety else SUITE):
        work = everything[name]()
        call, compile_seconds = checked_kernel(work)
        times = race({"einforge": call} | peer_calls(work))
        ours = times.pop("einforge")
        peer = min(times, key=times.__getitem__)
        ratios.append(times[peer] / ours)
        cells = f"{ours * 1e6:.1f} | {peer} | {times[peer] * 1e6:.1f} | {ratios[-1]:.2f}"
        print(f"| {name} | {compile_seconds * 1e3:.0f} | {cells} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["EINFORGE_CACHE_DIR"]:
        main()
