"""Times examples/generate.py beside llama.cpp on the same GGUF files, and prints a Markdown table.

It needs llama.cpp's `llama-bench`. docs/performance.md gives the method.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "examples"))
sys.modules["torch"] = None  # TVM-FFI would load it, though the generator has no use for it.

PROMPT, STEPS, REPEATS, ROUNDS = 256, 128, 4, 2


def time_ours(path: Path) -> list[float]:
    """As llama-bench does: a prompt by itself, and then steps from an empty cache."""
    from generate import Generator, from_gguf

    generator = Generator(from_gguf(path), PROMPT + STEPS)
    rates = []
    for prompt, count, tokens in [(range(PROMPT), 1, PROMPT), ([1], STEPS, STEPS)]:
        seconds = []
        for _ in range(REPEATS):
            start = time.perf_counter()
            list(generator.stream([prompt], count))
            seconds.append(time.perf_counter() - start)
        rates.append(tokens / min(seconds))
    return rates


def run(*command: object) -> tuple[list, float]:
    """What it prints, as JSON, and the most megabytes that it held."""
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} failed")
    return json.loads(printed or "[]"), usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("formats", nargs="*", default=["Q8_0", "Q4_0"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--llama-bench", default="llama-bench", help="its path")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--time", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time:
        return print(time_ours(options.time))
    if options.write:
        from huggingface_hub import hf_hub_download
        from llama_weights import from_safetensors, write_gguf

        files = [
            hf_hub_download(options.model, name) for name in ("config.json", "model.safetensors")
        ]
        return write_gguf(
            from_safetensors(Path(files[0]).parent), options.write, options.formats[0]
        )
    if not shutil.which(options.llama_bench):
        parser.error("llama-bench is missing: install llama.cpp, or give --llama-bench")
    threads = os.environ.setdefault("EINFORGE_NUM_THREADS", str(len(os.sched_getaffinity(0))))
    sizes = "-p", PROMPT, "-n", STEPS, "-r", REPEATS, "-t", threads, "-fa", 1, "-o", "json"
    print("| einforge / llama.cpp | Prefill, tokens/s | Decode, tokens/s | Peak, MB |")
    print("|---|--:|--:|--:|")
    for format in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.gguf")
            # A child starts from its parent's peak of memory, so this process stays small.
            run(sys.executable, __file__, format, "--model", options.model, "--write", path)
            ours, theirs = [], []
            for _ in range(ROUNDS):
                rates, peak = run(sys.executable, __file__, "--time", path)
                ours.append([*rates, peak])
                tests, peak = run(options.llama_bench, "-m", path, *sizes)
                theirs.append([*(max(test["samples_ts"]) for test in tests), peak])
        columns = (map(max, zip(*rounds, strict=True)) for rounds in (ours, theirs))
        cells = [f"{a:.0f} / {b:.0f}" for a, b in zip(*columns, strict=True)]
        print(f"| {format} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
