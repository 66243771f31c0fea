"""All that cuda_ext knows about other libraries, one to a file or folder.

None is imported to recognise its objects: whoever has one has already imported its library.
"""

import sys
from typing import Any


def if_imported(module: str, name: str) -> Any | None:
    """None also while another thread is importing the module, and has not come to that name."""
    return getattr(sys.modules.get(module), name, None)


def is_from(library: str, obj: object) -> bool:
    """Whether the object's class, or a base of it, is defined in that top-level package."""
    return any(base.__module__.partition(".")[0] == library for base in type(obj).__mro__)
