"""Shared libraries with a TVM-FFI entry point."""

import platform
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tvm_ffi
from random_programs import random_program

import einforge

RANDOM = np.random.default_rng(0)
W = RANDOM.standard_normal((24, 40), "float32")
X = RANDOM.standard_normal((5, 24), "float32")
LAYER = "h[M, N] +=! x[M, K] * w[K, N]; y[M, N] = h[M, N] * alter(`gain:2.0`) + b[M]"
DECLARED = {"x": "float32[rows:512, 24]", "b": "float32[rows:512]"}


def exported(kernel, folder):
    kernel.save(folder / "liblayer.so")
    return tvm_ffi.load_module(folder / "liblayer.so")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="module")
def layer(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EINFORGE_NUM_THREADS", "3")
        return exported(einforge.compile(LAYER, DECLARED, constants={"w": W}), folder)


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


@pytest.mark.usefixtures("layer")
def test_it_runs_on_threads_without_einforge_and_after_a_fork(folder, script):
    np.save(folder / "w.npy", W)
    code = f"""
        import os, sys
        sys.modules["einforge"] = sys.modules["torch"] = None
        import numpy as np, tvm_ffi
        run = tvm_ffi.load_module("{folder}/liblayer.so").layer
        x = np.arange(4096 * 24, dtype="float32").reshape(-1, 24) % 7
        want = 2 * x @ np.load("{folder}/w.npy")
        def works():
            y = np.full((4096, 40), np.nan, "float32")
            run(x, np.zeros(4096, "float32"), y)
            return np.allclose(y, want, atol=1e-3)
        before = len(os.listdir("/proc/self/task"))
        print(works(), len(os.listdir("/proc/self/task")) - before)
        print("libeinforge" in open("/proc/self/maps").read(), flush=True)
        if os.fork() == 0:
            os._exit(0 if works() else 1)
        print(os.wait()[1], works())
        """
    assert script(code, OMP_NUM_THREADS="3").split() == ["True", "2", "False", "0", "True"]


@pytest.mark.usefixtures("layer")
def test_it_shows_only_its_entry_points(folder):
    command = ["nm", "-D", "--defined-only", "--format=just-symbols", folder / "liblayer.so"]
    assert subprocess.check_output(command, text=True).split() == [
        "__tvm_ffi_layer",
        "__tvm_ffi_main",
    ]


@pytest.mark.parametrize(
    "extra, gain", [((), 2), ((None,), 2), ((0.5,), 0.5), ((3,), 3), ((zeros(1) + 4,), 4)]
)
def test_scalars_follow_the_outputs(layer, extra, gain):
    y = zeros(5, 40)
    layer(X, zeros(5) + 1, y, *extra)
    np.testing.assert_allclose(y, X @ W * gain + 1, atol=1e-4)


def test_many_threads_call_it_at_once(layer):
    def error(rows):
        x, y = np.resize(X, (rows, 24)), zeros(rows, 40)
        layer(x, zeros(rows), y)
        return np.abs(y - 2 * x @ W).max(initial=0)

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(error, range(0, 1000, 17))) < 1e-4


MEMORY = zeros(400)


