"""A small program for each form that a GPU's plan takes, with sizes that leave ragged edges."""

import json
import re
from dataclasses import dataclass

import ml_dtypes
import numpy as np

import einforge


@dataclass
class Case:
    text: str
    inputs: dict
    plan: str = ""  # What explain() says on any GPU.
    tolerance: float = 0
    outputs: list | None = None

    def arrays(self):
        """Small whole numbers, so that sums are exact in any order. Named sizes differ from their
        samples."""
        random = np.random.default_rng(len(self.text))
        made = {}
        for name, declared in self.inputs.items():
            if not isinstance(declared, str):
                made[name] = declared.copy()
                continue
            dtype, extents = re.fullmatch(r"(\w+)\[(.*)\]", declared).groups()
            shape = [int(e.split(":")[-1]) + 3 * (":" in e) for e in extents.split(",") if e]
            values = random.integers(0 if dtype[0] == "u" else -3, 4, shape)
            made[name] = values.astype(getattr(ml_dtypes, dtype, dtype))
        return made

    def compile(self, backend, **options):
        return einforge.compile(
            self.text, self.inputs, outputs=self.outputs, backend=backend, **options
        )

    def check(self, kernel):
        want, got = self.compile("interpreter")(**self.arrays()), kernel(**self.arrays())
        for mine, right in zip(
            *(r if isinstance(r, tuple) else (r,) for r in (got, want)), strict=True
        ):
            assert (mine.dtype, mine.shape) == (right.dtype, right.shape)
            np.testing.assert_allclose(
                mine.astype("float64"),
                right.astype("float64"),
                rtol=self.tolerance,
                atol=self.tolerance,
            )


def product(dtype, a, b, left="M, K", right="K, N", wide=None):
    cast = f".cast(`{wide}`)" if wide else ""
    return Case(
        f"y[M, N] +=! a[{left}]{cast} * b[{right}]{cast}",
        {"a": f"{dtype}[{a}]", "b": f"{dtype}[{b}]"},
        "tiled reduction",
    )


def attention(dtype, rows, positions, depth, where="", tolerance=2e-5, v=None):
    return Case(
        f"""s[H, I, J] +=! q[H, I, D] * k[H, J, D]
        m[H, I] >=! s[H, I, J] {where}
        e[H, I, J] = exp((s[H, I, J] - m[H, I]) * 0.125).cast(`{dtype}`)
        z[H, I] +=! e[H, I, J] {where}
        o[H, I, D] +=! e[H, I, J] * v[H, J, D] {where}
        y[H, I, D] = o[H, I, D] / z[H, I]""",
        {
            "q": f"{dtype}[2, {rows}, {depth}]",
            "k": f"{dtype}[2, {positions}, {depth}]",
            "v": f"{dtype}[2, {positions}, {depth}]" if v is None else v,
        },
        "two tiled reductions",
        tolerance,
    )


def with_infinity(dtype):
    """Rows that end before position 21 must not see it."""
    v = np.ones((2, 70, 16), dtype)
    v[:, 21, 3] = np.inf
    return v


SOFTMAX = (
    "m[R] >=! x[R, C]; e[R, C] = exp(x[R, C] - m[R]); s[R] +=! e[R, C]; y[R, C] = e[R, C] / s[R]"
)
CAUSAL = "where J in range(0, I + 1)"
PLACES = np.arange(300, dtype="int32") * 7 % 11

