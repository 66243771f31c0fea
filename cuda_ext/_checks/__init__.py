"""Checks, profiles and coverage of kernels, on the CPU device."""
