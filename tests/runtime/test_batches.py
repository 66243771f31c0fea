"""`with cx.batch():` changes when the driver is called, and nothing that a program can see."""

import asyncio
import contextlib
import ctypes
import gc
import random
import threading
import time

import cpu_driver
import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx
from _cuda_ext_pytest.device import driver

SOURCE = r"""
struct Link { unsigned *to; };
struct Wide { unsigned words[4000]; };
__constant__ unsigned salt;
__constant__ Link link;
__managed__ unsigned managed;
__global__ void bump(unsigned *x) { ++*x; }
__global__ void bump_given(Link given) { ++*given.to; }
__global__ void bump_stored() { ++*link.to; }
__global__ void bump_at(size_t address) { ++*(unsigned *)address; }
__global__ void bump_first(size_t *table) { ++*(unsigned *)*table; }
__global__ void bump_managed() { ++managed; }
__global__ void hold(volatile int *flag) { while (!*flag) {} }
__global__ void talk(int i) { printf("%d ", i); }

__global__ void mix(unsigned *x, unsigned a) {
    x += blockIdx.x * blockDim.x + threadIdx.x;
    *x = *x * 3 + a + salt;
}
__global__ void mix_by_stack(unsigned *x, unsigned a) {
    volatile unsigned stack[2000];
    stack[a % 2000] = a + salt;
    x[threadIdx.x] = x[threadIdx.x] * 3 + stack[a % 2000];
}
__global__ void mix_by_shared(unsigned *x, unsigned a) {
    extern __shared__ volatile unsigned tile[];
    tile[15000 + threadIdx.x] = a + salt;
    x[threadIdx.x] = x[threadIdx.x] * 3 + tile[15000 + threadIdx.x];
}
__global__ void mix_by_heap(unsigned *x, unsigned a) {
    volatile unsigned *cell = (unsigned *)malloc(4);
    *cell = a + salt;
    x[threadIdx.x] = x[threadIdx.x] * 3 + *cell;
    free((void *)cell);
}
__global__ void mix_by_struct(unsigned *x, Wide wide) {
    x[threadIdx.x] = x[threadIdx.x] * 3 + wide.words[3999] + salt;
}
"""
STEPS = 45  # two groups, and a rest
needs_gpu = pytest.mark.skipif(driver() != "cuda", reason="needs a GPU")


@pytest.fixture
def module():
    return cx.compile(SOURCE)


@pytest.fixture(scope="module")
def bump():
    return cx.compile(SOURCE).kernels["bump"][1, 1]


def call_gpu_driver(name, *arguments):
    name += "_v2" * (name in ("cuMemAlloc", "cuMemFree", "cuMemcpyDtoHAsync"))
    words = [ctypes.c_uint64(each) if type(each) is int else each for each in arguments]
    assert not ctypes.CDLL("libcuda.so.1")[name](*words)


@contextlib.contextmanager
def as_another_library():
    """Gives a function that calls the driver behind our back."""
    call = call_gpu_driver if cx.driver() == "cuda" else cpu_driver.call
    context, former = ctypes.c_uint64(), ctypes.c_uint64()
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxGetCurrent", ctypes.byref(former))
    call("cuCtxSetCurrent", context)
    yield call
    call("cuCtxSynchronize")
    call("cuCtxSetCurrent", former)


def seen_by_others(address):
    """The word there, once all that the driver has been given is complete."""
    word = ctypes.c_uint32()
    with as_another_library() as call:
        call("cuCtxSynchronize")
        call("cuMemcpyDtoHAsync", ctypes.byref(word), address, 4, 0)
    return word.value


def repeat(step, *arguments, **keywords):
    for _ in range(STEPS):
        step(*arguments, **keywords)


def chains():
    return next(count for name, (count, _) in cpu_driver.census().items() if "executable" in name)