CASES = {
    "map": Case(
        "y[R, C] = x[R, C] * 2 + b[C]", {"x": "float32[rows:30, 44]", "b": "float32[44]"}, "map"
    ),
    "narrow_map": Case(
        "y[I] = (x[I] + 1).cast(`int8`) * u[I].cast(`int8`)",
        {"x": "float16[1003]", "u": "uint16[1003]"},
        "map",
    ),
    "transpose": Case(
        "y[B, C, R] = x[B, R, C] + t[B, C, R]",
        {"x": "float32[2, 45, 70]", "t": "float32[2, 70, 45]"},
        "transposed",
    ),
    "row_sums": Case("y[R] +=! x[R, C]", {"x": "float32[9, 1500]"}, "threads to a row"),
    "column_maxima": Case("y[C] >=! x[R, C]", {"x": "int16[700, 40]"}, "threads to a row"),
    "total": Case("y[] +=! x[I] * x[I]", {"x": "float32[count:40000]"}, "is split"),
    "argmax": Case("y[R] argmax=! x[R, C]", {"x": "float32[5, 333]"}, "threads to a row"),
    "ragged_sums": Case(
        "y[R] +=! x[J] where R in 3, J in range(p[R], p[R + 1])",
        {"x": "float32[200]", "p": np.array([0, 150, 150, 199], "int32")},
    ),
    "pooling": Case(
        "y[C, H, W] >=! x[C, H * 2 + I, W * 2 + J] where H in 7, W in 7, I in 3, J in 3",
        {"x": "float32[3, 15, 15]"},
        "reduction",
    ),
    "softmax": Case(SOFTMAX, {"x": "float32[rows:5, 200]"}, "fused: m, e, s", 1e-6),
    "softmax_of_any_length": Case(SOFTMAX, {"x": "float32[5, length:90]"}, "fused: m, e, s", 1e-6),
    "softmax_down_columns": Case(
        SOFTMAX.replace("R, C", "C, R"), {"x": "float32[40, 36]"}, "fused: m, e, s", 1e-6
    ),
    "residual_norm": Case(
        "h[R, C] = x[R, C] + r[R, C]; v[R] +=! h[R, C] * h[R, C];"
        "y[R, C] = h[R, C] * rsqrt(v[R] + 1.0)",
        {"x": "float32[6, 136]", "r": "float32[6, 136]"},
        "fused: h, v",
        1e-6,
        ["h", "y"],
    ),
    "scan": Case("y[R, C] = cumsum(x[R, C], C)", {"x": "float32[3, 1300]"}, "scan"),
    "scan_down_columns": Case("y[R, C] = cumsum(x[R, C], R)", {"x": "int32[20, 50]"}, "scan"),
    "scatter_add": Case(
        "t[p[I], D] +=. x[I, D]",
        {"t": "float32[11, 5]", "p": PLACES, "x": "float32[300, 5]"},
        "scatter",
    ),
    "narrow_scatter": Case(
        "t[p[I]] >=. x[I]", {"t": "int8[11]", "p": PLACES, "x": "int8[300]"}, "scatter"
    ),
    "gather": Case("y[I, D] = t[p[I], D]", {"t": "float16[11, 24]", "p": PLACES}, "map"),
    "product": product("float32", "rows:37, 52", "52, 44"),
    "odd_product": product("float32", "35, 33", "41, 33", right="N, K"),
    "deep_product": product("float32", "2000, 16", "2000, 16", left="K, M"),
    "float16": product("float16", "40, 72", "72, 48"),
    "float16_crosswise": product("float16", "72, 40", "48, 72", "K, M", "N, K"),
    "odd_float16": product("float16", "33, 35", "35, 37"),
    "bfloat16": product("bfloat16", "32, 64", "32, 64", right="N, K", wide="float32"),
    "int8": product("int8", "40, 80", "80, 48", wide="int32"),
    "min_plus": Case(
        "y[I, J] <=! a[I, K] + b[K, J]",
        {"a": "float32[33, 21]", "b": "float32[21, 40]"},
        "tiled reduction",
    ),
    "convolution": Case(
        "t[N, F, H, W] +=! x[N, C, H + I - 1, W + J - 1]"
        ".when([H + I >= 1, H + I < 7, W + J >= 1, W + J < 7], 0.0) * w[F, C, I, J]"
        " where H in 6, W in 6; y[N, F, H, W] = max(t[N, F, H, W] + b[F], 0.0)",
        {"x": "float32[2, 3, 6, 6]", "w": "float32[20, 3, 3, 3]", "b": "float32[20]"},
        "tiled reduction",
    ),
    "attention": attention("float32", 40, "positions:70", 24),
    "causal_attention": attention("float32", 70, 70, 16, CAUSAL, v=with_infinity("float32")),
    "float16_attention": attention("float16", 40, 72, 32, tolerance=4e-3),
    "causal_float16_attention": attention(
        "float16", 70, 70, 16, CAUSAL, 4e-3, with_infinity("float16")
    ),
}

# Large enough for Hopper's wgmma, and deep enough for its buffers to be used again.
GROUPED = {
    "float16": product("float16", "rows:125, 328", "328, 136", wide="float32"),
    "bfloat16": product("bfloat16", "72, 264", "136, 264", right="N, K", wide="float32"),
    "crosswise": product("float16", "264, 136", "264, 72", left="K, M", wide="float32"),
    "int8": product("int8", "72, 656", "136, 656", right="N, K", wide="int32"),
    "odd": product("float16", "67, 130", "130, 66", wide="float32"),
}
GROUPINGS = [
    (128, 256, 16, 256, 4),
    (128, 128, 32, 64, 2),
    (256, 128, 32, 128, 3),
    (64, 256, 16, 128, 5),
    (64, 64, 16, 64, 3),
]


def check_groupings(backend, pairs):
    for name, tiles in pairs:
        kernel = GROUPED[name].compile(backend, plan=grouped_plan(GROUPED[name], backend, *tiles))
        assert "wgmma" in kernel.explain()
        GROUPED[name].check(kernel)


def grouped_plan(case, backend, rows, columns, part_rows, part_columns, buffers):
    """The model's plan for a product, with wgmma and these tiles in place of its own."""
    plan = json.loads(case.compile(backend).plan)
    nest = plan["run"][0]
    block, depth, warp = nest["levels"]
    kind = nest["registers"]["instruction"].rpartition(".")[2]
    nest["registers"]["instruction"] = f"wgmma.{kind}"
    depth["buffers"] = buffers
    sizes = rows, columns, 128 if kind == "i8" else 64, part_rows, part_columns
    for tile, size in zip(block["tiles"] + depth["tiles"] + warp["tiles"], sizes, strict=True):
        tile["size"] = size
    return json.dumps(plan)
