"""A kernel in Python that calls a device function built by nvcc."""
# needs: numba_cuda, nvcc

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numba import cuda

import cuda_ext as cx
import cuda_ext.numba

# Numba expects the result in the first parameter, and a status of 0.
LIBRARY = """
__constant__ float ceiling;

extern "C" __device__ int clipped(float *result, float x) {
    *result = fminf(x, ceiling);
    return 0;
}"""
clipped = cuda.declare_device("clipped", "float32(float32)")


def clip_rows(image, sums):
    row = cuda.grid(1)
    if row < image.shape[0]:
        for value in image[row]:
            sums[row] += clipped(value)


with tempfile.TemporaryDirectory() as folder:
    source, built = Path(folder, "clipped.cu"), Path(folder, "clipped.o")
    source.write_text(LIBRARY)
    arch = "-arch=sm_{}{}".format(*cx.current_device().compute_capability)
    form = ["-dc"] if cx.driver() == "cuda" else ["-ptx", "-rdc=true"]  # the CPU device runs PTX
    subprocess.run(["nvcc", arch, *form, source, "-o", built], check=True)
    kernel = cuda_ext.numba.kernel(clip_rows, "void(float32[:, :], float32[:])", link=[built])

kernel.module.get_global("ceiling", np.float32).copy_from(6)
image, sums = np.arange(12, dtype=np.float32).reshape(3, 4), np.zeros(4, np.float32)
kernel(cx.to_device(image).T, sums, threads=4)  # a view on the device, and a NumPy array

assert np.array_equal(sums, np.minimum(image, 6).sum(axis=0))
print(kernel, sums, sep="\n")