@pytest.mark.cpu_device
def test_work_is_deferred_inside_a_block_and_only_there(bump):
    x = cx.zeros(1, "u4")
    with cx.batch():
        repeat(bump, x)
        assert STEPS - 32 < seen_by_others(x._address) < STEPS
    assert seen_by_others(x._address) == STEPS
    repeat(bump, x)
    assert seen_by_others(x._address) == 2 * STEPS


@pytest.mark.cpu_device
def test_pointers_in_constants_and_arguments_do_not_stop_that(module):
    x = cx.zeros(1, "u4")
    module.symbols["link"].copy_from({"to": x})
    with cx.batch():
        repeat(
            lambda: (
                module.kernels["bump_stored"](block=1),
                module.kernels["bump_given"]({"to": x}, block=1),
            )
        )
        assert seen_by_others(x._address) < 2 * STEPS
    assert x[0] == 2 * STEPS


def in_a_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def leave_an_inner_block():
    with cx.batch():
        pass


def replay_a_graph():
    with cx.Graph() as graph:
        pass
    graph.launch()


@pytest.mark.parametrize(
    "need",
    [
        lambda x: x.ptr,
        lambda x: x.__dlpack__(stream=-1),
        lambda x: x.to_numpy(),
        lambda x: cx.synchronize(),
        lambda x: cx.current_stream().record(),
        lambda x: cx.current_stream().handle,
        lambda x: cx.current_stream().done,
        lambda x: cx.Stream().synchronize(),
        lambda x: in_a_thread(lambda: cx.zeros(1, "u4")),
        lambda x: leave_an_inner_block(),
        lambda x: replay_a_graph(),
    ],
)
def test_what_needs_earlier_work_hands_it_over(bump, need):
    x = cx.zeros(1, "u4")
    with cx.batch():
        repeat(bump, x)
        need(x)
        assert seen_by_others(x._address) == STEPS


def test_an_exception_hands_it_over(bump):
    x = cx.zeros(1, "u4")
    with pytest.raises(KeyError), cx.batch():
        repeat(bump, x)
        raise KeyError
    assert seen_by_others(x._address) == STEPS


def exported(memory):
    x = cx.zeros(1, "u4", memory=memory)
    return x, x.__dlpack__()


def viewed_without_an_export():
    x = cx.zeros(1, "u4", memory="pinned")
    return x, np.ndarray(1, "u4", buffer=x)


def shared_with_processes():
    x = cx.zeros(1, "u4", memory="ipc")
    return x, x.share()


def read_as_a_pointer():
    x, table = cx.zeros(1, "u4"), cx.empty(1, cx.compile(SOURCE).dtype("Link"))
    table[0] = {"to": x}
    return x, table.to_numpy()


@pytest.mark.parametrize(
    "make",
    [
        lambda: exported("device"),
        lambda: exported("managed"),
        lambda: (x := cx.zeros(2, "u4"), x[1:].ptr),
        viewed_without_an_export,
        shared_with_processes,
        read_as_a_pointer,
    ],
)
def test_memory_that_others_can_see_is_not_held_back(bump, make):
    x, _keep = make()
    with cx.batch():
        repeat(bump, x)
        assert seen_by_others(x._address) == STEPS
        repeat(x.fill, 1)
        x.fill(7)
        assert seen_by_others(x._address) == 7


def test_a_managed_variable_with_a_view_is_not_held_back(module):
    symbol = module.symbols["managed"]
    view = np.asarray(symbol)
    with cx.batch():
        repeat(module.kernels["bump_managed"], block=1)
        assert seen_by_others(symbol._address) == view == STEPS


def test_a_stream_that_others_know_is_not_held_back(bump):
    x, stream = cx.zeros(1, "u4"), cx.Stream()
    assert stream.handle
    with cx.batch(), stream:
        repeat(bump, x)
        assert seen_by_others(x._address) == STEPS


