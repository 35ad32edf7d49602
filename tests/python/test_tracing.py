"""einforge.compile on a function."""

import numpy as np
import pytest
from language import assert_same, normal

import einforge
from einforge import ops

W = normal(12, 8, seed=1)


def test_operators_fuse_and_named_sizes_stay_open(backend):
    def function(x, y):
        assert x.shape == ("rows", 8) and x.dtype == "float32"
        both = ops.concat([x, y])
        assert isinstance(both.shape[0], str)
        return ops.relu(ops.linear(both, W) + 1)[1:, ::2], -x[-1, None]

    inputs = {"x": "float32[rows:4, 8]", "y": "float32[more:2, 8]"}
    kernel = einforge.compile(function, inputs, backend=backend, outputs=["first", "last"])
    assert repr(kernel) == "<einforge.Kernel (x, y) -> first, last>"
    for rows, more in [(4, 2), (1, 0), (50, 7)]:
        x, y = normal(rows, 8), normal(more, 8, seed=2)
        first, last = kernel(x, y)
        assert_same(first, np.maximum(np.concatenate([x, y]) @ W.T + 1, 0)[1:, ::2], 1e-5)
        assert_same(last, -x[-1, None])


def test_a_chain_needs_no_scratch():
    kernel = einforge.compile(lambda x: ops.silu(x.flatten() * 2) + 1, {"x": normal(500, 400)})
    assert kernel._scratch_bytes < 50_000


def test_a_kernels_names_do_not_meet_the_functions():
    text = "x[N] +=! y[N, n] * w[n] * gain[] / y.val(0)\nz[N] = x[N] + N + (n + 1) / 2 where N in n"
    inner = einforge.compile(
        text, {"y": "float32[n:3, 8]", "gain": "float32[]"}, constants={"w": W[0]}
    )
    for declared in ("float32[N:4, 8]", "float32[4, 8]"):
        kernel = einforge.compile(lambda x: inner(x, 2) + inner(x * 3, 0.5), {"x": declared})
        x = normal(4, 8)
        assert_same(kernel(x), inner(x, 2) + inner(x * 3, 0.5), 1e-5)


def test_captured_arrays_are_copied_when_they_are_used():
    def function(x):
        scratch = np.ones((300, 300), "float32")
        x = x + scratch
        scratch *= 5
        return x * scratch

    x = normal(300, 300)
    assert_same(einforge.compile(function, {"x": x})(x), (x + 1) * 5, 1e-6)


def test_cache_updates_are_part_of_the_kernel_and_it_can_be_saved(tmp_path):
    def layers(x, seen, *caches):
        for k_cache, v_cache in (caches[:2], caches[2:]):
            x = ops.flash_attn_with_kvcache(
                x, k_cache, v_cache, x, x * 2, cache_seqlens=seen, causal=True
            )
        return ops.scatter(x, 3, np.zeros((1, 1, 1, 1), "int32"), x * 0)

    x, seen = normal(2, 3, 2, 8), np.array([1500, 4], "int32")
    theirs = [normal(2, 1600, 2, 8, seed=i) for i in range(4)]
    ours = [each.copy() for each in theirs]
    names = ["x", "seen", "k0", "v0", "k1", "v1"]
    einforge.compile(layers, dict(zip(names, [x, seen, *ours], strict=True))).save(
        tmp_path / "step"
    )
    assert_same(einforge.load(tmp_path / "step")(x, seen, *ours), layers(x, seen, *theirs), 1e-5)
    assert_same(np.stack(ours), np.stack(theirs), 1e-5)


def test_a_traced_kernel_has_a_gradient():
    x, d_y = normal(3, 8), normal(3, 12)
    assert_same(einforge.grad(einforge.compile(lambda x: x @ W.T, {"x": x}))(x, d_y), d_y @ W, 1e-5)


CACHE = np.zeros((1, 4, 1, 8), "float32")
DOUBLE = einforge.compile("y[P] = x[P] * 2", {"x": "float32[5]"})


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x else None, "has no values"),
        (lambda x: np.asarray(x), "has no values"),
        (lambda x: None, "returns nothing, and updates no input"),
        (lambda x: "x", "result: expected an array"),
        (lambda x: ops.relu(x, out=normal(3, 8)), "takes no outputs"),
        (lambda x: x + normal(3, 8), "'other' has 3 for size, .* 'input' has the size 'rows'"),
        (lambda x: x.unflatten(0, (3, 1)), "expected a fixed size"),
        (lambda x: DOUBLE(x[0]), r"expected float32\[5\], got float32\[8\]"),
        (
            lambda x: ops.append_kv_cache(CACHE, CACHE, *[x[None, :, None]] * 2, 0),
            "must be an input",
        ),
    ],
)
def test_refusals(function, message):
    with pytest.raises(einforge.Error, match=message):
        einforge.compile(function, {"x": "float32[rows:3, 8]"})


def test_a_tensor_does_not_outlive_its_trace():
    kept = []
    einforge.compile(lambda x: kept.append(x) or x, {"x": W})
    with pytest.raises(einforge.Error, match="no longer being traced"):
        ops.relu(kept[0])
    with pytest.raises(einforge.Error, match="different traced functions"):
        einforge.compile(lambda x: x + kept[0], {"x": W})
