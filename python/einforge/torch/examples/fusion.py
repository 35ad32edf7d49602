"""A sum and a product in one kernel, through Antares's interface."""

import torch

from einforge.torch import CustomOp

a, b, w = torch.randn(256, 128), torch.randn(256, 128), torch.randn(128, 64)
fused = CustomOp(
    ir="total[M, K] = a[M, K] + b[M, K]; y[M, N] +=! total[M, K] * w[K, N]",
    input_orders={"a": a, "b": b, "w": w},
)
fused.tune(step=10, use_cache=True).emit()

torch.testing.assert_close(fused(a, b, w), (a + b) @ w, rtol=1e-4, atol=1e-4)
print(f"The result, {fused.output()}, matches PyTorch.")
