"""A kernel's plain `char` is signed on x86-64 and unsigned on aarch64, and our types agree."""

import numpy as np
import pytest

import cuda_ext as cx

SOURCE = """
__device__ char all_ones = '\\xff';
__global__ void widen(char c, const char *text, int *out) { *out = c + text[1]; }
"""


def test_char_has_the_range_that_the_kernel_sees():
    module, out = cx.compile(SOURCE), np.zeros(1, "i4")
    widen, all_ones = module.get_function("widen"), module.get_global("all_ones")
    limits = np.iinfo(all_ones.dtype)
    for value in (limits.min, limits.max, int(all_ones.to_numpy())):
        widen(value, b"ab", out, block=1)
        assert out[0] == value + ord("b")
    with pytest.raises(OverflowError, match="out of its range"):
        widen(limits.min - 1, b"ab", out, block=1)
