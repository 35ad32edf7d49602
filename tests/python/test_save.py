"""Kernel.save and einforge.load."""

import gc
import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import einforge

LAYER = """
h[M, N] +=! x[M, K] * w[K, N]  # "packed", ünïcode
y[M, N] = max(h[M, N] + exp(bias[N]), 0) * alter(`gain:2.0`)
top[M] >=! y[M, N]
"""
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((13, 24), "float32")
W = RANDOM.standard_normal((24, 40), "float32")
BIAS = RANDOM.standard_normal(40, "float32")
VERSION_1 = Path(__file__).with_name("data") / "version1.einforge"


def layer(**options):
    constants = {"w": np.asfortranarray(W), "bias": BIAS}
    inputs = {"x": "float32[rows:13, 24]"}
    return einforge.compile(LAYER, inputs, constants=constants, outputs=["y", "top"], **options)


def expected(x, gain=2.0):
    return np.maximum(x @ W + np.exp(BIAS), 0) * gain


@pytest.fixture
def path(tmp_path):
    return tmp_path / "kernel.einforge"


def test_a_loaded_kernel_is_the_whole_kernel(path, backend):
    kernel = layer(backend=backend)
    kernel.save(path)
    loaded = einforge.load(str(path))
    assert (loaded.plan, loaded.explain()) == (kernel.plan, kernel.explain())
    assert repr(loaded) == repr(kernel)
    np.testing.assert_array_equal(loaded(X)[0], kernel(X)[0])

    view = RANDOM.standard_normal((300, 30), "float32")[:, 3:27]
    out = np.empty((300, 40), "float32"), np.empty(300, "float32")
    loaded(x=view, gain=0.5, out=out)
    np.testing.assert_allclose(out[0], expected(view, 0.5), atol=1e-4)
    np.testing.assert_array_equal(out[1], out[0].max(axis=1))

    again = path.with_name("again")
    loaded.save(again)
    assert again.read_bytes() == path.read_bytes()


def test_updates_and_free_sizes_survive(path):
    program = "hist[bins[P]] +=. 1 where P in count:2"
    einforge.compile(program, {"hist": "int32[3]", "bins": "int64[4]"}).save(path)
    hist = np.zeros(3, "int32")
    assert einforge.load(path)(hist, np.array([2, 2, 0, 1]), count=3) is hist
    assert hist.tolist() == [1, 0, 2]


@pytest.mark.parametrize("shape", [(), (0,), (3,)])
@pytest.mark.parametrize("dtype", [bool, "int8", "uint64", "float16", ml_dtypes.bfloat16])
def test_constants_of_every_kind(path, dtype, shape):
    value = (np.arange(np.prod(shape, dtype=int)) + 1).astype(dtype).reshape(shape)
    axes = "I" * len(shape)
    constants = {"odd": np.ones(1, "int8"), "c": value}
    einforge.compile(f"y[{axes}] = c[{axes}]", {}, constants=constants).save(path)
    np.testing.assert_array_equal(einforge.load(path)().astype("float64"), value.astype("float64"))


@pytest.mark.filterwarnings("ignore:the given plan does not fit")
def test_a_file_of_version_1_loads():
    kernel = einforge.load(VERSION_1)
    y, total = kernel(np.array([[1, 2, 3], [0, 0, -1]], "float32"), gain=2)
    assert y.tolist() == [[34, 42], [-6, -12]]
    assert total.tolist() == [76, -18]


def test_a_given_plan_is_followed_only_on_a_like_machine(path, monkeypatch):
    program, inputs = "y[R, C] = x[R, C] + x[C, R]", {"x": "float32[64, 64]"}
    monkeypatch.setenv("EINFORGE_NUM_THREADS", "1")
    plan = json.loads(einforge.compile(program, inputs).plan)
    plan["run"][0]["registers"]["prefetch_bytes"] += 192
    einforge.compile(program, inputs, plan=json.dumps(plan)).save(path)

    monkeypatch.setenv("EINFORGE_NUM_THREADS", "64")
    elsewhere = einforge.load(path)
    assert elsewhere.plan == einforge.compile(program, inputs).plan
    elsewhere.save(path)

    monkeypatch.setenv("EINFORGE_NUM_THREADS", "1")
    assert json.loads(einforge.load(path).plan) == plan


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


