"""Runs a kernel that was compiled with debug=True under gdb."""

import subprocess

SCRIPT = '''
import einforge, numpy
text = """# Each row's distance from its maximum.
top[R] >=! x[R, C]

gap[R, C] = top[R] - x[R, C]"""
x = numpy.arange(80, dtype="float32").reshape(2, 40) + 0.5
kernel = einforge.compile(text, {"x": "float32[rows:64, 40]"}, debug=True)
kernel(x)
'''


def gdb(python, script, *commands):
    options = ["-batch", "-nx", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off"]
    for command in ["set breakpoint pending on", *commands]:
        options += ["-ex", command]
    done = subprocess.run(
        ["gdb", *options, "--args", python, "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    return done.stdout
