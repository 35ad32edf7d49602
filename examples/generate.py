"""Generates text with a Llama-architecture model, built only from einforge's operators.

python examples/generate.py "The capital of France is" "Once upon a time"
python examples/generate.py --gguf model.gguf --temperature 0.7 "Once upon a time"
"""

import argparse
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from llama_weights import Weights, from_gguf, from_safetensors

import einforge
from einforge import ops

PAGE = 16
CHUNK = 256  # Of a prompt, at a time.


def compile_steps(
    weights: Weights, cache: Sequence[Any], context: int, top_k: int
) -> list[einforge.Kernel]:
    """Two programs, each from tokens to the next token: for one prompt, and for a batch's step."""
    heads, kv_heads, depth = weights.heads, weights.kv_heads, weights.head_dim
    angles = np.outer(range(context), weights.rope_base ** -(np.arange(0, depth, 2) / depth))
    rope = np.cos(angles).astype("float32"), np.sin(angles).astype("float32")
    words = weights.linear("token_embd")
    head = words if weights.is_tied else weights.linear("output")
    layers = [
        [
            weights.linear(*(f"blk.{i}.{part}" for part in parts.split()))
            for parts in ("attn_q attn_k attn_v", "attn_output", "ffn_gate ffn_up", "ffn_down")
        ]
        for i in range(weights.layers)
    ]

    def norm(x: Any, name: str) -> Any:
        return ops.rms_norm(x, x.shape[-1], weights.vector(name), weights.eps)

    def forward(
        ids: Any, uniform: Any, temperature: Any, seen: Any, table: Any, *cache: Any
    ) -> Any:
        x = words.embedding(ids)
        for i, (project, mix, widen, narrow) in enumerate(layers):
            qkv = project(norm(x, f"blk.{i}.attn_norm")).unflatten(-1, (-1, depth))
            q, k, v = qkv[:, :, :heads], qkv[:, :, heads:-kv_heads], qkv[:, :, -kv_heads:]
            attended = ops.flash_attn_with_kvcache(
                q,
                *cache[2 * i : 2 * i + 2],
                k,
                v,
                *rope,
                seen,
                block_table=table,
                causal=True,
                rotary_interleaved=False,
            )
            x = mix(attended.flatten(2), residual=x)
            x = narrow(ops.silu_and_mul(widen(norm(x, f"blk.{i}.ffn_norm"))), residual=x)
        return ops.sample(head(norm(x[:, -1], "output_norm")), uniform, temperature, top_k)

    def inputs(batch: str, tokens: str) -> dict[str, Any]:
        return {
            "ids": f"int32[{batch}, {tokens}]",
            "uniform": f"float32[{batch}]",
            "temperature": "float32[]",
            "cache_seqlens": f"int32[{batch}]",
            "block_table": f"int32[{batch}, pages:{512 // PAGE}]",
        } | {f"cache{i}": storage for i, storage in enumerate(cache)}

    return [
        einforge.compile(forward, inputs(*sizes))
        for sizes in [("1", f"tokens:{CHUNK}"), ("batch:1", "1")]
    ]


class Generator:
    """`context` is the most tokens that all of its sequences can hold together."""

    def __init__(self, weights: Weights, context: int = 2048, top_k: int = 40) -> None:
        sizes = weights.layers, weights.kv_heads, weights.head_dim
        self.cache = ops.PagedKVCache(*sizes, pages=context // PAGE, page_size=PAGE)
        self.storage = [x for i in range(weights.layers) for x in self.cache.layer(i).values()]
        self.prefill, self.decode = compile_steps(weights, self.storage, context, top_k)

    def stream(
        self,
        prompts: Sequence[Sequence[int]],
        count: int,
        temperature: float = 0,
        stops: Collection[int] = (),
        seed: int = 0,
    ) -> Iterator[tuple[int, int]]:
        """Yields the number of a prompt and its next token, up to `count` times for each."""
        random = np.random.default_rng(seed)
        sequences = [self.cache.add() for _ in prompts]

        def run(kernel: einforge.Kernel, tokens: dict[int, Sequence[int]]) -> dict[int, int]:
            ids = np.array([*tokens.values()], "int32")
            where = self.cache.reserve([sequences[i] for i in tokens], ids.shape[1])
            uniform = random.random(len(ids), "float32")
            drawn = kernel(ids, uniform, temperature, *where.values(), *self.storage)
            return dict(zip(tokens, drawn.tolist(), strict=True))

        try:
            latest: dict[int, int] = {}
            for i, prompt in enumerate(prompts):
                for first in range(0, len(prompt), CHUNK):
                    latest |= run(self.prefill, {i: prompt[first : first + CHUNK]})
            for left in reversed(range(count)):
                latest = {i: token for i, token in latest.items() if token not in stops}
                yield from latest.items()
                if latest and left:
                    latest = run(self.decode, {i: [token] for i, token in latest.items()})
        finally:
            for sequence in sequences:
                self.cache.release(sequence)


def main() -> None:
    import huggingface_hub
    import tokenizers

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompts", nargs="+")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder"
    )
    parser.add_argument("--gguf", type=Path, help="weights to use with the model's tokenizer")
    parser.add_argument("--tokens", type=int, default=64, help="the most for each prompt")
    parser.add_argument("--temperature", type=float, default=0)
    options = parser.parse_args()
    folder = Path(options.model)
    if not folder.is_dir():
        files = ["config.json", "tokenizer.json", *([] if options.gguf else ["model.safetensors"])]
        paths = [huggingface_hub.hf_hub_download(options.model, name) for name in files]
        folder = Path(paths[0]).parent
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompts = [tokenizer.encode(prompt).ids for prompt in options.prompts]
    if not all(prompts):
        parser.error("a prompt is empty")
    context = sum(len(prompt) + options.tokens + PAGE for prompt in prompts)
    generator = Generator(
        from_gguf(options.gguf) if options.gguf else from_safetensors(folder), context
    )
    stops = [i for i, token in tokenizer.get_added_tokens_decoder().items() if token.special]

    # The first is printed as it comes, and the others after it.
    texts, decoders = [*options.prompts], [tokenizers.decoders.DecodeStream() for _ in prompts]
    print(texts[0], end="", flush=True)
    for i, token in generator.stream(prompts, options.tokens, options.temperature, stops):
        texts[i] += (piece := decoders[i].step(tokenizer, token) or "")
        print(piece if i == 0 else "", end="", flush=True)
    print("", *texts[1:], sep="\n\n")


if __name__ == "__main__":
    main()
