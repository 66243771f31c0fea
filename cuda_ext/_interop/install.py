"""The commands that get what is missing.

They name the packages themselves and not our extras, which pip can read only from an index or from
an installed copy. A test holds them to the extras in pyproject.toml.
"""

from __future__ import annotations

_CUDA_12 = "cuda-toolkit[cccl,cudart,curand,nvcc,nvjitlink,nvrtc]==12.*"
_CUDA_13 = "cuda-toolkit[cccl,crt,cudart,curand,nvjitlink,nvrtc]==13.*"
_NVCC_13 = "cuda-toolkit[nvcc,nvvm]==13.*"


def _pip(*requirements: str) -> str:
    return "pip install " + " ".join(f'"{each}"' for each in requirements)


def nvrtc(cuda_version: int) -> str:
    """With nvJitLink and the headers."""
    return _pip(_CUDA_12 if cuda_version < 13000 else _CUDA_13)


def nvcc(cuda_version: int) -> str:
    if cuda_version < 13000:  # NVIDIA's wheels for CUDA 12 have no nvcc
        return 'conda install -c conda-forge "cuda-nvcc=12"'
    return _pip(_CUDA_13, _NVCC_13)


def numba(cuda_version: int) -> str:
    return _pip(f"numba-cuda[cu{12 if cuda_version < 13000 else 13}]>=0.30")


def kernel_tuner() -> str:
    return _pip("kernel-tuner>=1.4,<1.6")


def for_adapters(cuda_version: int) -> dict[str, str]:
    """By the distribution that each optional adapter needs."""
    return {"numba-cuda": numba(cuda_version), "kernel-tuner": kernel_tuner()}
