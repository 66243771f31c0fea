"""What each library runs for each kind of work, written the fastest way that its users have.

A method returns a `Loop`, which does the work a given number of times. A contestant that cannot do
some work lacks its method. `x` and `y` are the contestant's own arrays of `THREADS` floats.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.c_driver import HERE, SOURCE, Driver, bind, call, output_of

Loop = Callable[[int], object]
THREADS = 256
GRAPH_LAUNCHES = 100


def loop(statement: str, then: Callable[[], object] | None = None, **names: Any) -> Loop:
    """Repeats a statement with no call around it, and with `names` as its local variables."""
    setup = "; ".join(f"{name} = names[{name!r}]" for name in names)
    repeat = timeit.Timer(statement, setup, globals={"names": names}).timeit
    return repeat if then is None else lambda count: (repeat(count), then())


def rotate(statement: str, pairs: list[tuple[Any, Any]], **names: Any) -> Loop:
    """The same with `x` and `y` as each of the pairs in turn."""
    return loop(f"x, y = take(); {statement}", take=itertools.cycle(pairs).__next__, **names)


def grid_of(frame: np.ndarray) -> tuple[int, int]:
    return -(-frame.shape[1] // 32), -(-frame.shape[0] // 8)


class C:
    name = "C"

    def __init__(self, driver: Driver) -> None:
        self.driver, self.loops = driver, driver.loops
        self.version = None
        self.module = output_of(driver.cuModuleLoadData, driver.image)
        self.table = output_of(driver.cuModuleGetGlobal, None, self.module, b"table")

    def kernel(self, name: str) -> int:
        return output_of(self.driver.cuModuleGetFunction, self.module, name.encode())

    def empty(self, count: int, dtype: Any) -> int:
        return output_of(self.driver.cuMemAlloc, count * np.dtype(dtype).itemsize)

    def address(self, array: int) -> int:
        return array

    def head(self, array: int, count: int) -> int:
        return array

    def launch(self, x: int, y: int) -> Loop:
        return self.bind("launch", self.kernel("axpy"), x, y)

    def launch_struct(self, line: np.void, x: int, y: int) -> Loop:
        return self.bind("launch_struct", self.kernel("add_line"), line.tobytes(), x, y)

    def launch_tensors(self, x: Any, y: Any) -> Loop:
        return self.launch(x.data_ptr(), y.data_ptr())

    def launch_cupy(self, x: Any, y: Any) -> Loop:
        return self.launch(x.data.ptr, y.data.ptr)

    def write_and_launch(self, table: np.ndarray, x: int, y: int, out: Any = None) -> Loop:
        return self.bind(
            "write_and_launch", self.kernel("axpy_table"), self.table, table, x, y, out
        )

    round_trip = write_and_launch

    def graph(self, x: int, y: int) -> Loop:
        graph = output_of(self.driver.cuGraphCreate, 0)
        call(self.loops.add_launches, graph, self.kernel("axpy"), x, y, GRAPH_LAUNCHES)
        return self.bind("replay", output_of(self.driver.cuGraphInstantiateWithFlags, graph, 0))

    def upload(self, device: int, host: np.ndarray) -> Loop:
        return self.bind("upload", device, host, host.nbytes)

    def download(self, device: int, host: np.ndarray) -> Loop:
        return self.bind("download", device, host, host.nbytes)

    def bind(self, name: str, *arguments: Any) -> Loop:
        return bind(self.loops[name], *arguments)


class CudaExt:
    name = "cuda_ext"

    def __init__(self, driver: Driver) -> None:
        self.cx = importlib.import_module("cuda_ext")
        self.version = getattr(self.cx, "__version__", None)
        self.module = self.cx.compile(SOURCE)
        self.table = self.module.get_global("table")

    def kernel(self, name: str) -> Any:
        return self.module.get_function(name)[1, THREADS]

    def empty(self, count: int, dtype: Any) -> Any:
        return self.cx.empty(count, dtype)

    def address(self, array: Any) -> int:
        return array.ptr

    def head(self, array: Any, count: int) -> Any:
        return array[:count]

    def launch(self, x: Any, y: Any) -> Loop:
        return loop("axpy(2.0, x, y, 256)", axpy=self.kernel("axpy"), x=x, y=y)

    launch_tensors = launch_side_stream = launch_cupy = launch

    def launch_rotating(self, pairs: list[tuple[Any, Any]]) -> Loop:
        return rotate("axpy(2.0, x, y, 256)", pairs, axpy=self.kernel("axpy"))

    def launch_keywords(self, x: Any, y: Any) -> Loop:
        axpy = self.module.get_function("axpy")
        return loop("axpy(2.0, x, y, 256, grid=1, block=256)", axpy=axpy, x=x, y=y)

    def launch_struct(self, line: np.void, x: Any, y: Any) -> Loop:
        return loop("add(line, x, y)", add=self.kernel("add_line"), line=line, x=x, y=y)

    def write_and_launch(self, table: np.ndarray, x: Any, y: Any, out: Any = None) -> Loop:
        code = "symbol.copy_from(table); axpy(2.0, x, y, 256)"
        code += "" if out is None else "; y.copy_to(out)"
        axpy = self.kernel("axpy_table")
        return loop(code, symbol=self.table, table=table, axpy=axpy, x=x, y=y, out=out)

    round_trip = write_and_launch

    def graph(self, x: Any, y: Any) -> Loop:
        launch = self.launch(x, y)
        with self.cx.Graph() as graph:
            launch(GRAPH_LAUNCHES)
        return loop("graph.launch(); wait()", graph=graph, wait=self.cx.synchronize)

    def allocate(self, count: int, dtype: np.dtype) -> Loop:
        return loop("empty(count, dtype)", empty=self.cx.empty, count=count, dtype=dtype)

    def upload(self, device: Any, host: np.ndarray) -> Loop:
        return loop("device.copy_from(host)", self.cx.synchronize, device=device, host=host)

    def upload_rows(self, device: Any, host: np.ndarray) -> Loop:
        return self.upload(device.reshape(host.shape), host)

    def download(self, device: Any, host: np.ndarray) -> Loop:
        return loop("device.copy_to(host)", device=device, host=host)

    upload_converted = upload_transposed = upload
    download_converted = download

    def download_new(self, device: Any, nbytes: int, box: list[Any]) -> Loop:
        return loop("box[0] = device.to_numpy()", device=device, box=box)

    def filter_frames(self, frames: np.ndarray, filters: np.ndarray, out: np.ndarray) -> Loop:
        height, width = frames[0].shape
        kernel = self.module.get_function("filter")[grid_of(frames[0]), (32, 8)]
        taps = self.module.get_global("taps")

        def run() -> None:
            source, target = self.cx.empty_like(frames[0]), self.cx.empty_like(frames[0])
            for frame, weights, result in zip(frames, filters, out, strict=True):
                source.copy_from(frame)
                taps.copy_from(weights)
                kernel(source, target, width, height)
                target.copy_to(result)

        return loop("run()", run=run)


class CuPy:
    name = "CuPy"

    def __init__(self, driver: Driver) -> None:
        self.cp = importlib.import_module("cupy")
        self.version = self.cp.__version__
        self.module = self.cp.RawModule(code=SOURCE)
        self.wait = self.cp.cuda.Stream.null.synchronize

    def names(self, kernel: str, **more: Any) -> dict[str, Any]:
        function = self.module.get_function(kernel)
        return {"kernel": function, "a": np.float32(2), "n": np.int32(THREADS), **more}

    def empty(self, count: int, dtype: Any) -> Any:
        return self.cp.empty(count, dtype)

    def address(self, array: Any) -> int:
        return array.data.ptr

    def head(self, array: Any, count: int) -> Any:
        return array[:count]

    def launch(self, x: Any, y: Any) -> Loop:
        return loop("kernel((1,), (256,), (a, x, y, n))", **self.names("axpy", x=x, y=y))

    launch_cupy = launch

    def launch_struct(self, line: np.void, x: Any, y: Any) -> Loop:
        names = self.names("add_line", line=np.array(line), x=x, y=y)
        return loop("kernel((1,), (256,), (line, x, y))", **names)

    def launch_tensors(self, x: Any, y: Any) -> Loop:
        names = self.names("axpy", wrap=self.cp.from_dlpack, x=x, y=y)
        return loop("kernel((1,), (256,), (a, wrap(x), wrap(y), n))", **names)

    def write_and_launch(self, table: np.ndarray, x: Any, y: Any, out: Any = None) -> Loop:
        code = "symbol.copy_from_host_async(table, 1024); kernel((1,), (256,), (a, x, y, n))"
        code += "" if out is None else "; y.get(out=out)"
        names = self.names("axpy_table", table=table.ctypes.data, x=x, y=y, out=out)
        return loop(code, symbol=self.module.get_global("table"), **names)

    round_trip = write_and_launch

    def graph(self, x: Any, y: Any) -> Loop:
        launch = self.launch(x, y)
        with self.cp.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            launch(GRAPH_LAUNCHES)
            graph = stream.end_capture()
        return loop("graph.launch(); wait()", graph=graph, wait=self.wait)

    def allocate(self, count: int, dtype: np.dtype) -> Loop:
        return loop("empty(count, dtype)", empty=self.cp.empty, count=count, dtype=dtype)

    def upload(self, device: Any, host: np.ndarray) -> Loop:
        return loop("device.set(host)", self.wait, device=device, host=host)

    def upload_rows(self, device: Any, host: np.ndarray) -> Loop:
        return self.upload(device.reshape(host.shape), host)

    def download(self, device: Any, host: np.ndarray) -> Loop:
        return loop("device.get(out=host)", device=device, host=host)

    def upload_converted(self, device: Any, host: np.ndarray) -> Loop:
        names = {"asarray": self.cp.asarray, "device": device, "host": host}
        return loop("device[...] = asarray(host)", self.wait, **names)

    upload_transposed = upload_converted

    def download_converted(self, device: Any, host: np.ndarray) -> Loop:
        return loop("device.astype(host.dtype).get(out=host)", device=device, host=host)

    def download_new(self, device: Any, nbytes: int, box: list[Any]) -> Loop:
        return loop("box[0] = device.get()", device=device, box=box)

    def filter_frames(self, frames: np.ndarray, filters: np.ndarray, out: np.ndarray) -> Loop:
        height, width = map(np.int32, frames[0].shape)
        kernel, grid = self.module.get_function("filter"), grid_of(frames[0])
        taps = self.module.get_global("taps")

        def run() -> None:
            source, target = (self.cp.empty(frames[0].shape, "f4") for _ in range(2))
            for frame, weights, result in zip(frames, filters, out, strict=True):
                source.set(frame)
                taps.copy_from_host_async(weights.ctypes.data, weights.nbytes)
                kernel(grid, (32, 8), (source, target, width, height))
                target.get(out=result)

        return loop("run()", run=run)


class PyCuda:
    name = "PyCUDA"

    def __init__(self, driver: Driver) -> None:
        self.cuda = importlib.import_module("pycuda.driver")
        importlib.import_module("pycuda.autoprimaryctx")
        self.version = importlib.import_module("pycuda").VERSION_TEXT
        self.module = self.cuda.module_from_buffer(driver.image)

    def prepared_call(self, name: str, types: str = "fPPi") -> Any:
        return self.module.get_function(name).prepare(types).prepared_call

    def empty(self, count: int, dtype: Any) -> Any:
        return self.cuda.mem_alloc(count * np.dtype(dtype).itemsize)

    def address(self, array: Any) -> int:
        return int(array)

    def head(self, array: Any, count: int) -> Any:
        return array

    def launch(self, x: Any, y: Any) -> Loop:
        code = "axpy((1, 1), (256, 1, 1), 2.0, x, y, 256)"
        return loop(code, axpy=self.prepared_call("axpy"), x=x, y=y)

    def write_and_launch(self, table: np.ndarray, x: Any, y: Any, out: Any = None) -> Loop:
        code = "cuda.memcpy_htod_async(symbol, table); axpy((1, 1), (256, 1, 1), 2.0, x, y, 256)"
        code += "" if out is None else "; cuda.memcpy_dtoh(out, y)"
        symbol, axpy = self.module.get_global("table")[0], self.prepared_call("axpy_table")
        return loop(code, cuda=self.cuda, symbol=symbol, table=table, axpy=axpy, x=x, y=y, out=out)

    round_trip = write_and_launch

    def upload(self, device: Any, host: np.ndarray) -> Loop:
        copy, wait = self.cuda.memcpy_htod_async, self.cuda.Context.synchronize
        return loop("copy(device, host)", wait, copy=copy, device=device, host=host)

    def download(self, device: Any, host: np.ndarray) -> Loop:
        return loop("copy(host, device)", copy=self.cuda.memcpy_dtoh, device=device, host=host)

    def download_new(self, device: Any, nbytes: int, box: list[Any]) -> Loop:
        code = "box[0] = read(device, nbytes, 'u1')"
        return loop(code, read=self.cuda.from_device, device=device, nbytes=nbytes, box=box)


class CudaCore:
    name = "cuda.core"

    def __init__(self, driver: Driver) -> None:
        self.core = importlib.import_module("cuda.core")
        self.version = self.core.__version__
        self.device = self.core.Device(0)
        self.device.set_current()
        self.module = self.core.ObjectCode.from_cubin(driver.image)

    def empty(self, count: int, dtype: Any) -> Any:
        nbytes = count * np.dtype(dtype).itemsize
        return self.device.allocate(nbytes, stream=self.device.default_stream)

    def address(self, array: Any) -> int:
        return int(array.handle)

    def launch(self, x: Any, y: Any) -> Loop:
        return loop(
            "launch(stream, config, axpy, a, x, y, n)",
            launch=self.core.launch,
            stream=self.device.default_stream,
            config=self.core.LaunchConfig(grid=1, block=THREADS),
            axpy=self.module.get_kernel("axpy"),
            a=np.float32(2),
            x=x,
            y=y,
            n=np.int32(THREADS),
        )


class PyTorch:
    name = "PyTorch"

    def __init__(self, driver: Driver) -> None:
        self.torch = importlib.import_module("torch")
        self.version = str(self.torch.__version__)
        self.wait = self.torch.cuda.default_stream().synchronize

    def empty(self, count: int, dtype: Any) -> Any:
        return self.torch.empty(count, dtype=getattr(self.torch, np.dtype(dtype).name), device=0)

    def address(self, array: Any) -> int:
        return array.data_ptr()

    def head(self, array: Any, count: int) -> Any:
        return array[:count]

    @functools.cached_property
    def names(self) -> dict[str, Any]:
        """It passes a Python float as a double, so `a` goes as the bits of a float."""
        axpy = self.torch.cuda._compile_kernel(SOURCE, "axpy")
        return {"axpy": axpy, "a": int(np.float32(2).view("i4"))}

    def launch_tensors(self, x: Any, y: Any) -> Loop:
        return loop("axpy((1, 1, 1), (256, 1, 1), [a, x, y, 256])", x=x, y=y, **self.names)

    launch_side_stream = launch_tensors

    def launch_rotating(self, pairs: list[tuple[Any, Any]]) -> Loop:
        return rotate("axpy((1, 1, 1), (256, 1, 1), [a, x, y, 256])", pairs, **self.names)

    def allocate(self, count: int, dtype: np.dtype) -> Loop:
        names = {"dtype": getattr(self.torch, dtype.name), "gpu": self.torch.device("cuda", 0)}
        code = "empty(count, dtype=dtype, device=gpu)"
        return loop(code, empty=self.torch.empty, count=count, **names)

    def upload(self, device: Any, host: np.ndarray) -> Loop:
        code = "device.copy_(host, True)"
        return loop(code, self.wait, device=device, host=self.torch.from_numpy(host))

    def upload_rows(self, device: Any, host: np.ndarray) -> Loop:
        return self.upload(device.view(host.shape), host)

    def download(self, device: Any, host: np.ndarray) -> Loop:
        return loop("host.copy_(device)", device=device, host=self.torch.from_numpy(host))

    def upload_converted(self, device: Any, host: np.ndarray) -> Loop:
        code = "device.copy_(host.to(0, non_blocking=True))"
        return loop(code, self.wait, device=device, host=self.torch.from_numpy(host))

    upload_transposed = upload_converted

    def download_converted(self, device: Any, host: np.ndarray) -> Loop:
        code = "host.copy_(device.to(host.dtype))"
        return loop(code, device=device, host=self.torch.from_numpy(host))

    def download_new(self, device: Any, nbytes: int, box: list[Any]) -> Loop:
        return loop("box[0] = device.cpu().numpy()", device=device, box=box)


class TvmFfi:
    name = "tvm-ffi"

    def __init__(self, driver: Driver) -> None:
        self.version = importlib.import_module("tvm_ffi").__version__

    @functools.cached_property
    def axpy(self) -> Any:
        source = SOURCE + (HERE / "tvm_wrapper.cu").read_text()
        build = importlib.import_module("tvm_ffi.cpp").load_inline
        axpy = build("benchmarks", cuda_sources=source, functions="checked_axpy").checked_axpy
        axpy.release_gil = False
        return axpy

    def launch_tensors(self, x: Any, y: Any) -> Loop:
        return loop("axpy(2.0, x, y, 256)", axpy=self.axpy, x=x, y=y)

    launch_side_stream = launch_tensors

    def launch_rotating(self, pairs: list[tuple[Any, Any]]) -> Loop:
        return rotate("axpy(2.0, x, y, 256)", pairs, axpy=self.axpy)


PEERS = {peer.name: peer for peer in (CuPy, PyCuda, CudaCore, PyTorch, TvmFfi)}
