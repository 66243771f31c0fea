"""Fuzzes one group of `text_readers` with atheris. Its first argument names the group."""

import sys

import atheris

with atheris.instrument_imports(include=["cuda_ext"]):
    from text_readers import GROUPS, text


def one_input(data: bytes) -> None:
    decoded = text.decode(data)
    for reader in READERS if decoded is not None else ():
        reader(decoded)


if __name__ == "__main__":
    READERS = GROUPS[sys.argv.pop(1)].readers
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
