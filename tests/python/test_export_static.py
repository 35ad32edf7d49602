"""Static libraries with a C header, their CPU variants, and `einforge export`."""

import ctypes
import json
import platform
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import einforge

APP = Path(__file__).with_name("data") / "two_libraries.c"
W = (np.arange(64 * 48) % 7 - 3).reshape(64, 48)
DENSE = "h[M, N] +=! x[M, K] * w[K, N]; y[M, N] = tanh(h[M, N] * alter(`gain:0.015625`))"
DOTS = "z[M, N] +=! q[M, K].cast(`int32`) * w[K, N].cast(`int32`)"
IS_X86 = platform.machine() == "x86_64"
OK, UNSUPPORTED_CPU, BAD_SIZE, BAD_POINTER, OVERLAP, SMALL_WORKSPACE, BAD_THREADS, BAD_OUTPUT = (
    range(8)
)

needs_x86 = pytest.mark.skipif(not IS_X86, reason="links x86 code with the host's compiler")

Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
ParallelFor = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, Task, ctypes.c_void_p)


class Threads(ctypes.Structure):
    _fields_ = [("workers", ctypes.c_int64), ("run", ParallelFor), ("context", ctypes.c_void_p)]


@ParallelFor
def backwards(_context, count, task, data):
    for worker in reversed(range(count)):
        task(data, worker)


class Library:
    """A static library, linked with nothing but libc and libm."""

    def __init__(self, archive):
        shared = archive.with_suffix(".linked")
        whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive", "-Wl,--no-undefined"]
        subprocess.run(
            ["cc", "-shared", "-nostdlib", "-o", shared, *whole, "-lm", "-lc"], check=True
        )
        self.functions = ctypes.CDLL(shared)
        self.name = archive.stem

    def call(self, name, result, *arguments):
        function = self.functions[f"{self.name}_{name}"]
        function.restype = result
        words = (x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments)
        return function(*map(ctypes.c_int64, words))

    def workspace_size(self, *arguments):
        return self.call("workspace_size", ctypes.c_int64, *arguments)

    def error(self, status):
        return self.call("error", ctypes.c_char_p, status).decode()

    def run(self, tensors, sizes, workers=1):
        """Also makes sure that it stays inside a workspace which is misaligned and dirty."""
        size = max(self.workspace_size(*sizes, workers), 0)
        memory = np.full(size + 8192, 0xFF, "uint8")
        threads = Threads(workers, backwards)
        rest = memory[4095:], size, ctypes.addressof(threads)
        status = self.call("run", ctypes.c_int, *tensors, *sizes, *rest)
        assert (memory[:4095] == 0xFF).all() and (memory[4095 + size :] == 0xFF).all()
        return status


def exported(folder, *arguments, **options):
    einforge.compile(*arguments, **options).save(folder / "k.a")
    return Library(folder / "k.a")


def export_both(command, **variables):
    for name, program, declared in [
        ("dense", DENSE, "x=float32[rows:512, 64]"),
        ("dots", DOTS, "q=int8[rows:512, 64]"),
    ]:
        Path("program.ein").write_text(program)
        np.save("w.npy", W.astype("float32" if name == "dense" else "int8"))
        options = "-i", declared, "-c", "w=w.npy", "-o", f"lib{name}.a", "--cpu-threads", "3"
        done = command("export", "program.ein", *options, **variables)
        assert done.stdout == f"Wrote lib{name}.a\nWrote {name}.h\n"


def link_app(*compiler):
    strict = "-Wall", "-Wextra", "-Werror", "-pedantic"
    libraries = "-L.", "-ldense", "-ldots", "-lm", "-pthread"
    subprocess.run([*compiler, *strict, "-I.", APP, *libraries, "-o", "app"], check=True)


def run_app(cpu=None):
    emulator = ["qemu-x86_64", "-cpu", cpu] if cpu else []
    done = subprocess.run([*emulator, "./app"], capture_output=True, text=True, timeout=120)
    return done.returncode, *done.stdout.splitlines()


