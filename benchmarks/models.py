"""Times pretrained models under einforge, frozen Inductor and ONNX Runtime, and prints a table.

docs/performance.md gives the method. ONNX Runtime comes with `pip install '.[bench]'`.
"""

import argparse
import functools
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import race
import torch
import transformers

MODELS = {
    "resnet": "microsoft/resnet-50",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "gpt2": "distilbert/distilgpt2",
    "vit": "google/vit-base-patch16-224",
    "t5": "google-t5/t5-small",
    "whisper": "openai/whisper-tiny",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "mobilenet": "",  # With random weights.
}
BACKENDS = ["einforge", "inductor"]


class FirstResult(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        torch.manual_seed(0)
        if MODELS[name]:
            self.model = transformers.AutoModel.from_pretrained(MODELS[name], dtype=torch.float32)
        else:
            config = transformers.MobileNetV2Config(initializer_range=0.2)
            self.model = transformers.MobileNetV2Model(config)
        self.tokens = torch.randint(1000, 20000, (1, 128))
        self.sample = {
            "pixel_values": torch.randn(1, 3, 224, 224),
            "input_features": torch.randn(1, 80, 3000),
            "input_ids": self.tokens,
        }[self.model.main_input_name]
        self.eval()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        options: dict[str, Any] = {} if x.ndim == 4 else {"use_cache": False}
        if self.model.config.is_encoder_decoder:
            options["decoder_input_ids"] = self.tokens
        return self.model(**{self.model.main_input_name: x}, **options)[0]


def from_cold(name: str, backend: str) -> None:
    """Prints the first call's seconds, and the most megabytes that this process has held."""
    model = FirstResult(name)
    start = time.perf_counter()
    compiled = torch.compile(model, backend=backend, dynamic=False)
    compiled(model.sample)
    seconds = time.perf_counter() - start
    for _ in range(3):
        compiled(model.sample)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps([seconds, int(peak[1]) / 1024]))


def in_new_process(name: str, backend: str, caches: str) -> list[float]:
    variables = dict.fromkeys(["EINFORGE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"], caches)
    command = [sys.executable, __file__, name, "--from-cold", backend]
    done = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def in_onnx_runtime(model: FirstResult, folder: str) -> race.Call:
    import onnxruntime

    path = Path(folder, "model.onnx")
    torch.onnx.export(model, (model.sample,), path, input_names=["x"], verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its workers would go on spinning through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)
    return lambda: torch.from_numpy(session.run(None, {"x": model.sample.numpy()})[0])


def row_of(name: str, has_onnx: bool, tune: float) -> str:
    with tempfile.TemporaryDirectory() as os.environ["TORCHINDUCTOR_CACHE_DIR"]:
        folder = os.environ["TORCHINDUCTOR_CACHE_DIR"]
        cold = [in_new_process(name, backend, folder) for backend in BACKENDS]
        model = FirstResult(name)
        torch.compiler.reset()
        runs = {
            "einforge": torch.compile(model, backend="einforge", options={"tune": tune}),
            "inductor": torch.compile(model),
            "eager": model,
        }
        calls = [(who, functools.partial(run, model.sample)) for who, run in runs.items()]
        calls += [("onnx", in_onnx_runtime(model, folder))] if has_onnx else []
        want = model(model.sample)
        for who, call in calls:
            if not (call() - want).norm() <= 1e-4 * want.norm():
                raise SystemExit(f"{name}: {who} gives a wrong result")
        times = {who: min(samples) * 1e3 for who, samples in race.race(calls).items()}
    cells = [f"{times[who]:.1f}" if who in times else "" for who in (*runs, "onnx")]
    cells.append(f"{min(times['inductor'], times['eager']) / times['einforge']:.2f}")
    cells += [f"{cold[0][0]:.1f} / {cold[1][0]:.1f}", f"{cold[0][1]:.0f} / {cold[1][1]:.0f}"]
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[*MODELS][:3], help=", ".join(MODELS))
    parser.add_argument("--tune", type=float, default=0, help="seconds for each model")
    parser.add_argument("--no-onnx", action="store_true", help="leave ONNX Runtime out")
    parser.add_argument("--from-cold", choices=BACKENDS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - MODELS.keys():
        parser.error(f"there is no model {min(unknown)!r}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    if options.from_cold:
        return from_cold(options.names[0], options.from_cold)
    race.keep_freed_memory()
    has_onnx = not options.no_onnx and importlib.util.find_spec("onnxruntime") is not None
    print("| Model | einforge, ms | Inductor | Eager | ONNX | Ratio | First call, s | Peak, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in options.names:
        print(row_of(name, has_onnx, options.tune), flush=True)


if __name__ == "__main__":
    main()
