"""An encoder layer as one operator, and the same layer through torch.compile."""

import torch

import einforge.torch

WIDTH, HEADS, HEAD = 128, 4, 32


def norm(source: str, result: str) -> str:
    return f"""
    {result}_mean[B, T] +=! {source}[B, T, D] / {WIDTH}.0
    {result}_var[B, T] +=! ({source}[B, T, D] - {result}_mean[B, T]) ** 2 / {WIDTH}.0
    {result}[B, T, D] = ({source}[B, T, D] - {result}_mean[B, T]) * rsqrt({result}_var[B, T] + 1e-5)
    """


encode = einforge.torch.op(
    f"""
    qkv[P, B, H, T, E] +=! x[B, T, D] * w_in[P, H, E, D]
    score[B, H, T, S] +=! qkv[0, B, H, T, E] * qkv[1, B, H, S, E]
    top[B, H, T] >=! score[B, H, T, S]
    weight[B, H, T, S] = exp((score[B, H, T, S] - top[B, H, T]) * {HEAD**-0.5})
    total[B, H, T] +=! weight[B, H, T, S]
    mixed[B, T, H, E] +=! weight[B, H, T, S] / total[B, H, T] * qkv[2, B, H, S, E]
    attended[B, T, D] +=! mixed[B, T, H, E] * w_out[D, H, E]
    first[B, T, D] = x[B, T, D] + attended[B, T, D]
    {norm("first", "middle")}
    wide[B, T, F] +=! middle[B, T, D] * w_up[F, D]
    narrow[B, T, D] +=! max(wide[B, T, F], 0) * w_down[D, F]
    second[B, T, D] = middle[B, T, D] + narrow[B, T, D]
    {norm("second", "y")}
    """
)

layer = torch.nn.TransformerEncoderLayer(WIDTH, HEADS, 512, 0.0, batch_first=True, bias=False)
x = torch.randn(2, 64, WIDTH)
with torch.no_grad():
    by_hand = encode(
        x,
        layer.self_attn.in_proj_weight.view(3, HEADS, HEAD, WIDTH),
        layer.self_attn.out_proj.weight.view(WIDTH, HEADS, HEAD),
        layer.linear1.weight,
        layer.linear2.weight,
    )
    for y in by_hand, torch.compile(layer, backend="einforge")(x):
        torch.testing.assert_close(y, layer(x), rtol=1e-4, atol=1e-4)
print(einforge.torch.report())
print("Either way, the layer matches PyTorch.")
