"""Programs for each way that a gradient can flow, with the shapes of their float inputs."""

import numpy as np

CAUSAL = "where J in range(0, I + 1)"
PLACES = np.array([3, 0, 3, 1, 4, 3], "int32")
# Smooth near the test's values, which lie between 0.1 and 0.9.
UNARY = (
    "exp log sqrt rsqrt sin cos tan tanh erf erfc sigmoid normcdf abs asin acos atan sinh cosh "
    "asinh atanh exp2 exp10 expm1 log2 log10 log1p cbrt j0 y0 remainder"
)
BINARY = "pow atan2 hypot max min fmax fmin fdim copysign fmod remainder"

PROGRAMS = {
    "linear": ("y[B, N] +=! x[B, K] * w[N, K]", {"x": (3, 5), "w": (4, 5)}),
    "broadcast": ("y[I, J] = x[I, J] / b[J] - s[] * x[I, J]", {"x": (3, 4), "b": (4,), "s": ()}),
    "residual": ("h[I] = x[I] + r[I]; y[I] = sin(h[I] + u[I])", {"x": (3,), "r": (3,), "u": (3,)}),
    "gram": ("y[I, J] +=! x[I, K] * x[J, K]", {"x": (3, 4)}),
    "diagonal": ("y[I] = x[I, I] * x[2, I]", {"x": (4, 4)}),
    "reverse_and_stride": ("y[I] = x[9 - 3 * I] * x[2 * I + 1] where I in 4", {"x": (11,)}),
    "reshape": ("y[H, D] = x[H * 4 + D] ** 2 where H in 3, D in 4", {"x": (13,)}),
    "flatten": ("y[P] = sin(x[P // 4, P % 4]) * u[P // 3] where P in 11", {"x": (3, 4), "u": (4,)}),
    "roll": ("y[P] = x[(P + 2) % 5] * x[P * P % 5] where P in 5", {"x": (5,)}),
    "concatenate": ("y[I] = a[I] ** 2 if I < 3 else b[I - 3] where I in 7", {"a": (3,), "b": (4,)}),
    "guard": ("y[I] = sqrt(x[I] - 0.5) if x[I] > 0.5 else x[I] ** 3", {"x": (9,)}),
    "padded_window": (
        "y[F, P] +=! x[C, P + K - 1].when([0 <= P + K - 1 < 6], 0) * w[F, C, K] where P in 6",
        {"x": (2, 6), "w": (3, 2, 3)},
    ),
    "strided_window": (
        "y[H, W] +=! x[2 * H + I - 1, 3 * W + 2 * J].when([2 * H + I >= 1], 0) * w[I, J]"
        " where H in 3, W in 3",
        {"x": (7, 10), "w": (3, 2)},
    ),
    "max_pool": ("y[C, P] >=! x[C, 2 * P + K] where P in 3, K in 3", {"x": (2, 8)}),
    "min_plus": ("y[I, J] <=! a[I, K] + b[K, J]", {"a": (3, 4), "b": (4, 2)}),
    "product": ("y[I] *=! x[I, J]", {"x": (3, 4)}),
    "running_sum": ("y[I, J] = cumsum(x[I, J] ** 2, J) * cumsum(x[I, J], I)", {"x": (3, 5)}),
    "gather": ("y[I, D] = t[p[I], D] ** 2", {"t": (5, 3), "p": PLACES}),
    "guarded_gather": ("y[I] = t[p[I] - 1] ** 2 if p[I] > 0 else 0", {"t": (4,), "p": PLACES}),
    "ragged": (
        "y[R] +=! v[J] * x[p[J]] where R in 3, J in range(ends[R], ends[R + 1])",
        {"v": (6,), "x": (5,), "p": PLACES, "ends": np.array([0, 2, 2, 6], "int32")},
    ),
    "softmax": (
        "m[R] >=! x[R, C]; e[R, C] = exp(x[R, C] - m[R]); s[R] +=! e[R, C];"
        "y[R, C] = e[R, C] / s[R]",
        {"x": (3, 5)},
    ),
    "shift_that_stays": ("m[R] >=! x[R, C]; y[R] +=! exp(x[R, C] - m[R])", {"x": (3, 5)}),
    "shift_of_another_row": (
        "m[R] >=! x[R, C]; s[R] +=! exp(x[R, C] - m[C]); y[R] = log(s[R]) + m[R]",
        {"x": (4, 4)},
    ),
    "cross_entropy": (
        "m[R] >=! x[R, C]; s[R] +=! exp(x[R, C] - m[R]); y[] +=! log(s[R]) + m[R] - x[R, p[R]]",
        {"x": (6, 5), "p": PLACES},
    ),
    "causal_attention": (
        f"""s[I, J] +=! q[I, D] * k[J, D]
        m[I] >=! s[I, J] {CAUSAL}
        e[I, J] = exp(s[I, J] - m[I])
        z[I] +=! e[I, J] {CAUSAL}
        y[I, D] +=! e[I, J] / z[I] * v[J, D] {CAUSAL}""",
        {"q": (5, 3), "k": (5, 3), "v": (5, 2)},
    ),
    **{
        f"scatter{name}": (
            f"u[I] = t[I] ** 2; t[p[J]] {operator} x[J] * t[1]; y[I] = t[I] * u[I]",
            {"t": (5,), "p": PLACES, "x": (6,)},
        )
        for name, operator in [("", "=."), ("_add", "+=."), ("_max", ">=."), ("_min", "<=.")]
    },
    "functions": (
        "y[I] = acosh(x[I] + 1) + ldexp(x[I], 3) + rfloor(x[I] * 4) + "
        + " + ".join(f"{k + 1} * {name}(x[I])" for k, name in enumerate(UNARY.split())),
        {"x": (4,)},
    ),
    "functions_of_two": (
        "y[I] = fma(a[I], b[I], a[I]) + "
        + " + ".join(f"{k + 1} * {name}(a[I], b[I])" for k, name in enumerate(BINARY.split())),
        {"a": (6,), "b": (6,)},
    ),
}


def arrays_of(name, dtype="float64"):
    random = np.random.default_rng(len(name))
    return {
        key: random.uniform(0.1, 0.9, shape).astype(dtype) if isinstance(shape, tuple) else shape
        for key, shape in PROGRAMS[name][1].items()
    }
