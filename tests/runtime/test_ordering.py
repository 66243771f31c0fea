"""A random mix of launches, copies, frees and streams must equal the same steps done in turn."""

import contextlib
import copy
import gc
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SIZE = 32
SOURCE = r"""
__constant__ unsigned salt;
__global__ void mix(const volatile unsigned *from, unsigned *to, int delay) {
    for (long long start = clock64(); clock64() - start < delay;) {}
    to[threadIdx.x] = to[threadIdx.x] * 31 + from[threadIdx.x] + salt;
}
struct Link { unsigned step; unsigned *to; };
__constant__ Link chain[4];
__device__ void bump(Link link, int delay) {
    for (long long start = clock64(); clock64() - start < delay;) {}
    link.to[threadIdx.x] = link.to[threadIdx.x] * 31 + link.step;
}
__global__ void by_symbol(int i, int delay) { bump(chain[i], delay); }
__global__ void by_table(const Link *links, int i, int delay) { bump(links[i], delay); }
__global__ void by_value(Link link, int delay) { bump(link, delay); }
"""


class Resource:
    """A buffer or the module, its value in the model, and the streams that have used it."""

    def __init__(self, real, model):
        self.real, self.model, self.users = real, model, set()


class Machine:
    """Does each step on the device and in NumPy. It orders only what the user has to order:
    two explicit streams that touch the same thing."""

    def __init__(self, seed, loyalty=0):
        """`loyalty` is the chance that a step takes the stream of the one before."""
        self.random, self.loyalty, self.last_stream = random.Random(seed), loyalty, None
        self.module = module = cx.compile(SOURCE)
        self.kernel = module.get_function("mix")
        self.salt = Resource(module.get_global("salt"), np.zeros((), "u4"))
        self.streams = [None, None, cx.Stream(), cx.Stream(), cx.Stream(priority=-1)]
        self.buffers = [self.new_buffer() for _ in range(6)]
        self.graphs = []

    def values(self):
        return np.array([self.random.getrandbits(32) for _ in range(SIZE)], "u4")

    def stream_for(self, *resources):
        if self.random.random() >= self.loyalty:
            self.last_stream = self.random.choice(self.streams)
        stream = self.last_stream
        if stream is not None:
            for resource in resources:
                for user in resource.users - {stream}:
                    stream.wait(user.record() if self.random.random() < 0.5 else user)
                resource.users = {stream}
        return stream

    def pick(self, count):
        return self.random.sample(self.buffers, count)

    def delay(self):
        return self.random.choice([0, 0, 200_000]) if cx.driver() == "cuda" else 0

    def new_buffer(self):
        made = Resource(None, self.values())
        memory = self.random.choice(["device"] * 5 + ["pinned", "managed"])
        made.real = cx.to_device(made.model, memory=memory, stream=self.stream_for(made))
        return made

    def model_mix(self, source, target):
        target.model[...] = target.model * np.uint32(31) + source.model + self.salt.model

    def launch(self):
        source, target = self.pick(2)
        stream = self.stream_for(source, target, self.salt)
        self.kernel(source.real, target.real, self.delay(), block=SIZE, stream=stream)
        self.model_mix(source, target)

    def launch_on_a_host_array(self):
        (target,), source = self.pick(1), Resource(None, self.values())
        stream, host = self.stream_for(target, self.salt), source.model.copy()
        self.kernel(host, target.real, self.delay(), block=SIZE, stream=stream)
        host[:] = 0
        self.model_mix(source, target)

    def write_symbol(self):
        self.salt.model[...] = value = self.random.getrandbits(32)
        self.salt.real.copy_from(value, stream=self.stream_for(self.salt))

    def copy_to_symbol(self):
        (source,) = self.pick(1)
        self.salt.real.copy_from(source.real[3:4], stream=self.stream_for(source, self.salt))
        self.salt.model[...] = source.model[3]

    def upload(self):
        (target,), host = self.pick(1), self.values()
        target.real.copy_from(host, stream=self.stream_for(target))
        target.model[...] = host
        host[:] = 0

    def copy(self):
        source, target = self.random.choices(self.buffers, k=2)
        halves = [np.s_[:16], np.s_[8:24], np.s_[::2], np.s_[::-2]]
        into, out_of = self.random.choices(halves, k=2)
        target.real[into].copy_from(source.real[out_of], stream=self.stream_for(source, target))
        target.model[into] = source.model[out_of].copy()

    def fill(self):
        (target,), value = self.pick(1), self.random.getrandbits(32)
        part = slice(self.random.randrange(SIZE), None, self.random.randint(1, 3))
        target.real[part].fill(value, stream=self.stream_for(target))
        target.model[part] = value

    def clone(self):
        (source,) = self.pick(1)
        made = Resource(None, source.model.copy())
        made.real = source.real.copy(stream=self.stream_for(source, made))
        self.buffers[self.random.randrange(len(self.buffers))] = made

    def rename(self):
        """From now on a buffer goes by a second name, and its first may be gone."""
        (each,) = self.pick(1)
        each.real = cx.asbuffer(each.real.ptr, shape=SIZE, dtype="u4")

    def free(self):
        old = self.buffers.pop(self.random.randrange(len(self.buffers)))
        if self.random.random() < 0.5 and not any(old in used for _, *used in self.graphs):
            old.real.close()
        del old
        self.buffers.append(self.new_buffer())

    def replace_stream(self):
        self.streams[self.random.randrange(2, len(self.streams))] = cx.Stream()

    def capture(self):
        source, target = self.pick(2)
        with cx.Graph() as graph:
            self.kernel(source.real, target.real, self.delay(), block=SIZE)
        self.graphs = [*self.graphs[-1:], (graph, source, target)]

    def replay(self):
        if self.graphs:
            graph, source, target = self.random.choice(self.graphs)
            graph.launch(self.stream_for(source, target, self.salt))
            self.model_mix(source, target)

    def read(self):
        (source,) = self.pick(1)
        equal(source.real.to_numpy(stream=self.random.choice(self.streams)), source.model)

    def step(self):
        steps = [self.launch] * 8 + [self.copy, self.free, self.write_symbol, self.replay] * 3
        steps += [self.launch_on_a_host_array, self.copy_to_symbol, self.upload, self.fill]
        steps += [self.clone, self.replace_stream, self.capture, self.read, self.rename, self.loop]
        self.random.choice(steps)()

    def loop(self):
        """A few small steps, again and again."""
        small = [self.launch, self.write_symbol, self.copy, self.copy_to_symbol, self.fill]
        steps = self.random.choices([*small, self.upload, self.clone], k=self.random.randint(1, 4))
        for step in steps * self.random.randint(2, 20):
            step()