def test_two_libraries_link_into_one_app(command):
    export_both(command)
    for compiler in ["cc", "-std=c99"], ["clang++-19", "-xc++", "-fuse-ld=lld"]:
        link_app(*compiler)
        assert run_app()[::2] == (OK, "right")
    symbols = ["nm", "--defined-only", "--extern-only", "--format=just-symbols", "libdots.a"]
    names = subprocess.check_output(symbols, text=True).split()
    assert "dots_run" in names and all(name.startswith(("dots_", "dots.")) for name in names)


@needs_x86
def test_each_cpu_gets_the_best_variant_that_it_runs(command):
    export_both(command, EINFORGE_ARCH_LIST="sse2,sm_90,avx2,neon,avx512")
    assert "for: avx512, avx2, sse2." in Path("dense.h").read_text()
    assert "for: avx512+avx512vnni, avx512, avx2+avxvnni, avx2, sse2." in Path("dots.h").read_text()
    link_app("cc")
    flags = Path("/proc/cpuinfo").read_text().split()
    best = "avx512" if "avx512vl" in flags else "avx2" if "avx2" in flags else "sse2"
    assert run_app() == (OK, best, "right")
    for cpu, variant in [
        ("Haswell", "avx2"),
        ("Haswell,-xsave", "sse2"),
        ("Haswell,-fma", "sse2"),
        ("IvyBridge", "sse2"),
        ("qemu64", "sse2"),
    ]:
        assert run_app(cpu) == (OK, variant, "right"), cpu


@needs_x86
@pytest.mark.parametrize("isa, cpu", [("avx512", "Haswell"), ("avx2", "Nehalem")])
def test_a_cpu_that_fits_no_variant_gets_an_error(command, isa, cpu):
    export_both(command, EINFORGE_ARCH_LIST=isa)
    link_app("cc")
    status, variant, reason = run_app(cpu)
    assert (status, variant) == (UNSUPPORTED_CPU, "none")
    assert reason.startswith(f"this CPU cannot run 'dense', which needs at least {isa}")


@pytest.mark.parametrize("isa", ["", "sse2" if IS_X86 else "neon"])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_floats_need_no_helpers(tmp_path, monkeypatch, dtype, isa):
    monkeypatch.setenv("EINFORGE_ARCH_LIST", isa)
    program = (
        "y[I] = (rfloor(x[I] * 1.5) + asinh(x[I])).cast(`float64`).cast(x.dtype()); s[] +=! y[I]"
    )
    x = np.linspace(-9, 9, 37).astype(dtype)
    library = exported(tmp_path, program, {"x": x}, outputs=["y", "s"])
    y, total = np.zeros_like(x), np.zeros(1, dtype)
    assert library.run([x, y, total], []) == OK
    wide = x.astype("float64")
    np.testing.assert_allclose(y.astype(float), np.floor(wide * 1.5) + np.arcsinh(wide), rtol=0.01)
    np.testing.assert_allclose(total.astype(float), y.astype(float).sum(), atol=0.2)


@pytest.mark.parametrize("workers", [1, 2, 40])
def test_the_workspace_follows_sizes_and_workers(tmp_path, monkeypatch, workers):
    monkeypatch.setenv("EINFORGE_NUM_THREADS", "4")
    program = """
        s[I, J] +=! x[I, K] * x[J, K]; top[J] >=! s[I, J]
        e[I, J] = exp(s[I, J] - top[J]); y[I, K] +=! e[J, I] * x[J, K]"""
    library = exported(tmp_path, program, {"x": "float32[n:256, 32]"})
    for rows in 0, 1, 77, 600:
        x = np.random.default_rng(rows).random((rows, 32), "float32")
        y = np.zeros_like(x)
        assert library.run([x, y], [rows], workers) == OK
        scores = x @ x.T
        np.testing.assert_allclose(y, np.exp(scores - scores.max(0, initial=0)).T @ x, rtol=1e-4)


