"""A line of a notebook's output that can be rewritten."""

from __future__ import annotations

from collections.abc import Callable

from cuda_ext._interop import if_imported


def status_line() -> Callable[[str], None] | None:
    """What shows a text in place of the last one. None outside a notebook."""
    get_shell = if_imported("IPython", "get_ipython")
    if not get_shell or not getattr(get_shell(), "kernel", None):
        return None
    from IPython.display import DisplayHandle

    handle, is_shown = DisplayHandle(), False

    def show(line: str) -> None:
        nonlocal is_shown
        (handle.update if is_shown else handle.display)({"text/plain": line}, raw=True)
        is_shown = True

    return show