@pytest.mark.parametrize(
    "changes, kind, message",
    [
        (
            {0: zeros(5, 24, dtype="int8")},
            TypeError,
            r"'x': expected float32\[rows, 24\], got int8",
        ),
        ({0: zeros(5, 25)}, ValueError, r"got float32\[5, 25\], whose dimension 1 should be 24"),
        ({0: zeros(120)}, ValueError, r"input 'x': .* got float32\[120\]"),
        ({0: zeros(24, 5).T}, ValueError, "input 'x': .* not dense"),
        ({0: 1.0}, TypeError, "input 'x': .* not a tensor"),
        ({1: zeros(6)}, ValueError, "input 'b': .* dimension 0 should be 5"),
        ({2: zeros(4, 40)}, ValueError, "output 'y': .* dimension 0 should be 5"),
        ({2: None}, TypeError, "output 'y': .* not a tensor"),
        ({1: MEMORY[199:204], 2: MEMORY[:200].reshape(5, 40)}, ValueError, "overlaps"),
        ({3: "two"}, TypeError, "input 'gain'"),
        ({3: zeros(2)}, ValueError, r"input 'gain': .* got float32\[2\]"),
        ({3: 1, 4: 1}, TypeError, r"arguments \(x, b, y\) and optionally gain, but got 5"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(layer, changes, kind, message):
    y = zeros(5, 40)
    with pytest.raises(kind, match=message):
        layer(*({0: X, 1: zeros(5), 2: y} | changes).values())
    assert not y.any() and not MEMORY.any()


@pytest.mark.filterwarnings("ignore:.*sums in int8")
def test_updates_free_sizes_requirements_and_checks(tmp_path):
    program = "hist[bins[P]] +=. step[] where P in count:2"
    declared = {"hist": "int8[3]", "bins": "int64[n:4]", "step": "int8[]"}
    module = exported(einforge.compile(program, declared), tmp_path)
    hist, bins = zeros(3, dtype="int8"), np.array([2, 2, 0, 7])
    module(hist, bins, -1)
    module(hist, bins, 5, 3)
    assert hist.tolist() == [5, 0, 8]
    with pytest.raises(IndexError, match=r"'hist'.*\(index 7, extent 3\)"):
        module(hist, bins, 1, 4)
    with pytest.raises(ValueError, match=r"'bins'.*\(with n=4, count=5\)"):
        module(hist, bins, 1, 5)
    with pytest.raises(ValueError, match=r"out of range.*count=-1"):
        module(hist, bins, 1, -1)
    with pytest.raises(ValueError, match="expected int8, got 128, which is out of its range"):
        module(hist, bins, 128)
    with pytest.raises(TypeError, match="expected int8, got a float"):
        module(hist, bins, 1.0)
    with pytest.raises(TypeError, match=r"got bool\[3\]"):
        module(zeros(3, dtype="bool"), bins, 1)


def test_numbers_round_to_16_bit_floats(tmp_path):
    program = "y[] = a[].cast(`float64`) + b[].cast(`float64`)"
    module = exported(einforge.compile(program, {"a": "float16[]", "b": "bfloat16[]"}), tmp_path)
    y = zeros(1, dtype="float64")
    module(0.1, 1001, y)
    assert y[0] == float(np.float16(0.1)) + float(ml_dtypes.bfloat16(1001))


def c_caller(folder, monkeypatch):
    monkeypatch.setenv("EINFORGE_NUM_THREADS", "2")
    einforge.compile("y[I] = x[I] * x[I]", {"x": "float32[n:1000000]"}).save(folder / "k.so")
    includes = tvm_ffi.libinfo.find_include_path(), tvm_ffi.libinfo.find_dlpack_include_path()
    source = Path(__file__).with_name("data") / "ffi_caller.c"
    options = *(f"-I{path}" for path in includes), "-o", folder / "caller"
    subprocess.run(["cc", source, folder / "k.so", *options], check=True)
    return folder / "caller"


def test_c_calls_it_where_there_is_no_libgomp(tmp_path, monkeypatch):
    assert subprocess.check_output([c_caller(tmp_path, monkeypatch)], text=True).splitlines() == [
        "no libgomp.so.1",
        "9 16",
        "ValueError: input 'x': expected float32[n], got float32[1048576], not on the CPU",
    ]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="links x86 code with the host's cc")
def test_a_cpu_that_fits_no_variant_raises(tmp_path, monkeypatch):
    monkeypatch.setenv("EINFORGE_ARCH_LIST", "avx2")
    emulated = ["qemu-x86_64", "-cpu", "Nehalem", c_caller(tmp_path, monkeypatch)]
    said = subprocess.check_output(emulated, text=True)
    assert "RuntimeError: this CPU cannot run 'k', which needs at least avx2" in said


def test_a_missing_linker_says_what_to_install(tmp_path, monkeypatch):
    kernel = einforge.compile(LAYER, DECLARED, constants={"w": W})
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(einforge.Error, match="install gcc"):
        kernel.save(tmp_path / "layer.so")
    kernel.save(tmp_path / "layer.a")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["layer.a", "layer.h"]


@pytest.mark.parametrize("name", ["layer.so", "layer.a"])
@pytest.mark.parametrize(
    "options, reason", [({"backend": "interpreter"}, "makes no code"), ({"debug": True}, "debug")]
)
def test_kernels_that_need_einforge_are_refused(tmp_path, name, options, reason):
    kernel = einforge.compile(LAYER, DECLARED, constants={"w": W}, **options)
    with pytest.raises(einforge.Error, match=reason):
        kernel.save(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*feeds float64")
@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 300))]
)
def test_a_library_gives_the_bits_that_its_kernel_does(tmp_path, seed):
    program = random_program(seed)
    names = list(program.tolerances)
    kernel = einforge.compile(
        program.text, program.declared, constants=program.constants, outputs=names
    )
    wanted = kernel(*map(np.copy, program.inputs.values()))
    wanted = dict(zip(names, wanted if len(names) > 1 else [wanted], strict=True))
    inputs = {name: np.array(value, order="C") for name, value in program.inputs.items()}
    outputs = {name: np.ones_like(wanted[name]) for name in names if name not in inputs}
    exported(kernel, tmp_path)(*inputs.values(), *outputs.values())
    for name in names:
        np.testing.assert_array_equal((inputs | outputs)[name], wanted[name], err_msg=name)
