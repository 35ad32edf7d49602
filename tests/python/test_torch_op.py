"""einforge.torch.op, and Antares's CustomOp."""

import pytest
import torch
from gradient_programs import PROGRAMS, arrays_of
from real_gpu import CUDA
from torch.testing import assert_close

import einforge
from einforge import _plugin
from einforge.torch import CustomOp, op

LINEAR = "y[B, N] +=! x[B, K] * w[N, K]"
WINDOW = "y[B, P] +=! x[B, 2 * P + K] * w[K] where P in (x.val(1) - 1) // 2"


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    return request.param


@pytest.fixture
def compilations(monkeypatch):
    texts, compile_text = [], _plugin.compile
    monkeypatch.setattr(
        _plugin, "compile", lambda text, *a, **k: texts.append(text) or compile_text(text, *a, **k)
    )
    return texts


def leaves(*shapes, device="cpu"):
    torch.manual_seed(0)
    return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


def assert_same_gradients(got, want, inputs):
    assert_close(got, want)
    assert_close(*(torch.autograd.grad(y.sin().sum(), inputs) for y in (got, want)))


@pytest.mark.parametrize(
    "name",
    [
        "linear",
        "residual",
        "guard",
        "gather",
        "strided_window",
        "max_pool",
        "min_plus",
        "scatter_add",
    ],
)
def test_gradcheck_and_opcheck(name, device):
    named = arrays_of(name)
    function = op(PROGRAMS[name][0], list(named))
    tensors = [torch.tensor(x, device=device) for x in named.values()]
    tensors = [x.requires_grad_(x.is_floating_point()) for x in tensors]
    assert torch.autograd.gradcheck(function, tensors, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(function, tensors, nondet_tol=1e-12)
    assert set(torch.library.opcheck(function, tuple(tensors)).values()) == {"SUCCESS"}


def test_a_new_batch_does_not_compile_and_another_size_does_once(compilations):
    linear = op(LINEAR + " # sizes")
    counts = []
    for batch, depth in (1, 5), (9, 5), (300, 5), (0, 5), (4, 6), (4, 7), (2, 5):
        x, w = leaves((batch, depth), (3, depth))
        assert_same_gradients(linear(x, w), x @ w.T, (x, w))
        counts.append(len(compilations))
    assert counts == [2, 2, 2, 2, 4, 4, 4]


@pytest.mark.parametrize("backend", ["einforge", "aot_eager"])
def test_inside_torch_compile_with_dynamic_shapes(backend, device):
    window = op(WINDOW)
    compiled = torch.compile(
        lambda x, w: window(x.cos(), w) * 2, backend=backend, fullgraph=True, dynamic=True
    )
    for shape in (4, 9), (5, 12):
        x, w = leaves(shape, 3, device=device)
        want = (x.cos().unfold(1, 3, 2) * w).sum(2) * 2
        assert_same_gradients(compiled(x, w), want, (x, w))


def test_names_keywords_several_outputs_and_strides():
    text = "t[I, J] = in[I, J] * alter(`gain:2.0`); k[I] argmax=! t[I, J]; s[] +=! t[I, J] * w[J]"
    function = op(text, ["w", "in"], outputs=["s", "k"])
    x, w = leaves((4, 3), 4)
    total, places = function(w, x.T, gain=-3.0)
    assert_same_gradients(total, (x.T * -3 * w).sum(), (x, w))
    assert_close(places, x.T.argmin(1).int())
    assert_close(function(w, x.T)[0], (x.T * 2 * w).sum())
    assert_close(op(LINEAR)(w=x, x=x[:2]), x[:2] @ x.T)


def test_the_sides_of_a_sum_share_one_gradient():
    x, r, u = inputs = leaves(5, 5, 5)
    y = op("y[I] = exp(x[I] + r[I] + u[4 - I])")(x, r, u)
    got = torch.autograd.grad(y.sum(), inputs)
    assert got[0] is got[1]
    assert_close(got, torch.autograd.grad((x + r + u.flip(0)).exp().sum(), inputs))


def test_a_scatter_gives_a_new_tensor():
    counts, places = torch.zeros(3), torch.tensor([2, 0, 2])
    assert op("h[p[I]] +=. 1")(counts, places).tolist() == [1, 0, 2] and not counts.any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_dtypes(dtype):
    x, w = (t.detach().round().to(dtype).requires_grad_() for t in leaves((2, 8), (3, 8)))
    assert_same_gradients(op(LINEAR)(x, w), x @ w.T, (x, w))


def test_refusals(device):
    with pytest.raises(einforge.ProgramError, match="line 1"):
        op("y[I] = x[I] +")
    with pytest.raises(einforge.Error, match=r"that it reads \(x, w\), got \['x'\]"):
        op(LINEAR, ["x"])
    with pytest.raises(einforge.Error, match="'w' has 1 dimension"):
        op(LINEAR)(torch.ones(2, 3, device=device), torch.ones(3, device=device))
    with pytest.raises(einforge.Error, match="index 7, extent 3"):
        op("y[I] = t[p[I]]")(torch.ones(3, device=device), torch.tensor([7], device=device))


def test_antares_ops_chain(device):
    x, w = leaves((4, 5), (3, 5), device=device)
    first = CustomOp(LINEAR, {"x": x, "w": w}, device=x.device).tune(step=3).emit()
    second = CustomOp(
        "z[B, N] = max(y[B, N], 0); a[] +=! z[B, N]",
        input_orders={"y": first.output(0)},
        extra_outputs=["z"],
        device=x.device,
    ).tune(step=100, use_cache=True, timeout=0.2)
    assert second.emit().output_names == ["a", "z"]
    assert second.output_infos == [("a", torch.float32, [1]), ("z", torch.float32, [4, 3])]
    assert first.request_code().startswith("// GLOBALS: ")
    assert first.kernel_sources[0].startswith("// LOCAL: ")
    total, rectified = second(first(x.cpu(), w))
    assert_close(rectified, (x @ w.T).relu())
    assert_same_gradients(total, (x @ w.T).relu().sum()[None], (x, w))


def test_antares_refusals():
    x = torch.ones(2, 2)
    made = CustomOp(LINEAR, {"x": x, "w": x})
    for call, message in [
        (lambda: made(x, x), r"call emit\(\)"),
        (lambda: made.to("cpu"), "stays on the device"),
        (lambda: made.emit()(x), "takes 2 inputs"),
        (lambda: made(x, x.double()), r"'w': expected float32\[2, 2\], got float64"),
        (lambda: made.tune(step=-1), "number of trials"),
        (lambda: CustomOp(LINEAR, {"x": x, "w": 1}), "'w': expected a sample tensor"),
    ]:
        with pytest.raises(einforge.Error, match=message):
            call()
