"""Runs a small program in debug mode under gdb, in the current folder."""

import subprocess
from pathlib import Path

import numpy as np

PROGRAM = """# Each element's distance from the maximum of its row.
top[R] >=! x[R, C] where R in rows:3

gap[R, C] = top[R] - x[R, C]
"""


def frame(function, line):
    """A pattern for the top of a backtrace."""
    return rf"(?m)^#0 +{function} \(\) at .+:{line}$"


def run_under_gdb(program, *commands):
    """`program` is the native command. Under Python, gdb spends long on the many libraries."""
    Path("gap.ein").write_text(PROGRAM)
    np.save("x.npy", np.arange(120, dtype=np.float32).reshape(3, 40) + 0.5)
    options = ["-batch", "-nx", "-iex", "set debuginfod enabled off"]
    for command in ["set breakpoint pending on", *commands]:
        options += ["-ex", command]
    done = subprocess.run(
        ["gdb", *options, "--args", program, "--debug", "run", "gap.ein", "-i", "x=x.npy"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    return done.stdout
