"""Small models of well-known families, with random weights."""

import pytest
import torch
import transformers as hf
from real_gpu import CUDA

from einforge.torch import report

pytestmark = pytest.mark.filterwarnings("error::UserWarning:einforge", "error::RuntimeWarning")

LAYERS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = {**LAYERS, "intermediate_size": 48, "vocab_size": 99}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
WHISPER = {
    f"{side}_{k}": n
    for side in ("encoder", "decoder")
    for k, n in [("layers", 1), ("attention_heads", 4), ("ffn_dim", 48)]
}
CONFIGS = {
    "bert": lambda: hf.BertConfig(**TEXT),
    "gpt2": lambda: hf.GPT2Config(**LAYERS, **TOKENS, vocab_size=99, initializer_range=0.3),
    "llama": lambda: hf.LlamaConfig(**TEXT, **TOKENS, num_key_value_heads=2, initializer_range=0.3),
    "t5": lambda: hf.T5Config(**LAYERS, vocab_size=99, d_kv=8, d_ff=48),
    "vit": lambda: hf.ViTConfig(**LAYERS, intermediate_size=48, image_size=32, patch_size=8),
    "resnet": lambda: hf.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[1, 1]),
    "mobilenet": lambda: hf.MobileNetV2Config(depth_multiplier=0.25, initializer_range=0.3),
    "whisper": lambda: hf.WhisperConfig(
        **WHISPER, **TOKENS, d_model=32, vocab_size=99, num_mel_bins=8, max_source_positions=20
    ),
}
QUICK = ["bert", "llama", "resnet"]


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    torch.compiler.reset()
    torch.manual_seed(0)
    report(clear=True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    with torch.no_grad():
        yield


def inputs_of(model):
    tokens = torch.randint(2, 99, (2, 11))
    if model.main_input_name == "pixel_values":
        return {"pixel_values": torch.randn(2, 3, 32, 32)}
    if model.main_input_name == "input_features":
        return {"input_features": torch.randn(2, 8, 40), "decoder_input_ids": tokens}
    mask = torch.ones_like(tokens)
    mask[1, 8:] = 0
    decoder = {"decoder_input_ids": tokens[:, :5]} if model.config.is_encoder_decoder else {}
    return {"input_ids": tokens, "attention_mask": mask, **decoder}


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in CONFIGS],
)
def test_nothing_is_left_to_pytorch(name, device):
    model = hf.AutoModel.from_config(CONFIGS[name]()).eval().to(device)
    inputs = {key: x.to(device) for key, x in inputs_of(model).items()}
    got, want = torch.compile(model, backend="einforge")(**inputs)[0], model(**inputs)[0]
    assert (got - want).norm() < 1e-4 * want.norm()
    assert report().programs and not report().fallbacks


@pytest.mark.parametrize(
    "name, cache",
    [
        ("gpt2", "dynamic"),
        *(pytest.param("llama", c, marks=pytest.mark.slow) for c in ("dynamic", "static")),
    ],
)
def test_generate_gives_eagers_tokens(name, cache):
    model = hf.AutoModelForCausalLM.from_config(CONFIGS[name]()).eval()
    prompt = torch.randint(2, 99, (2, 5))
    options = {"max_new_tokens": 12, "do_sample": False, "cache_implementation": cache}
    want = model.generate(prompt, **options)
    model.forward = torch.compile(model.forward, backend="einforge")
    assert torch.equal(model.generate(prompt, **options), want)
    assert 0 < len(report().programs) <= 3 and not report().fallbacks
