"""The cache of compiled code. Other processes here are the command, which starts quickly."""

import os
import resource
import signal
import stat
import subprocess

import numpy as np
import pytest

import einforge

X = np.arange(64, dtype="float32")
COMPUTE = '- einstein_v2("y[I] = x[I] * 2.0", {"x": "float32[64]"})'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EINFORGE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "code"


@pytest.fixture
def compiles(folder, monkeypatch, capfd):
    """Runs a kernel, and tells whether its code had to be compiled."""
    monkeypatch.setenv("EINFORGE_LOGLEVEL", "info")

    def run(factor=2, name="x"):
        kernel = einforge.compile(f"y[I] = {name}[I] * {factor}.0", {name: X})
        np.testing.assert_array_equal(kernel(X), X * factor)
        log = capfd.readouterr().err
        assert ("cache: compiled" in log) != ("cache: found" in log)
        return "cache: compiled" in log

    return run


def test_key_follows_the_code_and_not_the_names(compiles, folder):
    assert [compiles(), compiles(), compiles(name="other"), compiles(3)] == [1, 0, 0, 1]
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_key_follows_the_target(compiles, monkeypatch):
    assert compiles()
    monkeypatch.setenv("EINFORGE_ARCH_LIST", "sse2,neon")
    assert [compiles(), compiles()] == [os.uname().machine == "x86_64", False]


def test_the_cap_removes_what_was_used_longest_ago(compiles, folder, monkeypatch):
    monkeypatch.setenv("EINFORGE_CACHE_MB", "1")
    assert compiles(2) and compiles(3)
    for entry in folder.iterdir():
        os.utime(entry, (1000, 1000))
    for name in "notes.txt", *(f"{number}.einforge" for number in range(40)):
        (folder / name).write_bytes(bytes(50_000))
        os.utime(folder / name, (2000, 2000))
    assert not compiles(2)
    assert all(compiles(factor) for factor in range(4, 24))
    assert 700_000 < sum(entry.stat().st_size for entry in folder.glob("*.einforge")) <= 2**20
    assert [compiles(2), compiles(3)] == [False, True] and (folder / "notes.txt").exists()


def test_entry_serves_another_process(compiles, command):
    command(COMPUTE_V1=COMPUTE)
    assert not compiles()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:20],
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: data + data,
        lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:],
        lambda data: bytes(len(data)),
    ],
)
def test_damaged_entry_is_rebuilt(compiles, folder, damage):
    compiles()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_something_else_under_an_entrys_name(compiles, folder, make):
    compiles()
    (entry,) = folder.iterdir()
    entry.unlink()
    make(entry)
    assert [compiles(), compiles()] == [True, False]


def test_entry_under_anothers_name_is_not_trusted(compiles, folder):
    compiles(2)
    (first,) = folder.iterdir()
    compiles(3)
    (second,) = set(folder.iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert compiles(3)


def test_concurrent_writers(compiles, folder, command_path):
    environment = {**os.environ, "COMPUTE_V1": COMPUTE, "CHECK": "1", "EINFORGE_LOGLEVEL": ""}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    writers = [subprocess.Popen([command_path], env=environment, **pipes) for _ in range(8)]
    for writer in writers:
        assert (writer.communicate(timeout=120)[1], writer.returncode) == (b"", 0)
    assert len(list(folder.iterdir())) == 1
    assert not compiles()


def test_writer_killed_mid_write(compiles, folder, command):
    # The system ends a process at the moment when one of its files passes this size.
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    command(COMPUTE_V1=COMPUTE, status=-signal.SIGXFSZ, before_start=limit_file_size)
    assert [file.stat().st_size for file in folder.iterdir()] == [100]
    assert [compiles(), compiles()] == [True, False]
    command("clean")
    assert not list(folder.iterdir())


def test_unwritable_folder_warns_once(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # Not even root can make a folder under it.
    monkeypatch.setenv("EINFORGE_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with pytest.warns(RuntimeWarning, match="EINFORGE_CACHE_DIR") as caught:
        kernels = [einforge.compile(f"y[I] = x[I] + {k}.0", {"x": X}) for k in (1, 2)]
    assert len(caught) == 1
    assert [kernel(X)[0] for kernel in kernels] == [1, 2]


def test_clean_removes_only_compiled_code(compiles, folder, command):
    assert "Removed 0 files" in command("clean").stdout
    compiles()
    others = [folder / "notes.txt", folder.parent / "thesis.tex"]
    for file in others:
        file.touch()
    command("clean")
    assert all(file.exists() for file in others)
    assert compiles()
