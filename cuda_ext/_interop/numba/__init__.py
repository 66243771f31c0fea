"""The parts of `cuda_ext.numba`. Only `compiling` imports Numba, so a pickle loads without it."""
