"""The wheel stands alone. It is packed from the build that the editable install made."""

import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import debugged
import pytest

ROOT = Path(__file__).parents[2]
SYSTEM_LIBRARY = r"(libc|libm|libstdc\+\+|libgcc_s|libgomp|ld-linux[-\w]*)\.so\.\d+"
MATMUL = """
    a = library.ones((256, 256))
    y = einforge.compile("y[M, N] +=! a[M, K] * a[K, N]", {"a": a})(a)
    assert type(y) is type(a) and (y == a @ a).all()
    assert einforge.__file__.startswith(sys.prefix)
"""


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=3000)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_sdist(folder):
    code = "import os, sys, scikit_build_core.build as b; os.chdir(sys.argv[1]); "
    run(sys.executable, "-c", code + "b.build_sdist(sys.argv[2])", ROOT, folder)
    (path,) = folder.glob("*.tar.gz")
    return path


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    options = ["--no-build-isolation", "--no-deps", "--wheel-dir", folder]
    run(sys.executable, "-m", "pip", "wheel", *options, ROOT)
    (path,) = folder.iterdir()
    return path


@pytest.fixture
def environment(wheel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", wheel)
    return tmp_path / "venv"


def test_contents(wheel, tmp_path):
    assert "-py3-none-" in wheel.name and wheel.stat().st_size < 50e6
    with zipfile.ZipFile(wheel) as archive:
        large = [file.filename for file in archive.infolist() if file.file_size > 2e6]
        assert large == ["einforge/lib/libeinforge.so"]
        assert "einforge/py.typed" in archive.namelist()
        library = archive.extract(large[0], tmp_path)
        shipped = {name.removeprefix("einforge/lib/") for name in archive.namelist()}

    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", library))
    assert "libgomp.so.1" in needed
    assert {name for name in needed if not re.fullmatch(SYSTEM_LIBRARY, name)} <= shipped
    exported = run("nm", "--dynamic", "--defined-only", "--demangle", library).splitlines()
    # Besides the API: the command's entry point, and what the bindings register callbacks with.
    inner = Counter(re.findall(r"^\w+ \w einforge::([a-z_]+)::", "\n".join(exported), re.MULTILINE))
    assert inner.pop("tir") and inner.pop("ops") and inner.pop("device") and inner.pop("comm")
    assert inner == {"cli": 1, "externs": 4, "tune": 1}
    assert 0 < len(exported) - sum("einforge::tir::" in line for line in exported) < 140
    foreign = [line.split()[-1] for line in exported if "einforge::" not in line]
    assert foreign == ["__jit_debug_descriptor", "__jit_debug_register_code"]


def test_without_torch_or_a_compiler(environment, script):
    imports = """
    import sys, einforge, numpy as library
    assert "torch" not in sys.modules
    """
    script(imports + MATMUL, python=environment / "bin/python", PATH="")
    assert "Checked: True" in run(environment / "bin/einforge", "--check")


def test_gdb_finds_kernels_through_the_stripped_library(environment):
    (program,) = environment.glob("lib/python*/site-packages/einforge/bin/einforge")
    shown = debugged.run_under_gdb(program, "break einforge_gap", "run", "backtrace 1")
    assert re.search(debugged.frame("einforge_gap", 4), shown), shown


@pytest.mark.slow
@pytest.mark.parametrize("order", ["einforge, torch as library", "torch as library, einforge"])
def test_with_torch(environment, script, order):
    # Lends it this environment's torch. Its own packages come first on the path.
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "torch.pth").write_text(sysconfig.get_path("purelib"))
    script(f"\n    import sys, {order}{MATMUL}", python=environment / "bin/python")


def test_the_sdist_has_every_source(tmp_path):
    with tarfile.open(make_sdist(tmp_path)) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    folders = [ROOT / name for name in ("src", "include", "cmake", "python")]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert {str(path.relative_to(ROOT)) for path in files if path.suffix != ".pyc"} <= packed
    assert not any(name.startswith(("build/", ".venv/")) for name in packed)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sdist", "git"])
def test_installing_from_source(kind, tmp_path, monkeypatch, script):
    source = make_sdist(tmp_path) if kind == "sdist" else f"git+file://{ROOT}"
    monkeypatch.chdir(tmp_path)
    # With this, pip's temporary folders find the objects of the editable build.
    monkeypatch.setenv("CCACHE_BASEDIR", tempfile.gettempdir())
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", source)
    script("\n    import sys, einforge, numpy as library" + MATMUL, python="venv/bin/python")
    assert "Checked: True" in run("venv/bin/einforge", "--check")
