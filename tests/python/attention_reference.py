"""Attention by its definition, in float64."""

import torch


def attend(q, k, v, causal=False, window_size=(-1, -1), softcap=0, softmax_scale=None, slopes=None):
    """One sequence of [tokens, heads, features]. Gives the result, and each log-sum-exp."""
    q, k, v = (x.double().transpose(0, 1) for x in (q, k, v))
    k, v = (x.repeat_interleave(len(q) // len(x), 0) for x in (k, v))
    scores = q @ k.mT * (softmax_scale or q.shape[-1] ** -0.5)
    if softcap:
        scores = (scores / softcap).tanh() * softcap
    queries, keys = scores.shape[1:]
    ahead = torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]
    if slopes is not None:
        scores -= slopes[:, None, None] * ahead.abs()
    left, right = window_size[0], 0 if causal else window_size[1]
    hidden = ((ahead > right) & (right >= 0)) | ((-ahead > left) & (left >= 0))
    scores = scores.masked_fill(hidden, -torch.inf)
    return (scores.softmax(-1).nan_to_num() @ v).transpose(0, 1), scores.logsumexp(-1)


def attend_each(qs, ks, vs, **options):
    results = [attend(*one, **options) for one in zip(qs, ks, vs, strict=True)]
    return tuple(map(torch.stack, zip(*results, strict=True)))


def attend_ragged(q, k, v, ends_q, ends_k, **options):
    parts = q.split(ends_q.diff().tolist()), *(x.split(ends_k.diff().tolist()) for x in (k, v))
    results, logarithms = zip(
        *(attend(*one, **options) for one in zip(*parts, strict=True)), strict=True
    )
    return torch.cat(results), torch.cat(logarithms, 1)


def rotate(x, cos, sin, positions, interleaved):
    """`x` is [batch, tokens, heads, features], and `positions` is [batch, tokens]."""
    cos, sin = (table[positions.long()][:, :, None].double() for table in (cos, sin))
    half = cos.shape[-1]
    first, second = slice(0, half), slice(half, 2 * half)
    if interleaved:
        first, second = slice(0, 2 * half, 2), slice(1, 2 * half, 2)
    y = x.double().clone()
    y[..., first] = x[..., first] * cos - x[..., second] * sin
    y[..., second] = x[..., second] * cos + x[..., first] * sin
    return y


def from_pages(cache, table, lengths):
    return [
        cache[row.clamp(0).long()].flatten(0, 1)[:n] for row, n in zip(table, lengths, strict=True)
    ]