def test_a_dispatch_table_is_followed(tmp_path, monkeypatch):
    isa = "sse2" if IS_X86 else "neon"
    monkeypatch.setenv("EINFORGE_ARCH_LIST", isa)
    monkeypatch.setenv("EINFORGE_NUM_THREADS", "2")
    program = "h[M, N] +=! x[M, K] * w[K, N]; y[M, K] +=! tanh(h[M, N]) * w[K, N]"
    weights = W.astype("float32") / 8

    def compile_for(rows, **options):
        inputs = {"x": f"float32[rows:{rows}, 64]"}
        return einforge.compile(program, inputs, constants={"w": weights}, **options)

    def library_of(kernel, name):
        kernel.save(tmp_path / f"{name}.a")
        return Library(tmp_path / f"{name}.a")

    # Without a given plan, a library gets its own, for caches that may differ from the host's.
    few, many = (compile_for(rows, plan=compile_for(rows).plan) for rows in (1, 999))
    rows = [
        {"up_to": 5, "sample": 1, "plan": json.loads(few.plan)},
        {"sample": 999, "plan": json.loads(many.plan)},
    ]
    table = {"kind": "dispatch_table", "version": 1, "size": "rows", "architectures": {isa: rows}}
    compile_for(7, plan=json.dumps(table)).save(tmp_path / "saved")
    both = library_of(einforge.load(tmp_path / "saved"), "both")
    few, many = library_of(few, "few"), library_of(many, "many")
    for count, chosen, other in (5, few, many), (6, many, few):
        size = both.workspace_size(count, 1)
        assert chosen.workspace_size(count, 1) == size != other.workspace_size(count, 1)
        x = np.random.default_rng(count).random((count, 64), "float32")
        y = np.zeros_like(x)
        assert both.run([x, y], [count]) == OK
        np.testing.assert_allclose(y, np.tanh(x @ weights) @ weights.T, atol=1e-4)


def test_the_list_may_name_only_another_architecture(command):
    export_both(command, EINFORGE_ARCH_LIST="neon" if IS_X86 else "sse2")
    headers = subprocess.check_output(["readelf", "-h", "libdots.a"], text=True).splitlines()
    machines = {line.split()[-1] for line in headers if "Machine:" in line}
    assert machines == {"AArch64" if IS_X86 else "X86-64"}


def test_every_failure_has_a_status_and_a_sentence(tmp_path, monkeypatch):
    monkeypatch.setenv("EINFORGE_NUM_THREADS", "2")
    program = "y[I] = table[at[I + 2] + 0] * table[3] where I in (n - 2) // 2"
    library = exported(tmp_path, program, {"table": "float32[m:8]", "at": "int32[n:400000]"})
    table, at, y = (
        np.arange(8, dtype="float32"),
        np.ones(400000, "int32"),
        np.zeros(199999, "float32"),
    )
    assert library.run([table, at, y], [8, 400000], 2) == OK and (y == 3).all()

    shape = np.zeros(1, "int64")
    assert library.call("output_shape", ctypes.c_int, 8, 11, 0, shape) == OK and shape[0] == 4
    assert library.call("output_shape", ctypes.c_int, 8, 11, 1, shape) == BAD_OUTPUT
    assert library.workspace_size(8, -1, 1) == library.workspace_size(2**41, 4, 1) == -BAD_SIZE
    assert library.workspace_size(8, 4, 0) == library.workspace_size(8, 4, 1025) == -BAD_THREADS
    assert library.run([0, at, y], [8, 10]) == BAD_POINTER
    assert library.run([table, at, y.ctypes.data + 1], [8, 10]) == BAD_POINTER
    assert library.run([table, at, table[7:]], [8, 4]) == OVERLAP
    assert library.run([table, at, table[7:]], [7, 4]) == OK
    space = np.zeros(library.workspace_size(8, 10, 1), "uint8")
    given = "run", ctypes.c_int, table, at, y, 8, 10
    assert library.call(*given, space, space.size, 0) == OK
    assert library.call(*given, space, space.size - 1, 0) == SMALL_WORKSPACE
    assert library.call(*given, at, space.size, 0) == OVERLAP
    no_callback = Threads(2)
    assert library.call(*given, space, space.size, ctypes.addressof(no_callback)) == BAD_THREADS

    too_short = library.run([table, at, y], [3, 10])
    at[150000] = 8
    outside = library.run([table, at, y], [8, 400000], 2)
    assert 100 <= too_short != outside >= 100
    assert "'table'" in library.error(too_short) and "'table'" in library.error(outside)
    sentences = {library.error(status) for status in [*range(8), too_short, outside, -1]}
    assert len(sentences) == 11


