"""What real compilers make of the text for devices that are not here.

The opt-in tests need TEST_SYCL, the prefix of DPC++, or TEST_ROCM, that of hiprtc 6.3 or later.
"""

import ctypes
import functools
import os
import re
import subprocess
from pathlib import Path

import pytest
from antares_runs import MATVEC
from device_programs import CASES, SOFTMAX, Case, attention, product
from mock_gpu import DATA, nvidia_file

SHIMS = DATA / "shims"
# At sizes that fill a GPU, where tiles are at their largest.
LARGE = {
    "float32": product("float32", "4096, 4096", "4096, 4096"),
    "float64": product("float64", "2048, 2048", "2048, 2048"),
    "float16": product("float16", "4096, 4096", "4096, 4096"),
    "ragged_float16": product("float16", "rows:4001, 1003", "3002, 1003", right="N, K"),
    "bfloat16": product("bfloat16", "4096, 4096", "4096, 4096", right="N, K", wide="float32"),
    "int8": product("int8", "4096, 4096", "4096, 4096", wide="int32"),
    "softmax": Case(SOFTMAX, {"x": "float32[4096, 8192]"}),
    "attention": attention("float32", 8192, 2048, 64),
    "float16_attention": attention(
        "float16", 8192, 2048, 128, "where J in range(0, min(I + 1, 2048))"
    ),
}
EVERY = {**CASES, **{f"large_{name}": case for name, case in LARGE.items()}}
QUICK = ["narrow_map", "softmax", "scan", "narrow_scatter", "gather", "float16", "attention"]


def some(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


def clang(*arguments, text=None):
    done = subprocess.run(
        ["clang++-19", "-std=c++20", *arguments], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[:4000]
    return done.stdout


def ptxas_log(text, arch):
    nvrtc = ctypes.CDLL(nvidia_file("nvidia-cuda-nvrtc", "libnvrtc.so.13"))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), text.encode(), b"k.cu", 0, None, None)
    options = (ctypes.c_char_p * 3)(f"-arch={arch}".encode(), b"--ptxas-options=-v", b"--no-cache")
    status = nvrtc.nvrtcCompileProgram(program, len(options), options)
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log.value.decode()
    return log.value.decode()


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("name", some(EVERY, [*QUICK, *(f"large_{name}" for name in LARGE)]))
def test_cuda_assembles_without_spills(name, arch, monkeypatch):
    monkeypatch.setenv("EINFORGE_ARCH_LIST", f"avx2,gfx90a,{arch}")
    log = ptxas_log(EVERY[name].compile("cuda").source, arch)
    assert set(re.findall(r"(\d+) bytes (?:spill|stack frame)", log)) == {"0"}, log
    assert "serialized" not in log


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942"])
@pytest.mark.parametrize("name", some(EVERY, [*QUICK, "large_bfloat16", "large_int8"]))
def test_hip_compiles(name, arch, monkeypatch):
    monkeypatch.setenv("EINFORGE_ARCH_LIST", arch)
    kernel = EVERY[name].compile("hip")
    options = "--cuda-device-only", "-nogpuinc", "-nogpulib", "-O2", "-S", "-D__HIPCC_RTC__"
    assembly = clang(
        "-xhip",
        f"--offload-arch={arch}",
        *options,
        "-include",
        SHIMS / "hip.h",
        "-o-",
        "-",
        text=kernel.source,
    )
    assert ("v_mfma_" in assembly) == ("mfma" in kernel.explain())
    assert set(re.findall(r"vgpr_spill_count: *(\d+)", assembly)) == {"0"}


@pytest.mark.parametrize("backend", ["metal", "musa", "ipu"])
@pytest.mark.parametrize("name", some(CASES, QUICK))
def test_text_that_is_never_run_has_right_syntax(name, backend):
    source = CASES[name].compile(backend).source
    assert re.search(r"\bkernel void|__global__|poplar::Vertex", source)
    clang("-fsyntax-only", "-Wno-unknown-attributes", f"-I{SHIMS}", "-xc++", "-", text=source)


@pytest.mark.parametrize("backend", ["metal", "musa", "c-ipu"])
def test_host_programs_have_right_syntax(command, backend):
    command("save", "k", BACKEND=backend, COMPUTE_V1=MATVEC, CODE_ONLY="1")
    command("compile", "k", "project")
    assert "main.exe:" in Path("project/Makefile").read_text()
    clang("-fsyntax-only", "-Wall", "-Werror", f"-I{SHIMS}", "project/main.cpp")


def test_the_directx_project_links_for_windows(command):
    command("save", "k", BACKEND="c-hlsl_win64", COMPUTE_V1=MATVEC, CODE_ONLY="1")
    command("compile", "k", "project")
    subprocess.run(
        ["make", "-sC", "project", "main.exe", "CXX=x86_64-w64-mingw32-g++-posix"], check=True
    )
    assert Path("project/main.exe").read_bytes().startswith(b"MZ")


def installed(variable):
    return pytest.mark.skipif(variable not in os.environ, reason=f"opt-in: set {variable}")


@installed("TEST_ROCM")
@pytest.mark.parametrize("arch", ["gfx90a", "gfx942"])
def test_hiprtc_compiles_each_form(script, command, arch):
    variables = {"ROCM_PATH": os.environ["TEST_ROCM"], "EINFORGE_ARCH_LIST": arch}
    assert re.search(r"hip compiler +found", command("doctor", **variables).stdout)
    code = (
        "from device_programs import CASES; print(len([c.compile('hip') for c in CASES.values()]))"
    )
    assert int(script(code, PYTHONPATH=str(Path(__file__).parent), **variables)) == len(CASES)


@functools.cache
def sycl_variables():
    root = os.environ["TEST_SYCL"]
    return {
        "EINFORGE_SYCL_COMPILER": f"{root}/bin/icpx",
        "LD_LIBRARY_PATH": f"{root}/lib",
        "OCL_ICD_VENDORS": f"{root}/etc/OpenCL/vendors",
    }


@installed("TEST_SYCL")
@pytest.mark.parametrize("name", CASES)
def test_sycl_runs_each_form(script, name):
    code = f"from device_programs import CASES; c = CASES[{name!r}]; "
    code += "c.check(c.compile('sycl')); print('right')"
    assert script(code, PYTHONPATH=str(Path(__file__).parent), **sycl_variables()) == "right\n"


@installed("TEST_SYCL")
def test_the_workflow_on_sycl(command):
    variables = sycl_variables()
    assert (
        "(Checked: True)"
        in command(
            "save", "k", BACKEND="c-sycl_intel", COMPUTE_V1=MATVEC, CHECK="1", **variables
        ).stdout
    )
    command("compile", "k", "project", **variables)
    make = [
        "make",
        "-sC",
        "project",
        f"SYCLCXX={variables['EINFORGE_SYCL_COMPILER']} -fsycl",
        f"LDFLAGS=-Wl,-rpath,{os.environ['TEST_SYCL']}/lib",
    ]
    assert "=" in subprocess.check_output(make, env={**os.environ, **variables}, text=True)
