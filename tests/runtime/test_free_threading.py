"""Threads that share one object, close it under each other, or are all the first to need it.

With no GIL they really run at once. What they assert holds for every order of the threads.
"""

import contextlib
import ctypes
import gc
import os
import pickle
import sys
import uuid
from pathlib import Path

import dlpack_producer
import numpy as np
import pytest
import thread_helpers
from numpy.testing import assert_array_equal as equal
from thread_helpers import race_with_close, together

import cuda_ext as cx

pytestmark = pytest.mark.usefixtures("frequent_switches")

SOURCE = r"""
struct Term { int factor; const int *value; };
__device__ int slots[8];
__device__ const int *table[2];
__global__ void add(int *sum, int step) { atomicAdd(sum, step); }
__global__ void add_term(int *sum, Term term) { atomicAdd(sum, term.factor * *term.value); }
__global__ void add_entry(int *sum, int at) { atomicAdd(sum, *table[at]); }
__global__ void add_texel(int *sum, cudaTextureObject_t t) { atomicAdd(sum, tex1D<int>(t, 0.5f)); }
__global__ void paint(cudaSurfaceObject_t s, int at) { surf1Dwrite(at + 1, s, 4 * at); }
__global__ void add_last(int *sum, int words) {
    extern __shared__ int scratch[];
    scratch[words - 1] = 1;
    __syncthreads();
    atomicAdd(sum, scratch[words - 1]);
}
template <int step> __global__ void add_fixed(int *sum) { atomicAdd(sum, step); }
"""
THREADS, ROUNDS = 8, 40


@pytest.fixture
def module():
    return cx.compile(SOURCE)


@pytest.fixture
def add(module):
    return module.get_function("add")[1, 1]


@pytest.fixture
def total():
    return cx.zeros(1, "i4")


def repeat(step):
    """Calls `step(who)` ROUNDS times on each thread. Every second one has its own stream."""

    def work(who):
        with cx.Stream() if who % 2 else contextlib.nullcontext():
            for _ in range(ROUNDS):
                step(who)

    together(work, THREADS)


def memory_in_use():
    gc.collect()
    cx.synchronize()
    return cx.current_device().memory_in_use


