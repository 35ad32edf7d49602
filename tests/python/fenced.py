"""Arrays beside pages that cannot be touched, and scratch that is full of NaNs."""

import ctypes
import functools
import mmap

import numpy as np

import einforge

FENCE = 1 << 16
POISON = 0xFF  # A NaN in every float type, and -1 in the integers.
SCRATCH_WORDS = 1 << 19
_protect = ctypes.CDLL(None).mprotect


def fenced(like, at_end):
    """A poisoned array whose last byte, or first, borders on a fence."""
    usable = -(-like.nbytes // FENCE) * FENCE
    pages = np.frombuffer(mmap.mmap(-1, usable + 2 * FENCE), "uint8")
    for start in 0, FENCE + usable:
        assert _protect(ctypes.c_void_p(pages.ctypes.data + start), ctypes.c_size_t(FENCE), 0) == 0
    own = pages[FENCE + (usable - like.nbytes if at_end else 0) :][: like.nbytes]
    own[:] = POISON
    return own.view(like.dtype).reshape(like.shape)


def fenced_copy(values, at_end):
    copy = fenced(values, at_end)
    copy[...] = values
    return copy


@functools.cache
def _poisoner():
    steps = np.zeros(SCRATCH_WORDS, "int64")
    steps[0] = -1
    program = "t[I] = cumsum(x[I], I); y[] +=! t[I] * t[x.val(0) - 1 - I]"
    kernel = einforge.compile(program, {"x": steps}, backend="c-scpu")
    assert kernel._scratch_bytes >= steps.nbytes
    return functools.partial(kernel, steps)


def poison_scratch():
    """A thread has one block for all its kernels, so the next one finds these running sums."""
    assert _poisoner()() == SCRATCH_WORDS
