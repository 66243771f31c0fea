# Editors show these docstrings. A test holds them to those of the extension.

import os
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import (
    Any,
    Final,
    Literal,
    Protocol,
    SupportsIndex,
    TypeAlias,
    final,
    type_check_only,
)

import numpy as np
from _typeshed import ReadableBuffer, structseq
from numpy.typing import DTypeLike, NDArray
from typing_extensions import Self, disjoint_base

from cuda_ext._compile.program import Program
from cuda_ext._sharing import SharedBuffer
from cuda_ext._specs import Declaration, KernelSpec, VariableSpec

_Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Memory: TypeAlias = Literal["device", "pinned", "managed", "ipc"]
_Address: TypeAlias = Literal["clamp", "wrap", "mirror", "border"]
_IpcHandle: TypeAlias = tuple[bytes, int, int, bytes]

@type_check_only
class _CudaStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...

@type_check_only
class _TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...

@type_check_only
class _CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...

_AnyStream: TypeAlias = _CudaStream | _TorchStream | _CupyStream | int

@type_check_only
class _Param(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def ctype(self) -> str: ...
    @property
    def size(self) -> int: ...

class CudaError(RuntimeError):
    """An error of CUDA, with the driver's `code` and `name` where it gave one."""

    code: int | None
    name: str | None

class CompileError(CudaError):
    """The compiler or the linker refused; `log` holds its messages."""

    log: str

class ImageError(CudaError):
    """Not a loadable image: truncated, for another architecture, or too new."""

class NotSupportedError(CudaError):
    """This device or driver lacks the feature."""

class NotFoundError(CudaError, KeyError):
    """No such kernel, symbol or type."""

class LaunchError(CudaError):
    """A launch is past a limit; the context is unharmed."""

class OutOfMemoryError(CudaError, MemoryError):
    """An allocation failed; the context is unharmed."""

class KernelFault(CudaError):
    """A kernel crashed or was stopped. On a GPU the process must restart."""

class HazardError(KernelFault):
    """What check() has found. `kind` is 'race', 'uninitialized' or 'stream', and `lines` holds a
    (file, number) pair for each access whose line is known.
    """

    kind: str
    lines: tuple[tuple[str, int], ...]

class ArgumentWarning(UserWarning):
    """An argument that is probably a mistake, but that a right program could pass too."""

class NoGpuWarning(UserWarning):
    """There is no GPU, so kernels run on the CPU device."""

class UnusedSymbolWarning(UserWarning):
    """A write to a variable that no code reads."""

@final
class MemoryInfo(structseq[int], tuple[int, int]):
    """A device's memory."""

    __match_args__: Final = ("free", "total")
    @property
    def free(self) -> int:
        """bytes"""
    @property
    def total(self) -> int:
        """bytes"""

@final
class Device:
    """A GPU, or the CPU device. `with device:` makes it current for this thread or asyncio task."""

    heap_size: int
    """Bytes for device malloc; set it before a kernel calls that."""
    stack_size: int
    """Bytes of stack for each thread."""
    printf_buffer_size: int
    """Bytes for device printf between two waits."""
    def __new__(cls, ordinal: SupportsIndex = 0) -> Self: ...
    @property
    def ordinal(self) -> int:
        """The device's number."""
    @property
    def name(self) -> str:
        """The product's name."""
    @property
    def compute_capability(self) -> tuple[int, int]:
        """(major, minor)."""
    @property
    def attributes(self) -> Mapping[str, int]:
        """The driver's attributes, by their names in lower case."""
    @property
    def memory_in_use(self) -> int:
        """The bytes held by live buffers."""
    def memory_info(self) -> MemoryInfo:
        """(free, total), in bytes."""
    def trim(self) -> None:
        """Wait for the device, and give back the memory that is kept for reuse."""
    def __enter__(self) -> Self: ...
    def __exit__(self, /, *args: object) -> None: ...

@final
class Stream:
    """A queue of work on the current device. Lower priorities run first. `await stream` waits for
    its work so far without blocking the event loop.
    """
    def __new__(cls, priority: SupportsIndex = 0) -> Self: ...
    @property
    def handle(self) -> int:
        """The CUstream as an int; 0 for the default stream."""
    @property
    def device(self) -> Device:
        """The device that it runs on."""
    @property
    def done(self) -> bool:
        """Whether all its work is complete. Does not wait."""
    def synchronize(self) -> None:
        """Wait for all its work."""
    def record(self) -> Event:
        """An Event that is done when the work queued so far is."""
    def wait(self, event_or_stream: Event | _AnyStream) -> None:
        """Make later work on this stream wait for the event, or for what is on the other stream
        now. The host goes on.
        """
    def __await__(self) -> Generator[Any]: ...
    def _join(self) -> None: ...
    def __cuda_stream__(self) -> tuple[int, int]: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, /, *args: object) -> None: ...