class TestSharing:
    @pytest.mark.parametrize("memory", ["device", "pinned", "managed"])
    def test_views_of_a_buffer(self, memory):
        grid = cx.zeros((16, THREADS), "i4", memory=memory)

        def step(who):
            column = grid.T[who]
            column.copy_from(column.to_numpy() + who)
            assert (column.shape, grid.shape, grid.dtype) == ((16,), (16, THREADS), "i4")

        repeat(step)
        equal(grid.to_numpy(), np.tile(ROUNDS * np.arange(THREADS), (16, 1)))

    def test_a_read_follows_the_work_of_every_stream(self, add, total):
        repeat(lambda who: add(total, 1))
        assert total[0] == THREADS * ROUNDS

    def test_a_kernel_is_given_ever_new_types(self, add, total):
        def step(who):
            own = type("One", (), {"__index__": lambda self: 1})()
            for one in (1, True, np.int8(1), np.uint64(1), type("Sub", (int,), {})(1), own):
                add(total.pointer() if who % 2 else total, one)

        repeat(step)
        assert total[0] == THREADS * ROUNDS * 6

    def test_a_kernel_is_given_structs(self, module, total):
        add_term = module.get_function("add_term")

        def step(who):
            value = cx.to_device(np.int32([who]))
            add_term(total, {"factor": 2, "value": value} if who < 4 else (2, value), block=1)

        repeat(step)
        assert total[0] == ROUNDS * 2 * sum(range(THREADS))

    def test_a_kernel_is_given_more_and_more_shared_memory(self, module, total):
        add_last = module.get_function("add_last")

        def work(who):
            for words in range(12_280 + who, 16_384, 256):  # from just under 48 KiB
                add_last(total, words, threads=1, block=1, shared=4 * words)
            return len(range(12_280 + who, 16_384, 256))

        assert sum(together(work, THREADS)) == total[0]

    def test_each_thread_gets_its_own_error(self, add, total):
        def step(who):
            with pytest.raises(OverflowError, match=str(2**40 + who)):
                add(total, 2**40 + who)
            add(total, 1)

        repeat(step)
        assert total[0] == THREADS * ROUNDS

    def test_a_symbol(self, module):
        slots = module.get_global("slots")

        def step(who):
            slots[who] = slots[who] + who

        repeat(step)
        equal(slots.to_numpy(), ROUNDS * np.arange(THREADS))

    def test_pointers_are_replaced_under_launches_that_follow_them(self, module, total):
        before = memory_in_use()
        table, add_entry = module.get_global("table"), module.get_function("add_entry")

        def work(who):
            for _ in range(ROUNDS):
                table[who % 2] = cx.to_device(np.int32([3]))
                add_entry(total, who % 2, block=1)

        together(work, THREADS)
        assert total[0] == THREADS * ROUNDS * 3
        table.copy_from([None, None])
        assert memory_in_use() <= before

    def test_a_stream(self, add, total):
        stream = cx.Stream()

        def step(who):
            with stream:
                add(total, 1)
                assert cx.current_stream().handle == stream.handle
            event = stream.record()
            (stream if who % 2 else event).synchronize()
            assert event.done

        repeat(step)
        assert stream.done and total[0] == THREADS * ROUNDS

    def test_streams_that_wait_for_each_other(self, add, total):
        streams = [cx.Stream() for _ in range(THREADS)]

        def step(who):
            streams[who].wait(streams[who - 1])
            add(total, 1, stream=streams[who])

        repeat(step)
        assert total[0] == THREADS * ROUNDS

    def test_an_event(self, add, total):
        stream = cx.Stream()
        for _ in range(10):
            start = stream.record()
            add(total, 1, stream=stream)
            end = stream.record()

            def work(who, start=start, end=end):
                cx.Stream().wait(end)
                return start.elapsed_ms(end), end.done

            ((elapsed, done),) = set(together(work, THREADS))
            assert elapsed >= 0 and done

    def test_a_graph(self, add, total):
        with cx.Graph() as graph:
            add(total, 1)
            add(total, 2)
        repeat(lambda who: graph.launch())
        assert total[0] == THREADS * ROUNDS * 3

    def test_one_thread_gets_to_capture_a_graph(self, add, total):
        graph = cx.Graph()

        def work(who):
            with contextlib.suppress(ValueError):
                with graph:
                    add(total, who + 1)
                return who + 1

        (winner,) = filter(None, together(work, THREADS))
        graph.launch()
        assert total[0] == winner

    def test_a_texture(self, module, total):
        texels = np.full(64, 5, "i4")
        texture, add_texel = cx.Texture(texels), module.get_function("add_texel")

        def step(who):
            texture.copy_from(texels)
            add_texel(total, texture, block=1)

        repeat(step)
        assert total[0] == THREADS * ROUNDS * 5

    def test_a_surface(self, module):
        surface, paint = cx.Surface(np.zeros(THREADS, "i4")), module.get_function("paint")

        def step(who):
            paint(surface, who, block=1)
            assert surface.to_numpy()[who] == who + 1

        repeat(step)

    def test_a_device_is_trimmed_under_allocations(self):
        device, before = cx.current_device(), memory_in_use()

        def step(who):
            if who == 0:
                device.trim()
            else:
                equal(cx.to_device(np.full(256, who)).to_numpy(), who)

        repeat(step)
        assert memory_in_use() <= before

    def test_the_collector_runs_under_launches(self, add, total):
        before = memory_in_use()

        def step(who):
            circle = [cx.zeros(1, "i4"), cx.Stream(), total[:]]
            circle.append(circle)
            add(circle[0], 1, stream=circle[1])
            add(circle[2], 1)

        def work(who):
            for number in range(ROUNDS):
                step(who)
                if number == 4 * who:
                    gc.collect()

        together(work, THREADS)
        assert total[0] == THREADS * ROUNDS and memory_in_use() <= before

    def test_printf_loses_no_line(self, capfd):
        say = cx.compile('__global__ void say(int who) { printf("thread %d\\n", who); }')

        def work(who):
            for _ in range(10):
                say.get_function("say")(who, block=1)
                cx.synchronize()

        together(work, THREADS)
        expected = [f"thread {who}" for who in range(THREADS) for _ in range(10)]
        assert sorted(capfd.readouterr().out.splitlines()) == expected


