"""The CPU device's library through ctypes: its entry points and its test controls."""

import ctypes
import importlib.util
from ctypes import byref, c_char_p, c_int, c_uint64, c_void_p

PATH = importlib.util.find_spec("cuda_ext._cpu_driver").origin
library = ctypes.CDLL(PATH)
library.cxCpuFailCall.argtypes = [c_uint64, c_int]
library.cxCpuFailedCall.restype = c_char_p
library.cxCpuCensus.restype = c_char_p
library.cxCpuTakeMisuses.argtypes = [c_char_p, ctypes.c_size_t]
library.cxCpuTakeMisuses.restype = c_uint64
library.cxCpuCreateContext.restype = c_void_p


def address_of(name):
    address = c_void_p()
    for version in (13000, 12000):  # the driver may pose as an older one
        if not library.cuGetProcAddress_v2(
            name.encode(), byref(address), version, c_uint64(), None
        ):
            break
    return address.value


class DriverError(Exception):
    """Its text is the code's name, then the driver's reason."""


def call(name, *arguments):
    """Calls an entry point. Every integer travels as 64 bits, which suits any integer parameter."""
    function = ctypes.CFUNCTYPE(c_int)(address_of(name))
    function.argtypes = None
    code = function(*(c_uint64(each) if isinstance(each, int) else each for each in arguments))
    if code:
        reason = ctypes.CFUNCTYPE(c_char_p)(address_of("cxCpuLastError"))().decode()
        text = c_char_p()
        call("cuGetErrorName", code, byref(text))
        raise DriverError(f"{text.value.decode()}: {reason}")


def make(name, *arguments):
    """Calls an entry point whose first parameter receives a handle, an address or a number."""
    result = c_uint64()
    call(name, byref(result), *arguments)
    return result.value


def fail_call(nth, code=999):
    library.cxCpuFailCall(nth, code)


def failed_call():
    name = library.cxCpuFailedCall()
    return name and name.decode()


def census():
    """Maps each kind of handle and memory to how many there are and their bytes."""
    kinds, count, nbytes = {}, c_uint64(), c_uint64()
    while name := library.cxCpuCensus(len(kinds), byref(count), byref(nbytes)):
        kinds[name.decode()] = (count.value, nbytes.value)
    return kinds


def take_misuse():
    """The last call that had a bad value, handle or context since this was last asked, or ""."""
    text = ctypes.create_string_buffer(2000)
    library.cxCpuTakeMisuses(text, len(text))
    return text.value.decode()
