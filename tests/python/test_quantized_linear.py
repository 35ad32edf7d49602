"""QuantizedLinear against the gguf package's decoder, and the dot4() that it rests on."""

import gguf
import numpy as np
import pytest
from language import normal
from real_gpu import CUDA

import einforge
from einforge import ops

SCALES = {"Q8_0": [0], "Q4_0": [0], "Q4_1": [0, 2], "Q5_0": [0], "Q5_1": [0, 2]}
SCALES |= {"Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}


def random_weights(name, outputs=43, features=512):
    kind = gguf.GGMLQuantizationType[name]
    values, size = gguf.GGML_QUANT_SIZES[kind]
    random = np.random.default_rng(2)
    blocks = random.integers(0, 256, (outputs, features // values, size), dtype="uint8")
    for at in SCALES[name]:
        scales = random.uniform(-0.01, 0.01, (*blocks.shape[:2], 1))
        blocks[..., at : at + 2] = scales.astype("float16").view("uint8")
    blocks = blocks.reshape(outputs, -1)
    return blocks, gguf.quants.dequantize(blocks, kind).astype("float64")


def whole_rows(rows):
    """Rounding to 8 bits changes none of these."""
    x = np.random.default_rng(rows).integers(-127, 128, (rows, 16, 32))
    x[..., 3] = 127
    return (x * 2.0 ** np.arange(-8, 8)[:, None]).reshape(rows, 512).astype("float32")


def assert_near(got, want, tolerance=1e-5):
    assert got.shape == want.shape
    assert np.linalg.norm(np.asarray(got) - want) <= tolerance * np.linalg.norm(want)


@pytest.mark.parametrize("name", SCALES)
@pytest.mark.parametrize("device", ["cpu", "opencl", CUDA])
def test_products_and_embeddings(name, device):
    def place(x):
        return x if device == "cpu" else einforge.to_device(x, device)

    blocks, weights = random_weights(name)
    layer = ops.QuantizedLinear(place(blocks), name.lower())
    assert (layer.out_features, layer.in_features) == weights.shape
    for rows in (1, 23):
        assert_near(layer(place(whole_rows(rows))), whole_rows(rows) @ weights.T)
    assert_near(layer(place(normal(2, 3, 512))), normal(2, 3, 512) @ weights.T, 1e-2)
    ids = np.array([[42, 0], [17, 17]])
    assert_near(layer.embedding(place(ids)), weights[ids], 1e-6)


def test_traced_with_an_epilogue_saved_and_compiled_for_cuda(tmp_path, monkeypatch):
    monkeypatch.setenv("EINFORGE_ARCH_LIST", "sm_90")
    blocks, weights = random_weights("Q4_K")
    x, bias, residual = whole_rows(5), normal(43), normal(5, 43)
    layer = ops.QuantizedLinear(blocks, "Q4_K", bias)

    def function(x):
        return layer(x, activation="relu", residual=residual)

    assert "__global__" in einforge.compile(function, {"x": x}, backend="cuda").source
    assert (
        "__global__" in einforge.compile(layer, {"x": "float32[n:64, 512]"}, backend="cuda").source
    )
    want = np.maximum(x @ weights.T + bias, 0) + residual
    assert_near(einforge.compile(function, {"x": x}, backend="interpreter")(x), want)
    kernel = einforge.compile(function, {"x": x})
    layer = None  # The kernel keeps the weights that they share.
    kernel.save(tmp_path / "layer")
    for each in (kernel, einforge.load(tmp_path / "layer")):
        assert_near(each(x), want)


def test_zeros_nan_and_infinity_stay_in_their_rows():
    x = np.zeros((3, 512), "float32")
    x[1, 40], x[2, 7] = np.nan, np.inf
    y = ops.QuantizedLinear(random_weights("Q8_0")[0], "Q8_0")(x)
    assert (y[0] == 0).all() and not np.isfinite(y[1:]).any()


def test_the_layout_covers_the_packed_words():
    layout = ops.QuantizedLinear(random_weights("Q4_0", 32)[0], "Q4_0").layout
    assert layout.sizes == (32, 16, 4) and layout.cosize == 32 * 16 * 4 and layout(1, 0, 0) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda blocks: ops.QuantizedLinear(blocks, "Q3_K"), "expected the format Q8_0"),
        (lambda blocks: ops.QuantizedLinear(blocks, "Q8_0"), "a multiple of 34"),
        (lambda blocks: ops.QuantizedLinear(blocks, "Q4_0", normal(4)), r"'bias': .* \[43\]"),
        (lambda blocks: ops.QuantizedLinear(blocks, "Q4_0")(normal(2, 480)), "take 512"),
        (lambda blocks: ops.QuantizedLinear(blocks, "Q4_0").embedding(np.array([43])), "'ids'"),
        (lambda blocks: ops.QuantizedLinear(blocks, "Q4_0").embedding(np.array([-1])), "'ids'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(einforge.Error, match=message):
        call(random_weights("Q4_0")[0])


@pytest.mark.parametrize("mask", [-1, 0x7F7F7F7F, 0x3F3F3F3F, 0x0F0F0F0F])
def test_a_chain_of_dot4_is_exact_at_the_extremes(backend, mask):
    random = np.random.default_rng(0)
    a = random.integers(0, 256, (12, 67, 4), dtype="uint8")
    b = random.integers(-128, 128, (12, 67, 4), dtype="int8")
    a[:, :2], b[:, 0], b[:, 1] = 255, -128, 127
    chain = "5"
    for i in range(12):
        chain = f"dot4(bitwise_and(a[{i}, P], {mask}), b[{i}, P], {chain})"
    words = {"a": a.view("int32")[..., 0], "b": b.view("int32")[..., 0]}
    got = einforge.compile(f"y[P] = {chain}", words, backend=backend)(**words)
    assert (got == 5 + ((a & (mask & 255)).astype(int) * b).sum((0, 2))).all()