@final
class Event:
    """A point in a stream, made by Stream.record(). `await event` waits for it without blocking the
    event loop.
    """
    @property
    def done(self) -> bool:
        """Whether the work before it is complete. Does not wait."""
    def synchronize(self) -> None:
        """Wait for the work before it."""
    def elapsed_ms(self, end: Event) -> float:
        """Wait for both events, and give the device's time from this one to `end`."""
    def __await__(self) -> Generator[Any]: ...
    def _is_over(self) -> bool: ...
    def _finish(self) -> None: ...

@final
class Graph:
    """`with Graph() as graph:` records the launches, fills and copies of this thread or asyncio
    task, and runs nothing; graph.launch() replays them in that order. It keeps alive all that it
    uses.

    Another library's calls in the block run at once, and are not replayed. To replay both, capture
    with that library, as in `with torch.cuda.graph(g):`, and give each cuda_ext call the capturing
    stream as stream=.
    """
    def __new__(cls) -> Self: ...
    def launch(self, stream: _AnyStream | None = None) -> None:
        """Replay the captured work."""
    def __enter__(self) -> Self: ...
    def __exit__(self, /, *args: object) -> None: ...

@final
class Batch:
    """What batch() returns, for a `with` statement."""
    def __enter__(self) -> None: ...
    def __exit__(self, /, *args: object) -> None: ...

def batch() -> Batch:
    """`with batch():` makes a loop of small launches, writes, fills and copies faster, and means
    what it would without. Each call of this thread is checked at once, and handed to the driver in
    a group. Whatever needs earlier work hands it over first. Work on memory or a stream that
    another library can see is never held back.
    """

@final
class Pointer:
    """A kernel argument for the first element of a view."""

@disjoint_base
class Buffer:
    """An array in memory that kernels can use, or a view of one. Made by to_device, empty, zeros
    and asbuffer; indexed and assigned to as in NumPy.
    """
    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension."""
    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the elements."""
    @property
    def strides(self) -> tuple[int, ...]:
        """The step of each dimension, in bytes."""
    @property
    def ndim(self) -> int:
        """The number of dimensions."""
    @property
    def size(self) -> int:
        """The number of elements."""
    @property
    def itemsize(self) -> int:
        """The bytes in an element."""
    @property
    def nbytes(self) -> int:
        """The bytes in all elements."""
    @property
    def T(self) -> Buffer:
        """The view with its dimensions reversed."""
    @property
    def ptr(self) -> int:
        """The address of the first element."""
    @property
    def memory(self) -> _Memory:
        """'device', 'pinned', 'managed' or 'ipc'."""
    @property
    def device(self) -> Device:
        """The device that it belongs to."""
    @property
    def readonly(self) -> bool:
        """Whether writes are refused."""
    def reshape(self, *shape: _Size) -> Buffer:
        """A view of another shape; ValueError if that would need a copy."""
    def view(self, dtype: DTypeLike) -> Buffer:
        """The same bytes as another dtype."""
    def pointer(self) -> Pointer:
        """A kernel argument for the first element, with every check but contiguity."""
    def copy_from(self, src: object, *, stream: _AnyStream | None = None) -> None:
        """Write an array, buffer, bytes or Python value, element by element. Host values convert
        under the same_kind rule; nothing is broadcast.
        """
    def copy_to(self, dst: object, *, stream: _AnyStream | None = None) -> None:
        """Read into an array, a buffer or writable bytes."""
    def to_numpy(self, *, stream: _AnyStream | None = None) -> NDArray[Any]:
        """Wait for the work on it, and read it into a new array."""
    def copy(self, *, stream: _AnyStream | None = None) -> Buffer:
        """A new C-contiguous buffer in the same kind of memory."""
    def fill(self, value: object, *, stream: _AnyStream | None = None) -> None:
        """Set every element to one value, on the device."""
    def item(self, *index: _Size) -> Any:
        """One element as a Python value, as in NumPy."""
    def share(self) -> SharedBuffer:
        """A picklable SharedBuffer, whose open() gives this memory to another process. Needs
        memory='ipc'.
        """
    def close(self) -> None:
        """Release the allocation, for all its views. Does nothing to a module's variable."""
    def _ipc_handle(self) -> _IpcHandle: ...
    @property
    def _address(self) -> int: ...
    @property
    def _order(self) -> Literal["C", "F"]: ...
    def _holds_targets(self) -> bool: ...
    def _is_ready(self) -> bool: ...
    def __copy__(self) -> Self: ...
    def __deepcopy__(self, memo: dict[int, Any], /) -> Self: ...
    def _repr_html_(self) -> str: ...
    def __getitem__(self, key: object, /) -> Any: ...
    def __setitem__(self, key: object, value: object, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __bool__(self) -> bool: ...
    def __int__(self) -> int: ...
    def __float__(self) -> float: ...
    def __complex__(self) -> complex: ...
    def __bytes__(self) -> bytes: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, /, *args: object) -> None: ...
    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]: ...
    @property
    def __array_priority__(self) -> float: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    if sys.version_info >= (3, 12):
        def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Symbol(Buffer):
    """A Buffer over a __constant__, __device__ or __managed__ variable, from Module.get_global."""
    @property
    def name(self) -> str:
        """Its name in the source."""
    @property
    def module(self) -> Module:
        """The Module that it belongs to."""
    @property
    def space(self) -> Literal["constant", "global", "managed"]:
        """'constant', 'global' or 'managed'."""
    @property
    def typed(self) -> bool:
        """False if its type is unknown, so that it takes only bytes."""
    @property
    def _spec(self) -> VariableSpec: ...

