"""Several results from one pass: the mean and variance of each row, and its largest element."""

import torch

import einforge.torch

statistics = einforge.torch.op(
    """
    mean[R] +=! x[R, C] / C.val()
    variance[R] +=! (x[R, C] - mean[R]) ** 2 / C.val()
    largest[R] argmax=! x[R, C]
    """,
    outputs=["mean", "variance", "largest"],
)

x = torch.randn(100, 300)
want = x.mean(1), x.var(1, correction=0), x.argmax(1).int()
torch.testing.assert_close(statistics(x), want)
print("Each of three results matches PyTorch.")
