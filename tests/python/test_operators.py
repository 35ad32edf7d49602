"""Every operator against PyTorch: called at once, traced, and on devices."""

import numpy as np
import pytest
import torch
import tvm_ffi
from operator_cases import CASES
from real_gpu import CUDA

import einforge
from einforge import ops

each_case = pytest.mark.parametrize("name", CASES)


def several(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def check(case, results):
    wide = [x.double() if x.is_floating_point() else x.clone() for x in case.arrays]
    for got, want in zip(several(results), several(case.theirs(*wide)), strict=True):
        assert got.shape == want.shape
        assert got.dtype == want.dtype or (got.is_floating_point() and want.is_floating_point())
        if want.is_floating_point():
            slack = case.tolerance * float(want.nan_to_num(0, 0, 0).abs().max())
            torch.testing.assert_close(got.double(), want.double(), rtol=0, atol=slack)
        else:
            assert torch.equal(got, want)


def copies(case):
    return [x.clone() for x in case.arrays]


def traced(case, **options):
    return einforge.compile(case.ours, {f"x{i}": x for i, x in enumerate(case.arrays)}, **options)


def test_every_operator_has_a_case():
    others = {"ContiguousKVCache", "PagedKVCache", "Layout", "QuantizedLinear"}
    assert {name.split("-")[0] for name in CASES} == set(ops.__all__) - others


@each_case
def test_called(name):
    check(CASES[name], CASES[name].ours(*copies(CASES[name])))


@each_case
def test_traced(name):
    check(CASES[name], traced(CASES[name])(*copies(CASES[name])))


@each_case
@pytest.mark.parametrize("device", ["opencl", CUDA])
def test_on_a_device(name, device):
    case = CASES[name]
    results = several(case.ours(*(einforge.to_device(x, device) for x in case.arrays)))
    assert all(x.backend.startswith(device) for x in results)
    arrays = [x.numpy() for x in results]
    exotic = [x.astype("float32") if x.dtype.name == "bfloat16" else x for x in arrays]
    check(case, [torch.from_numpy(x) for x in exotic])


@each_case
def test_compiles_for_cuda(name, monkeypatch):
    monkeypatch.setenv("EINFORGE_ARCH_LIST", "sm_90")
    assert "__global__" in traced(CASES[name], backend="cuda").source


def test_array_types_strides_and_outputs():
    x = torch.randn(4, 6, 10).transpose(0, 1)
    want = torch.nn.functional.silu(x)
    assert type(ops.silu(x.numpy())) is np.ndarray
    torch.testing.assert_close(ops.silu(x), want)
    for out in (torch.empty(6, 4, 10), torch.empty(10, 4, 6).permute(2, 1, 0), x):
        assert ops.silu(x, out=out) is out
        torch.testing.assert_close(out, want)
    assert ops.silu(torch.empty(3, 0, 2)).shape == (3, 0, 2)
    assert ops.silu(torch.tensor(0.0)).shape == ()


def test_pytorch_tensors_beside_a_device_that_pytorch_lacks():
    x = torch.ones(4)
    there = einforge.to_device(x, "opencl")
    kernel = einforge.compile("y[P] = a[P] + b[P]", {"a": x, "b": x}, backend="opencl")
    for y in (ops.add(x, there), kernel(x, there), kernel(b=x, a=there)):
        assert y.backend.startswith("opencl") and y.numpy().tolist() == [2] * 4


def test_through_tvm_ffi_into_the_callers_outputs():
    x, values, indices = torch.randn(3, 20), torch.empty(3, 2), torch.empty(3, 2, dtype=torch.int64)
    assert tvm_ffi.get_global_func("einforge.ops.topk")(x, 2, -1, True, values, indices) is None
    assert torch.equal(values, x.topk(2).values) and torch.equal(indices, x.topk(2).indices)


def test_sizes_that_vary_compile_nothing(monkeypatch, capfd):
    monkeypatch.setenv("EINFORGE_JIT_VERBOSE", "1")
    weight = torch.randn(13, 14)
    for batch, tokens in [(2, 5), (1, 1), (3, 300), (1, 20), (0, 2)]:
        x = torch.randn(batch, tokens, 14)
        q, k = x.view(batch, tokens, 2, 7), torch.randn(batch, tokens + 9, 1, 7)
        torch.testing.assert_close(ops.linear(x, weight), x @ weight.T, rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(ops.softmax(x, 1), x.softmax(1))
        assert ops.flash_attn_func(q, k, k, causal=True).isfinite().all()
        assert ("total" in capfd.readouterr().err) == (tokens == 5)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_every_fp8_value_and_every_tie(dtype):
    codes = torch.arange(256, dtype=torch.uint8).view(dtype)
    values = codes.float()
    torch.testing.assert_close(ops.dequantize(codes, 1.0), values, rtol=0, atol=0, equal_nan=True)
    finite = values[values.isfinite()].sort().values
    ties = (finite[1:] + finite[:-1]) / 2
    x = torch.cat([finite, ties, ties.nextafter(finite[1:]), ties.nextafter(finite[:-1])])
    got, scale = ops.quantize(x, dtype)
    assert scale == 1 and torch.equal(got, x.to(dtype).view(torch.uint8))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int16])