def test_nor_is_memory_behind_a_stored_pointer(module):
    x = cx.zeros(1, "u4")
    module.symbols["link"].copy_from({"to": x})
    address = x.ptr
    with cx.batch():
        repeat(module.kernels["bump_stored"], block=1)
        assert seen_by_others(address) == STEPS


def stored(symbol, value):
    symbol.copy_from(value)
    return ()


def table_of(address):
    return cx.to_device(np.array([address], "u8"))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("bump", lambda link, address: [ctypes.c_void_p(address)]),
        ("bump_at", lambda link, address: [address]),
        ("bump_given", lambda link, address: [{"to": ctypes.c_void_p(address)}]),
        ("bump_first", lambda link, address: [np.array([address], "u8")]),
        ("bump_first", lambda link, address: [table_of(address)]),
        ("bump_first", lambda link, address: [table_of(address).copy()]),
        ("bump_stored", lambda link, address: stored(link, {"to": ctypes.c_void_p(address)})),
        ("bump_stored", lambda link, address: stored(link, np.array((address,), link.dtype))),
    ],
)
def test_nor_is_memory_that_we_know_only_by_its_address(module, name, arguments):
    address = ctypes.c_uint64()
    with as_another_library() as call:
        call("cuMemAlloc", ctypes.byref(address), 4)
        call("cuMemsetD32Async", address, 0, 1, 0)
    given = arguments(module.symbols["link"], address.value)
    with cx.batch():
        repeat(module.kernels[name], *given, block=1)
        assert seen_by_others(address.value) == STEPS
    with as_another_library() as call:
        call("cuMemFree", address)


@pytest.mark.parametrize(
    ("declaration", "parameter", "pointer"),
    [
        ("__device__ unsigned *kept;", "void *", "kept"),
        ("__managed__ Link kept[2];", "void *", "kept[1].to"),
        ("", "unsigned **table", "*table"),
        ("", "Link *links", "links->to"),
        ("struct Outer { Link *links; };", "Outer outer", "outer.links->to"),
        ("__constant__ Link *links;", "void *", "links->to"),
    ],
)
def test_nor_is_memory_whose_pointer_a_kernel_has_stored(declaration, parameter, pointer):
    module = cx.compile(f"""struct Link {{ unsigned *to; }}; {declaration}
        __global__ void keep({parameter}, unsigned *x) {{ {pointer} = x; }}
        __global__ void bump({parameter}) {{ ++*{pointer}; }}""")
    x, room = cx.zeros(1, "u4"), cx.zeros(1, "u8" if "**" in parameter else module.dtype("Link"))
    argument = {"links": room} if "Outer" in parameter else room
    if "__constant__" in declaration:
        module.symbols["links"].copy_from(room.pointer())
    module.kernels["keep"](argument, x, block=1)
    address = x.ptr
    with cx.batch():
        repeat(module.kernels["bump"], argument, block=1)
        assert seen_by_others(address) == STEPS


def test_reused_memory_is_private_again(reused_memory, bump):
    address = cx.empty(1, "u4").ptr
    x = cx.zeros(1, "u4")
    with cx.batch():
        repeat(bump, x)
        assert cx.driver() == "cuda" or seen_by_others(address) < STEPS
    assert x._address == address and x[0] == STEPS


@pytest.mark.parametrize("seed", range(4))
def test_any_kernel_can_follow_any_other(module, seed):
    """One node of a chain stands for each of these in turn."""
    rng, want, x, salt = random.Random(seed), np.zeros(64, "u4"), cx.zeros(64, "u4"), 0
    kernels, words = module.kernels, np.zeros(4000, "u4")
    with cx.batch():
        for _ in range(600):
            a, n = rng.getrandbits(30), rng.choice([1, 8, 32])
            name = rng.choice(["salt", "mix"] * 4 + ["stack", "shared", "heap"] * 2 + ["struct"])
            if name == "salt":
                module.symbols["salt"].copy_from(salt := a)
                continue
            if name == "mix":
                kernels["mix"](x, a, grid=2, block=n)
                n *= 2
            elif name == "struct":
                words[-1] = a
                kernels["mix_by_struct"](x, {"words": words}, block=n)
            else:
                kernels[f"mix_by_{name}"](x, a, block=n, shared=(name == "shared") << 16)
            want[:n] = want[:n] * np.uint32(3) + np.uint32(a + salt)
    equal(x, want)