@final
class Texture:
    """A cudaTextureObject_t over a copy of a 1-D to 3-D array. With kind='layered' the first axis
    is the layer; kind='buffer' is for tex1Dfetch, and reads a GPU array in place. `as_float` scales
    integers to 0 to 1, or -1 to 1. With 2 or 4 channels, they are one more, last axis. `normalized`
    makes coordinates run from 0 to 1, which 'wrap' and 'mirror' need. `address` may be a tuple, for
    x, y and z; by default they clamp.
    """
    def __new__(
        cls,
        array: object,
        kind: Literal["array", "buffer", "layered"] = "array",
        as_float: bool = False,
        *,
        filter: Literal["point", "linear"] = "point",
        address: _Address | tuple[_Address, ...] | None = None,
        normalized: bool = False,
        channels: int = 1,
        stream: _AnyStream | None = None,
    ) -> Self: ...
    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of one channel."""
    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that it was made from."""
    @property
    def device(self) -> Device:
        """The device that it belongs to."""
    def copy_from(self, src: object, *, stream: _AnyStream | None = None) -> None:
        """Replace the texels, under the rules of Buffer.copy_from. A buffer texture over a GPU
        array writes to that array.
        """
    def close(self) -> None:
        """Release it, once the work that uses it is over."""
    def __enter__(self) -> Self: ...
    def __exit__(self, /, *args: object) -> None: ...

@final
class Surface:
    """A cudaSurfaceObject_t, which kernels can write, over a copy of a 1-D to 3-D array."""
    def __new__(
        cls, array: object, *, channels: int = 1, stream: _AnyStream | None = None
    ) -> Self: ...
    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of one channel."""
    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that it was made from."""
    @property
    def device(self) -> Device:
        """The device that it belongs to."""
    def copy_from(self, src: object, *, stream: _AnyStream | None = None) -> None:
        """Replace the texels, under the rules of Buffer.copy_from. A buffer texture over a GPU
        array writes to that array.
        """
    def to_numpy(self, *, stream: _AnyStream | None = None) -> NDArray[Any]:
        """Wait for the work on it, and read it into a new array."""
    def close(self) -> None:
        """Release it, once the work that uses it is over."""
    def __enter__(self) -> Self: ...
    def __exit__(self, /, *args: object) -> None: ...

@final
class TensorMap:
    """A CUtensorMap of a GPU array, for a parameter, a field or a symbol. `box` is the shape of one
    tile, in NumPy's order of axes. `swizzle` is 32, 64 or 128 bytes, and `fill`, 'zero' or 'nan',
    is what a load finds outside the array. It keeps the array alive.
    """
    def __new__(
        cls,
        array: object,
        box: _Size,
        *,
        swizzle: SupportsIndex | str | None = None,
        fill: Literal["zero", "nan"] = "zero",
    ) -> Self: ...
    @property
    def array(self) -> Buffer:
        """The Buffer that it describes."""
    @property
    def box(self) -> tuple[int, ...]:
        """The shape of the tile that one copy moves."""

