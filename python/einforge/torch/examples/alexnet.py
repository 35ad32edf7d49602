"""All of AlexNet as one operator, with random weights."""

from typing import Any

import torch
import torch.nn.functional as F

import einforge.torch

# Filters, taps, stride, padding, and whether a pooling follows.
CONVOLUTIONS = [
    (64, 11, 4, 2, True),
    (192, 5, 1, 2, True),
    (384, 3, 1, 1, False),
    (256, 3, 1, 1, False),
    (256, 3, 1, 1, True),
]


def random_weight(*shape: int) -> Any:
    weight = torch.randn(shape)
    return weight.mul_((2 / weight[0].numel()) ** 0.5)


image = want = torch.randn(1, 3, 224, 224)
lines, weights = ["x0[N, H, W, C] = image[N, C, H, W]"], []
for i, (filters, taps, stride, padding, pools) in enumerate(CONVOLUTIONS):
    side = want.shape[2]
    weights.append(random_weight(filters, want.shape[1], taps, taps))
    want = F.conv2d(want, weights[-1], None, stride, padding).relu()
    row, column = f"H * {stride} + I - {padding}", f"W * {stride} + J - {padding}"
    lines.append(
        f"c{i}[N, H, W, F] +=! x{i}[N, {row}, {column}, C]"
        f".when([0 <= {row} < {side}, 0 <= {column} < {side}], 0) * w{i}[F, C, I, J]"
        f" where H in {want.shape[2]}, W in {want.shape[2]}"
    )
    if pools:
        want = F.max_pool2d(want, 3, 2)
        lines.append(
            f"x{i + 1}[N, H, W, F] >=! max(c{i}[N, H * 2 + I, W * 2 + J, F], 0)"
            f" where H in {want.shape[2]}, W in {want.shape[2]}, I in 3, J in 3"
        )
    else:
        lines.append(f"x{i + 1}[N, H, W, F] = max(c{i}[N, H, W, F], 0)")

weights += random_weight(4096, 256, 6, 6), random_weight(4096, 4096), random_weight(1000, 4096)
lines += [
    "d0[N, F] +=! x5[N, H, W, C] * w5[F, C, H, W]",
    "d1[N, F] +=! max(d0[N, K], 0) * w6[F, K]",
    "scores[N, F] +=! max(d1[N, K], 0) * w7[F, K]",
]
want = want.flatten(1) @ weights[5].flatten(1).T
want = (want.relu() @ weights[6].T).relu() @ weights[7].T

alexnet = einforge.torch.op("\n".join(lines))
torch.testing.assert_close(alexnet(image, *weights), want, rtol=1e-3, atol=1e-3)
print(f"AlexNet, in {len(lines)} statements, matches PyTorch.")
