"""torch.compile(backend="einforge") behaves as eager does."""

import copy
import gc

import pytest
import torch
import torch.nn.functional as F
from real_gpu import CUDA, needs_gpu
from torch import nn
from torch.testing import assert_close

import einforge
from einforge.torch import _weights, refresh, report

pytestmark = pytest.mark.filterwarnings("error::UserWarning:einforge", "error::RuntimeWarning")


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    torch.compiler.reset()
    torch.manual_seed(0)
    report(clear=True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    return request.param


def compiled(function, **options):
    return torch.compile(function, backend="einforge", **options)


def close(got, want, tolerance=1e-4):
    assert_close(got, want, rtol=tolerance, atol=tolerance)


def convolutional():
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, 2, 1),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(16, 16, 3, padding=1, groups=4),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(64, 5),
    )
    model(torch.randn(4, 3, 16, 16))  # Moves the statistics.
    return model.eval()


def encoder(dropout=0.0):
    layer = nn.TransformerEncoderLayer(32, 4, 48, dropout, "gelu", batch_first=True)
    layer.self_attn.dropout = 0.0
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


@torch.no_grad()
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_network_is_one_kernel(layout, device):
    model = convolutional().to(device, memory_format=layout)
    x = torch.randn(2, 3, 16, 16, device=device).to(memory_format=layout)
    close(compiled(model)(x), model(x))
    assert str(report()) == "1 einforge kernel, and nothing left to PyTorch"
    assert compiled(model[:3])(x).stride() == model[:3](x).stride()


def test_what_einforge_lacks_runs_in_pytorch_and_is_reported(device):
    def function(x):
        return (x @ x.T).sort(1).values.exp() + torch.fft.rfft(x).abs().sum(1) + x[:, 0]

    x = torch.randn(4, 6, device=device) / 4
    close(compiled(function)(x), function(x))
    reasons = {each.operator: each.reason for each in report().fallbacks}
    assert reasons["aten.sort.default"] == "einforge has no rule for it"
    assert reasons["aten.abs.default"] == "a tensor is torch.complex64"
    assert len(report().programs) == 2 and "aten.sort.default" in str(report())


def test_a_kernel_that_is_refused_is_left_to_pytorch(monkeypatch):
    monkeypatch.setenv("EINFORGE_NUM_THREADS", "none")
    x = torch.randn(3)
    with pytest.warns(UserWarning, match="leaves a part of this model to PyTorch: EINFORGE_NUM"):
        close(compiled(lambda x: x.exp() + 1)(x), x.exp() + 1)
    assert "its kernel was refused" in str(report())


@torch.no_grad()
@pytest.mark.parametrize(
    "make, shapes",
    [
        (encoder, [(2, 7, 32), (5, 33, 32), (3, 130, 32)]),
        (lambda: convolutional()[:6], [(2, 3, 17, 20), (5, 3, 32, 23), (3, 3, 40, 64)]),
    ],
)
def test_new_sizes_do_not_compile(make, shapes, device):
    model = make().to(device)
    dynamic = compiled(model, dynamic=True)
    for shape in shapes:
        x = torch.randn(shape, device=device)
        close(dynamic(x), model(x))
    # Some releases of PyTorch add guards of their own, to pooling on CUDA.
    graphs = []
    counted = torch.compile(model, dynamic=True, backend=lambda graph, _: graphs.append(1) or graph)
    for shape in shapes if device == "cuda" else shapes[:1]:
        counted(torch.randn(shape, device=device))
    assert len(report().programs) == len(graphs) and not report().fallbacks


def test_mutation_and_aliasing(device):
    def function(x, y):
        x[:, 1::2].mul_(2)
        y.add_(x.sum(1))
        z = x + 1
        return z, z[1:].T, x.view(-1), z

    results = []
    for run in function, compiled(function):
        base = torch.arange(12.0, device=device).view(3, 4)
        found = run(base, base[:, 0])
        found[0].add_(100)
        found[2].add_(1000)
        results.append([base, *found, [x.stride() for x in found]])
    assert_close(*results)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::2, 1:],
        lambda x: x[3].expand(5, -1),
        lambda x: x.as_strided((4, 6), (1, 1), 3),
        lambda x: x.to(torch.complex64).conj().imag + x,
    ],
)
def test_inputs_with_any_strides(view, device):
    def function(x):
        return x.softmax(0) @ x.T, x.flatten() * 2, x.cumsum(1)

    x = view(torch.randn(80, 90, device=device))
    close(compiled(function)(x), function(x))


