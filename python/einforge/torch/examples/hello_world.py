"""A matrix product, as an operator."""

import torch

import einforge.torch

matmul = einforge.torch.op("y[M, N] +=! a[M, K] * b[K, N]")

a, b = torch.randn(64, 128), torch.randn(128, 32)
y = matmul(a, b)
torch.testing.assert_close(y, a @ b, rtol=1e-4, atol=1e-4)
print(f"A product of shape {list(y.shape)} matches PyTorch.")
