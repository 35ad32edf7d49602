"""Fits the polynomials of the vector math, and prints src/lower/math_tables.h.

    python tools/fit_math.py > src/lower/math_tables.h

Each fit minimises the largest relative error of the final function, by Remez's exchange on a grid.
The formulas that use the polynomials are in src/lower/math.cpp. Needs mpmath.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass

from mpmath import mp, mpf

mp.prec = 240
GRID_POINTS = 800
MAX_EXCHANGES = 40


@dataclass
class Fit:
    name: str
    formula: str
    target: Callable  # What the polynomial approximates.
    weight: Callable  # The result's relative error for each unit of the polynomial's error.
    intervals: tuple  # For float32 and float64, as is `terms`.
    terms: tuple


def erf_weight(a):
    # The floor keeps the far end accurate enough to round to exactly 1.
    return a * max(mp.erfc(a) / mp.erf(a), mp.erfc(a) * 4 if a > 3 else 0)


def erfc_target(t):
    a = 3 * (1 + t) / (1 - t)
    return (mp.erfc(a) * mp.exp(a * a) * (1 + 2 * a) - 1) * 2 / (1 + t)


def of_square(function):
    return lambda z: function(mp.sqrt(z))


# Reduced arguments overshoot a little, because the quotient is found with a rounded reciprocal.
EXP_RANGE = [(-mp.ln2 * 0.5001, mp.ln2 * 0.5001)] * 2
LOG_RANGE = [(0, (3 - 2 * mp.sqrt(2)) ** 2 * 1.0001)] * 2
TRIG_RANGE = [(0, (mp.pi / 4 * margin) ** 2) for margin in (1.01, 1.0001)]

FITS = [
    Fit(
        "Exp",
        "exp(r) = 1 + r P(r)",
        lambda r: mp.expm1(r) / r,
        lambda r: abs(r) / mp.exp(r),
        EXP_RANGE,
        (5, 11),
    ),
    Fit(
        "Expm1",
        "exp(r) - 1 = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
        EXP_RANGE,
        (5, 11),
    ),
    Fit(
        "Log",
        "2 atanh(s) = 2 s + s^3 P(s^2)",
        of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        lambda z: z / 2,
        LOG_RANGE,
        (3, 7),
    ),
    Fit(
        "PowLog",
        "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
        lambda z: z**2 / 2,
        LOG_RANGE,
        (3, 8),
    ),
    Fit(
        "Sin",
        "sin(r) = r + r^3 P(r^2)",
        of_square(lambda r: (mp.sin(r) - r) / r**3),
        of_square(lambda r: r**3 / mp.sin(r)),
        TRIG_RANGE,
        (3, 6),
    ),
    Fit(
        "Cos",
        "cos(r) = 1 + r^2 P(r^2)",
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        of_square(lambda r: r**2 / mp.cos(r)),
        TRIG_RANGE,
        (4, 7),
    ),
    Fit(
        "Tan",
        "tan(r) = r + r^3 P(r^2)",
        of_square(lambda r: (mp.tan(r) - r) / r**3),
        of_square(lambda r: r**3 / mp.tan(r)),
        TRIG_RANGE,
        (7, 14),
    ),
    Fit(
        "Erf",
        "log(erfc(a)) = a P(a) - a",
        lambda a: mp.log(mp.erfc(a)) / a + 1,
        erf_weight,
        [(0, 4), (0, 6)],
        (9, 25),
    ),
    Fit(
        "Erfc",
        "erfc(a) exp(a^2) (1 + 2 a) = 1 + u P(2 u - 1), where u = a / (a + 3)",
        erfc_target,
        lambda t: (1 + t) / 2,
        [(-1, (a - 3) / mpf(a + 3)) for a in (10.1, 27.3)],
        (11, 23),
    ),
]


def alternating_peaks(errors, count):
    """The positions of `count` large errors whose signs alternate."""
    peaks = []
    for i, error in enumerate(errors):
        if not peaks or (error < 0) != (errors[peaks[-1]] < 0):
            peaks.append(i)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(fit, interval, terms):
    """The coefficients, lowest power first, and their largest weighted error."""
    low, high = map(mpf, interval)
    # Chebyshev's points avoid the ends and the middle, where the targets divide by zero.
    angles = [(i + mpf(0.5)) / GRID_POINTS for i in range(GRID_POINTS)]
    grid = [low + (high - low) * (1 - mp.cospi(angle)) / 2 for angle in angles]
    values, weights = [fit.target(x) for x in grid], [fit.weight(x) for x in grid]
    points = [(2 * k + 1) * GRID_POINTS // (2 * terms + 2) for k in range(terms + 1)]
    for _ in range(MAX_EXCHANGES):
        rows = [
            [grid[i] ** power for power in range(terms)] + [(-1) ** k / weights[i]]
            for k, i in enumerate(points)
        ]
        *coefficients, level = mp.lu_solve(rows, [values[i] for i in points])
        errors = [
            (mp.polyval(coefficients[::-1], x) - value) * weight
            for x, value, weight in zip(grid, values, weights, strict=True)
        ]
        worst = max(map(abs, errors))
        if worst < abs(level) * 1.001:
            return coefficients, worst
        points = alternating_peaks(errors, terms + 1)
    raise RuntimeError(f"the fit of {fit.name} with {terms} terms does not converge")


def literal(value, bits):
    if bits == 64:
        return repr(float(value))
    return f"{struct.unpack('f', struct.pack('f', value))[0]:.9g}"


def main():
    print("#pragma once\n")
    print("// Written by tools/fit_math.py. Coefficients start at the lowest power. An error is")
    print("// that of the exact polynomial, relative to the function that it serves.\n")
    print("#include <array>\n\nnamespace einforge::lower::tables {\n\n// clang-format off")
    for fit in FITS:
        print(f"\n// {fit.formula}")
        for bits, interval, terms in zip((32, 64), fit.intervals, fit.terms, strict=True):
            coefficients, error = remez(fit, interval, terms)
            declaration = f"inline constexpr std::array<double, {terms}> k{fit.name}{bits}"
            print(f"{declaration}{{  // Error {float(error):.1e}.")
            for start in range(0, terms, 3):
                row = coefficients[start : start + 3]
                print("   ", *(f"{literal(value, bits)}," for value in row))
            print("};")
    print("\n// clang-format on\n\n}  // namespace einforge::lower::tables")


if __name__ == "__main__":
    main()
