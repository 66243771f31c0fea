"""Measurements of cuda_ext beside C and its peers. Start with `python -m benchmarks --help`."""
