"""The tuner's rate, and its memory over a long search. See docs/performance.md."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

PROGRAM = "t[M, N] +=! x[M, K] * w[K, N]; y[M, N] = max(t[M, N] + b[N], 0.0)"
INPUTS = ["x=float32[150, 300]", "w=float32[300, 200]", "b=float32[200]"]
PARTS = 5


def resident_megabytes(pid: int) -> float:
    """Of a process and its children."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    own = pages * os.sysconf("SC_PAGESIZE") / 2**20
    return own + sum(resident_megabytes(int(child)) for child in children)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "layer.ein")
        program.write_text(PROGRAM)
        command = [
            Path(sys.executable).with_name("einforge"),
            "tune",
            program,
            f"--trials={trials}",
        ]
        command += [f"--input={declaration}" for declaration in INPUTS]
        sizes = []
        with subprocess.Popen(command, env={**os.environ, "EINFORGE_CACHE_DIR": folder}) as tuner:
            while tuner.poll() is None:
                sizes.append(resident_megabytes(tuner.pid))
                time.sleep(0.2)
    if tuner.returncode != 0:
        sys.exit(tuner.returncode)
    ends = [len(sizes) * part // PARTS for part in range(PARTS + 1)]
    peaks = [max(sizes[start:end], default=0) for start, end in pairwise(ends)]
    print("Peak MB in each fifth of the search:", *(f"{peak:.0f}" for peak in peaks))


if __name__ == "__main__":
    main()
