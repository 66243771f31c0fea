"""Nothing is released while it is in use, and everything is released afterwards."""

import gc
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SOURCE = r"""
struct Pair { const int *from; int n; };
__constant__ const int *source;
__device__ void spin() {
    for (long long start = clock64(); clock64() - start < SPIN;) {}
}
__global__ void late_copy(const volatile int *x, int *y) {
    spin(); y[threadIdx.x] = x[threadIdx.x];
}
__global__ void late_fetch(int *y) { spin(); y[threadIdx.x] = source[threadIdx.x]; }
__global__ void put(int *x, int value, int *y) { x[threadIdx.x] = y[threadIdx.x] = value; }
__global__ void put_pair(int *x, Pair pair) { x[threadIdx.x] = pair.from[pair.n]; }
"""
MEMORIES = ["device", "pinned", "managed"]


def defines():
    return {"SPIN": 2_000_000 if cx.driver() == "cuda" else 0}


@pytest.fixture
def module():
    return cx.compile(SOURCE, defines=defines())


@pytest.fixture
def script(python, module):
    """Runs code in a new interpreter that has `module`, and checks that it ends quietly."""

    def run(code, **options):
        start = f"\n        module = cx.compile({SOURCE!r}, defines={defines()})"
        done = python(start + code, **options)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout.split()

    return run


def sevens(memory="device"):
    return cx.to_device(np.full(32, 7, "i4"), memory=memory)


def churn(memory="device"):
    """New buffers, on two streams, which would take over memory that was released too early."""
    streams = [None, cx.Stream()] * 4
    return [cx.zeros(32, "i4", memory=memory, stream=stream) for stream in streams]


def untouched(buffers):
    return not any(buffer.to_numpy().any() for buffer in buffers)


class Hook:
    """An integer or an array that runs `action` when it is converted."""

    def __init__(self, action, value=1):
        self.action, self.value = action, value

    def __index__(self):
        self.action()
        return self.value


class ArrayHook(Hook):
    __index__ = None

    def __array__(self, dtype=None, copy=None):
        self.action()
        return np.ones(32, "i4")


class StreamHook:
    def __init__(self, action):
        self.action, self.stream = action, cx.Stream()

    def __cuda_stream__(self):
        self.action()
        return 0, self.stream.handle


class DlpackHook:
    def __init__(self, action, buffer):
        self.action, self.buffer = action, buffer

    def __dlpack_device__(self):
        return self.buffer.__dlpack_device__()

    def __dlpack__(self, **options):
        self.action()
        return self.buffer.__dlpack__(**options)


class TestQueuedWork:
    @pytest.mark.parametrize("memory", MEMORIES)
    @pytest.mark.parametrize("end", ["drop", "close"])
    @pytest.mark.parametrize("stream", [lambda: None, cx.Stream], ids=["default", "explicit"])
    def test_memory_outlives_its_readers(self, module, stream, end, memory):
        x, y = sevens(memory), cx.zeros(32, "i4")
        module.get_function("late_copy")(x, y, block=32, stream=stream())
        if end == "close":
            x.close()
        del x
        others = churn(memory)
        equal(y.to_numpy(), [7] * 32)
        assert untouched(others)

    @pytest.mark.parametrize("memory", MEMORIES)
    def test_memory_outlives_writers_on_several_streams(self, module, memory):
        x, y = sevens(), cx.zeros(32, "i4", memory=memory)
        for part in range(4):
            module.get_function("late_copy")(x, y[8 * part :], block=8, stream=cx.Stream())
        del y
        others = churn(memory)
        cx.synchronize()
        assert untouched(others)

    @pytest.mark.parametrize("end", ["drop", "close"])
    def test_a_module_outlives_its_launches(self, end):
        module, y = cx.compile(SOURCE, defines=defines()), cx.zeros(32, "i4")
        module.get_global("source").copy_from(sevens())
        module.get_function("late_fetch")(y, block=32, stream=cx.Stream())
        if end == "close":
            module.close()
        del module
        gc.collect()
        others = churn()
        equal(y.to_numpy(), [7] * 32)
        assert untouched(others)

    def test_an_overwritten_pointer_outlives_its_readers(self, module):
        y = cx.zeros(32, "i4")
        module.get_global("source").copy_from(sevens())
        with cx.Stream():
            module.get_function("late_fetch")(y, block=32)
            module.get_global("source").copy_from(None)
        others = churn()
        equal(y.to_numpy(), [7] * 32)
        assert untouched(others)

    def test_the_owner_of_a_raw_address_outlives_the_work(self, module):
        owner, y = sevens(), cx.zeros(32, "i4")
        x = cx.asbuffer(owner.ptr, shape=32, dtype="i4", owner=owner)
        cx.synchronize()
        module.get_function("late_copy")(x, y, block=32, stream=cx.Stream())
        del owner, x
        others = churn()
        equal(y.to_numpy(), [7] * 32)
        assert untouched(others)

    def test_trim_takes_nothing_that_is_in_use(self, module):
        y = cx.zeros(32, "i4")
        module.get_function("late_copy")(sevens(), y, block=32, stream=cx.Stream())
        cx.current_device().trim()
        equal(y.to_numpy(), [7] * 32)


