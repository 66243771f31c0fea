"""The commands of `python -m cuda_ext`."""