class TestClosing:
    def test_every_thread_closes_the_same_objects(self):
        before = memory_in_use()
        buffers = [cx.zeros(64, "i4", memory=kind) for kind in ("device", "pinned") * ROUNDS]
        others = [cx.Texture(np.zeros(4, "f4")), cx.Surface(np.zeros(4, "f4")), cx.compile(SOURCE)]
        views = [[buffer[who:] for buffer in buffers] for who in range(THREADS)]
        together(lambda who: [each.close() for each in (*others, *views[who])], THREADS)
        assert memory_in_use() <= before
        for buffer in buffers:
            with pytest.raises(ValueError, match="closed"):
                buffer.to_numpy()

    @pytest.mark.parametrize("use", ["view", "item", "field", "table", "capture", "pickle"])
    def test_a_buffer(self, module, add, total, use):
        add_term, table = module.get_function("add_term"), module.get_global("table")

        def capture(x):
            with cx.Graph() as graph:
                add(x, 0)
            graph.launch()

        step = {
            "view": lambda x: equal(x[::2].reshape(2, 2).T.to_numpy(), 7),
            "item": lambda x: equal(x[3], 7),
            "field": lambda x: add_term(total, (1, x), block=1),
            "table": lambda x: table.copy_from([x, x]),
            "capture": capture,
            "pickle": lambda x: equal(pickle.loads(pickle.dumps(x)).to_numpy(), 7),
        }[use]
        for _ in range(10):
            x = cx.to_device(np.full(8, 7, "i4"))
            race_with_close(x, lambda x=x: step(x))
        assert total[0] % 7 == 0

    @pytest.mark.parametrize("use", ["launch", "upload"])
    def test_a_texture(self, module, total, use):
        texels, add_texel = np.full(64, 7, "i4"), module.get_function("add_texel")
        step = {
            "launch": lambda texture: add_texel(total, texture, block=1),
            "upload": lambda texture: texture.copy_from(texels),
        }[use]
        for _ in range(10):
            texture = cx.Texture(texels)
            race_with_close(texture, lambda texture=texture: step(texture))
        assert total[0] % 7 == 0

    def test_a_surface(self):
        for _ in range(10):
            surface = cx.Surface(np.full(64, 7, "i4"))
            race_with_close(surface, lambda surface=surface: equal(surface.to_numpy(), 7))

    def test_a_module_under_its_first_lookups(self, total):
        def step(module):
            module.kernels["add"](total, 7, block=1)
            module.instantiate("add_fixed", 7)(total, block=1)
            equal(module.symbols["slots"].to_numpy(), 0)

        for _ in range(10):
            module = cx.compile(SOURCE, instantiate="add_fixed<7>")
            race_with_close(module, lambda module=module: step(module))
        assert total[0] % 7 == 0

    @pytest.mark.parametrize("export", ["memoryview", "asarray", "dlpack"])
    @pytest.mark.parametrize("memory", ["pinned", "managed"])
    def test_an_export_is_whole_or_refused(self, memory, export):
        def read_capsule(x):
            capsule = x.__dlpack__()
            tensor = dlpack_producer.read(capsule)
            words = (ctypes.c_int * 64).from_address(tensor.data + tensor.byte_offset)
            return list(words)

        read = {"memoryview": memoryview, "asarray": np.asarray, "dlpack": read_capsule}[export]
        for _ in range(10):
            x, later = cx.to_device(np.full(64, 7, "i4"), memory=memory), []
            cx.synchronize()

            def work(who, x=x, later=later):
                for _ in range(ROUNDS):
                    if who == 0:
                        with contextlib.suppress(BufferError):
                            x.close()
                            later.append(cx.zeros(64, "i4", memory=memory))  # may take its place
                        continue
                    try:
                        exported = read(x)
                    except ValueError as error:
                        assert "closed" in str(error)
                        return
                    equal(exported, 7)

            together(work, 4)
            x.close()  # which raises if an export was never counted as ended


