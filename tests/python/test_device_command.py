"""Antares's workflow, `backends`, `bench` and `doctor` on devices."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from antares_runs import MATVEC, MATVEC_SUM, checksum, compute, pattern, results

ANTARES_NAMES = """c-scpu c-mcpu c-mcpu_avx512 c-mcpu_android c-cuda c-cuda_win64 c-rocm
c-rocm_win64 c-hlsl_win64 c-hlsl_xbox c-ocl_amdgpu c-ocl_nvidia c-ocl_intel c-ocl_android
c-sycl_intel c-sycl_cuda c-ipu""".split()  # noqa: SIM905
CENTRE = compute(
    "s[J] +=! x[I, J]; y[I, J] = x[I, J] - s[J] * alter(`gain:0.5`)",
    x={"dtype": "float32", "shape": ["rows:40", 24]},
)
CENTRED = pattern(0, 40, 24) - pattern(0, 40, 24).sum(axis=0) * 0.5
BAD_GATHER = compute("y[P] = t[i[P] - 1]", t="float32[4]", i="int32[4]")
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}


@pytest.mark.parametrize("backend", ["c-ocl_intel", "vulkan", "c-hlsl_win64"])
def test_a_saved_file_is_evaluated_by_its_own_backend(command, backend):
    done = command("save", "k", BACKEND=backend, COMPUTE_V1=CENTRE, CHECK="1")
    assert results(done)["K/0"] == checksum(CENTRED) and "(Checked: True)" in done.stdout
    text = Path("k").read_text()
    assert f"// BACKEND: {backend} " in text and "[thread_extent] threadIdx.x" in text
    done = command("eval", "k", CHECK="1")
    assert results(done)["K/0"] == checksum(CENTRED) and not done.stderr


def test_edits_to_a_saved_file_count(command):
    command("save", "k.cl", BACKEND="opencl", COMPUTE_V1=CENTRE, CODE_ONLY="1")
    text = Path("k.cl").read_text()

    def evaluate(old, new, **options):
        assert re.search(old, text)
        Path("edited.cl").write_text(re.sub(old, new, text))
        return command("eval", "edited.cl", **options)

    assert results(evaluate(r"gain = 0\.5", "gain = 0"))["K/0"] == checksum(pattern(0, 40, 24))
    assert (
        "undeclared" in evaluate(r"get_group_id\(0\)|get_local_id\(0\)", "nowhere", status=1).stderr
    )
    assert (
        "threads in a block"
        in evaluate(r"threadIdx.x = \d+", "threadIdx.x = 99999", status=1).stderr
    )
    assert "null character" in evaluate("// ARCH", "//\0\n// ARCH", status=1).stderr
    assert "line" in evaluate(r"blockIdx.x = \d+", "blockIdx.x = many", status=1).stderr


@pytest.mark.parametrize("backend", ["opencl", "vulkan"])
def test_a_project_builds_and_runs(command, backend):
    command("save", "k", BACKEND=backend, COMPUTE_V1=CENTRE, CODE_ONLY="1")
    command("compile", "k", "project")
    done = subprocess.run(["make", "-sC", "project"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"-?\d+(?:\.\d+)?e?\S*", done.stdout.partition("=")[2])[0].startswith("-19")
    Path("project/device.hpp").write_text("// Mine.")
    assert "would be lost" in command("compile", "k", "project", status=1).stderr


def test_a_failed_check_is_reported_from_the_program_and_from_its_file(command):
    command("save", "k.cl", BACKEND="opencl", COMPUTE_V1=BAD_GATHER, CODE_ONLY="1")
    for done in (
        command(BACKEND="opencl", COMPUTE_V1=BAD_GATHER, status=1),
        command("eval", "k.cl", status=1),
    ):
        assert "index -1, extent 4" in done.stderr and "Incorrect compute kernel" in done.stdout


def test_each_kernel_is_dumped(command):
    text = compute("s[] +=! x[P]; y[P] = x[P] + s[]", x="float32[3]")
    done = command(BACKEND="opencl", COMPUTE_V1=text, AB_DEBUG="1")
    assert "y:float32[3] = [7, 8, 9]" in done.stderr


@pytest.mark.parametrize(
    "backend,variables,arch,word",
    [
        ("c-cuda", {"EINFORGE_ARCH_LIST": "avx2,gfx90a,sm_90"}, "sm_90", "__global__"),
        ("c-cuda_win64", {"HARDWARE_CONFIG": "NVIDIA-A100"}, "sm_80", "__global__"),
        ("c-rocm", {"AMDGFX": "942"}, "gfx942", "__global__"),
        ("musa", {}, "mp_", "__global__"),
        ("metal", {}, "", "kernel void"),
        ("c-sycl_intel", {}, "", "sycl::"),
        ("c-hlsl_xbox", {}, "", "numthreads"),
        ("c-ocl_android", {}, "", "kernel"),
        ("c-ipu", {}, "", "Vertex"),
    ],
)
def test_source_and_project_without_the_device(command, backend, variables, arch, word):
    command("save", "k", BACKEND=backend, COMPUTE_V1=MATVEC, CODE_ONLY="1", **variables, **NO_GPU)
    text = Path("k").read_text()
    assert word in text and f"// ARCH: {arch}" in text
    command("compile", "k", "project", **NO_GPU)
    assert {"Makefile", "main.cpp", "device.hpp"} < {
        path.name for path in Path("project").iterdir()
    }


@pytest.mark.parametrize(
    "variables,status,message",
    [
        ({"BACKEND": "c-cuda"}, 1, "EINFORGE_ARCH_LIST"),
        ({"BACKEND": "metal"}, 1, "Xcode"),
        ({"BACKEND": "cuda", "EINFORGE_ARCH_LIST": "sm_80", "STEP": "4"}, 1, "needs a device"),
        ({"BACKEND": "emulator", "STEP": "4"}, 1, "cannot be tuned"),
        ({"BACKEND": "opencl", "DEVICE_ID": "77"}, 1, "no device 'opencl:77'"),
        ({"BACKEND": "opencl", "DEV_ID": "77"}, 1, "no device 'opencl:77'"),
        ({"BACKEND": "opencl", "DEVICE_ID": "first"}, 2, "DEVICE_ID must be a whole number"),
        ({"BACKEND": "opencl", "HARDWARE_CONFIG": "A1000"}, 1, "did you mean 'A100'"),
    ],
)
def test_refusal(command, variables, status, message):
    assert message in command(COMPUTE_V1=MATVEC, status=status, **variables, **NO_GPU).stderr


def test_steps_are_tuned_and_committed(command):
    done = command(
        BACKEND="opencl", DEVICE_ID="0", COMPUTE_V1=MATVEC, STEP="3", COMMIT="force", CHECK="1"
    )
    assert results(done)["K/0"] == MATVEC_SUM and "[Best Config]" in done.stdout
    assert "opencl" in command("records", "list").stdout


def test_backends_says_what_each_can_do(command):
    lines = command("backends", **NO_GPU).stdout.splitlines()
    rows = {name: rest for name, *rest in (re.split(r"  +", line, maxsplit=2) for line in lines)}
    assert len(ANTARES_NAMES) == 17 and set(ANTARES_NAMES) < set(rows)
    assert {rows[name][0] for name in ("cpu", "opencl", "vulkan", "c-hlsl_win64")} == {"run, tune"}
    assert rows["metal"][0] == "print" and "Xcode" in rows["metal"][1]
    assert rows["cuda"][0] != "run, tune" and "driver" in rows["cuda"][1]


def test_bench_times_a_device(command):
    twice = {"text": "y[P] = x[P] * 2", "inputs": {"x": "float32[999]"}}
    suite = {"version": 1, "programs": {"twice": twice}, "cases": [{"program": "twice"}]}
    Path("suite.yaml").write_text(json.dumps(suite))
    command("bench", "suite.yaml", "--rounds", "2", "-o", "out.json", BACKEND="opencl")
    [row] = json.loads(Path("out.json").read_text())["rows"]
    assert row["isa"] == "opencl" and np.all(np.array(row["samples"]) > 0)
    assert "`bench` times" in command("profile", "suite.yaml", BACKEND="opencl", status=1).stdout


def test_doctor_lists_what_is_missing(command):
    report = command("doctor", PATH="/nowhere", **NO_GPU).stdout
    assert re.search(r"^opencl devices +found +0: ", report, re.M)
    assert re.search(r"^vulkan compiler +missing .*glslang", report, re.M)
    assert re.search(r"^cuda devices +missing .*driver", report, re.M)


def test_doctor_checks_a_device(command):
    report = command("doctor", "--check", BACKEND="vulkan:0").stdout
    assert len(re.findall(r"^  \S.* ok$", report, re.M)) >= 19 and "1 of 1 passed" in report


def test_doctor_outlives_a_device_that_hangs(command):
    Path("glslangValidator").write_text(
        '#!/bin/sh\ncase "$*" in *--version*) echo Glslang;; *) exec /bin/sleep 3;; esac\n'
    )
    Path("glslangValidator").chmod(0o755)
    done = command("doctor", "--check", "--seconds", "1", BACKEND="vulkan:0", PATH=".", status=1)
    assert "the time ran out" in done.stdout and "0 of 1 passed" in done.stdout


@pytest.mark.slow
def test_doctor_races_pytorch(command):
    report = command("doctor", "--check", "--matrix-size", "256", BACKEND="cpu").stdout
    assert report.count("times the speed of torch.compile") == 4
