"""Short uses of the whole API, each checking its own answer, and a way to make them fail.

test_fault_injection.py imports this in new processes, which have two CPU devices.
"""

import asyncio
import copy
import gc
import itertools
import pickle
import sys
import tempfile
import threading

import cpu_driver
import image_builders as build
import numpy as np

import cuda_ext as cx

SOURCE = r"""
#include <cuda.h>
#include <cuda/std/span>
struct Job { const int *from; int *to; };
__constant__ int step;
__constant__ Job job;
__global__ void add(int *x) { x[threadIdx.x] += step; }
__global__ void set(int *x, int value) { x[threadIdx.x] = value; }
__global__ void run(Job given) { given.to[threadIdx.x] = given.from[threadIdx.x]; }
__global__ void run_stored() { job.to[threadIdx.x] = job.from[threadIdx.x]; }
__global__ void many(int *a, int *b, int *c, int *d, int *e, int *f, int *g, int *h, int *i, int *j)
{ *a = *b + *c + *d + *e + *f + *g + *h + *i + *j; }
__global__ void stretch(cudaTextureObject_t t, cudaSurfaceObject_t s) {
    surf1Dwrite(2 * tex1D<float>(t, threadIdx.x), s, 4 * threadIdx.x);
}
__global__ void fetch(cudaTextureObject_t t, float *out) {
    out[threadIdx.x] = tex1Dfetch<float>(t, threadIdx.x);
}
__global__ void layer(cudaTextureObject_t t, float *out) { *out = tex1DLayered<float>(t, 0, 1); }
__global__ void talk() { printf(" "); }
enum class Sign { plus = 1, minus = -1 };
struct Mode { Sign sign; unsigned shift : 2; union { int whole; float part; }; };
struct Rows { const int *const *rows; const char *digits; cuda::std::span<int> out; };
__global__ void gather(const int *const *rows, const char *digits, cuda::std::span<int> out, Mode m)
{
    int i = threadIdx.x;
    out[i] = int(m.sign) * (rows[i][digits[i] - '0'] << m.shift) + m.whole;
}
__global__ void gather_rows(Rows r)
{ r.out[threadIdx.x] = r.rows[threadIdx.x][r.digits[threadIdx.x] - '0']; }
__global__ void follow(const __grid_constant__ CUtensorMap map) { ++*(int *)map.opaque[0]; }
"""
TEMPLATE = """
__constant__ int step;
template <class T> __global__ void put(T *x) { *x = step; }
"""
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
CALLEE = HEADER + ".visible .func nothing() { ret; }"
CALLER = HEADER + (
    ".extern .func nothing();\n.visible .global .u32 value = 5;\n"
    ".visible .entry k(.param .u32 n) { call nothing; ret; }"
)
FOUR = np.arange(4, dtype="i4")
LARGE = np.arange(1 << 19, dtype="i4").reshape(512, 1024)
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def check(actual, expected):
    if isinstance(actual, cx.Buffer):
        actual = actual.to_numpy()
    assert np.array_equal(actual, expected), (actual, expected)


class Exporter:
    """Another library's array."""

    def __init__(self, buffer):
        self.__dlpack__, self.__dlpack_device__ = buffer.__dlpack__, buffer.__dlpack_device__


@scenario
def devices(module):
    device = cx.devices()[0]
    assert device.name and device.compute_capability == (8, 0) and device.attributes
    assert device.memory_info()[1] > 0
    for size in (2048, 1024):
        device.stack_size = size
    device.trim()


@scenario
def compiling(module):
    with cx.compile("__constant__ float c[2] = {1, 2}; __global__ void k(int n) {}") as compiled:
        compiled.kernels["k"](1, block=1)
        check(compiled.symbols["c"], [1, 2])


@scenario
def linking_and_pickling(module):
    linked = pickle.loads(pickle.dumps(cx.link(CALLER, CALLEE)))
    linked.get_function("k", "int n")(1, block=1)
    check(linked.get_global("value", "u4"), [5])
    check(pickle.loads(pickle.dumps(cx.to_device(FOUR))), FOUR)


