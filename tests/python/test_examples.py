"""The Python and the commands in the README and the manual run as they are written."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tvm_ffi

import einforge

ROOT = Path(__file__).parents[2]
LAYER = "y[M, N] +=! x[M, K] * w[N, K]"
SCALED = """
@T.prim_func
def scaled(A: T.Buffer((4,), "float32"), alpha: T.float32, C: T.Buffer((4,), "float32")):
    for i in range(4):
        C[i] = A[i] * alpha
"""
# The pages that go on from a layer of the reader's own.
ABOUT_A_LAYER = ["command.md", "debugging.md", "export.md", "tuning.md"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_in(page, language):
    text = "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))
    # Searches are cut short.
    return re.sub(r"(tune=|--seconds |STEP=)\d+", r"\g<1>1", text)


def names(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@names([p for p in PAGES if code_in(p, "python") and p.name not in [*ABOUT_A_LAYER, "cluster.md"]])
def test_page(page, tmp_path):
    """It runs from a file, where a decorator finds its source."""
    (tmp_path / "page.py").write_text(code_in(page, "python"))
    assert runpy.run_path(str(tmp_path / "page.py"))


@names([ROOT / "docs" / name for name in ABOUT_A_LAYER])
def test_page_about_a_layer(page, command, command_path, monkeypatch):
    x, w = np.ones((64, 768), "float32"), np.ones((768, 768), "float32")
    for name, values in {"x": x, "w": w, "a": x[0, :4]}.items():
        np.save(name, values)
    Path("layer.ein").write_text(LAYER)
    Path("scaled.py").write_text(SCALED)
    Path("app.c").write_text(code_in(page, "c"))
    Path("examples").symlink_to(ROOT / "examples")
    Path("other").mkdir()
    Path("other/records.sqlite").symlink_to(ROOT / "tests/python/data/formats/records.sqlite")
    monkeypatch.setenv("EINFORGE_CACHE_DIR", "cache")
    monkeypatch.setenv("PATH", str(command_path.parent), prepend=os.pathsep)
    inputs, weights = {"x": "float32[rows:64, 768]"}, {"w": w}
    kernel = einforge.compile(LAYER, inputs, constants=weights)
    kernel.save("layer.einforge")

    compute = f"""- einstein_v2("{LAYER}", {{"x": "float32[6, 9]", "w": "float32[4, 9]"}})"""
    lines = code_in(page, "sh").replace("'...'", f"'{compute}'")
    if os.uname().machine != "x86_64":
        lines = lines.replace("avx512,avx2,sse2", "neon")
    done = subprocess.run(["bash", "-exc", lines], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    given = {"program": LAYER, "inputs": inputs, "weights": weights, "kernel": kernel, "x": x}
    exec(code_in(page, "python"), {"einforge": einforge, "np": np, "tvm_ffi": tvm_ffi, **given})


def test_the_cluster_page(tmp_path):
    code = code_in(ROOT / "docs/cluster.md", "python")
    (tmp_path / "page.py").write_text(code + "        print(kernel)")
    assert "Kernel (a) -> y" in subprocess.check_output(
        [sys.executable, tmp_path / "page.py"], text=True
    )


def test_tour(script):
    output = script(f"import runpy; runpy.run_path('{ROOT}/examples/tour.py', run_name='__main__')")
    assert re.search(r"^attention .*x", output, re.MULTILINE)
