"""A network and its loss as one operator, which trains. Its backward kernel is derived."""

import torch

import einforge.torch

loss_of = einforge.torch.op(
    """
    first[B, H] +=! x[B, I] * w1[I, H]
    hidden[B, H] = max(first[B, H] + b1[H], 0)
    logit[B, C] +=! hidden[B, H] * w2[H, C]
    top[B] >=! logit[B, C]
    total[B] +=! exp(logit[B, C] - top[B])
    loss[] +=! (log(total[B]) + top[B] - logit[B, label[B]]) / B.val()
    """
)

torch.manual_seed(0)
weights = [(torch.randn(shape) / 2).requires_grad_() for shape in [(2, 64), (64,), (64, 4)]]
optimizer = torch.optim.Adam(weights, lr=0.02)
for step in range(201):
    x = torch.randn(256, 2)
    quadrant = (x[:, 0] > 0) + 2 * (x[:, 1] > 0)
    optimizer.zero_grad()
    loss = loss_of(x, *weights, quadrant)
    loss.backward()
    if step % 50 == 0:
        print(f"step {step:3}: loss {loss.item():.3f}")
    if step < 200:
        optimizer.step()

w1, b1, w2 = weights
want = torch.nn.functional.cross_entropy((x @ w1 + b1).relu() @ w2, quadrant)
torch.testing.assert_close(loss, want)
torch.testing.assert_close([w.grad for w in weights], torch.autograd.grad(want, weights))
print("The last loss, with its gradients, matches PyTorch.")
