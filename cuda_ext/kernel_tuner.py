"""cuda_ext as the CUDA back end of Kernel Tuner."""

from __future__ import annotations

from cuda_ext import NotSupportedError
from cuda_ext._interop.install import kernel_tuner as _install_command

__all__ = ["install"]

_KNOWN_RELEASES = ("1.4", "1.5")


def install() -> None:
    """From now on, Kernel Tuner runs kernels of `lang="CUDA"` in this process on cuda_ext.

    It has no hook for back ends, so this replaces two of its functions, and refuses a release in
    which they may have changed.
    """
    try:
        import kernel_tuner
    except ModuleNotFoundError as error:
        raise ImportError(
            f"Kernel Tuner is missing ({error}): run `{_install_command()}`"
        ) from error
    version = str(getattr(kernel_tuner, "__version__", "of an unknown version"))
    if ".".join(version.split(".")[:2]) not in _KNOWN_RELEASES:
        raise NotSupportedError(
            f"cuda_ext works with Kernel Tuner {' and '.join(_KNOWN_RELEASES)}, but "
            f"{kernel_tuner.__file__} is {version}: run `{_install_command()}`"
        )
    from kernel_tuner import core

    from cuda_ext._interop.kernel_tuner.backend import CudaExtFunctions

    core._select_default_cuda_backend = lambda: CudaExtFunctions
    # NVRTC instantiates any template, where Kernel Tuner's wrapper reads only the simplest.
    core.wrap_templated_kernel = lambda source, name: (source, name)
