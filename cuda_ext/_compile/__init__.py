"""From source, images and pickles to a `Program`: what a `Module` loads, with names and types.

The modules that only a cache miss or a link needs are imported on first use.
"""

from cuda_ext._compile.program import Program
from cuda_ext._compile.routes import (
    compile_program,
    link_program,
    program_from_file,
    program_from_image,
    program_from_state,
)

__all__ = [
    "Program",
    "compile_program",
    "link_program",
    "program_from_file",
    "program_from_image",
    "program_from_state",
]
