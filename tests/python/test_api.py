"""compile, einsum and Kernel, with good arguments; and the settings."""

import copy
import gc
import importlib.metadata
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import einforge

MATMUL = "y[M, N] +=! a[M, K] * b[K, N]"
A = np.arange(12, dtype="float32").reshape(3, 4)
B = np.arange(20, dtype="float32").reshape(4, 5)


def test_public_surface():
    public = [name for name in dir(einforge) if not name.startswith("_")]
    assert [name for name in public if name not in ("torch", "cluster")] == einforge.__all__
    assert einforge.__version__ == importlib.metadata.version("einforge")


@pytest.mark.parametrize(
    "declaration",
    [
        A,
        "float32[3, 4]",
        "float32[rows:48, 4]",
        " Float32 [3,\t4]",
        {"dtype": "float32", "shape": [3, 4]},
        {"dtype": np.float32, "shape": ("rows:7", 4)},
        {"dtype": A.dtype, "shape": A.shape},
    ],
)
def test_ways_to_declare_an_input(backend, declaration):
    kernel = einforge.compile(MATMUL, {"a": declaration, "b": B}, backend=backend)
    assert_array_equal(kernel(A, B), A @ B, strict=True)


def test_inputs_by_name():
    kernel = einforge.compile(MATMUL, {"a": A, "b": B})
    assert_array_equal(kernel(b=B, a=A), A @ B)
    assert_array_equal(kernel(A, b=B), A @ B)
    assert repr(kernel) == "<einforge.Kernel (a, b) -> y>"


def test_deep_copy():
    kernel = copy.deepcopy(einforge.compile(MATMUL, {"a": A, "b": B}))
    assert_array_equal(kernel(A, B), A @ B)


def test_input_named_like_a_parameter():
    kernel = einforge.compile("y[I] = self[I] + args[I]", {"self": A[0], "args": A[0]})
    assert_array_equal(kernel(self=A[0], args=A[1]), A[0] + A[1])


def test_results_are_fresh_writable_and_aligned():
    kernel = einforge.compile(MATMUL, {"a": A, "b": B})
    first, second = kernel(A, B), kernel(A, B)
    del kernel
    gc.collect()
    first[:] = 0
    assert_array_equal(second, A @ B)
    assert first.ctypes.data % 64 == 0


def test_several_outputs(backend):
    program = "s[R] +=! a[R, C]; y[R, C] = a[R, C] - s[R]"
    kernel = einforge.compile(program, {"a": A}, outputs=["y", "s"], backend=backend)
    out = (np.empty_like(A), np.empty(3, "float32"))
    for y, s in kernel(A), kernel(A, out=out):
        assert_array_equal(s, A.sum(1))
        assert_array_equal(y, A - A.sum(1, keepdims=True))
    assert y is out[0] and s is out[1]


def test_no_inputs_gives_numpy(backend):
    result = einforge.compile("y[I] = I * 2 where I in 4", {}, backend=backend)()
    assert_array_equal(result, np.array([0, 2, 4, 6], "int32"), strict=True)


@pytest.mark.parametrize("gain", [2, 2.0, np.float64(2), np.array(2, "f4"), np.array([2], "f4")])
@pytest.mark.parametrize("declared", ["float32[]", "float32[1]", 1.0])
def test_scalar_input(backend, declared, gain):
    kernel = einforge.compile("y[I] = x[I] * g[]", {"x": A[1], "g": declared}, backend=backend)
    assert_array_equal(kernel(A[1], gain), A[1] * 2, strict=True)


@pytest.mark.parametrize(
    "dtype,value", [("float16", 0.1), ("int8", -128), ("uint64", 2**64 - 1), ("int64", -(2**63))]
)
def test_number_takes_the_inputs_type(dtype, value):
    result = einforge.compile("y[] = g[]", {"g": f"{dtype}[]"})(value)
    assert_array_equal(result, np.array(value, dtype), strict=True)


def test_alter_scalar(backend):
    program = "y[I] = x[I] * const(0.5).alter(`gain`)"
    kernel = einforge.compile(program, {"x": A[1]}, backend=backend)
    assert_array_equal(kernel(A[1], gain=3), A[1] * 3)
    assert_array_equal(kernel(A[1]), A[1] / 2)


def test_size_that_no_shape_gives(backend):
    kernel = einforge.compile("y[I] = I where I in count:5", {}, backend=backend)
    assert [len(kernel(count=count)) for count in (9, 0, 9)] == [9, 0, 9]
    assert_array_equal(kernel(), np.arange(5))


def test_constants_may_be_views_and_are_copied(backend):
    b = np.asfortranarray(B)[::-1]
    want = A @ b
    kernel = einforge.compile(MATMUL, {"a": A}, constants={"b": b}, backend=backend)
    b[:] = 0
    assert_array_equal(kernel(A), want)


def test_scatter_returns_its_target(backend):
    counts, bins = np.zeros(3, "int32"), np.array([2, 0, 2], "int32")
    inputs = {"counts": counts, "bins": bins}
    kernel = einforge.compile("counts[bins[P]] +=. 1", inputs, backend=backend)
    assert kernel(counts, bins) is counts
    assert kernel(counts, bins, out=counts) is counts
    other = kernel(counts, bins, out=np.empty_like(counts))
    assert counts.tolist() == other.tolist() == [3, 0, 6]


