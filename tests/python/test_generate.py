"""examples/generate.py against transformers."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

EXAMPLES = Path(__file__).parents[2] / "examples"
sys.path.append(str(EXAMPLES))

from generate import Generator  # noqa: E402
from llama_weights import from_gguf, from_safetensors, write_gguf  # noqa: E402

PROMPTS = [[5, 9, 200], [*range(3, 300)], [7]]


def greedy(model, prompt, count):
    options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None}
    return model.generate(torch.tensor([prompt]), **options)[0, len(prompt) :].tolist()


def streamed(generator, prompts, count, **options):
    tokens = [[] for _ in prompts]
    for i, token in generator.stream(prompts, count, **options):
        tokens[i].append(token)
    return tokens


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 300}
    config = transformers.LlamaConfig(
        **sizes, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.2
    )
    model = transformers.LlamaForCausalLM(config).eval()
    model.save_pretrained(folder := tmp_path_factory.mktemp("llama"))
    return model, folder


def test_a_batch_gives_the_tokens_of_transformers(small):
    model, folder = small
    generator = Generator(from_safetensors(folder), 512)
    want = [greedy(model, prompt, 20) for prompt in PROMPTS]
    assert streamed(generator, PROMPTS, 20) == want
    stop = want[0][5]
    cut = [tokens[: tokens.index(stop)] if stop in tokens else tokens for tokens in want]
    assert streamed(generator, PROMPTS, 20, stops=[stop]) == cut
    assert streamed(generator, PROMPTS, 20, temperature=2) != want
    assert generator.cache.free_pages == 32


def test_from_a_gguf_file(small, tmp_path):
    model, folder = small
    write_gguf(from_safetensors(folder), tmp_path / "model.gguf", "Q8_0")
    [tokens] = streamed(Generator(from_gguf(tmp_path / "model.gguf"), 512), PROMPTS[:1], 30)
    logits = model(torch.tensor([PROMPTS[0] + tokens])).logits[0, 2:-1]
    # Rounding may swap two tokens only where they nearly tie.
    assert (logits.amax(1) - logits[range(30), tokens]).max() < 0.3 * logits.std()


@pytest.mark.slow
def test_a_pretrained_model_from_the_command_line():
    name, prompts = "HuggingFaceTB/SmolLM2-135M-Instruct", ["The capital of France is", "def f(x):"]
    command = [sys.executable, EXAMPLES / "generate.py", *prompts, "--tokens", "8"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    for prompt in prompts:
        assert prompt + tokenizer.decode(greedy(model, tokenizer.encode(prompt), 8)) in printed