@scenario
def instances(module):
    with cx.compile(TEMPLATE) as own:
        own.symbols["step"].copy_from(3)
        out = cx.empty(1, "f4")
        own.instantiate("put", out.dtype)(out, block=1)
        check(out, [3])


@scenario
def built_files(module):
    """A program of two source files."""
    sources = [f"{HEADER}.visible .global .u32 {name} = 5;".encode() for name in "ab"]
    fatbins = [build.fatbin(build.fatbin_entry(build.FATBIN_PTX, 80, each)) for each in sources]
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(build.elf([(".nv_fatbin", build.PROGBITS, b"".join(fatbins), 0, 0)], 62))
        program = cx.Module.from_file(file.name)
    check(program.get_global("b", "u4"), [5])
    assert ".u32 a" in program.ptx


@scenario
def kinds_of_memory(module):
    for memory in ("device", "pinned", "managed"):
        with cx.zeros(4, "i4", memory=memory) as buffer:
            buffer[1:] = FOUR[1:]
            assert bytes(buffer) == FOUR.tobytes()


@scenario
def views(module):
    buffer = cx.to_device([[1, 2], [3, 4]], "i8")
    buffer[:, 0].fill(7)
    buffer.copy_from(buffer.T)
    check(buffer[::-1].copy(), [[2, 4], [7, 7]])
    assert buffer[1, 1] == 4


@scenario
def large_copies(module):
    buffer, out = cx.to_device(LARGE.T), np.empty_like(LARGE)
    buffer.copy_to(out.T)
    check(out, LARGE)
    for rows in (4, 32):
        check(cx.to_device(LARGE[:rows]), LARGE[:rows])


@scenario
def converting_copies(module):
    values = LARGE[:64] % 1000
    buffer, out = cx.to_device(values, "u8"), np.empty(values.shape, "i2")
    buffer.copy_from(values[::-1])
    buffer.copy_to(out)
    check(out, values[::-1])


@scenario
def column_major(module):
    values = LARGE[:40, :40]
    buffer = cx.to_device(values, order="F")
    check(cx.zeros_like(buffer, order="F"), 0 * values)
    check(copy.copy(buffer).copy(), values)


@scenario
def launches(module):
    module.get_global("step").copy_from(1)
    add, buffer, host = module.get_function("add"), cx.to_device(FOUR), FOUR.copy()
    add(buffer, threads=4, block=4, shared=64 << 10)
    add[1, 4](buffer)
    add(host[::-1], block=4, cooperative=True)
    check(buffer, host + 1)
    assert add.occupancy(32) > 0 and add.registers > 0
    module.get_function("talk")(block=1)


@scenario
def many_arguments(module):
    buffers = [cx.to_device(FOUR[1:2]) for _ in range(10)]
    module.get_function("many")(*buffers, block=1)
    check(buffers[0], [9])


@scenario
def cpp_types(module):
    rows, out = [cx.to_device(FOUR), FOUR[::-1]], np.zeros(2, "i4")
    mode = {"sign": "minus", "shift": 1, "whole": 10}
    module.kernels["gather"](rows, b"21", m=mode, out=out, block=2)
    check(out, [6, 6])


@scenario
def tables_in_structs(module):
    out = cx.empty(1, "i4")
    given = {"rows": [cx.to_device(FOUR)], "digits": b"3", "out": out}
    module.kernels["gather_rows"](given, block=1)
    check(out, [3])


@scenario
def pointers_in_structs(module):
    first, second = cx.empty(4, "i4"), cx.empty(4, "i4")
    module.get_function("run")({"from": cx.to_device(FOUR), "to": first}, block=4)
    module.get_global("job").copy_from({"from": first, "to": second})
    module.get_function("run_stored")(block=4)
    check(second, FOUR)


@scenario
def pointers_that_are_read(module):
    job, result = module.get_global("job"), cx.empty(4, "i4")
    job.copy_from({"from": cx.to_device(FOUR), "to": result})
    record = job[()]
    job.copy_from({"from": None, "to": None})
    module.get_function("run")(record, block=4)
    job.copy_from(record)
    check(cx.asbuffer(result.ptr, shape=4, dtype="i4"), FOUR)
    job.copy_from({"from": None, "to": None})