MID_CALL = {
    "argument": lambda put, x, y, close: put(x, Hook(close), y, block=32),
    "block": lambda put, x, y, close: put(x, 1, y, block=Hook(close, 32)),
    "shared": lambda put, x, y, close: put(x, 1, y, block=32, shared=Hook(close)),
    "launch stream": lambda put, x, y, close: put(x, 1, y, block=32, stream=StreamHook(close)),
    "index": lambda put, x, y, close: x[Hook(close)],
    "slice": lambda put, x, y, close: x[: Hook(close)].to_numpy(),
    "assign at": lambda put, x, y, close: x.__setitem__(Hook(close), 1),
    "assign": lambda put, x, y, close: x.__setitem__(..., Hook(close)),
    "fill": lambda put, x, y, close: x.fill(Hook(close)),
    "reshape": lambda put, x, y, close: x.reshape(Hook(close, 32)).to_numpy(),
    "list": lambda put, x, y, close: x.copy_from([Hook(close)] * 32),
    "array": lambda put, x, y, close: x.copy_from(ArrayHook(close)),
    "source": lambda put, x, y, close: y.copy_from(x, stream=StreamHook(close)),
    "read": lambda put, x, y, close: x.to_numpy(stream=StreamHook(close)),
    "clone": lambda put, x, y, close: x.copy(stream=StreamHook(close)),
}


class TestClosedDuringACall:
    """The call may fail, or `close` may be refused or put off, but no freed memory is touched."""

    @staticmethod
    def attempt(call, victim, memory="device"):
        others = []

        def close():
            victim.close()
            others.extend(churn(memory))

        try:
            call(close)
        except (ValueError, BufferError) as error:
            assert "close" in str(error)
        else:
            assert others
        cx.synchronize()
        assert untouched(others)

    @pytest.mark.parametrize("memory", MEMORIES[:2])
    @pytest.mark.parametrize("call", MID_CALL)
    def test_a_buffer(self, module, call, memory):
        put, x, y = module.get_function("put"), sevens(memory), sevens()
        self.attempt(lambda close: MID_CALL[call](put, x, y, close), x, memory)

    @pytest.mark.parametrize("call", list(MID_CALL)[:4])
    def test_the_module(self, module, call):
        put = module.get_function("put")
        self.attempt(lambda close: MID_CALL[call](put, sevens(), sevens(), close), module)

    def test_a_pointer_field(self, module):
        kernel, x, y = module.get_function("put_pair"), sevens(), sevens()
        self.attempt(lambda close: kernel(y, (x, Hook(close)), block=32), x)
        equal(y.to_numpy(), [7] * 32)

    @pytest.mark.gpu
    def test_by_dlpack(self, module):
        put, x = module.get_function("put"), sevens()
        self.attempt(lambda close: put(x, 1, DlpackHook(close, sevens()), block=32), x)

    def test_by_a_destructor(self, module):
        class Owner:
            def __del__(self):
                x.close()

        x, table, target = sevens(), cx.zeros(1, np.uintp), sevens()
        table.copy_from([cx.asbuffer(target.ptr, shape=32, dtype="i4", owner=Owner())])
        put = module.get_function("put")
        try:
            put(x, Hook(lambda: (table.fill(None), cx.synchronize())), target, block=32)
        except ValueError as error:
            assert "closed" in str(error)
        assert untouched(churn())

    def test_an_array_that_is_resized(self, module):
        host = np.zeros(32, "i4")
        grow = Hook(lambda: host.resize(1 << 20, refcheck=False), 5)
        try:
            module.get_function("put")(host, grow, sevens(), block=32)
        except ValueError:
            assert not host.any()
        else:
            assert (host[:32] == 5).all() and not host[32:].any()

    def test_a_list_that_is_emptied(self, module):
        sizes = []
        sizes += [Hook(sizes.clear, 2), 3, 4]
        try:
            assert cx.empty(sizes, "u1").shape in [(2,), (2, 3, 4)]
        except (ValueError, IndexError, RuntimeError):
            assert not sizes


