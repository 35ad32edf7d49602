"""Reads a Llama-architecture model from a folder of safetensors, or from a GGUF file."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from einforge import ops

PARTS = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "model.layers": "blk",
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
}


class FloatLinear:
    """Called as `ops.QuantizedLinear` is."""

    def __init__(self, weight: np.ndarray) -> None:
        self.weight = weight

    def __call__(self, x: Any, residual: Any = None) -> Any:
        return ops.linear(x, self.weight, residual=residual)

    def embedding(self, ids: Any) -> Any:
        return ops.embedding(ids, self.weight)


@dataclass
class Weights:
    """`read` takes GGUF's name of a tensor, and gives its rows and their format."""

    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    eps: float
    rope_base: float
    is_tied: bool
    read: Callable[[str], tuple[np.ndarray, str]]

    def vector(self, name: str) -> np.ndarray:
        return self.read(name)[0].ravel()

    def linear(self, *names: str) -> Any:
        """One layer with the rows of them all."""
        parts, formats = zip(*map(self.read, names), strict=True)
        if len(set(formats)) > 1:
            layers = [self.linear(name) for name in names]
            return lambda x: ops.concat([layer(x) for layer in layers], -1)
        rows = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return FloatLinear(rows) if formats[0] == "F32" else ops.QuantizedLinear(rows, formats[0])


def from_safetensors(folder: Path) -> Weights:
    import ml_dtypes  # noqa: F401  NumPy then knows bfloat16.
    from safetensors import safe_open

    config = json.loads((folder / "config.json").read_text())
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if config["model_type"] != "llama" or rope.get("rope_type", "default") != "default":
        raise SystemExit(f"{folder} is not a Llama model with plain RoPE")
    places = {}
    for path in folder.glob("*.safetensors"):
        file = safe_open(path, "numpy")
        for key in file.keys():  # noqa: SIM118
            name = key.removesuffix(".weight")
            for theirs, ours in PARTS.items():
                name = name.replace(theirs, ours)
            places[name] = file, key
    heads = config["num_attention_heads"]
    return Weights(
        config["num_hidden_layers"],
        heads,
        config.get("num_key_value_heads", heads),
        config.get("head_dim") or config["hidden_size"] // heads,
        config["rms_norm_eps"],
        (config | rope).get("rope_theta", 10000),
        "output" not in places,
        lambda name: (places[name][0].get_tensor(places[name][1]).astype("float32"), "F32"),
    )


def from_gguf(path: Path) -> Weights:
    import gguf

    reader = gguf.GGUFReader(path)
    if reader.fields["general.architecture"].contents() != "llama":
        raise SystemExit(f"{path} is not a Llama model")
    facts = {
        key[6:]: field.contents() for key, field in reader.fields.items() if key[:6] == "llama."
    }
    tensors = {
        each.name.removesuffix(".weight"): (
            each.data_offset,
            each.n_bytes,
            each.data.shape[0],
            each.tensor_type,
        )
        for each in reader.tensors
    }
    if "rope_freqs" in tensors:
        raise SystemExit(f"{path} is not a Llama model with plain RoPE")
    heads = facts["attention.head_count"]
    head_dim = facts.get("attention.key_length", facts["embedding_length"] // heads)

    def read(name: str) -> tuple[np.ndarray, str]:
        offset, size, count, kind = tensors[name]
        rows = np.fromfile(path, "uint8", size, offset=offset).reshape(count, -1)
        if name.endswith(("attn_q", "attn_k")):  # GGUF interleaves the halves that RoPE pairs.
            rows = (
                rows.reshape(-1, head_dim // 2, 2, rows.shape[1]).swapaxes(1, 2).reshape(count, -1)
            )
        if kind.name in ("F32", "F16", "BF16"):
            return gguf.quants.dequantize(rows, kind), "F32"
        return rows, kind.name

    return Weights(
        facts["block_count"],
        heads,
        facts.get("attention.head_count_kv", heads),
        head_dim,
        facts["attention.layer_norm_rms_epsilon"],
        facts.get("rope.freq_base", 10000),
        "output" not in tensors,
        read,
    )


def write_gguf(weights: Weights, path: Path, format: str) -> None:
    """With every matrix in one format, and without a vocabulary. llama.cpp reads it too."""
    import gguf

    kind = gguf.GGMLQuantizationType[format]
    writer = gguf.GGUFWriter(path, "llama")
    vocabulary, width = weights.read("token_embd")[0].shape
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(vocabulary)
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(len(weights.read("blk.0.ffn_up")[0]))
    writer.add_block_count(weights.layers)
    writer.add_head_count(weights.heads)
    writer.add_head_count_kv(weights.kv_heads)
    writer.add_layer_norm_rms_eps(weights.eps)
    writer.add_rope_freq_base(weights.rope_base)
    names = ["token_embd", "output_norm", *([] if weights.is_tied else ["output"])]
    names += [f"blk.{i}.{part}" for i in range(weights.layers) for part in [*PARTS.values()][:9]]
    for name in names:
        rows = weights.read(name)[0]
        if name.endswith(("attn_q", "attn_k")):
            rows = (
                rows.reshape(-1, 2, weights.head_dim // 2, width).swapaxes(1, 2).reshape(-1, width)
            )
        if rows.ndim == 1:
            writer.add_tensor(f"{name}.weight", rows)
        else:
            writer.add_tensor(f"{name}.weight", gguf.quants.quantize(rows, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
