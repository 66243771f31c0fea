"""What `import cuda_ext` finds, and what it does to the interpreter."""

import shutil
from pathlib import Path

import cuda_ext as cx


def test_an_unbuilt_checkout_says_how_to_build_it(python, tmp_path):
    """The script's own folder comes first on the path, and the built package after it."""
    checkout = tmp_path / "cuda_ext"
    shutil.copytree(Path(cx.__file__).parent, checkout, ignore=shutil.ignore_patterns("*.so"))
    (checkout / "_core.cpython-39-x86_64-linux-gnu.so").touch()
    error = python("import cuda_ext", prelude=False).stderr.splitlines()[-1]
    assert error.startswith(f"ImportError: cuda_ext in {checkout} is not built for this Python")
    assert "pip install -e ." in error and "another folder" in error
