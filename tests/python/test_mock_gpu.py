"""CUDA and HIP from end to end: the printed text runs on the CPU, behind a mock of the driver."""

import os
import subprocess
from pathlib import Path

import pytest
from antares_runs import MATVEC, MATVEC_SUM, results
from device_programs import CASES
from mock_gpu import build_mock, nvidia_file, variables_for

PRELUDE = """
import sys; sys.modules["torch"] = None  # TVM-FFI would import it, and it the real NVRTC.
import ctypes, numpy as np, pytest, einforge
from einforge import ops, tir
from numpy.testing import assert_array_equal
mock = ctypes.CDLL("libcuda.so.1")
mock.mock_last_stream.restype = ctypes.c_void_p
x = np.arange(24, dtype="float32").reshape(4, 6)
"""
PRODUCTS = [name for name in CASES if "float16" in name or "int8" in name]


@pytest.fixture(scope="module")
def mock(tmp_path_factory):
    return build_mock(tmp_path_factory.mktemp("mock"))


@pytest.fixture
def on_gpu(mock, script):
    def run(code, arch="sm_80"):
        return script(
            f"exec({PRELUDE!r})\nif True:\n{code}\nprint('done')", **variables_for(mock, arch)
        )

    return run


@pytest.mark.parametrize(
    "backend, arch, names",
    [
        ("cuda", "sm_80", list(CASES)),
        ("cuda", "sm_75", ["product", "float16", "softmax"]),
        ("hip", "gfx90a", [*PRODUCTS, "softmax", "scan", "scatter_add", "argmax"]),
        ("hip", "gfx942", ["int8"]),
        pytest.param("cuda", "sm_90", list(CASES), marks=pytest.mark.slow),
        pytest.param("hip", "gfx942", list(CASES), marks=pytest.mark.slow),
    ],
)
def test_the_text_of_each_form_is_right(on_gpu, backend, arch, names):
    code = f"""
    from device_programs import CASES
    for name in {names}:
        print(name, flush=True)
        CASES[name].check(CASES[name].compile({backend!r}))
    """
    assert on_gpu(code, arch).split() == [*names, "done"]


@pytest.mark.parametrize("backend, arch", [("cuda", "sm_80"), ("hip", "gfx90a")])
def test_other_streams(on_gpu, backend, arch):
    code = f"""
    import tvm_ffi
    kernel = einforge.compile("y[R, C] = x[R, C] + 1.0", {{"x": x}}, backend={backend!r})
    there = einforge.to_device(x, {backend!r})
    waits = ctypes.c_int.in_dll(mock, "mock_whole_waits")

    def waits_in(step):
        before = waits.value
        step()
        return waits.value - before

    assert waits_in(lambda: einforge.synchronize({backend!r})) == 1
    # Memory that was lent to another stream is not reused before the device has finished.
    held = [kernel(there), kernel(there)]
    held[1].__dlpack__(stream=64)
    assert [waits_in(held.pop), waits_in(held.pop)] == [1, 0]

    ctypes.c_void_p.in_dll(mock, "mock_captured_stream").value = 64
    device = tvm_ffi.device({backend.replace("hip", "rocm")!r}, 0)
    with tvm_ffi.use_raw_stream(device, 64), pytest.raises(einforge.Error, match="captured"):
        kernel(there)
    """
    assert on_gpu(code, arch).split() == ["done"]


def test_a_large_tile_takes_dynamic_shared_memory(on_gpu):
    assert on_gpu("""
    from device_programs import product
    declared = {"a": "float16[rows:4096, depth:4096]", "b": "float16[depth:4096, 4096]"}
    kernel = einforge.compile(product("float16", "", "").text, declared, backend="cuda")
    assert "extern __shared__" in kernel.source and "cp.async" in kernel.source
    a, b = np.eye(5, 16, dtype="float16"), (np.arange(16 * 4096) % 13).astype("float16")
    assert_array_equal(kernel(a, b.reshape(16, -1)), b.reshape(16, -1)[:5])
    """)


def test_another_librarys_tensors_are_used_where_they_are_and_on_its_stream(on_gpu):
    assert on_gpu("""
    import tvm_ffi
    kernel = einforge.compile("y[I, J] = x[I, J] * 2", {"x": x}, backend="cuda")
    theirs = tvm_ffi.from_dlpack(einforge.to_device(x, "cuda"))
    out = einforge.to_device(x, "cuda")
    with tvm_ffi.use_raw_stream(tvm_ffi.device("cuda:0"), 0x1230):
        assert type(kernel(theirs)) is tvm_ffi.Tensor
        kernel(theirs, out=out)
    assert mock.mock_last_stream() == 0x1230
    assert_array_equal(out, x * 2)
    assert mock.mock_last_stream() is None
    with pytest.raises(einforge.Error, match="on the CPU or on cuda:0, got one on cuda:1"):
        kernel(einforge.to_device(out, "cuda:1"))
    """)


