"""Times einforge beside PyTorch eager, torch.compile and NumPy, and prints a Markdown table.

docs/performance.md gives the method. Run it on an idle machine. The result that --output saves is
for `einforge plot speedups` and `einforge diff`.
"""

import argparse
import ctypes
import functools
import itertools
import json
import os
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

import numpy as np
import torch
from workloads import FOLDER, Json, Workload, list_cases, workload_of

import einforge

Call = Callable[[], object]
ROUNDS = 7
TURN_SECONDS = 0.04
# For the norm of the error, relative to that of the float64 result. Integers must be equal.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}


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


def peer_calls(work: Workload) -> list[tuple[str, Call]]:
    calls = [("PyTorch eager", functools.partial(work.reference, *work.inputs.values()))]
    torch.compiler.reset()
    for mode in ["default", "max-autotune"] if work.constants else ["default"]:
        compiled = torch.compile(Frozen(work).eval(), dynamic=False, mode=mode)
        calls.append(("torch.compile", functools.partial(compiled, *variables(work).values())))
    if work.numpy:
        arrays = (x.numpy() for x in work.inputs.values())
        calls.append(("NumPy", functools.partial(work.numpy, *arrays)))
    return calls


def checked_kernel(work: Workload, tune: float = 0) -> tuple[Call, float]:
    """A call of the compiled program, and the seconds that compiling took."""
    constants = {name: work.inputs[name] for name in work.constants}
    start = time.perf_counter()
    kernel = einforge.compile(work.program, variables(work), constants=constants, tune=tune)
    seconds = time.perf_counter() - start
    call = functools.partial(kernel, *variables(work).values())
    exact = work.reference(
        *(x.double() if x.is_floating_point() else x for x in work.inputs.values())
    )
    result = call()
    error = (result.double() - exact).norm() / exact.double().norm()
    if not error <= TOLERANCES.get(result.dtype, 0):
        raise SystemExit(f"wrong result, by {error:.1e}: {work.program}")
    return call, seconds


def times_for(call: Call, seconds: float) -> list[float]:
    stamps = [time.perf_counter()]
    while stamps[-1] - stamps[0] < seconds:
        call()
        stamps.append(time.perf_counter())
    return [end - start for start, end in itertools.pairwise(stamps)]


def race(calls: list[tuple[str, Call]]) -> dict[str, list[float]]:
    """Each contender's median in each turn. One that has several calls enters with its fastest."""
    entries: list[tuple[str, list[float]]] = [(name, []) for name, _ in calls]
    for _ in range(ROUNDS):
        for (_, call), (_, samples) in zip(calls, entries, strict=True):
            time.sleep(TURN_SECONDS)
            times_for(call, TURN_SECONDS / 4)
            samples.append(statistics.median(times_for(call, TURN_SECONDS)))
    return {
        name: min((samples for other, samples in entries if other == name), key=min)
        for name, _ in entries
    }


def keep_freed_memory() -> None:
    """Otherwise glibc unmaps large results, and everyone is timed on page faults."""
    m_trim_threshold, m_mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(m_trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(m_mmap_max, 0)


def rows_of(case: Json) -> list[Json]:
    """One for each contender, in the format of `einforge bench`. einforge's is first."""
    work = workload_of(case)
    with tempfile.TemporaryDirectory() as os.environ["EINFORGE_CACHE_DIR"]:
        call, compile_seconds = checked_kernel(work, float(case["params"].get("tune", 0)))
    shared = {field: case[field] for field in ("name", "params", "flops", "bytes")}
    shared["threads"] = torch.get_num_threads()
    rows = [
        shared | {"contender": name, "seconds": min(samples), "samples": samples}
        for name, samples in race([("einforge", call), *peer_calls(work)]).items()
    ]
    rows[0]["compile_seconds"] = compile_seconds
    return rows


def save(path: Path, machine: Json, rows: list[Json]) -> None:
    partial = path.with_name(f".{path.name}.partial")
    document = {"version": 1, "kind": "benchmark", "machine": machine, "rows": rows}
    partial.write_text(json.dumps(document) + "\n")
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="cases; * and ? are wildcards")
    parser.add_argument("--suite", choices=["suite", "variety", "unusual"], default="suite")
    parser.add_argument("--tune", metavar="SECONDS", help="search that long for each plan")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.json", help="save the result")
    options = parser.parse_args()
    if options.output and not os.access(options.output.parent, os.W_OK):
        parser.error(f"cannot write to the folder of '{options.output}'")
    arguments = [f"--only={name}" for name in options.names]
    arguments += [f"tune={options.tune}"] if options.tune else []
    listing = list_cases(FOLDER / f"{options.suite}.yaml", arguments)
    keep_freed_memory()
    torch.set_grad_enabled(False)

    machine = listing["machine"]
    machine["software"] += f", PyTorch {torch.__version__.split('+')[0]}, NumPy {np.__version__}"
    print(f"{machine['cpu']}, {torch.get_num_threads()} threads; {machine['software']}\n")
    print("| Workload | Compile, ms | einforge, µs | Fastest peer | Peer, µs | Ratio |")
    print("|---|--:|--:|---|--:|--:|")
    rows, ratios = [], []
    for case in listing["cases"]:
        ours, *peers = rows_of(case)
        rows += [ours, *peers]
        if options.output:
            save(options.output, machine, rows)
        peer = min(peers, key=lambda row: row["seconds"])
        ratios.append(peer["seconds"] / ours["seconds"])
        cells = f"{ours['compile_seconds'] * 1e3:.0f} | {ours['seconds'] * 1e6:.1f}"
        cells += f" | {peer['contender']} | {peer['seconds'] * 1e6:.1f} | {ratios[-1]:.2f}"
        print(f"| {case['name']} | {cells} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