class TestRelease:
    def test_cycles_are_collected(self, module):
        class Owner:
            pass

        gc.collect()
        before = cx.current_device().memory_in_use
        owner, table = Owner(), cx.zeros(1, np.uintp)
        owner.memory = sevens()
        owner.buffer = cx.asbuffer(owner.memory.ptr, shape=32, dtype="i4", owner=owner)[1:]
        table.copy_from([table])
        gone = weakref.ref(owner)
        del owner, table
        cx.synchronize()
        gc.collect()
        cx.synchronize()
        assert gone() is None and cx.current_device().memory_in_use == before

    def test_a_long_chain_of_pointers(self, script):
        code = """
        head = None
        for _ in range(30_000):
            node = cx.empty(1, np.uintp)
            node.copy_from([head])
            head = node
        del head, node
        cx.synchronize()
        print(cx.current_device().memory_in_use)"""
        assert script(code) == ["0"]

    def test_calls_keep_no_references(self, module):
        put, stream = module.get_function("put"), cx.Stream()
        x, host, value = sevens(), np.zeros(32, "i4"), 10**6
        watched = [x, host, value, x.dtype, put, module]

        def use():
            put(x, value, host, block=32, stream=stream)
            x.copy_from(host)
            x[::2].copy_to(host[::2])
            np.asarray(x)
            for bad in (lambda: put(x, value, 1.5, block=32), lambda: x[1:].copy_from(host)):
                with pytest.raises((TypeError, ValueError)):
                    bad()

        def counts():
            use()
            cx.synchronize()
            gc.collect()
            return [sys.getrefcount(each) for each in watched]

        assert counts() == counts() == counts()

    def test_a_short_soak_leaks_nothing(self, python):
        soak = Path(__file__).parents[2] / "benchmarks" / "soak.py"
        done = python(
            f"import runpy; runpy.run_path({str(soak)!r}, run_name='__main__')",
            "--operations=6000",
            "--shared-gpu",
            check=True,
        )
        assert "flat" in done.stdout


