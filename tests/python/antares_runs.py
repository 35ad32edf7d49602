"""What Antares's evaluator should report, worked out with NumPy."""

import json
import re

import numpy as np

RULE = "// " + "-" * 75
MATVEC = '- einstein_v2("r[P] +=! v[Q] * m[P, Q]", {"v": "float32[9]", "m": "float32[6, 9]"})'


def pattern(number, *shape):
    return ((np.arange(np.prod(shape)) + number + 1) % 71).reshape(shape)


def checksum(values):
    return float(((np.arange(values.size) + 1) % 83) @ values.ravel())


def results(done):
    return json.loads(re.search(r"^\[EvalAgent\] Results = (.*)$", done.stdout, re.M)[1])


def compute(program, outputs=(), **inputs):
    return f"- einstein_v2({program!r}, {inputs!r}, {list(outputs)!r})"


MATVEC_SUM = checksum(pattern(0, 6, 9) @ pattern(1, 9))