class TestFirstUse:
    def test_lookups_in_a_new_module(self, total):
        def look(module, who):
            kernel = module.get_function("add")
            kernel(total, 1, threads=1, block=1)
            return (
                (list(module.kernels), list(module.symbols), module.ptx, module.dtype("Term")),
                (repr(kernel), [each.ctype for each in kernel.params], kernel.max_block),
                (module.get_global("slots").ptr, dict(module.device.attributes)),
            )

        for _ in range(5):
            module = cx.compile(SOURCE)
            seen = together(lambda who, module=module: look(module, who), THREADS)
            assert seen == [look(module, 0)] * THREADS
        assert total[0] == 5 * (THREADS + 1)

    def test_an_instance_is_made_once_while_others_launch(self, module, add, total):
        def work(who):
            add(total, 1)
            kernel = module.instantiate("add_fixed", 10 + who % 2)
            kernel(total, block=1)
            return kernel

        kernels = together(work, THREADS)
        assert all(kernel is kernels[who % 2] for who, kernel in enumerate(kernels))
        assert total[0] == THREADS * (1 + 10) + THREADS // 2

    def test_sources_that_the_cache_lacks(self, total, misses):
        source = f"__global__ void k(int *x) {{ atomicAdd(x, STEP); }} // {uuid.uuid4()}"

        def work(who):
            cx.compile(source, defines={"STEP": 1 + who % 2}).kernels["k"](total, block=1)

        together(work, 4)
        misses.clear()
        together(work, 4)
        assert total[0] == 12 and not misses

    def test_copies_of_one_pickle(self, module):
        pickled = pickle.dumps(module)

        def work(who):
            slots = pickle.loads(pickled).get_global("slots")
            slots.fill(who)
            return slots

        for who, slots in enumerate(together(work, THREADS)):
            equal(slots.to_numpy(), who)

    def test_a_new_process(self, python, module, tmp_path):
        """Each thread starts the driver and imports parts of the package, in its own order."""
        (tmp_path / "module.pickle").write_bytes(pickle.dumps(module))
        script = f"""
            import pickle, sys
            from thread_helpers import together
            sys.setswitchinterval(1e-5)

            def launch(module):
                total = np.zeros(1, "i4")
                module.kernels["add_term"](total, (1, cx.to_device([1], "i4")), block=1)
                return total[0]

            checks = [
                lambda: launch(cx.compile({SOURCE!r})) == 1,
                lambda: launch(pickle.load(open("module.pickle", "rb"))) == 1,
                lambda: cx.to_device([[1, 2], [3, 4]], "i2").T.copy().to_numpy()[0, 1] == 3,
                lambda: pickle.loads(pickle.dumps(cx.zeros(2, "bfloat16"))).itemsize == 2,
                lambda: "float32" in cx.zeros(2, "f4", memory="pinned")._repr_html_(),
                lambda: cx.to_device(np.ones(1 << 21, "i4")).to_numpy().all(),
                lambda: cx.Stream().record().synchronize() is None,
                lambda: cx.Texture(np.ones(4, "f4")).shape == (4,),
            ]

            def work(who):
                assert all(check() for check in checks[who:] + checks[:who])
                return cx.current_device()

            assert together(work, len(checks)) == [cx.Device(0)] * len(checks)
        """
        folders = [os.environ["PYTHONPATH"], str(Path(thread_helpers.__file__).parent)]
        python(script, env={"PYTHONPATH": os.pathsep.join(folders)}, check=True)

    @pytest.mark.parametrize("library", ["torch", "numpy.ma", "IPython"])
    def test_a_library_that_another_thread_is_still_importing(self, monkeypatch, library):
        monkeypatch.setitem(sys.modules, library, type(sys)(library))
        kernel = cx.compile(f"__global__ void k(int *x) {{ *x = 1; }} // {uuid.uuid4()}")
        assert list(kernel.kernels) == ["k"]
        assert cx.to_device(type("New", (list,), {})([1, 2])).shape == (2,)