def test_topk_is_stable_and_puts_nan_first(dtype):
    x = torch.randint(-3, 4, (3, 777), generator=torch.Generator().manual_seed(1)).to(dtype)
    if x.is_floating_point():
        x[0, [5, 700]], x[1], x[2, 9] = torch.nan, -torch.inf, torch.inf
    assert torch.equal(ops.topk(x, 9)[1], x.sort(descending=True, stable=True).indices[:, :9])


def test_sampling_follows_the_probabilities():
    odds = torch.tensor([0.1, 0.0, 0.6, 0.3])
    logits, uniform = odds.log().expand(1000, 4), (torch.arange(1000) + 0.5) / 1000
    assert ops.sample(logits, uniform).bincount().tolist() == [100, 0, 600, 300]
    assert ops.sample(logits, uniform, 0.0).unique().tolist() == [2]
    assert ops.sample(logits[:, :2], 1.0).unique().tolist() == [0]


X, W, Q = torch.ones(3, 8), torch.ones(4, 8), torch.ones(1, 2, 6, 8)
I32 = {"dtype": torch.int32}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ops.linear(X, W.T),
            "linear: 'weight' has 4 for depth, in dimension 1, but 'input' has 8",
        ),
        (lambda: ops.linear(X, W.double()), "'weight': expected float32, as 'input' is"),
        (lambda: ops.linear(X, W[0]), "'weight': expected 2 dimensions, got 1"),
        (lambda: ops.linear(X, W, activation="swish"), "'activation': expected 'relu'"),
        (lambda: ops.linear(X, W, residual=W[:, :4]), r"'residual': .* leading dimensions \[3\]"),
        (lambda: ops.linear(X, W, out=X), r"expected float32\[3, 4\]"),
        (lambda: ops.linear(X, object()), "'weight': expected an array, got object"),
        (lambda: ops.relu(None), "'input': expected a tensor, got none"),
        (lambda: ops.softmax(X, 2), "'dim': expected a dimension from -2 to 1, got 2"),
        (lambda: ops.softmax(X.int()), "'input': expected float32 or .* got int32"),
        (lambda: ops.add(X, W), "'other' has 4 for size, in dimension 0, but 'input' has 3"),
        (lambda: ops.concat([X, X[:, :2]]), "'tensors1' has 2"),
        (lambda: ops.layer_norm(X, 4), "'normalized_shape': expected the last dimensions"),
        (lambda: ops.topk(X, 9), "'k': expected an integer from 0 to 8, got 9"),
        (lambda: ops.embedding(torch.tensor([4]), W), "out of range in dimension 0 of 'weight'"),
        (lambda: ops.max_pool(X[None], 9), "the window does not fit dimension 2"),
        (lambda: ops.sample(X * torch.nan, 0.5), "no NaN"),
        (
            lambda: ops.grouped_mm(X, W.T.expand(2, 8, 4), offs=torch.tensor([2, 1])),
            "must not fall",
        ),
        (lambda: ops.moe_sort(torch.tensor([[3]]), 3), "'experts' must be from 0"),
        (
            lambda: ops.flash_attn_func(Q, Q[:, :, :4], Q[:, :, :4]),
            "4 heads of 'k' do not divide the 6",
        ),
        (lambda: ops.flash_attn_func(Q, Q, Q[:, :1]), "'v' has 1 for keys"),
        (lambda: ops.flash_attn_func(Q, Q, Q, 0.1), "'dropout_p': only 0"),
        (
            lambda: ops.flash_attn_varlen_func(
                *[Q[0]] * 3, *[torch.tensor([0, 2], **I32)] * 2, 2, 1
            ),
            "must be from 0 to 'max_seqlen_k'",
        ),
        (lambda: ops.quantize(X, block=(1, 0)), "'block': expected up to 2 sizes"),
        (lambda: ops.dequantize(X.to(torch.int8), W[:, :1], block=(1, -1)), "for each 'block'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(einforge.Error, match=message):
        call()
