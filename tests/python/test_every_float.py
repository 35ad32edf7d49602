"""The float32 functions on every input, against the float64 ones, which the C++ tests compare with
long double. FLOAT_STRIDE=1 takes all 2^32 inputs, and some minutes.
"""

import os

import numpy as np
import pytest

import einforge

STRIDE = int(os.environ.get("FLOAT_STRIDE", "4099"))
BLOCK = 1 << 18
# `step` is the distance to the next float32. Infinity counts as the float after the largest.
ULPS = """
got[I] = {0}(x[I]).cast(`float64`)
want[I] = {0}(x[I].cast(`float64`))
size[I] = min(abs(want[I]), 2.0 ** 127).cast(`float32`)
next[I] = (size[I].cast(`float64`) * (1.0 + 1.001 * 2.0 ** -24)).cast(`float32`)
step[I] = max(next[I] - size[I], 2.0 ** -149).cast(`float64`)
a[I] = max(min(got[I], 2.0 ** 128), -2.0 ** 128)
b[I] = max(min(want[I], 2.0 ** 128), -2.0 ** 128)
y[] >=! 0.0 if got[I] != got[I] and want[I] != want[I] else abs(a[I] - b[I]) / step[I]
"""


@pytest.mark.parametrize(
    "name", ["exp", "log", "tanh", "erf", "erfc", "rsqrt", "sin", "cos", "tan"]
)
def test_error_is_at_most_four_ulps(name):
    kernel = einforge.compile(ULPS.format(name), {"x": f"float32[{BLOCK}]"})
    offsets = (np.arange(BLOCK) * STRIDE).astype("uint32")
    starts = range(0, 1 << 32, BLOCK * STRIDE)
    worst = np.max([kernel((offsets + np.uint32(start)).view("float32")) for start in starts])
    print(f"{name}: {worst:.2f} ulp")
    assert 0.4 < worst <= 4
