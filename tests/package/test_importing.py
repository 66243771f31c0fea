"""What `import cuda_ext` finds, and what it does to the interpreter."""

import shutil
import sysconfig
from pathlib import Path

import pytest

import cuda_ext as cx


def test_an_unbuilt_checkout_says_how_to_build_it(python, tmp_path):
    """The script's own folder comes first on the path, and the built package after it."""
    checkout = tmp_path / "cuda_ext"
    shutil.copytree(Path(cx.__file__).parent, checkout, ignore=shutil.ignore_patterns("*.so"))
    (checkout / "_core.cpython-39-x86_64-linux-gnu.so").touch()
    error = python("import cuda_ext", prelude=False).stderr.splitlines()[-1]
    assert error.startswith(f"ImportError: cuda_ext in {checkout} is not built for this Python")
    assert "pip install -e ." in error and "another folder" in error


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_the_gil_stays_off(python):
    """PYTHON_GIL=0 would keep it off whatever the extensions declare."""
    python(
        """
        import sys
        module = cx.compile("__global__ void one(int *x) { *x = 1; }")
        module.kernels["one"](np.zeros(1, "i4"), block=1)
        assert {"cuda_ext._core", "cuda_ext._compiler", "cuda_ext._image"} <= sys.modules.keys()
        assert not sys._is_gil_enabled()
        """,
        env={"PYTHON_GIL": None},
        check=True,
    )