@pytest.mark.parametrize("is_autocast", [False, True])
def test_bfloat16(is_autocast, device):
    model, x = encoder().to(device), torch.randn(2, 9, 32, device=device)
    if not is_autocast:
        model, x = model.bfloat16(), x.bfloat16()
    with torch.no_grad(), torch.autocast(device, torch.bfloat16, is_autocast):
        close(compiled(model)(x), model(x), 0.06)
    assert not report().fallbacks


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(
    "make, shape", [(convolutional, (4, 3, 16, 16)), (lambda: encoder(0.2), (3, 7, 32))]
)
def test_training_takes_eagers_steps(make, shape, is_dynamic, device):
    model = make().to(device).train()
    twin, x = copy.deepcopy(model), torch.randn(shape, device=device)
    for own, run in (model, model), (twin, compiled(twin, dynamic=is_dynamic)):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(own.parameters(), 0.05)
        for _ in range(3):
            optimizer.zero_grad()
            run(x).sin().mean().backward()
            optimizer.step()
    close(twin.state_dict(), model.state_dict())
    assert device == "cuda" or {x.operator for x in report().fallbacks} <= {"aten.bernoulli.p"}


def by_load_state_dict(model):
    model.load_state_dict(convolutional().state_dict())


def by_a_round_trip(model):
    model.half().float()


def by_statistics(model):
    model.train()(torch.randn(4, 3, 16, 16) * 5)
    model.eval()


def by_a_fused_step(model):
    model[7].weight.grad = torch.ones_like(model[7].weight)
    torch.optim.Adam([model[7].weight], 0.1, fused=True).step()


def by_data(model):
    model[7].weight.data[0, 7] += 50
    refresh()


@torch.no_grad()
@pytest.mark.parametrize(
    "change",
    [
        lambda model: model[7].weight[1, 9].add_(50),
        lambda model: setattr(model[7], "weight", nn.Parameter(torch.randn(5, 64))),
        by_load_state_dict,
        by_a_round_trip,
        by_statistics,
        by_a_fused_step,
        by_data,
    ],
)
def test_changed_weights_are_prepared_again(change):
    model, x = convolutional(), torch.randn(2, 3, 16, 16)
    run = compiled(model)
    before = run(x)
    change(model)
    close(run(x), model(x), 1e-5)
    assert not torch.equal(run(x), before)


@torch.no_grad()
def test_a_weight_that_keeps_changing_becomes_an_input():
    model, x = convolutional(), torch.randn(2, 3, 16, 16)
    run = compiled(model)
    for _ in range(8):
        model[7].weight.mul_(1.1)
        close(run(x), model(x))
    assert len(report().programs) == 2


@torch.no_grad()
def test_models_that_share_a_graph_keep_their_own_weights_until_they_go():
    def prepared():
        gc.collect()
        return sum(len(kernels._prepared) for kernels in _weights._everyone)

    run, x = compiled(lambda layer, x: layer(x)), torch.randn(3, 8)
    layers, before = [nn.Linear(8, 8) for _ in range(3)], prepared()
    for i in range(6):
        close(run(layers[i % 3], x), layers[i % 3](x))
    assert len(report().programs) == 1 and prepared() == before + 3
    del layers[1:]
    assert prepared() == before + 1


def test_inference_mode():
    with torch.inference_mode():
        model, x = nn.Linear(8, 8), torch.randn(3, 8)
        run = compiled(model)
        run(x)
        model.weight[3, 3] = 9
        close(run(x), model(x))