with_and_without_batches = pytest.mark.parametrize("block", [contextlib.nullcontext, cx.batch])


@with_and_without_batches
@pytest.mark.parametrize("seed", range(20))
def test_against_a_sequential_model(seed, block):
    machine = Machine(seed, loyalty=0.95 * (seed % 2))
    for _ in range(10):
        with block():
            for _ in range(40):
                machine.step()
    for resource in [*machine.buffers, machine.salt]:
        equal(resource.real.to_numpy(), resource.model)


# How a table of links is read, as something that can be written back.
READS = [
    lambda links: links.to_numpy(),
    np.asarray,
    bytes,
    list,
    lambda links: [links.item(i) for i in range(len(links))],
    copy.deepcopy,
    cx.to_device,
]


class PointerMachine(Machine):
    """Adds tables of links. In the model, each is a list of (step, the Resource that it leads to).
    Most targets have no buffer, so that only stored pointers and read values keep them."""

    STEPS = (
        *["follow"] * 4,
        *["store", "swap", "permute", "change", "move", "save", "restore", "let_go"],
        *["launch", "free", "rename", "replace_stream", "capture_move", "replay_move"],
    )

    def __init__(self, seed):
        super().__init__(seed)
        self.saved, self.moves = [], []
        self.tables = [Resource(self.module.get_global("chain"), None)]
        for memory in ("device", "pinned", "managed"):
            self.tables.append(
                Resource(cx.empty(4, self.module.dtype("Link"), memory=memory), None)
            )
        for table in self.tables:
            links = [(i, self.new_buffer()) for i in range(4)]
            table.real.copy_from([(step, to.real) for step, to in links])
            table.model = links
            for _, to in links:
                to.real = None

    def place(self):
        return self.random.choice(self.tables), self.random.randrange(4)

    def store(self):
        (table, i), (to,) = self.place(), self.pick(1)
        table.real[i], table.model[i] = (i, to.real), (i, to)

    def swap(self):
        (first, i), (second, j) = self.place(), self.place()
        if self.random.random() < 0.5:
            first.real[i], second.real[j] = second.real[j], first.real[i]
            first.model[i], second.model[j] = second.model[j], first.model[i]
            return
        a, b = first.real["to"], second.real["to"]
        a[i], b[j] = b[j], a[i]
        (step, to), (other_step, other_to) = first.model[i], second.model[j]
        first.model[i], second.model[j] = (step, other_to), (other_step, to)

    def permute(self):
        table, order = self.place()[0], self.random.sample(range(4), 4)
        for i, record in enumerate(table.real.to_numpy()[order]):
            table.real[i] = record
        table.model = [table.model[i] for i in order]

    def change(self):
        table = self.place()[0]
        records = table.real.to_numpy()
        records["step"] += 1
        table.real.copy_from(records)
        table.model = [(step + 1, to) for step, to in table.model]

    def move(self):
        (source, i), (target, j) = self.place(), self.place()
        target.real[j] = dict(zip(("step", "to"), source.real[i], strict=True))
        target.model[j] = source.model[i]

    def save(self):
        table, read = self.place()[0], self.random.choice(READS)
        is_shared = read is np.asarray and table.real.memory != "device"
        value = table.real.to_numpy() if is_shared else read(table.real[:])
        self.saved = [*self.saved[-2:], (value, table.model[:])]

    def restore(self):
        if self.saved:
            table, (value, links) = self.place()[0], self.random.choice(self.saved)
            table.real.copy_from(value)
            table.model = links[:]

    def capture_move(self):
        source, target = self.random.sample(self.tables, 2)
        with cx.Graph() as graph:
            target.real.copy_from(source.real[::-1])
        self.moves = [(graph, source, target)]

    def replay_move(self):
        for graph, source, target in self.moves:
            graph.launch()
            target.model = source.model[::-1]

    def let_go(self):
        cx.synchronize()
        self.buffers[0] = self.new_buffer()

    def follow(self):
        (table, i), kernels, delay = self.place(), self.module.kernels, self.delay()
        step, to = table.model[i]
        how = self.random.choice(["stored", "record", "array"])
        if how == "record":
            kernel, arguments = kernels["by_value"], [table.real[i]]
        elif how == "array":
            kernel, arguments = kernels["by_table"], [table.real.to_numpy(), i]
        elif table is self.tables[0]:
            kernel, arguments = kernels["by_symbol"], [i]
        else:
            kernel, arguments = kernels["by_table"], [table.real, i]
        kernel(*arguments, delay, block=SIZE, stream=self.stream_for(to))
        to.model[...] = to.model * np.uint32(31) + np.uint32(step)

    def check(self):
        for table in self.tables:
            for record, (step, to) in zip(table.real.to_numpy(), table.model, strict=True):
                assert record["step"] == step
                equal(cx.asbuffer(record["to"], shape=SIZE, dtype="u4").to_numpy(), to.model)
        for buffer in self.buffers:
            equal(buffer.real.to_numpy(), buffer.model)


@with_and_without_batches
@pytest.mark.filterwarnings("error::cuda_ext.ArgumentWarning")
def test_pointers_against_a_sequential_model(reused_memory, block):
    hypothesis = pytest.importorskip("hypothesis")
    from hypothesis import strategies as st

    @hypothesis.settings(max_examples=40)
    @hypothesis.given(st.integers(), st.lists(st.sampled_from(PointerMachine.STEPS), min_size=80))
    def run(seed, steps):
        machine = PointerMachine(seed)
        with block():
            for step in steps:
                getattr(machine, step)()
        machine.check()

    gc.collect()
    cx.synchronize()
    before = cx.current_device().memory_in_use
    run()
    gc.collect()
    cx.synchronize()
    assert cx.current_device().memory_in_use == before
