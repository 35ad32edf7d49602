"""Every rule, on PyTorch's own samples. The quick tests take a seeded part of the operators."""

import os
import zlib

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
UNSAMPLED = set()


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
    assert not (missed := samples.rules_not_run() - UNSAMPLED), " ".join(sorted(missed))


@needs_gpu
@pytest.mark.parametrize("part", range(12))
@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_all_on_cuda(samples, name, part, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert sweep(samples, name, part, 12, count=2, device="cuda") > 10
