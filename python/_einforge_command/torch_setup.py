"""`einforge torch-setup`, which has nothing to build, and so tries a real call of each kind."""

import sys
from typing import Any


def check(device: Any) -> None:
    import torch

    import einforge.torch

    x, w = (torch.randn(size, 16, device=device, requires_grad=True) for size in (4, 8))
    linear = einforge.torch.op("y[B, N] +=! x[B, K] * w[N, K]")
    compiled = torch.compile(lambda x, w: (x @ w.T).relu(), backend="einforge")
    for got, want in (linear(x, w), x @ w.T), (compiled(x, w), (x @ w.T).relu()):
        gradients = (torch.autograd.grad(y.square().sum(), (x, w)) for y in (got, want))
        torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
    report = einforge.torch.report(clear=True)
    if report.fallbacks:
        raise einforge.Error(str(report))


def main() -> int | str:
    try:
        import einforge.torch  # noqa: F401
    except ImportError as error:
        return f"einforge: {error}"
    import torch

    for device in ["cpu", *["cuda"] * torch.cuda.is_available()]:
        try:
            check(device)
        except Exception as error:
            return f"einforge: PyTorch {torch.__version__} cannot use einforge on {device}: {error}"
        print(f"PyTorch {torch.__version__}, {device}: a custom operator and torch.compile work.")
    print("Nothing needed building.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