@pytest.mark.parametrize("has_room", [True, False])
def test_large_originals_are_kept_out_of_memory(path, monkeypatch, has_room):
    weights = np.ones((2048, 4096), "int32")
    program = "s[N] +=! w[N, K]; y[N] = s[N] + x[N]"
    einforge.compile(program, {"x": "int32[2048]"}, constants={"w": weights})
    if not has_room:
        monkeypatch.setenv("EINFORGE_CACHE_DIR", str(path.with_name("later")))
        monkeypatch.setenv("TMPDIR", str(path.with_name("missing")))
    gc.collect()
    before = resident_bytes()
    kernel = einforge.compile(program, {"x": "int32[2048]"}, constants={"w": weights})
    if has_room:
        assert resident_bytes() - before < weights.nbytes / 2
    weights[:] = 0
    kernel.save(path)
    assert (einforge.load(path)(np.ones(2048, "int32")) == 4097).all()


def test_any_damage_is_reported(path):
    whole = VERSION_1.read_bytes()
    places = [*range(20), *range(20, len(whole), 11), len(whole) - 1]
    flipped = [whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :] for i in places]
    cut = [whole[:i] for i in places]
    for damaged in [*flipped, *cut, whole + b"\n", whole.replace(b"\n", b"\r\n")]:
        path.write_bytes(damaged)
        with pytest.raises(
            einforge.Error, match=r"einforge' (is damaged|is not a saved|has format)"
        ):
            einforge.load(path)


def test_a_newer_format_is_refused_by_name(path):
    path.write_bytes(b"einforge kernel 3\nanything")
    with pytest.raises(einforge.Error, match="format version 3, and this einforge reads up to 2"):
        einforge.load(path)


def test_other_files_are_refused(path):
    with pytest.raises(einforge.Error, match="kernel.einforge': No such file"):
        einforge.load(path)
    with pytest.raises(einforge.Error, match="Is a directory"):
        einforge.load(path.parent)
    layer().save(path.with_name("layer.a"))
    with pytest.raises(einforge.Error, match="not a saved kernel, but a library"):
        einforge.load(path.with_name("layer.a"))
    with pytest.raises(einforge.Error, match="ends in .so or .a"):
        layer().save(path.with_name("layer.dll"))


@pytest.mark.parametrize("bad", [None, 3, "a\0b"])
def test_a_path_is_checked(bad):
    for function in einforge.load, layer().save:
        with pytest.raises(einforge.Error, match="path: expected the name of a file"):
            function(bad)


def test_a_name_need_not_be_utf8(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9")
    with pytest.raises(einforge.Error, match="No such file"):
        einforge.load(path)
    layer().save(path)
    assert [file.name for file in tmp_path.iterdir()] == [path.name]
    np.testing.assert_allclose(einforge.load(path)(X)[0], expected(X), atol=1e-4)


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, script):
    names = ["k.einforge", "k.a", "k.so"]
    for name in names:
        (tmp_path / name).write_text("old")
    said = script(f"""
        import resource, sys
        sys.modules["torch"] = None  # TVM-FFI would spend seconds on importing it.
        import numpy as np, einforge
        w = np.arange(50_000, dtype="float32")
        kernel = einforge.compile("y[I] = x[I] * w[I]", {{"x": w}}, constants={{"w": w}})
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        for name in {names}:
            try:
                kernel.save({str(tmp_path)!r} + "/" + name)
            except einforge.Error as error:
                print(error)
        """)
    assert said.count("File too large") == 3
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(
        names, "old"
    )
