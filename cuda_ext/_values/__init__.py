"""Host values to NumPy arrays: the slow path, for whatever the extension cannot copy as it is."""

from ._convert import cast, convert
from ._dtypes import as_dtype, bfloat16_dtype, buffer_format
from ._numbers import show
from ._sources import from_buffer

__all__ = ["as_dtype", "bfloat16_dtype", "buffer_format", "cast", "convert", "from_buffer", "show"]