@final
class Module:
    """PTX, a cubin or a fatbin, validated and loaded on the current device. compile() and link()
    make modules too.
    """
    def __new__(cls, image: str | ReadableBuffer | NDArray[np.uint8]) -> Self: ...
    @classmethod
    def from_file(
        cls, path: str | bytes | os.PathLike[str] | os.PathLike[bytes], **keywords: Any
    ) -> Module:
        """Load an image, the kernels of an object, a library or an executable, or CUDA C++, which
        takes the keywords of compile().
        """
    _instances: Any
    @property
    def kernels(self) -> Mapping[str, Kernel]:
        """A read-only mapping from source name to Kernel."""
    @property
    def symbols(self) -> Mapping[str, Symbol]:
        """A read-only mapping from source name to Symbol."""
    @property
    def log(self) -> str:
        """The warnings of the compiler and the linker."""
    @property
    def compiler(self) -> Literal["nvrtc", "nvcc"] | None:
        """'nvrtc' or 'nvcc'; None unless it was built from source."""
    @property
    def ptx(self) -> str | None:
        """Its PTX as a str, or None if it has none."""
    @property
    def cubin(self) -> bytes | None:
        """Its machine code as bytes, or None if it has none."""
    @property
    def device(self) -> Device:
        """The device that its kernels run on."""
    @property
    def handle(self) -> int:
        """The CUmodule as an int. It is valid until the module is closed or dropped."""
    @property
    def _program(self) -> Program: ...
    def _extend(self, program: Program, /) -> None: ...
    def instantiate(self, name: str, /, *arguments: object) -> Kernel:
        """The Kernel of a template instance, built on first need. An argument is a dtype, an
        integer, a bool or C++ text.
        """
    def get_function(self, name: str, signature: str | None = None) -> Kernel:
        """A Kernel, by its source name. `signature` is a C parameter list, for an image that has no
        types.
        """
    def get_global(
        self, name: str, dtype: DTypeLike | None = None, shape: _Size | None = None
    ) -> Symbol:
        """A Symbol, by its source name. `dtype` and `shape` are for an image that has no types."""
    def dtype(self, name: str) -> np.dtype[Any]:
        """The NumPy dtype of a C++ type in the source, with the compiler's offsets."""
    def close(self) -> None:
        """Unload it once its queued work is over. Its kernels and symbols then raise ValueError."""
    def _repr_html_(self) -> str: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, /, *args: object) -> None: ...

@final
class BoundLaunch:
    """A kernel with its sizes. Call it with the kernel's arguments."""
    def __call__(
        self, /, *args: object, stream: _AnyStream | None = None, pdl: bool = False, **named: object
    ) -> None:
        """A kernel with its sizes. Call it with the kernel's arguments."""

@final
class Kernel:
    """A __global__ function, from Module.get_function. Each launch checks its arguments against the
    parameters' types.

        kernel(*args, grid=1, block=, shared=0, stream=None, cooperative=False, cluster=None,
               pdl=False)
        kernel(*args, threads=n)      # rounded up to whole blocks
        kernel[grid, block](*args)    # or [grid, block, stream, shared]

    Arguments may also be given by name, unless that is a keyword of the launch.
    """

    carveout: int | None
    """The preferred share of shared memory in a multiprocessor's cache, in percent; None for the
    driver's choice.
    """
    @property
    def handle(self) -> int:
        """The CUfunction as an int. It is valid while its module is open."""
    @property
    def module(self) -> Module:
        """The Module that it belongs to."""
    @property
    def name(self) -> str:
        """Its name in the source."""
    @property
    def params(self) -> tuple[_Param, ...]:
        """Its parameters, each with `name`, `ctype` and `size`."""
    @property
    def registers(self) -> int:
        """Registers for each thread."""
    @property
    def static_shared(self) -> int:
        """Bytes of static shared memory."""
    @property
    def local_memory(self) -> int:
        """Bytes of local memory for each thread."""
    @property
    def max_block(self) -> int:
        """The most threads in a block."""
    @property
    def _origin(self) -> tuple[KernelSpec, str | None]: ...
    def occupancy(self, block: _Size, shared: SupportsIndex = 0) -> int:
        """How many such blocks fit on one multiprocessor."""
    def _repr_html_(self) -> str: ...
    def __call__(
        self,
        /,
        *args: object,
        grid: _Size | None = None,
        block: _Size | None = None,
        threads: _Size | None = None,
        shared: SupportsIndex = 0,
        stream: _AnyStream | None = None,
        cooperative: bool = False,
        cluster: _Size | None = None,
        pdl: bool = False,
        **named: object,
    ) -> None:
        """A __global__ function, from Module.get_function. Each launch checks its arguments against
        the parameters' types.

            kernel(*args, grid=1, block=, shared=0, stream=None, cooperative=False, cluster=None,
                   pdl=False)
            kernel(*args, threads=n)      # rounded up to whole blocks
            kernel[grid, block](*args)    # or [grid, block, stream, shared]

        Arguments may also be given by name, unless that is a keyword of the launch.
        """
    def __getitem__(
        self,
        key: tuple[_Size, _Size]
        | tuple[_Size, _Size, _AnyStream | None]
        | tuple[_Size, _Size, _AnyStream | None, SupportsIndex],
        /,
    ) -> BoundLaunch: ...