@pytest.mark.parametrize("backend, arch", [("cuda", "sm_80"), ("hip", "gfx90a")])
def test_the_call_after_one_without_memory_works(on_gpu, backend, arch):
    code = f"""
    kernel = einforge.compile("y[I, J] = x[I] * x[J]", {{"x": "float32[n:4]"}}, backend={backend!r})
    with pytest.raises(einforge.Error, match="out of memory"):
        kernel(np.ones(10000, "float32"))
    assert_array_equal(kernel(x[0]), np.outer(x[0], x[0]))
    """
    assert on_gpu(code, arch)


def test_cublas(on_gpu):
    assert on_gpu("""
    there = einforge.to_device(x, "cuda")
    assert_array_equal(ops.matmul(x, x, transb=True, library="cublas"), x @ x.T)
    product = ops.matmul(there, x[:, ::2], transa=True, library="cublas")
    assert product.backend == "cuda:0"
    assert_array_equal(product, x.T @ x[:, ::2])
    with pytest.raises(einforge.Error, match="CBLAS cannot read a tensor on cuda:0"):
        ops.matmul(there, x.T, library="cblas")
    with pytest.raises(einforge.Error, match="expected floats for cuBLAS, got int32"):
        ops.matmul(x.astype("int32"), x.T.astype("int32"), library="cublas")

    import as_written
    kernel = as_written.build('''
    def f(A: T.Buffer((2, 3, 4), "float32"), B: T.Buffer((1, 6, 4), "float32"),
          C: T.Buffer((2, 3, 6), "float32")):
        T.evaluate(T.call_packed("tvm.contrib.cublas.batch_matmul", A, B, C, False, True, 2.0, 1.0))
    ''')
    a, b, c = x.reshape(2, 3, 4), x.reshape(1, 6, 4), np.ones((2, 3, 6), "float32")
    kernel(a, b, c)
    assert_array_equal(c, 2 * a @ b[0].T + 1)
    """)


def test_tensorir_on_tensor_cores(on_gpu):
    assert on_gpu("""
    from interpreted import function
    from test_tir_tensor_cores import LAYOUTS, fragments, warp_product
    for shape, dtype in LAYOUTS:
        if dtype == "int1":
            continue
        sums = {"float16": "float32", "float64": "float64"}.get(dtype, "int32")
        body, v = warp_product(shape, dtype, sums)
        v["A"], v["B"] = v["A"].clip(-8, 7), v["B"].clip(-8, 7)
        want = v["C"] + v["A"] @ v["B"].T
        tir.build(function(body, **v), backend="cuda")(*v.values())
        assert_array_equal(v["C"], want, err_msg=shape + dtype)
    for m, n, is_transposed in (16, 16, False), (32, 8, True), (8, 32, False):
        body, v, want = fragments(m, n, is_transposed)
        tir.build(function(body, **v), backend="cuda")(*v.values())
        assert_array_equal(v["C"], want)
    """)


def test_the_whole_workflow(command, mock):
    variables = {**variables_for(mock, "sm_80"), "BACKEND": "c-cuda", "DEVICE_ID": "1"}
    done = command("save", "k.cu", COMPUTE_V1=MATVEC, CHECK="1", **variables)
    assert results(done)["K/0"] == MATVEC_SUM and "(Checked: True)" in done.stdout
    Path("bad.cu").write_text(Path("k.cu").read_text().replace("threadIdx.x;", "nowhere;"))
    assert "'nowhere'" in command("eval", "bad.cu", status=1, **variables).stderr

    command("compile", "k.cu", "project", **variables)
    include = nvidia_file("nvidia-cuda-runtime", "cuda.h").parent
    compiler = variables["MOCK_COMPILER"]
    build = f"{compiler} kernels.cu sm_80 kernels.fatbin && "
    build += f"make -s CXXFLAGS=-I{include} LDFLAGS=-L{mock}"
    printed = subprocess.check_output(
        build, shell=True, cwd="project", env={**os.environ, **variables}, text=True
    )
    assert "=" in printed


@pytest.mark.slow
def test_the_gpu_check_races_cublas(command, mock):
    variables = {
        **variables_for(mock, "sm_90"),
        "BACKEND": "cuda:0",
        "EINFORGE_PYTHON": "/bin/true",
    }
    report = command(
        "doctor", "--check", "--matrix-size", "64", "--seconds", "100", **variables
    ).stdout
    assert "FAILED" not in report and report.count("times the speed of cuBLAS") == 4


def test_the_text_of_wgmma_is_right(on_gpu):
    on_gpu(
        """
        from device_programs import GROUPED, GROUPINGS, check_groupings
        check_groupings("cuda", zip(GROUPED, GROUPINGS))
        """,
        "sm_90",
    )
