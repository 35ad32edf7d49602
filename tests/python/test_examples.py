"""The examples in the README and the manual run as they are written.

Those that build or install einforge are left to the tests of the wheel and of the CMake package.
"""

import os
import re
import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import tvm_ffi
from service import Server

import einforge

ROOT = Path(__file__).parents[2]
LAYER = "y[M, N] +=! x[M, K] * w[N, K]"
SCALED = """
@T.prim_func
def scaled(A: T.Buffer((4,), "float32"), alpha: T.float32, C: T.Buffer((4,), "float32")):
    for i in range(4):
        C[i] = A[i] * alpha
"""
CPP = """
#include <einforge/einforge.h>
#include <einforge/ops.h>
#include <algorithm>
namespace ops = einforge::ops;
einforge::Tensor ones(std::vector<int64_t> shape) {
  einforge::Tensor tensor(DLDataType{kDLFloat, 32, 1}, shape);
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  std::fill_n(tensor.data<float>(), count, 1.0F);
  return tensor;
}
int main() {
  einforge::Tensor a = ones({5, 32}), b = ones({32, 3}), y = ones({5, 3});
  API
  if (*y.data<float>() != 32) return 1;
  einforge::Tensor q = ones({1, 4, 2, 8}), k = ones({1, 4, 2, 8}), v = ones({1, 4, 2, 8});
  einforge::Tensor x = ones({2, 4}), p = ones({2, 4});
  const std::vector<DLTensor> outputs{p};
  { OPERATORS }
  return *p.data<float>() != 0.25F;
}
"""
# The pages that go on from a layer of the reader's own.
ABOUT_A_LAYER = ["command.md", "debugging.md", "export.md", "tuning.md"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks_in(page, language):
    # Searches are cut short.
    text = re.sub(r'(tune=|--seconds |STEP=|"seconds": )\d+', r"\g<1>1", page.read_text())
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def code_in(page, language):
    return "\n".join(blocks_in(page, language))


@pytest.fixture
def shell(command, command_path, monkeypatch):
    """Runs lines in a folder that looks like the checkout."""
    monkeypatch.setenv("EINFORGE_CACHE_DIR", "cache")
    monkeypatch.setenv("PATH", str(command_path.parent), prepend=os.pathsep)
    for folder in "examples", "benchmarks":
        Path(folder).symlink_to(ROOT / folder)

    def run(lines):
        done = subprocess.run(["bash", "-exc", lines], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def names(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@names([p for p in PAGES if code_in(p, "python") and p.name not in [*ABOUT_A_LAYER, "cluster.md"]])
def test_page(page, tmp_path):
    """It runs from a file, where a decorator finds its source."""
    (tmp_path / "page.py").write_text(code_in(page, "python"))
    assert runpy.run_path(str(tmp_path / "page.py"))


@names([ROOT / "docs" / name for name in ABOUT_A_LAYER])
def test_page_about_a_layer(page, shell):
    x, w = np.ones((64, 768), "float32"), np.ones((768, 768), "float32")
    for name, values in {"x": x, "w": w, "a": x[0, :4]}.items():
        np.save(name, values)
    Path("layer.ein").write_text(LAYER)
    Path("scaled.py").write_text(SCALED)
    Path("app.c").write_text(code_in(page, "c"))
    Path("other").mkdir()
    Path("other/records.sqlite").symlink_to(ROOT / "tests/python/data/formats/records.sqlite")
    inputs, weights = {"x": "float32[rows:64, 768]"}, {"w": w}
    kernel = einforge.compile(LAYER, inputs, constants=weights)
    kernel.save("layer.einforge")

    compute = f"""- einstein_v2("{LAYER}", {{"x": "float32[6, 9]", "w": "float32[4, 9]"}})"""
    lines = code_in(page, "sh").replace("'...'", f"'{compute}'")
    if os.uname().machine != "x86_64":
        lines = lines.replace("avx512,avx2,sse2", "neon")
    shell(lines)
    given = {"program": LAYER, "inputs": inputs, "weights": weights, "kernel": kernel, "x": x}
    exec(code_in(page, "python"), {"einforge": einforge, "np": np, "tvm_ffi": tvm_ffi, **given})


def test_the_benchmarking_page(shell):
    page = ROOT / "docs/benchmarking.md"
    lines = "".join(block for block in blocks_in(page, "sh") if block.startswith("einforge"))
    # Chance decides whether `diff` finds a regression.
    lines = re.sub(r"einforge diff.*", r"\g<0> || test $? = 1", lines.replace("gemm*", "gemm_6*"))
    assert "Roofline" in shell(lines) and Path("speedups.svg").exists()
    Path("own.yaml").write_text(code_in(page, "yaml"))
    assert "half" in shell("einforge bench own.yaml --only half")


def test_the_devices_page(shell):
    shell(code_in(ROOT / "docs/devices.md", "sh"))
    assert "__global__" in Path("kernel.cu").read_text() and Path("project/Makefile").exists()


def test_the_externs_page(shell):
    Path("mine.c").write_text("float twice(float x) { return 2 * x; }")
    Path("program.ein").write_text("y[I] = x[I].call(`twice`)")
    np.save("x", np.array([21], "float32"))
    shell("cc -shared -fPIC mine.c -o libmine.so")
    assert "42" in shell(code_in(ROOT / "docs/externs.md", "sh"))


def test_the_source_page(shell):
    kernel = einforge.compile(LAYER, {"x": "float32[6, 9]", "w": "float32[4, 9]"})
    Path("kernel.cpp").write_text(kernel.source)
    assert "T einforge_run" in shell(code_in(ROOT / "docs/source.md", "sh") + "nm kernel.o")


def test_the_service_page(shell, tmp_path):
    lines = blocks_in(ROOT / "docs/service.md", "sh")[-1].replace("curl", "curl -f --noproxy '*'")
    server = Server(tmp_path / "served")
    try:
        assert shell(lines.replace("localhost:8880", server.url)).count('"revision"') == 2
    finally:
        server.stop()


def test_the_cpp_fragments(shell):
    api, operators = (code_in(ROOT / "docs" / name, "cpp") for name in ("api.md", "operators.md"))
    Path("main.cpp").write_text(CPP.replace("API", api).replace("OPERATORS", operators))
    home = Path(sysconfig.get_path("platlib"), "einforge")
    shell(
        f"c++ -std=c++20 main.cpp -I{home}/include -I{home}/include/einforge/third_party"
        f" -L{home}/lib -leinforge -Wl,-rpath,{home}/lib && ./a.out"
    )
    assert Path("matmul.einforge").exists()


def test_the_cluster_page(tmp_path):
    code = code_in(ROOT / "docs/cluster.md", "python")
    (tmp_path / "page.py").write_text(code + "        print(kernel)")
    assert "Kernel (a) -> y" in subprocess.check_output(
        [sys.executable, tmp_path / "page.py"], text=True
    )


def test_tour(script):
    output = script(f"import runpy; runpy.run_path('{ROOT}/examples/tour.py', run_name='__main__')")
    assert re.search(r"^attention .*x", output, re.MULTILINE)