@pytest.mark.parametrize("memory", ["device", "pinned"])
def test_writes_fills_and_copies_of_any_size_and_alignment(memory):
    rng, size = np.random.default_rng(0), 1 << 17
    want = rng.integers(0, 256, (2, size), dtype="u1")
    rows = [cx.to_device(want[0]), cx.to_device(want[1], memory=memory)]
    lengths = [1, 7, 8, 9, 16, 1023, 1024, 1025, 4064, 4065, 4096, 65536, 65537]
    with cx.batch():
        for _ in range(1000):
            kind, width = rng.integers(3), int(rng.choice([1, 2, 4, 16]))
            count = -(-int(rng.choice(lengths)) // width) * width
            to, start = rng.integers(0, (size - count) // width, 2) * width
            side, part = rng.integers(2) * (kind != 0), slice(to, to + count)
            if kind == 0:
                want[0, part] = values = rng.integers(0, 256, count, dtype="u1")
                rows[0][part] = values
            elif kind == 1:
                dtype = np.dtype(f"u{min(width, 8)}")
                value = rng.integers(0, 256, 8, dtype="u1").view(dtype)[0]
                rows[side][part].view(dtype).fill(value)
                want[side, part].view(dtype)[:] = value
            else:
                rows[side][part] = rows[1 - side][start : start + count]
                want[side, part] = want[1 - side, start : start + count]
    equal([row.to_numpy() for row in rows], want)


@pytest.mark.parametrize("stream_count", [2, 20])
def test_streams_in_turn(module, stream_count):
    streams = [cx.Stream() for _ in range(stream_count)]
    buffers, want = [cx.zeros(1, "u4") for _ in streams], 0
    with cx.batch():
        for t in range(200):
            for stream, x in zip(streams, buffers, strict=True):
                module.kernels["mix"](x, t, block=1, stream=stream)
            want = (want * 3 + t) % 2**32
    assert [x[0] for x in buffers] == [want] * stream_count


def test_threads_with_and_without_batches(bump, frequent_switches):
    shared, own = cx.zeros(1, "u4"), []

    def work(block, stream):
        x = cx.zeros(1, "u4")
        for _ in range(10):
            with block():
                repeat(lambda: (bump(shared), bump(x, stream=stream)))
        own.append(x[0])

    blocks = [cx.batch, cx.batch, cx.batch, contextlib.nullcontext]
    threads = [threading.Thread(target=work, args=(block, cx.Stream())) for block in blocks]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert own == [10 * STEPS] * 4 and shared[0] == 40 * STEPS


REQUIRES_A_BLOCK = """.version 8.0\n.target sm_60\n.address_size 64
.visible .entry k() .reqntid 32, 1, 1 { ret; }"""


def test_a_launch_that_the_driver_refuses_raises_at_its_call(bump):
    x, kernel = cx.zeros(1, "u4"), cx.Module(REQUIRES_A_BLOCK.encode()).kernels["k"]
    with cx.batch():
        for _ in range(2):
            repeat(bump, x)
            with pytest.raises(cx.LaunchError):
                kernel(block=16)
            repeat(kernel, block=32)
    assert x[0] == 2 * STEPS


@needs_gpu
def test_so_does_a_grid_that_the_kernel_s_cluster_does_not_divide():
    if cx.current_device().compute_capability < (9, 0):
        pytest.skip("needs clusters")
    source = "__global__ void __cluster_dims__(2) k(unsigned *x) { atomicAdd(x, 1); }"
    x, kernel = cx.zeros(1, "u4"), cx.compile(source).kernels["k"]
    with cx.batch():
        repeat(kernel, x, grid=2, block=1)
        with pytest.raises(cx.LaunchError):
            kernel(x, grid=3, block=1)
    assert x[0] == 2 * STEPS


def test_a_fault_names_its_kernel(python):
    done = python(f"""
        x, bump = cx.zeros(1, "u4"), cx.compile({SOURCE!r}).kernels["bump"]
        try:
            with cx.batch():
                for t in range(100):
                    bump(None if t == 90 else x, block=1)
            cx.synchronize()
        except cx.KernelFault as fault:
            print(fault)""")
    assert "bump" in done.stdout and not done.stderr


@pytest.mark.cpu_device
def test_ctrl_c_drops_kernels_and_no_writes_or_fills(python):
    script = f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        module, flag = cx.compile({SOURCE!r}), cx.zeros(1, "i4")
        x = cx.zeros(1, "u4")
        try:
            with cx.batch():
                module.kernels["hold"](flag, block=1)
                for t in range(40):
                    module.kernels["bump"](x, block=1)
                    module.symbols["salt"].copy_from(t)
                    zeros = cx.zeros(3, "i8")
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            cx.synchronize()
        except KeyboardInterrupt:
            print(x[0], module.symbols["salt"].item(), *zeros.to_numpy())"""
    assert python(script, check=True).stdout == "0 39 0 0 0\n"


def test_printed_text_keeps_its_order(module, capsys):
    with cx.batch():
        for i in range(STEPS):
            module.kernels["talk"](i, block=1)
    cx.synchronize()
    assert capsys.readouterr().out.split() == [str(i) for i in range(STEPS)]


def test_what_deferred_work_uses_can_be_closed():
    total = cx.zeros(1, "u4")
    with cx.batch():
        for _ in range(5):
            with cx.compile(SOURCE) as module, cx.zeros(1, "u4") as x, cx.Stream() as stream:
                stream.wait(cx.current_stream())
                repeat(module.kernels["bump"], x, block=1)
                total.copy_from(x)
            del module, x, stream
            gc.collect()
            assert total[0] == STEPS


def test_a_graph_is_recorded_and_replayed_inside_a_block(bump):
    x = cx.zeros(1, "u4")
    with cx.batch():
        repeat(bump, x)
        with cx.Graph() as graph, cx.batch():
            repeat(bump, x)
        assert x[0] == STEPS
        repeat(lambda: (bump(x), graph.launch()))
    assert x[0] == STEPS * (STEPS + 2)


def test_a_block_waits_for_nothing(python):
    """In a new process, whose first batch has kernels of its own to load."""
    script = f"""
        import threading
        module, stream = cx.compile({SOURCE!r}), cx.Stream()
        x, flag = cx.zeros(1, "u4"), cx.zeros(1, "i4", memory="pinned")
        mix, salt, on_host = module.kernels["mix"], module.symbols["salt"], np.asarray(flag)
        timer = threading.Timer(30, on_host.fill, [1])
        timer.start()
        module.kernels["hold"](flag, block=1, stream=stream)
        with cx.batch(), stream:
            for t in range(100):
                salt.copy_from(int(t == 99))
                mix(x, 0, block=1)
        assert not on_host[0]
        timer.cancel()
        on_host.fill(1)
        assert x[0] == 1"""
    python(script, check=True)


def test_a_write_reaches_a_kernel_that_fills_the_device(python):
    script = f"""
        module, waiting, writing = cx.compile({SOURCE!r}), cx.Stream(), cx.Stream()
        hold, flag = module.kernels["hold"], cx.zeros(1, "i4")
        blocks = 4 * cx.current_device().attributes["multiprocessor_count"]
        for _ in range(3):
            with cx.batch(), writing:
                for _ in range(50):
                    flag.copy_from(0)
            module.kernels["talk"](0, block=1, stream=writing)
            waiting.wait(writing)
            hold(flag, grid=blocks, block=1024, stream=waiting)
            assert not waiting.done
            with cx.batch(), writing:
                for t in range(50):
                    flag.copy_from(int(t == 49))
            writing.synchronize()
            cx.synchronize()"""
    python(script, check=True, timeout=60)


@needs_gpu
def test_the_rest_of_a_group_runs_while_its_thread_does_something_else(bump):
    x = cx.zeros(1, "u4")
    with cx.batch():
        for round in range(1, 6):
            repeat(bump, x)
            deadline = time.monotonic() + 10
            while seen_by_others(x._address) < round * STEPS:
                assert time.monotonic() < deadline
                time.sleep(0.01)


@needs_gpu
def test_another_library_can_capture_while_work_is_deferred(bump):
    cupy = pytest.importorskip("cupy")
    x, theirs = cx.zeros(1, "u4"), cupy.zeros(1, "u4")
    for _ in range(5):
        with cx.batch():
            repeat(bump, x)
            with cupy.cuda.Stream() as stream:
                stream.begin_capture()
                bump(theirs)
                graph = stream.end_capture()
            graph.launch()
    assert x[0] == 5 * STEPS and theirs.get()[0] == 5


def test_blocks_are_left_in_any_order_and_on_any_thread(bump):
    x, block = cx.zeros(1, "u4"), cx.batch()

    def steps():
        with block:
            repeat(bump, x)
            yield

    first, second = steps(), steps()
    next(first), next(second)
    first.close()
    in_a_thread(second.close)
    cx.batch().__enter__()  # and dropped
    repeat(bump, x)
    assert seen_by_others(x._address) == 3 * STEPS
    with pytest.raises(ValueError, match="not been entered"):
        block.__exit__(None, None, None)


def test_tasks_in_turn(bump):
    async def work():
        x = cx.zeros(1, "u4")
        with cx.batch():
            for _ in range(3):
                repeat(bump, x)
                await asyncio.sleep(0)
        return x[0]

    async def both():
        return await asyncio.gather(work(), work())

    assert asyncio.run(both()) == [3 * STEPS] * 2


@pytest.mark.cpu_device
def test_chains_are_few_and_are_given_back(bump):
    cx.current_device().trim()
    before, streams, x = chains(), [cx.Stream() for _ in range(20)], cx.zeros(1, "u4")
    for stream in streams:
        for length in [*range(40)] * 2:
            with cx.batch(), stream:
                for _ in range(length):
                    bump(x)
        stream.synchronize()
        assert 0 < chains() - before <= 8 * 31
    assert x[0] == 20 * 2 * sum(range(40))
    cx.current_device().trim()
    assert chains() == before


@pytest.mark.cpu_device
def test_plain_calls_take_over_where_the_driver_refuses_a_graph(bump):
    x, refused = cx.zeros(1, "u4"), set()
    for nth in range(1, 12):
        for warm_ups in (1, 2):  # so that the chain is to be built, or updated
            cx.current_device().trim()
            x.fill(0)
            repeat(bump, x)
            for round in range(warm_ups + 1):
                block = cx.batch()
                block.__enter__()
                bump(x), bump(x)
                cpu_driver.fail_call(nth if round == warm_ups else 0, 801)
                try:
                    block.__exit__()
                except cx.CudaError as error:
                    assert "batch" in str(error) and "Graph" not in cpu_driver.failed_call()
                    break
                finally:
                    refused.add(cpu_driver.failed_call())
                    cpu_driver.fail_call(0)
            else:
                assert x[0] == STEPS + 2 * (warm_ups + 1)
    steps = ["Create", "AddKernelNode", "InstantiateWithFlags", "ExecKernelNodeSetParams", "Launch"]
    assert all(any(f"cuGraph{step}" in str(name) for name in refused) for step in steps)