@scenario
def tables_that_are_rewritten(module):
    table = cx.to_device([cx.to_device(FOUR[:1]), cx.to_device(FOUR[1:])], np.uintp)
    table[0], table[1] = table[1], table[0]
    check(cx.asbuffer(copy.copy(table)[0], shape=3, dtype="i4"), FOUR[1:])


@scenario
def streams(module):
    buffer, host = cx.zeros(4, "i4"), cx.empty(4, "i4", memory="pinned")
    first, second, third = cx.Stream(), cx.Stream(priority=-1), cx.Stream()
    start = first.record()
    module.get_function("set")(buffer, 3, block=4, stream=first)
    end = first.record()
    second.wait(end)
    with second:
        buffer.copy_to(host)
    third.wait(second)
    buffer.fill(0, stream=third.handle)
    del buffer
    check(host, [3] * 4)
    end.synchronize()
    third.synchronize()
    assert start.elapsed_ms(end) >= 0 and end.done and third.done


@scenario
def graphs(module):
    buffer, result, add = cx.empty(4, "i4"), cx.empty(4, "i4"), module.get_function("add")
    with cx.Graph() as graph:
        buffer.fill(1)
        module.get_global("step").copy_from(2)
        add(buffer, block=4)
        add(buffer, block=2, cooperative=True)
        result[::-1].copy_from(buffer)
    graph.launch()
    graph.launch(cx.Stream())
    del graph
    check(result, [3, 3, 5, 5])


@scenario
def batches(module):
    buffer, result, add = cx.zeros(4, "i4"), cx.empty(4, "i4"), module.get_function("add")
    for _ in range(4):
        with cx.batch():
            module.get_global("step").copy_from(2)
            add(buffer, block=4)
            result.copy_from(buffer)
    check(result, [8] * 4)


@scenario
def checks(module):
    x = cx.empty(4, "i4")
    with cx.check(), cx.profile() as report:
        module.kernels["set"](x, 1, block=4)
    assert report.requests == 1
    try:
        with cx.check():
            module.kernels["add"](cx.empty(4, "i4"), block=4)
    except cx.HazardError as error:
        assert "x[0]" in str(error)
    else:
        raise AssertionError("no hazard")


@scenario
def textures(module):
    texture, surface = cx.Texture(np.zeros(4, "f4")), cx.Surface(np.zeros(4, "f4"))
    texture.copy_from(FOUR)
    module.get_function("stretch")(texture, surface, block=4)
    check(surface.to_numpy(), 2 * FOUR)
    linear, out = cx.Texture(np.zeros(4, "f4"), kind="buffer"), np.zeros(4, "f4")
    linear.copy_from(FOUR)
    module.get_function("fetch")(linear, out, block=4)
    check(out, FOUR)


@scenario
def kinds_of_texture(module):
    out = cx.zeros(1, "f4")
    layers = cx.Texture(np.uint8([[0], [255]]), kind="layered", as_float=True)
    module.kernels["layer"](layers, out, block=1)
    fetched = cx.empty(1, "f4")
    module.kernels["fetch"](cx.Texture(out, kind="buffer"), fetched, block=1)
    check(fetched, [1])


@scenario
def exchange(module):
    buffer = cx.zeros(4, "i4")
    module.get_function("set")(Exporter(buffer), 2, block=4)
    cx.asbuffer(Exporter(buffer))[0] = 1
    check(cx.asbuffer(buffer.ptr, shape=2, dtype="i4", owner=buffer), [1, 2])


@scenario
def two_devices(module):
    here = cx.to_device(FOUR)
    with cx.Device(1):
        there = cx.empty(4, "i4")
    there[::-1].copy_from(here)
    there.copy_to(here)
    check(here, FOUR[::-1])


@scenario
def sharing(module):
    buffer = cx.to_device(FOUR, memory="ipc")
    check(pickle.loads(pickle.dumps(buffer.share())).open(), FOUR)