@pytest.mark.parametrize("index", [6, -7, 2**32])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: F.embedding(i, x),
        lambda x, i: x[:6:1][i],
        lambda x, i: x.view(-1)[:6][i] + 1,
        lambda x, i: x[0, :1].expand(6)[i],
        lambda x, i: x.gather(0, i[None]),
        lambda x, i: x.index_select(0, i).sum(),
        lambda x, i: x.index_add(0, i, x[:2]),
        lambda x, i: x.index_put((i,), x[0]),
        lambda x, i: x.scatter(0, i[None], 1.0),
    ],
)
def test_a_bad_index_raises_as_in_eager(function, index):
    x, good, bad = torch.randn(6, 4), torch.tensor([1, 5]), torch.tensor([1, index])
    run = compiled(function)
    with pytest.raises((IndexError, RuntimeError)) as eager:
        function(x, bad)
    with pytest.raises(eager.type) as ours:
        run(x, bad)
    assert str(ours.value) == str(eager.value)
    close(run(x, good), function(x, good))
    assert not report().fallbacks


@pytest.mark.parametrize("length", [9, 1100])
@pytest.mark.parametrize("kind", ["plain", "causal", "masked"])
def test_attention(kind, length, device):
    q, k, v = (torch.randn(1, heads, length, 16, device=device) for heads in (4, 2, 2))
    mask = torch.rand(length, length, device=device) < 0.5
    mask[3], mask[4, :-1] = False, False
    options = {"causal": {"is_causal": True}, "masked": {"attn_mask": mask}}.get(kind, {})

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)

    close(compiled(attend)(q, k, v), attend(q, k, v))
    assert not report().fallbacks


def test_a_scatters_target_is_ready_before_it():
    def function(x, places):
        weights = x.softmax(1)
        return (weights * 2).index_add(0, places, x), weights.log()

    x, places = torch.randn(64, 300), torch.arange(64) // 2
    close(compiled(function)(x, places), function(x, places))


def test_control_flow_and_sizes_from_data():
    def function(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,))
        return (y[y > 0] * 2).sum() + y

    x = torch.randn(7)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        close(compiled(function, fullgraph=True)(x), function(x))


@torch.no_grad()
def test_tuning_leaves_records(command):
    model, x = nn.Sequential(nn.Embedding(50, 64), nn.Linear(64, 96)), torch.arange(40)
    close(compiled(model, options={"tune": 1})(x), model(x))
    assert "float32[96, 64]" in command("records", "list").stdout


@pytest.mark.parametrize(
    "options, message",
    [({"tuning": 1}, "got 'tuning'"), ({"tune": -1}, "seconds"), ({"freeze": 1}, "True or False")],
)
def test_bad_options(options, message):
    with pytest.raises(Exception, match=message) as caught:
        compiled(torch.exp, options=options)(torch.ones(2))
    assert isinstance(caught.value.inner_exception, einforge.Error)


def test_a_size_as_a_position_is_not_summed_over():
    def model(x, other):
        return x.narrow(1, other.shape[0], 1).sum(), x.select(1, other.shape[0]).sum()

    run = torch.compile(model, backend="einforge", dynamic=True)
    for position in 3, 4:
        arguments = torch.randn(5, 7), torch.zeros(position)
        assert_close(run(*arguments), model(*arguments))
    assert not report().fallbacks


@needs_gpu
def test_work_goes_to_the_current_stream():
    run, x = compiled(lambda x: x.softmax(1) * 2), torch.zeros(64, 64, device="cuda")
    run(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x[:, 0] = 100
        got = run(x).cpu()
    assert (got[:, 0] == 2).all()


@needs_gpu
def test_a_wait_covers_every_stream_and_a_capture_is_refused():
    x = torch.zeros(64, device="cuda")
    kernel, side = (
        einforge.compile("y[I] = x[I] + 1.0", {"x": x}, backend="cuda"),
        torch.cuda.Stream(),
    )
    with torch.cuda.stream(side):
        y = kernel(x)
        torch.cuda._sleep(200_000_000)
        kernel(x, out=y)
    einforge.synchronize("cuda")
    assert side.query()
    graph = torch.cuda.graph(torch.cuda.CUDAGraph(), stream=side)
    with pytest.raises(einforge.Error, match="captured"), graph:
        kernel(x, out=y)
    assert (kernel(x) == 1).all()