def driver() -> Literal["cuda", "cpu"]:
    """'cuda' or 'cpu', as CUDA_EXT_DRIVER=auto|cuda|cpu chose at first use."""

def devices() -> list[Device]:
    """All devices that this process sees."""

def current_device() -> Device:
    """The device of the innermost `with device:` or `with stream:`, else device 0."""

def current_stream() -> Stream:
    """The stream of the innermost `with stream:`, else the default stream."""

def synchronize() -> None:
    """Wait for all queued work on every device in use, and raise a kernel's fault."""

def to_device(
    array: object,
    dtype: DTypeLike | None = None,
    *,
    order: Literal["C", "F"] = "C",
    memory: _Memory = "device",
    stream: _AnyStream | None = None,
) -> Buffer:
    """A new contiguous Buffer with the elements of `array`, row-major or with order='F'
    column-major. An explicit dtype converts like astype.
    """

def empty(
    shape: _Size,
    dtype: DTypeLike,
    *,
    order: Literal["C", "F"] = "C",
    memory: _Memory = "device",
    stream: _AnyStream | None = None,
) -> Buffer:
    """A new Buffer with arbitrary contents, in 'device', 'pinned', 'managed' or 'ipc' memory."""

def zeros(
    shape: _Size,
    dtype: DTypeLike,
    *,
    order: Literal["C", "F"] = "C",
    memory: _Memory = "device",
    stream: _AnyStream | None = None,
) -> Buffer:
    """A new Buffer of zero bytes."""

def empty_like(
    a: object,
    dtype: DTypeLike | None = None,
    *,
    order: Literal["C", "F"] = "C",
    memory: _Memory = "device",
    stream: _AnyStream | None = None,
) -> Buffer:
    """empty() with the shape and dtype of a host or GPU array."""

def zeros_like(
    a: object,
    dtype: DTypeLike | None = None,
    *,
    order: Literal["C", "F"] = "C",
    memory: _Memory = "device",
    stream: _AnyStream | None = None,
) -> Buffer:
    """zeros() with the shape and dtype of a host or GPU array."""

def asbuffer(
    obj: object,
    *,
    shape: _Size | None = None,
    dtype: DTypeLike | None = None,
    owner: object = None,
) -> Buffer:
    """A Buffer over another library's GPU array, with no copy; or over an address, with `shape`,
    `dtype` and an `owner` to keep alive.
    """

def pin(array: object) -> Buffer:
    """A pinned Buffer over the array's own memory, with no copy. The memory stays pinned until the
    buffer is closed or dropped; closing waits for its work.
    """

def _set_glue(entries: Mapping[str, object], /) -> None: ...
def _warn(message: str, category: type[Warning], /) -> None: ...
def _driver_version() -> int: ...
def _is_started() -> bool: ...
def _declare(dtype: np.dtype[Any], declaration: Declaration, /) -> np.dtype[Any]: ...
def _declaration(dtype: np.dtype[Any], /) -> Declaration | None: ...
def _fail_allocation(n: int, /) -> int: ...
def _keep_spare_blocks(on: bool, /) -> bool: ...
def _watch(modes: int, /) -> None: ...
def _call_in_context(ordinal: int, function: Callable[[], object], /) -> object: ...
def _launch_operator(kernel: Kernel, args: tuple[Any, ...], named: dict[str, Any], /) -> None: ...
def _take_counts() -> bytes: ...
def _sweep(on: bool, /) -> bool: ...
def _open_shared(
    handle: _IpcHandle, dtype: object, shape: tuple[int, ...], strides: tuple[int, ...], /
) -> Buffer: ...
def _load_program(program: Program, /) -> Module: ...
def _link(
    inputs: Sequence[tuple[str, str, bytes]], options: dict[int, int], /
) -> tuple[bytes, str]: ...
