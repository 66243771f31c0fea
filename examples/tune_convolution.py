"""Tunes a convolution with Kernel Tuner, with its taps in constant memory and a shared tile."""
# needs: kernel_tuner

from pathlib import Path

import kernel_tuner
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import cuda_ext as cx
import cuda_ext.kernel_tuner

cuda_ext.kernel_tuner.install()

SIDE = 9  # of the filter, as in the kernel
size = 1024 if cx.driver() == "cuda" else 64
rng = np.random.default_rng(0)
padded = rng.random((size + SIDE - 1, size + SIDE - 1), np.float32)
taps = rng.random((SIDE, SIDE), np.float32) / SIDE**2
expected = np.einsum("yxij,ij->yx", sliding_window_view(padded, taps.shape), taps)


def tile_bytes(params):
    height = params["block_size_y"] * params["rows_per_thread"] + SIDE - 1
    return params["use_tile"] * 4 * height * (params["block_size_x"] + SIDE - 1)


kernel_tuner.tune_kernel(
    "convolve",
    str(Path(__file__).parents[1] / "kernels" / "convolution.cu"),
    problem_size=(size, size),
    arguments=[np.zeros_like(expected), padded, np.int32(size)],
    tune_params={
        "block_size_x": [32],
        "block_size_y": [8],
        "rows_per_thread": [1, 4],
        "use_tile": [0, 1],
    },
    grid_div_y=["block_size_y", "rows_per_thread"],
    cmem_args={"taps": taps},
    smem_args={"size": tile_bytes},
    answer=[expected, None, None],
    atol=1e-5,
)
