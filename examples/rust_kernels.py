"""Kernels written in Rust: a static set from the host, a slice, a struct, and a Vec."""

from pathlib import Path

import numpy as np

import cuda_ext as cx

RUST = Path(__file__).parents[1] / "kernels" / "rust"

# PTX has sizes but no types, so the host names them.
statics = cx.Module.from_file(RUST / "statics.ptx")
statics.get_global("COEFFICIENTS", np.float32).copy_from([1, 0, -2, 5])
x = np.arange(4, dtype=np.float32)
statics.get_function("cubic", "float *xs, size_t count")(x, x.size, threads=x.size)
print("x^3 - 2x + 5:", x)
assert x.tolist() == [5, 4, 9, 26]

# align=True lays the fields out as repr(C) does.
calibration = np.dtype([("invert", "?"), ("gain", "f8"), ("offset", "i2")], align=True)
calibrate = cx.Module.from_file(RUST / "arguments.ptx").get_function(
    "calibrate", "slice<int16_t> samples, Calibration how, double *out"
)
samples, volts = cx.to_device(np.int16([512, 612, 412])), np.zeros(3)
calibrate(samples, np.array((False, 0.25, 512), calibration)[()], volts, threads=3)
print("calibrated:", volts)
assert volts.tolist() == [0, 25, -25]

count_primes = cx.Module.from_file(RUST / "heap.ptx").get_function(
    "count_primes", "slice<uint32_t> limits, int64_t *counts"
)
counts = np.zeros(3, np.int64)
count_primes(np.uint32([10, 100, 1000]), counts, threads=3)
print("primes below 10, 100 and 1000:", counts)
assert counts.tolist() == [4, 25, 168]
