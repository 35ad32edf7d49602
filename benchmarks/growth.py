"""What a job ten times as large costs. Each runs in a new process with an empty cache."""

import json
import multiprocessing
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

sys.modules["torch"] = None  # TVM-FFI would import it, and hide the smaller peaks.

import einforge  # noqa: E402
from einforge import tir  # noqa: E402

COMMAND = Path(sys.executable).with_name("einforge")
Work = Callable[[], object]

# Statement number i, which makes t{i} of t{i - 1}. Constants differ, so no code is shared.
CHAINS: dict[str, Callable[[int], str]] = {
    "elementwise steps": lambda i: f"t{i}[R, C] = tanh(t{i - 1}[R, C] * {i}.5) + t{i - 1}[R, C]",
    "row norms": lambda i: (
        f"t{i}[R] +=! t{i - 1}[R, C] * t{i - 1}[R, C]"
        if i % 2
        else f"t{i}[R, C] = t{i - 2}[R, C] * rsqrt(t{i - 1}[R] + {i}.5)"
    ),
    "matrix products": lambda i: f"t{i}[R, C] +=! t{i - 1}[R, K] * w[K, C] * {i}.5",
}
HEAD = 'def f{0}(t0: T.Buffer((64, 64), "float32"), t{1}: T.Buffer((64, 64), "float32")):'
BLOCK = """\
    for i, j in T.grid(64, 64):
        with T.block("b{1}"):
            vi, vj = T.axis.remap("SS", [i, j])
            t{1}[vi, vj] = t{0}[vj, vi] * {2}.5 + 1.0"""


def chain(name: str, count: int) -> Work:
    program = "\n".join(CHAINS[name](i + 1) for i in range(count))
    return partial(einforge.compile, program, {"t0": "float32[256, 256]", "w": "float32[256, 256]"})


def function_text(number: int, blocks: int) -> str:
    """Five lines for each block."""
    lines = ["@T.prim_func", HEAD.format(number, blocks)]
    lines += [f'    t{i} = T.alloc_buffer((64, 64), "float32")' for i in range(1, blocks)]
    return "\n".join(lines + [BLOCK.format(i, i + 1, number + i) for i in range(blocks)]) + "\n"


def one_function(lines: int) -> Work:
    text = function_text(0, lines // 5)
    return lambda: tir.build(tir.parse(text))


def module(lines: int) -> Work:
    body = "".join(function_text(k, 10) for k in range(lines // 50))
    text = "@I.ir_module\nclass Module:\n    " + body.replace("\n", "\n    ")

    def build_each() -> None:
        parsed = tir.parse(text)
        for k in range(lines // 50):
            tir.build(parsed[f"f{k}"])

    return build_each


def tensor(count: int) -> Work:
    x = np.ones((count // 1000, 1000), "int8")
    x[-1, -1] = 7

    def reverse_and_sum() -> None:
        program = "y[R, C] = x[x.val(0) - 1 - R, C] where R in x.val(0)\n"
        program += "s[] +=! x[R, C].cast(`int64`)"
        y, s = einforge.compile(program, {"x": x}, outputs=["y", "s"])(x)
        assert (y[0, -1], y[-1, -1], s) == (7, 1, x.size + 6)

    return reverse_and_sum


def records(count: int) -> Work:
    """Imports them, and then tunes and compiles beside them."""
    path = Path("records.json")
    build = partial(einforge.compile, "y[M] +=! a[M, K]", {"a": "float32[64, 64]"})
    build(tune=0.3)
    subprocess.run([COMMAND, "records", "export", path], check=True, capture_output=True)
    stored = json.loads(path.read_text())
    with path.open("w") as file:
        file.write(json.dumps({**stored, "records": []}).removesuffix("]}"))
        for k in range(count):
            record = {**stored["records"][0], "group": f"{k:032x}", "points": k + 1.0}
            file.write("," * (k > 0) + json.dumps(record))
        file.write("]}")

    def use() -> None:
        subprocess.run([COMMAND, "records", "import", path], check=True, capture_output=True)
        build(tune=0.1)
        build()

    return use


JOBS: dict[str, tuple[Callable[[int], Work], int]] = {
    **{f"Statements, {name}": (partial(chain, name), 2_000) for name in CHAINS},
    "Lines of TensorIR, in one function": (one_function, 10_000),
    "Lines of TensorIR, in a module": (module, 10_000),
    "Elements of a tensor": (tensor, 2_500_000_000),
    "Records": (records, 100_000),
}


def used() -> tuple[float, float]:
    """Processor seconds, and the peak in MB, with those of child processes."""
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(u.ru_utime + u.ru_stime for u in both), max(u.ru_maxrss for u in both) / 1024


def measure(name: str, size: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as os.environ["EINFORGE_CACHE_DIR"]:
        os.chdir(os.environ["EINFORGE_CACHE_DIR"])
        work = JOBS[name][0](size)
        before, resting = used()
        work()
        after, peak = used()
    return after - before, peak - resting


def report_tasks(threads: int = 64) -> None:
    """The share of the threads that a launch keeps busy, if its tasks are equal."""
    os.environ["EINFORGE_NUM_THREADS"] = str(threads)
    listing = [COMMAND, "bench", "--list", Path(__file__).with_name("suite.yaml")]
    shares = []
    for case in json.loads(subprocess.check_output(listing))["cases"]:
        tensors = case["inputs"] | case["constants"]
        types = {name: f"{x['dtype']}{x['shape']}" for name, x in tensors.items()}
        source = einforge.compile(case["text"], types).source
        counts = [int(count) for count in re.findall(r"thread_extent\] \S+ = (\d+)", source)]
        shares += [count / (count + -count % threads) for count in counts if count > 1]
    print(f"\nOf {threads} threads, the suite's {len(shares)} parallel launches keep", end=" ")
    print(f"{sum(shares) / len(shares):.0%} busy on average, and at least {min(shares):.0%}.")


def main() -> None:
    print("| Job | Size | Seconds | A tenth of it | Added memory, MB | A tenth of it |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (_, size) in JOBS.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            small, large = (pool.apply(measure, (name, each)) for each in (size // 10, size))
        times, peaks = f"{large[0]:.2f} | {small[0]:.2f}", f"{large[1]:.0f} | {small[1]:.0f}"
        print(f"| {name} | {size:,} | {times} | {peaks} |", flush=True)
    report_tasks()


if __name__ == "__main__":
    main()