def test_plan_round_trips(recwarn):
    inputs = {"a": "float32[64, 48]", "b": "float32[48, 80]"}
    plan = einforge.compile(MATMUL, inputs).plan
    assert json.loads(einforge.compile(MATMUL, inputs, plan=plan).plan) == json.loads(plan)
    assert not recwarn.list
    assert einforge.compile(MATMUL, inputs, backend="interpreter").plan is None


def test_plan_that_does_not_fit_is_a_python_warning_at_the_call():
    with pytest.warns(RuntimeWarning, match="plan") as caught:
        kernel = einforge.compile(MATMUL, {"a": A, "b": B}, plan="{}")
    assert caught[0].filename == __file__
    assert_array_equal(kernel(A, B), A @ B)


def test_explain_gives_the_scratch():
    kernel = einforge.compile(MATMUL, {"a": A, "b": B})
    assert f"Scratch: {kernel._scratch_bytes} bytes" in kernel.explain()


def test_program_error_has_its_place_and_pickles():
    with pytest.raises(einforge.ProgramError) as caught:
        einforge.compile("t[I] = x[I]\ny[I] = tt[I]", {"x": A[0]})
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.line, error.column) == (2, 8)
        assert "tt" in error.message and "^" not in error.message
        assert "y[I] = tt[I]" in str(error) and "^" in str(error)


@pytest.mark.parametrize(
    "change,message",
    [
        ({"program": None}, "program: expected a string, got NoneType"),
        ({"inputs": [A, B]}, "inputs: expected a mapping"),
        ({"inputs": {1: A}}, "name of input 1"),
        ({"inputs": {"a": [1.0], "b": B}}, "input 'a': expected an array, got list"),
        ({"inputs": {"a": {"dtype": "float32"}, "b": B}}, "input 'a': expected a 'dtype'"),
        ({"inputs": {"a": A.astype("complex64"), "b": B}}, "complex64"),
        ({"inputs": {"a": A.astype(object), "b": B}}, "input 'a'"),
        ({"inputs": {"a": A}, "constants": {"b": "float32[4, 5]"}}, "constant 'b': expected an"),
        ({"outputs": []}, "one or more names"),
        ({"outputs": ["z"]}, "'z'"),
        ({"plan": 3}, "plan: expected a string"),
        ({"backend": "interpeter"}, "did you mean 'interpreter'"),
        ({"backend": "cpu:1"}, "'cpu' has no devices to choose from"),
    ],
)
def test_compile_refuses(change, message):
    with pytest.raises(einforge.Error, match=message):
        einforge.compile(**{"program": MATMUL, "inputs": {"a": A, "b": B}, **change})


@pytest.mark.parametrize(
    "name,value",
    [
        ("NUM_THREADS", "0"),
        ("NUM_THREADS", "2x"),
        ("NUM_THREADS", "99999999999"),
        ("JIT_VERBOSE", "yes"),
        ("LOGLEVEL", "loud"),
        ("LOGDEST", "/dev/null/log"),
        ("ARCH_LIST", "avx3"),
    ],
)
def test_bad_setting_is_refused_by_name(monkeypatch, name, value):
    monkeypatch.setenv(f"EINFORGE_{name}", value)
    with pytest.raises(einforge.Error, match=f"EINFORGE_{name}"):
        einforge.compile(MATMUL, {"a": A, "b": B})


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf"), "5", True])
def test_tune_takes_only_seconds(seconds):
    with pytest.raises(einforge.Error, match="tune: expected a number of seconds"):
        einforge.compile(MATMUL, {"a": A, "b": B}, tune=seconds)


def test_arch_list_passes_over_gpus(monkeypatch):
    plan = einforge.compile(MATMUL, {"a": A, "b": B}).plan
    monkeypatch.setenv("EINFORGE_ARCH_LIST", "sm_90; gfx942")
    assert einforge.compile(MATMUL, {"a": A, "b": B}).plan == plan


def test_verbose_shows_each_pass_with_its_time(monkeypatch, capfd, tmp_path):
    einforge.compile(MATMUL, {"a": A, "b": B})
    assert capfd.readouterr() == ("", "")
    monkeypatch.setenv("EINFORGE_JIT_VERBOSE", "1")
    einforge.compile(MATMUL, {"a": A, "b": B})
    lines = capfd.readouterr().err.splitlines()
    assert len(lines) > 5 and all(line.endswith(" ms") for line in lines)

    monkeypatch.setenv("EINFORGE_LOGDEST", str(tmp_path / "log"))
    einforge.compile(MATMUL, {"a": A, "b": B})
    assert capfd.readouterr() == ("", "")
    assert len((tmp_path / "log").read_text().splitlines()) == len(lines)


def test_einsum_takes_a_number_as_numpy_does():
    assert_array_equal(
        einforge.einsum("i,->i", A[1], 0.1), np.einsum("i,->i", A[1], 0.1), strict=True
    )


def test_einsum_keeps_its_kernels(monkeypatch, capfd):
    monkeypatch.setenv("EINFORGE_JIT_VERBOSE", "1")
    compiled = []
    for a in A[:, 1:], A[:, :3], A[:2, :3], A[:, :3].astype("float64"):
        assert_array_equal(einforge.einsum("pq->qp", a), a.T, strict=True)
        compiled.append(bool(capfd.readouterr().err))
    assert compiled == [True, False, True, True]
