"""What a kernel's types take from the processor that compiles it."""

import platform

PLAIN_CHAR = "u1" if platform.machine() == "aarch64" else "i1"