def test_intermediates_that_are_too_large_are_refused(tmp_path):
    program = "t[I, J] = exp(cumsum(x[I] * x[J], J)); c[J] +=! t[I, J]; y[I] +=! t[I, J] * c[J]"
    library = exported(tmp_path, program, {"x": "float32[n:64]"})
    assert library.workspace_size(2**16, 1) >= 2**34
    assert library.workspace_size(2**24, 1) == library.workspace_size(2**40, 1) == -BAD_SIZE


def test_any_names_give_a_header_that_compiles(tmp_path):
    declared = {"int": "float32[größe:4]", "workspace": "pair@64[größe:4]"}
    program = "NULL[I] = int[I]; é[I] = workspace[I]"
    einforge.compile(program, declared, outputs=["NULL", "é"]).save(tmp_path / "lib2-nd.v1.a")
    header = tmp_path / "kernel_2_nd_v1.h"
    subprocess.run(["cc", "-std=c99", "-pedantic", "-Werror", "-fsyntax-only", header], check=True)


def test_a_header_of_the_users_is_not_replaced(tmp_path):
    kernel = einforge.compile("y[I] = x[I]", {"x": "float32[4]"})
    kernel.save(tmp_path / "k.a")
    kernel.save(tmp_path / "k.a")
    (tmp_path / "k.h").write_text("int mine;")
    with pytest.raises(einforge.Error, match="k.h', which einforge did not make"):
        kernel.save(tmp_path / "k.a")
    assert (tmp_path / "k.h").read_text() == "int mine;"


def test_export_takes_compute_v1_and_saved_kernels(command, tmp_path):
    compute = '- einstein_v2("y[I] = b[I] - a[I]", {"b": "float32[2]", "a": "float32[2]"})'
    command("export", "-o", "saved", COMPUTE_V1=compute)
    a, b, y = np.ones(2, "float32"), np.full(2, 5, "float32"), np.zeros(2, "float32")
    assert einforge.load("saved")(a, b).tolist() == [4, 4]
    command("export", "saved", "-o", "other.a", "--name", "k")
    shutil.copy("other.a", "k.a")
    assert Library(tmp_path / "k.a").run([a, b, y], []) == OK and y.tolist() == [4, 4]

    plan = json.loads(einforge.load("saved").plan)
    plan["run"][0]["registers"]["prefetch_bytes"] += 192
    Path("plan.json").write_text(json.dumps(plan))
    command("export", "saved", "--plan", "plan.json", "-o", "planned")
    assert json.loads(einforge.load("planned").plan) == plan


@pytest.mark.parametrize(
    "arguments, status, reason",
    [
        (["p.ein"], 2, "--output is required"),
        (["p.ein", "-o", "./p.ein"], 2, "would replace 'p.ein'"),
        (["p.ein", "-o", "k", "--name", "k"], 2, "--name is for a library"),
        (["p.ein", "-o", "k.a", "--name", "2*/"], 1, "a library's name is a letter"),
        (["p.ein", "-o", "k.a", "--debug"], 1, "debug"),
        (["p.ein", "-o", "k.a", "--defines", '{"A": "1"}'], 1, "defines"),
        (["p.ein", "-o", "k.a", "--vamap", "n:3"], 2, "VAMAP"),
        (["p.ein", "-o", "missing/k.a"], 1, "cannot write 'missing/k.a'"),
    ],
)
def test_export_refuses(command, tmp_path, arguments, status, reason):
    Path("p.ein").write_text("y[I] = x[I]")
    assert reason in command("export", *arguments, "-i", "x=float32[n:4]", status=status).stderr
    assert [file.name for file in tmp_path.iterdir()] == ["p.ein"]
