"""Times custom operators with their gradients, a training step and generation, and prints tables.

docs/performance.md gives the method.
"""

import argparse
import copy
import ctypes
import functools
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import race
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor

import einforge.torch


class Operator(NamedTuple):
    program: str
    reference: Callable[..., Tensor]
    shapes: list[tuple[int, ...]]
    classes: int = 0  # If not 0, the last input holds labels.


OPERATORS = {
    "gated SiLU with bias": Operator(
        "h[B, D] = x[B, D] + b[D]; y[B, D] = h[B, D] / (1.0 + exp(-h[B, D])) * u[B, D]",
        lambda x, b, u: F.silu(x + b) * u,
        [(1024, 2048), (2048,), (1024, 2048)],
    ),
    "residual RMS norm": Operator(
        """h[B, D] = x[B, D] + r[B, D]
        power[B] +=! h[B, D] * h[B, D]
        y[B, D] = h[B, D] * rsqrt(power[B] / x.val(1) + 1e-5) * w[D]""",
        lambda x, r, w: F.rms_norm(x + r, w.shape, w, 1e-5),
        [(2048, 1024), (2048, 1024), (1024,)],
    ),
    "capped cross-entropy": Operator(
        """z[B, C] = 30.0 * tanh(x[B, C] / 30.0)
        top[B] >=! z[B, C]
        total[B] +=! exp(z[B, C] - top[B])
        y[B] = log(total[B]) + top[B] - z[B, label[B]]""",
        lambda x, label: F.cross_entropy(30 * (x / 30).tanh(), label, reduction="none"),
        [(256, 16000), (256,)],
        classes=16000,
    ),
    "causal depthwise convolution": Operator(
        """h[B, T, C] +=! x[B, T + K - 3, C].when([T + K >= 3], 0) * w[K, C] where T in x.val(1)
        y[B, T, C] = h[B, T, C] / (1.0 + exp(-h[B, T, C]))""",
        lambda x, w: F.silu(F.conv1d(F.pad(x.mT, (3, 0)), w.T[:, None], groups=w.shape[1])).mT,
        [(8, 512, 512), (4, 512)],
    ),
    "Laplace kernel sums": Operator(
        """distance[I, J] +=! abs(a[I, D] - b[J, D])
        y[I] +=! exp(distance[I, J] * -0.05) * w[J]""",
        lambda a, b, w: ((a[:, None] - b).abs().sum(2) * -0.05).exp() @ w,
        [(1024, 32), (1024, 32), (1024,)],
    ),
}


def status(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_megabytes(call: race.Call) -> float:
    """On a new thread, which has no scratch yet."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: torch.ones(1 << 16).exp()).result()  # Starts its OpenMP workers.
        Path("/proc/self/clear_refs").write_text("5")
        before = status("VmRSS")
        pool.submit(call).result()
        return status("VmHWM") - before


def both_ways(function: Callable[..., Tensor], inputs: list[Tensor], seed: Tensor) -> list[Tensor]:
    result = function(*inputs)
    return [result, *torch.autograd.grad(result, [x for x in inputs if x.requires_grad], seed)]


def calls_of(operator: Operator) -> list[tuple[str, race.Call]]:
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in operator.shapes]
    if operator.classes:
        inputs[-1] = torch.randint(operator.classes, operator.shapes[-1])
    seed = torch.randn(operator.reference(*inputs).shape)
    functions = {
        "einforge": einforge.torch.op(operator.program),
        "inductor": torch.compile(operator.reference, dynamic=False),
        "eager": operator.reference,
    }
    calls = [(who, functools.partial(both_ways, f, inputs, seed)) for who, f in functions.items()]
    for who, call in calls:
        for got, want in zip(call(), calls[-1][1](), strict=True):
            if not (got - want).norm() <= 1e-4 * want.norm():
                raise SystemExit(f"{who} gives a wrong result: {operator.program}")
    return calls


def milliseconds(calls: list[tuple[str, race.Call]]) -> list[float]:
    return [min(samples) * 1e3 for samples in race.race(calls).values()]


def operators() -> None:
    m_mmap_threshold = -3
    ctypes.CDLL(None).mallopt(m_mmap_threshold, 1 << 16)  # What is freed leaves the process.
    everyone = {name: calls_of(operator) for name, operator in OPERATORS.items()}
    peaks = {name: [peak_megabytes(call) for _, call in own] for name, own in everyone.items()}
    race.keep_freed_memory()
    print("| Forward and backward | einforge, ms | Inductor | Eager | Ratio | Peak, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, calls in everyone.items():
        ours, *theirs = times = milliseconds(calls)
        cells = [f"{x:.2f}" for x in (*times, min(theirs) / ours)]
        memory = " / ".join(f"{peak:.1f}" for peak in peaks[name])
        print(f"| {name} | {' | '.join(cells)} | {memory} |", flush=True)


def training_step() -> None:
    race.keep_freed_memory()
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=4096, n_embd=256, n_layer=4, n_head=4, attn_pdrop=0)
    model, tokens = transformers.GPT2LMHeadModel(config), torch.randint(4096, (8, 128))

    def trainer(backend: str | None) -> race.Call:
        own = copy.deepcopy(model)
        run = torch.compile(own, backend=backend) if backend else own
        optimizer = torch.optim.AdamW(own.parameters(), fused=True)

        def step() -> Tensor:
            optimizer.zero_grad()
            loss = run(tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step

    calls = [(who or "eager", trainer(who)) for who in ("einforge", "inductor", None)]
    losses = []
    for _, step in calls:
        torch.manual_seed(0)
        losses.append([step() for _ in range(3)][-1])
    torch.testing.assert_close(losses[0], losses[-1], rtol=1e-4, atol=0)
    ours, inductor, eager = milliseconds(calls)
    print(f"\nA training step: {ours:.1f} ms; Inductor {inductor:.1f} ms; eager {eager:.1f} ms.")


@torch.no_grad()
def generation() -> None:
    count = 48
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    twin, prompt = copy.deepcopy(model), torch.arange(1000, 1016)[None]
    twin.forward = torch.compile(twin.forward, backend="einforge")
    options = {"max_new_tokens": count, "min_new_tokens": count, "do_sample": False}
    calls = [
        (who, functools.partial(own.generate, prompt, **options))
        for who, own in (("einforge", twin), ("eager", model))
    ]
    if not torch.equal(*(call() for _, call in calls)):
        raise SystemExit("generate() gives other tokens than eager")
    ours, eager = (count / time * 1e3 for time in milliseconds(calls))
    print(f"\ngenerate() gives eager's {count} tokens, at {ours:.0f} a second; eager {eager:.0f}.")


def main() -> None:
    parts = {part.__name__: part for part in (operators, training_step, generation)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=parts, action="append")
    names = parser.parse_args().only or parts
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in names:
        parts[name]()


if __name__ == "__main__":
    main()
