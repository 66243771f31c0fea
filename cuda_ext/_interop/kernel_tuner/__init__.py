"""The parts of `cuda_ext.kernel_tuner`."""
