"""Times einforge beside PyTorch eager and torch.compile on a CUDA GPU, and prints a Markdown table.

docs/performance.md gives the method.
"""

import argparse
import functools
import statistics
import time

import torch
from race import TOLERANCES, Call, variables
from workloads import FOLDER, Workload, workloads_in

import einforge

ROUNDS = 5
TURN_SECONDS = 0.02


def seconds_of(call: Call, repeats: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def race(calls: list[Call]) -> list[float]:
    """Each one's median turn. A turn queues many calls, and waits once."""
    for call in calls:
        seconds_of(call, 2)
    repeats = [1 + int(TURN_SECONDS / seconds_of(call, 3)) for call in calls]
    turns = [[*map(seconds_of, calls, repeats)] for _ in range(ROUNDS)]
    return [statistics.median(own) for own in zip(*turns, strict=True)]


def checked_call(work: Workload, exact: torch.Tensor, tune: float) -> Call:
    constants = {name: work.inputs[name] for name in work.constants}
    kernel = einforge.compile(
        work.program, variables(work), constants=constants, backend="cuda", tune=tune
    )
    out = kernel(*variables(work).values())
    error = (out.double() - exact).norm() / exact.norm()
    if not error <= TOLERANCES.get(out.dtype, 0):
        raise SystemExit(f"wrong result, by {error:.1e}: {work.program}")
    return functools.partial(kernel, *variables(work).values())


def main() -> None:
    suite = workloads_in(FOLDER / "gpu.yaml")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(suite))
    parser.add_argument("--tune", type=float, default=0, help="seconds for each workload")
    parser.add_argument("--eager-only", action="store_true", help="leave torch.compile out")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False  # einforge never rounds float32 so.
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Workload | einforge, µs | Fastest peer | Peer, µs | Ratio |\n|---|--:|---|--:|--:|")
    ratios = []
    for name in options.names:
        work = suite[name]()
        work.inputs = {key: x.cuda() for key, x in work.inputs.items()}
        tensors = work.inputs.values()
        exact = work.reference(*(x.double() if x.is_floating_point() else x for x in tensors))
        peers = {"PyTorch eager": work.reference}
        if not options.eager_only:
            torch.compiler.reset()
            peers["torch.compile"] = torch.compile(work.reference, dynamic=False)
        calls = [functools.partial(peer, *tensors) for peer in peers.values()]
        ours, *theirs = race([checked_call(work, exact.double(), options.tune), *calls])
        best, peer = min(zip(theirs, peers, strict=True))
        ratios.append(best / ours)
        row = f"| {name} | {ours * 1e6:.1f} | {peer} | {best * 1e6:.1f} | {ratios[-1]:.2f} |"
        print(row, flush=True)
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
