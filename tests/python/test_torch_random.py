"""Random chains of views and operators, where reshapes cut across each other, against eager."""

import os
import random

import pytest
import torch
import torch.nn.functional as F
from torch._functorch.aot_autograd import aot_function

from einforge.torch import _tracing, report

pytestmark = pytest.mark.filterwarnings("error::UserWarning:einforge", "error::RuntimeWarning")

SEEDS = range(*map(int, os.environ.get("RANDOM_MODELS", "40").split(":")))
MOST_ELEMENTS = 6000


def regrouped(x, dice):
    """Joins two neighbours, and may cut them again the other way round."""
    d = dice.randrange(x.ndim - 1)
    joined = x.flatten(d, d + 1)
    return joined.unflatten(d, (x.shape[d + 1], x.shape[d])) if dice.random() < 0.6 else joined


def sliced(x, dice):
    start, end, step = dice.choice([(1, None, 1), (0, -1, 1), (-2, None, 1), (0, 99, 2), (1, 3, 1)])
    return x[(*[slice(None)] * dice.randrange(x.ndim), slice(start, end, step))]


def overwritten(x, dice):
    y = x.clone()
    sliced(y, dice).mul_(-2)
    return y


def gathered(x, dice):
    d = dice.randrange(x.ndim)
    places = torch.arange(5) * 3 % 2
    return (
        x.index_select(d, places)
        if dice.random() < 0.5
        else x.index_add(d, places[:1], x.narrow(d, 0, 1))
    )


def convolved(x, dice):
    image = x.flatten(2) if x.ndim > 2 else x[None]
    weight = torch.arange(8 * image.shape[1] * 3, dtype=x.dtype).view(8, -1, 3).cos()
    return F.conv1d(image, weight, stride=dice.choice([1, 2]), padding=1)


STEPS = [
    regrouped,
    regrouped,
    regrouped,
    sliced,
    overwritten,
    gathered,
    convolved,
    lambda x, dice: x.permute(dice.sample(range(x.ndim), x.ndim)),
    lambda x, dice: x.permute(dice.sample(range(x.ndim), x.ndim)),
    lambda x, dice: x.unsqueeze(1).expand(-1, dice.choice([2, 3]), *x.shape[1:]),
    lambda x, dice: x.flip(dice.randrange(x.ndim)),
    lambda x, dice: x.roll(1, dice.randrange(x.ndim)),
    lambda x, dice: x.repeat(2, *[1] * (x.ndim - 1)),
    lambda x, dice: x.sin() + x.mean(dice.randrange(x.ndim), keepdim=True),
    lambda x, dice: x * x.mT.reshape(x.shape),
    lambda x, dice: x.sum(dice.randrange(x.ndim)),
    lambda x, dice: x.cumsum(dice.randrange(x.ndim)),
    lambda x, dice: x.softmax(dice.randrange(x.ndim)),
    lambda x, dice: (x @ x.mT).tanh(),
    lambda x, dice: torch.cat([x, x.cos()], dice.randrange(x.ndim)),
    lambda x, dice: F.pad(x, (1, 2, 0, 1)),
    lambda x, dice: x + torch.special.i0e(x.detach()),  # PyTorch's, so there are several kernels.
]


def chain(steps):
    def run(x):
        seen = []
        for step, seed in steps:
            x = step(x, random.Random(seed))
            seen.append(x)
        return x, seen[len(seen) // 2]

    return run


def random_chain(dice, x):
    steps = []
    while len(steps) < 7:
        longer = [*steps, (dice.choice(STEPS), dice.random())]
        y = chain(longer)(x.detach())[0]
        if y.ndim > 1 and min(y.shape) > 1 and y.numel() < MOST_ELEMENTS:
            steps = longer
    return chain(steps)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain_gives_eagers_values_and_gradients(seed):
    dice, is_dynamic, trains = random.Random(seed), seed % 2 == 1, seed % 4 > 1
    torch.manual_seed(seed)
    shape = dice.sample([4, 5, 6, 8, 9], 3)
    x = torch.randn(shape, dtype=torch.float64, requires_grad=trains)
    function = random_chain(dice, x)
    report(clear=True)
    compiled = aot_function(function, dynamic=is_dynamic, **_tracing.compilers(0, freezes=False))
    got, want = compiled(x), function(x)
    torch.testing.assert_close(got, want, rtol=1e-9, atol=1e-9)
    if trains:
        seeds = [torch.randn(y.shape, dtype=y.dtype) for y in want]
        torch.testing.assert_close(*(torch.autograd.grad(y, x, seeds) for y in (got, want)))
    # A roll takes a remainder by a size, which a symbolic one could make zero.
    expected = ("aten.special_i0e", *["aten.fmod"] * is_dynamic)
    assert [each for each in report().fallbacks if not each.operator.startswith(expected)] == []
