"""Small images made by hand, for the cases that no compiler writes and machines without one."""

import struct

PTX_HEADER = ".version 8.0\n.target sm_75\n.address_size 64\n"

PROGBITS, SYMTAB, STRTAB, RELA, NOBITS, CUDA_INFO = 1, 2, 3, 4, 8, 0x70000000
FATBIN_PTX, FATBIN_CUBIN = 1, 2
LZ4, ZSTD, ARCH_SPECIFIC, FAMILY_SPECIFIC = 0x2000, 0x8000, 0x100000, 0x200000


def elf(sections, machine=190, arch=90):
    """Each section is (name, type, contents, link, info); the first gets index 2."""
    names = b"\0.shstrtab\0" + b"".join(name.encode() + b"\0" for name, *_ in sections)
    body, table = b"", bytes(64)
    for name, kind, contents, link, info in [(".shstrtab", STRTAB, names, 0, 0), *sections]:
        at = names.index(b"\0" + name.encode() + b"\0") + 1
        table += struct.pack(
            "<IIQQQQIIQQ", at, kind, 0, 0, 64 + len(body), len(contents), link, info, 1, 0
        )
        body += b"" if kind == NOBITS else contents
    ident = b"\x7fELF\2\1\1\x41\x08"
    fields = (2, machine, 1, 0, 0, 64 + len(body), arch << 8, 64, 56, 0, 64, len(table) // 64, 1)
    return struct.pack("<16sHHIQQQIHHHHHH", ident, *fields) + body + table


def cubin(arch=90, extra=()):
    """Holds `kernel(8 bytes, 4 bytes)` and `table`, 12 bytes of constants."""
    symbols = bytes(24)
    symbols += struct.pack("<IBBHQQ", 1, 0x12, 0x10, 4, 0, 16)
    symbols += struct.pack("<IBBHQQ", 8, 0x01, 0, 5, 0, 12)
    params = b"".join(
        struct.pack("<BBHIHHI", 4, 0x17, 12, 0, ordinal, offset, size << 18)
        for ordinal, offset, size in [(1, 8, 4), (0, 0, 8)]
    )
    sections = [
        (".strtab", STRTAB, b"\0kernel\0table\0", 0, 0),
        (".symtab", SYMTAB, symbols, 2, 0),
        (".text.kernel", PROGBITS, bytes(16), 0, 0),
        (".nv.constant3", PROGBITS, bytes(12), 0, 0),
        (".nv.info.kernel", CUDA_INFO, params, 3, 4),
    ]
    return elf([*sections, *extra], arch=arch)


def fatbin_entry(kind, arch, payload, flags=0, full_size=0):
    stored = len(payload) if flags & (LZ4 | ZSTD) else 0
    payload += bytes(8 - len(payload) % 8)
    fields = (len(payload), stored, 0, 0, 0, arch, 0, 0, flags, 0, full_size)
    return struct.pack("<HHIQIIHHIIIQQQ", kind, 0x101, 64, *fields) + payload


def fatbin(*entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, sum(map(len, entries))) + b"".join(entries)


def concatenated(*texts, count=None, shift=0):
    """As `nvcc --concat` stores PTX for sm_75, sm_76 and so on."""
    stream, table = b"", b""
    for arch, text in enumerate(texts, 75):
        fields = (FATBIN_PTX, 0x101, len(stream) + shift, len(text), 0, 0, 0, 9, arch)
        table += struct.pack("<HHIQIIHHI32x", *fields)
        stream += text
    table = struct.pack("<II", count or len(texts), len(table) + 8) + table
    packed = struct.pack("<IBBHB", 0xFD2FB528, 32, len(stream), len(stream) << 3 | 1, 0) + stream
    fields = (0x100, 0x101, 64 + len(table), len(packed), len(packed), 64, ZSTD, len(stream))
    return fatbin(struct.pack("<HHIQII16xQ8xQ", *fields) + table + packed)


def archive(*members):
    return b"!<arch>\n" + b"".join(
        f"{'member.o/':48}{len(member):<10}`\n".encode() + member + b"\n" * (len(member) % 2)
        for member in members
    )


class Dwarf:
    """DWARF 2 in which every entry has a name, a type, a size and an offset."""

    MEMBER, POINTER, STRUCT, TYPEDEF, BASE, VARIABLE, VOLATILE = 13, 15, 19, 22, 36, 52, 53
    _FIRST = 12  # after the unit's header and its own entry
    _WIDTH = 23

    def __init__(self):
        self._entries = []

    def add(self, tag, name="", type=None, size=0, offset=0):
        """Returns the entry's number, which is what `type` takes."""
        self._entries.append((tag, name, type, size, offset))
        return len(self._entries) - 1

    def end_struct(self):
        self._entries.append(None)

    def sections(self):
        starts = [self._FIRST]
        for entry in self._entries:
            starts.append(starts[-1] + (self._WIDTH if entry else 1))
        abbrev = bytes([1, 0x11, 1, 0, 0])
        attributes = [0x03, 0x0E, 0x49, 0x13, 0x0B, 0x07, 0x38, 0x06, 0x3E, 0x05, 0, 0]
        for tag in sorted({entry[0] for entry in self._entries if entry}):
            abbrev += bytes([tag, tag, tag == self.STRUCT, *attributes])
        strings, body = bytearray(), bytearray()
        for entry in self._entries:
            if entry is None:
                body.append(0)
                continue
            tag, name, target, size, offset = entry
            reference = 0 if target is None else starts[target]
            body += struct.pack("<BIIQIH", tag, len(strings), reference, size, offset, 5)
            strings += name.encode() + b"\0"
        info = struct.pack("<IHIBB", len(body) + 9, 2, 0, 8, 1) + body + b"\0"
        return {".debug_abbrev": abbrev + b"\0", ".debug_info": info, ".debug_str": bytes(strings)}

    def as_ptx(self):
        return "".join(
            f".section {name}\n{{\n" + "".join(f".b8 {byte}\n" for byte in data) + "}\n"
            for name, data in self.sections().items()
        )
