"""Builds kernels' printed source with a C++ compiler, and calls it as docs/source.md says."""

import ctypes
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

COMPILERS = ("g++", "clang++-19")
STRICT = ("-std=c++17", "-Wall", "-Wextra", "-Werror")


def joined(sources: Sequence[str]) -> str:
    """One file, so that headers are parsed once. Each source's symbols end in its position."""
    includes, bodies = {}, []
    for number, source in enumerate(sources):
        for block in re.findall(
            r"^#if [^\n]*(?:\\\n.*)?\n#define HAS_.*\n(?:.+\n)+?#endif\n(?=\n|#if )", source, re.M
        ):
            includes[block] = None
        renamed = re.sub(r"\b(einforge_[a-z]+|template_op_kernel\d+)\(", rf"\1_{number}(", source)
        bodies.append(f"namespace source{number} {{\n{renamed}}}\n")
    head = "".join(f"#include <{name}.h>\n" for name in ("math", "stdint", "stdio", "stdlib"))
    return head + "#ifdef _OPENMP\n#include <omp.h>\n#endif\n" + "".join([*includes, *bodies])


def run_compiler(compiler: str, text: str, path: Path, *flags: str) -> None:
    path.write_text(text)
    done = subprocess.run(
        [compiler, *STRICT, *flags, path], capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr[:3000]


def build(
    compiler: str, sources: Sequence[str], path: Path, flags: Sequence[str] = ("-march=native",)
) -> list["Printed"]:
    alone = len(sources) == 1
    library = path.with_suffix(".so")
    text = sources[0] if alone else joined(sources)
    run_compiler(compiler, text, path, "-O2", *flags, "-fPIC", "-shared", "-o", str(library))
    loaded = ctypes.CDLL(str(library))
    return [Printed(loaded, text, "" if alone else f"_{i}") for i, text in enumerate(sources)]


def address(array: np.ndarray) -> ctypes.c_void_p:
    assert array.flags.c_contiguous
    return ctypes.c_void_p(array.ctypes.data)


class StatusError(Exception):
    pass


class Printed:
    def __init__(self, library: ctypes.CDLL, source: str, suffix: str) -> None:
        self.library, self.source, self.suffix = library, source, suffix
        self.prepared: list[ctypes.c_void_p] = []

    def symbol(self, name: str, result: type | None = ctypes.c_int):
        function = getattr(self.library, name + self.suffix)
        function.restype = result
        return function

    def succeed(self, status: int) -> None:
        if status:
            raise StatusError(self.symbol("einforge_message", ctypes.c_char_p)(status).decode())

    def prepare(self, *constants: np.ndarray) -> None:
        self.prepared = [ctypes.c_void_p()]
        block = ctypes.byref(self.prepared[0])
        self.succeed(self.symbol("einforge_prepare")(*map(address, constants), block))

    def arguments(self, *values) -> list:
        """Arrays, then named sizes as integers. A ctypes value is passed as it is."""
        convert = {np.ndarray: address, int: ctypes.c_int64}
        return self.prepared + [convert.get(type(v), lambda same: same)(v) for v in values]

    def run(self, *values) -> None:
        self.succeed(self.symbol("einforge_run")(*self.arguments(*values)))

    def run_saved(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """By the comments alone, as Antares does. Gives every tensor, flat and as bytes."""
        tensors = {
            name: np.array(value).reshape(-1).view("uint8") for name, value in inputs.items()
        }
        for kernel in self.source.split("// " + "-" * 75 + "\n")[1:]:
            name, signature = re.match(r"// LOCAL: (\w+) -- (.*)", kernel).groups()
            used = []
            for tensor, dtype, shape in re.findall(r"([^ :]+):([^ ]+?)\[(.*?)\]", signature):
                bits = 8 if dtype == "bool" else int(re.search(r"\d+$", dtype)[0])
                size = np.prod([int(extent) for extent in shape.split(", ")]) * bits // 8
                used.append(tensors.setdefault(tensor, np.zeros(size, "uint8")))
                assert used[-1].size == size, tensor
            args = (ctypes.c_void_p * len(used))(*map(address, used))
            (ranks,) = re.findall(r"// \[thread_extent\] __rank__ = (\d+)", kernel)
            for rank in reversed(range(int(ranks))):
                self.symbol(name, None)(rank, args)
        return tensors