class TestProcess:
    def test_exit_with_live_objects_and_queued_work(self, script):
        code = """
        import atexit, threading
        buffers = [cx.zeros(32, "i4", memory=memory) for memory in ("device", "pinned", "managed")]
        exported, stream = np.asarray(buffers[1]), cx.Stream()
        copy = module.get_function("late_copy")
        with cx.Graph() as graph:
            copy(*buffers[:2], block=32)
        graph.launch(stream)
        cycle = [stream.record(), cx.Texture(np.zeros(4, "f4")), buffers, graph, module]
        cycle.append(cycle)
        atexit.register(lambda: print(cx.to_device(5).item()))

        def forever(started):
            x, host = cx.zeros(1 << 20, "i4"), np.zeros(1 << 20, "i4")
            while True:
                copy(x, x, block=32)
                x.copy_from(host)
                x.to_numpy()
                started.set()

        for started in (threading.Event(), threading.Event()):
            threading.Thread(target=forever, args=[started], daemon=True).start()
            started.wait()
        cx.Stream().__enter__()"""
        assert script(code) == ["5"]

    def test_exit_during_a_capture(self, script):
        code = """
        x, graph = cx.zeros(4, "i4"), cx.Graph()
        graph.__enter__()
        x.fill(1)"""
        assert script(code) == []

    def test_fork_before_first_use(self, python):
        code = """
            import os
            child = os.fork()
            if child:
                assert os.waitpid(child, 0)[1] == 0
            print(cx.to_device(np.arange(4))[3])"""
        assert python(code, check=True).stdout.split() == ["3", "3"]

    def test_fork_after_first_use(self, script):
        code = """
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        x, shared = cx.to_device(np.arange(1 << 22, dtype="i4")), cx.zeros(4, "i4", memory="pinned")
        stream, copy = cx.Stream(), module.get_function("late_copy")
        event, symbol = stream.record(), module.get_global("source")
        with cx.Graph() as graph:
            shared.fill(1)
        copy(x, shared, block=4, stream=stream)
        if os.fork() == 0:
            for call in (
                lambda: cx.empty(1, "i4"), x.to_numpy, lambda: x.fill(0), lambda: bytes(shared),
                lambda: copy(x, x, block=1), cx.synchronize, stream.synchronize, cx.Stream,
                lambda: event.done, graph.launch, symbol.item, lambda: cx.Device().memory_info(),
            ):
                try:
                    call()
                except cx.CudaError as error:
                    print("spawn" in str(error))
            raise SystemExit
        print(os.wait()[1], shared[3], x.to_numpy()[-1])"""
        assert script(code) == ["True"] * 12 + ["0", "3", str((1 << 22) - 1)]

    @pytest.mark.parametrize(
        "wait",
        ["cx.synchronize", "stream.synchronize", "stream.record().synchronize", "x.to_numpy"],
    )
    def test_a_wait_yields_to_ctrl_c(self, python, wait):
        # The signal comes from a Python thread, which also shows that the wait dropped the GIL.
        done = python(
            f"""
            import os, signal, threading
            signal.signal(signal.SIGINT, signal.default_int_handler)
            source = "__global__ void hold(volatile int *go, int *x) {{ while (!*go); *x = 1; }}"
            x, go, stream = cx.zeros(1, "i4"), cx.zeros(1, "i4", memory="pinned"), cx.Stream()
            switch = np.asarray(go)
            cx.compile(source).get_function("hold")(go, x, block=1, stream=stream)
            try:
                threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
                {wait}()
            except KeyboardInterrupt:
                print("interrupted")
            switch[0] = 1
            print(cx.to_device(5).item())""",
            timeout=60,
        )
        assert (done.stdout.split(), done.returncode) == (["interrupted", "5"], 0), done.stderr

    def test_ctrl_c_in_long_copies(self, script):
        code = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        host = np.arange(1 << 23, dtype="i4")
        x = cx.to_device(host)
        for copy in (lambda: x.copy_from(host), lambda: x.copy_to(host), x.to_numpy):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.003)
                while True:
                    copy()
            except KeyboardInterrupt:
                print(np.array_equal(x.to_numpy(), np.arange(1 << 23)), (host[1:] > 0).all())"""
        assert script(code) == ["True"] * 6

    @pytest.mark.gpu
    def test_the_threads_own_context_is_left_as_it_was(self, script):
        code = """
        import ctypes
        cuda, mine, seen = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
        for make in (lambda: 0, lambda: cuda.cuCtxCreate_v2(ctypes.byref(mine), 0, 0)):
            assert make() == 0 and cuda.cuCtxSetCurrent(mine) == 0
            x, y = cx.zeros(32, "i4"), np.zeros(32, "i4")
            module.get_function("put")(x, 3, y, block=32, stream=cx.Stream())
            print(x[0], y[0])
            del x
            cx.synchronize()
            cuda.cuCtxGetCurrent(ctypes.byref(seen))
            print(seen.value == mine.value)"""
        assert script(code) == ["3", "3", "True"] * 2