@scenario
def dependent_launches(module):
    buffer, add = cx.zeros(4, "i4"), module.get_function("add")
    module.get_global("step").copy_from(1)
    add.carveout = 50
    with cx.Graph() as graph:
        for _ in range(2):
            add(buffer, block=4, pdl=True)
    graph.launch()
    with cx.batch():
        for _ in range(40):
            add(buffer, block=4, pdl=True)
    check(buffer, [42] * 4)
    assert add.carveout == 50


@scenario
def handles(module):
    with cx.Module(CALLEE + ".visible .entry k() { ret; }") as own:
        assert own.handle and own.get_function("k").handle


@scenario
def pinning(module):
    array = FOUR.copy()
    with cx.pin(array) as whole, cx.pin(array[1:]) as part:
        part.fill(7, stream=cx.Stream())
        check(cx.to_device(whole), [0, 7, 7, 7])
    cx.pin(array[:2]).fill(1, stream=cx.Stream())
    check(cx.to_device(cx.pin(array)), [1, 1, 7, 7])


@scenario
def awaiting(module):
    async def work():
        with cx.Stream() as stream:
            buffer.fill(1)
            await stream
            buffer[1:].fill(2)
            await stream.record()

    buffer = cx.empty(2, "i4")
    asyncio.run(work())
    check(buffer, [1, 2])


@scenario
def tensor_maps(module):
    table = cx.to_device([cx.TensorMap(cx.to_device(FOUR), 4)], "V128")
    check(cx.asbuffer(table.view("u8")[0], shape=4, dtype="i4"), FOUR)
    buffer = cx.zeros(4, "i4")
    module.kernels["follow"](cx.TensorMap(buffer, 4), block=1)
    check(buffer, [1, 0, 0, 0])


class DriverFailures:
    def __init__(self, code):
        self.code = code

    def arm(self, nth):
        cpu_driver.fail_call(nth, self.code)

    def disarm(self):
        """Returns what was made to fail, if the scenario came that far."""
        name = cpu_driver.failed_call()
        cpu_driver.fail_call(0)
        return name


class AllocationFailures:
    def arm(self, nth):
        cx._core._fail_allocation(nth)

    def disarm(self):
        return None if cx._core._fail_allocation(0) else "an allocation"


def settle(module):
    """Lets go of everything that is only waiting to be released, and counts the rest."""
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()  # that of a slow `await`, which may still hold its event
    cpu_driver.call("cuCtxSetCurrent", 0)
    module.get_global("job").copy_from({"from": None, "to": None})
    for device in cx.devices():
        device.trim()
    return {
        **cpu_driver.census(),
        "in use": [device.memory_in_use for device in cx.devices()],
        "exporters": sys.getrefcount(Exporter),  # each instance refers to it
        "references": [sys.getrefcount(each) for each in (module, FOUR, LARGE, FOUR.dtype)],
    }


def python_blocks():
    gc.unfreeze()
    gc.collect()
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    return sys.getallocatedblocks()


def differences(before, after):
    return {name: (before[name], after[name]) for name in before if before[name] != after[name]}


def fail_once(use, module, failures, nth):
    """Returns what failed, or None if there were fewer than `nth` chances."""
    failures.arm(nth)
    try:
        use(module)
    except (cx.CudaError, MemoryError):
        failed = failures.disarm()
        assert failed, "an error without a failure"
        return failed
    return failures.disarm()


def sweep(failures):
    """Makes each step of each scenario fail in turn. Returns what failed, each time."""
    module, failed = cx.compile(SOURCE), []
    for use in [*SCENARIOS.values()] * 8:  # each stream makes its few events on first need
        use(module)
        settle(module)
    gc.collect()
    gc.freeze()
    for name, use in SCENARIOS.items():
        gc.collect()
        before = settle(module)
        for nth in itertools.count(1):
            what = fail_once(use, module, failures, nth)
            if not what:
                break
            failed.append(what)
            assert not cpu_driver.make("cuCtxGetCurrent"), f"{what} left a context current"
            use(module)
            if settle(module) != before:
                gc.collect()  # only now, since it takes most of the time where there is no GIL
                assert not (leaks := differences(before, settle(module))), (name, nth, what, leaks)
            misuse = cpu_driver.take_misuse()
            assert not misuse or what == "cuCtxSetCurrent", (name, nth, what, misuse)
    return failed
