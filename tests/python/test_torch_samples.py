"""Every rule, on PyTorch's own samples. The quick tests take a seeded part of the operators."""

import operator
import os
import zlib
from types import SimpleNamespace

import pytest
import torch
from real_gpu import needs_gpu

COUNT = int(os.environ.get("TORCH_SAMPLES", "8"))
# The dtype, whether sizes are symbolic, whether gradients are compared, and how many samples.
SWEEPS = {
    "float32": (torch.float32, False, False, 4 * COUNT),
    "gradients": (torch.float64, False, True, COUNT // 2),
    "dynamic": (torch.float32, True, True, COUNT // 4),
    **{
        str(dtype)[6:]: (dtype, False, False, COUNT // 4)
        for dtype in (
            torch.bfloat16,
            torch.float16,
            torch.int64,
            torch.int8,
            torch.uint8,
            torch.bool,
        )
    },
}
FLOATS = torch.tensor([[1.5, -2.25, 0.0], [float("nan"), 7.0, -0.5]])
INTEGERS = torch.tensor([[5, -7, 0], [12, 3, -1]])
BYTES = (torch.arange(24 * 16).view(24, 16) * 37).to(torch.int8)
# The rules that PyTorch's samples do not reach, with arguments.
UNSAMPLED = {
    "aten._int_mm.default": (BYTES, BYTES.T),
    "aten.all.dim": (INTEGERS, 1),
    "aten.any.default": (FLOATS,),
    "aten.any.dims": (INTEGERS == 3, [0]),
    "aten.bitwise_and.Scalar": (INTEGERS, 6),
    "aten.bitwise_or.Scalar": (INTEGERS, 6),
    "aten.bitwise_xor.Scalar": (INTEGERS, -6),
    "aten.clamp_max.default": (FLOATS, 1),
    "aten.copysign.Scalar": (FLOATS, -0.0),
    "aten.div.Scalar_mode": (INTEGERS, 2),
    "aten.fill.Tensor": (FLOATS, torch.tensor(3)),
    "aten.floor_divide.default": (INTEGERS, INTEGERS + 20),
    "aten.reshape.default": (FLOATS.T, [6]),
    "aten.select_backward.default": (FLOATS, [2, 4, 3], 1, -1),
    "prims.convert_element_type.default": (INTEGERS, torch.float16),
    "prims.iota.default": (5,),
    "prims.rev.default": (FLOATS, [1]),
}
KEYWORDS = {
    "aten.div.Scalar_mode": {"rounding_mode": "floor"},
    "prims.iota.default": {
        "start": 3,
        "step": -2,
        "dtype": torch.int64,
        "device": "cpu",
        "requires_grad": False,
    },
}
# PyTorch usually replaces these, by operators that share their rules.
DECOMPOSED = {"aten.floor_divide.default", "aten.reshape.default"}
ON_CUDA = {
    f"aten._scaled_dot_product_{kind}_attention.default" for kind in ("cudnn", "efficient", "flash")
}


@pytest.fixture(scope="module")
def samples():
    """Imported late: it takes seconds, and freezes some of PyTorch's settings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.backends, "disable_global_flags", lambda: None)
        import torch_samples

    return torch_samples


def sweep(samples, name, part, parts, count=None, device="cpu"):
    dtype, is_dynamic, trains, usual = SWEEPS[name]
    names = [op for op in samples.names() if zlib.crc32((op + name).encode()) % parts == part]
    options = {"is_dynamic": is_dynamic, "trains": trains, "device": device}
    return sum(samples.check(op, dtype, count or usual, **options) for op in names)


@pytest.mark.parametrize("name", SWEEPS)
def test_a_part(samples, name):
    assert sweep(samples, name, 0, 3 if name == "float32" else 12, count=2) > 10


@pytest.mark.slow
@pytest.mark.parametrize("part", range(2))
@pytest.mark.parametrize("name", SWEEPS)
def test_all(samples, name, part):
    assert sweep(samples, name, part, 2) > 100


@pytest.mark.slow
def test_every_rule_meets_a_sample(samples):
    for name, count in [("gradients", 4), ("int64", 1), ("bool", 1)]:
        sweep(samples, name, 0, 1, count)
    assert not (
        missed := samples.rules_not_run() - {*UNSAMPLED, *ON_CUDA, "prims.view_of.default"}
    ), " ".join(sorted(missed))


@pytest.mark.parametrize("name", UNSAMPLED)
def test_a_rule_without_samples(samples, name):
    op, (first, *rest) = operator.attrgetter(name)(torch.ops), UNSAMPLED[name]
    sample = SimpleNamespace(input=first, args=rest, kwargs=KEYWORDS.get(name, {}))
    assert samples.compare(lambda *a, **k: op(*a, **k) * 1, sample, False, False)
    assert name in DECOMPOSED or name not in samples.rules_not_run()


@needs_gpu
@pytest.mark.parametrize("part", range(12))
@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_all_on_cuda(samples, name, part, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert sweep(samples, name, part, 12, count=2, device="cuda") > 10
