"""The command-line options, and what they ask of the driver."""

from __future__ import annotations

import argparse
import os

import pytest

from _cuda_ext_pytest import device


def add_to(parser: pytest.Parser) -> None:
    group = parser.getgroup("cuda_ext")
    group.addoption(
        "--cuda-driver",
        choices=["auto", "cuda", "cpu"],
        help="the device to test on, in place of CUDA_EXT_DRIVER; with cuda, no GPU is an error",
    )
    for name, effect in {
        "--cuda-check": "fail the tests whose kernels race or read uninitialised memory",
        "--cuda-cov": "with --cov, also report the lines of device code",
        "--cuda-isolate": "after a kernel's fault, run the remaining tests in a fresh process",
        "--cuda-leaks": "name the tests that leave buffers behind",
    }.items():
        group.addoption(name, action="store_true", help=effect)


def any_given(config: pytest.Config) -> bool:
    names = ("cuda_driver", "cuda_check", "cuda_cov", "cuda_isolate", "cuda_leaks")
    return any(map(config.getoption, names))


def waits_always(config: pytest.Config) -> bool:
    """Whether every test waits for the device, and not only those with the fixture."""
    option = config.option
    is_checked = option.cuda_check or os.environ.get("CUDA_EXT_CHECK") == "1"
    return bool(is_checked or option.cuda_cov or option.cuda_isolate)


def needing_the_cpu_device(option: argparse.Namespace) -> str | None:
    return "--cuda-check" if option.cuda_check else "--cuda-cov" if option.cuda_cov else None


def driver_choice(option: argparse.Namespace) -> str | None:
    choice: str | None = option.cuda_driver
    needy = needing_the_cpu_device(option)
    if not needy:
        return choice
    if choice == "cuda" or (not choice and os.environ.get("CUDA_EXT_DRIVER") == "cuda"):
        chooser = "--cuda-driver=cuda" if choice else "CUDA_EXT_DRIVER=cuda"
        raise pytest.UsageError(
            f"{needy} needs the CPU device, but {chooser} chooses the GPU: give --cuda-driver=cpu"
        )
    return "cpu"


def set_environment(config: pytest.Config, option: argparse.Namespace) -> None:
    """The driver reads it when it starts, in this process and in its children."""
    choice = driver_choice(option)
    if not choice:
        return
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setenv("CUDA_EXT_DRIVER", choice)
    if option.cuda_check and os.environ.get("CUDA_EXT_CHECK") != "1":
        patch.setenv("CUDA_EXT_CHECK", "1")
        if device.is_started() and device.driver() == "cpu":  # as under pytest.main()
            config.add_cleanup(device.start_checking().close)


def start_chosen_driver(option: argparse.Namespace) -> None:
    choice = driver_choice(option)
    if choice not in ("cuda", "cpu"):
        return
    chooser = needing_the_cpu_device(option) or f"--cuda-driver={choice}"
    try:
        found = device.driver()
    except RuntimeError as error:
        raise pytest.UsageError(f"{chooser}: {error}") from None
    if found != choice:
        raise pytest.UsageError(
            f"{chooser} came after this process had chosen {found!r}; "
            f"set CUDA_EXT_DRIVER={choice} before starting it"
        )
