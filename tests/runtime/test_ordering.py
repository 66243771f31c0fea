"""A random mix of launches, copies, frees and streams must equal the same steps done in turn."""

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
"""


class Resource:
    """A buffer or the module, its value in the model, and the streams that have used it."""

    def __init__(self, real, model):
        self.real, self.model, self.users = real, model, set()


class Machine:
    """Does each step on the device and in NumPy. It orders only what the user has to order:
    two explicit streams that touch the same thing."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        module = cx.compile(SOURCE)
        self.kernel = module.get_function("mix")
        self.salt = Resource(module.get_global("salt"), np.zeros((), "u4"))
        self.streams = [None, None, cx.Stream(), cx.Stream(), cx.Stream(priority=-1)]
        self.buffers = [self.new_buffer() for _ in range(6)]
        self.graphs = []

    def values(self):
        return np.array([self.random.getrandbits(32) for _ in range(SIZE)], "u4")

    def stream_for(self, *resources):
        stream = self.random.choice(self.streams)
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
        steps += [self.clone, self.replace_stream, self.capture, self.read]
        self.random.choice(steps)()


@pytest.mark.parametrize("seed", range(20))
def test_against_a_sequential_model(seed):
    machine = Machine(seed)
    for _ in range(400):
        machine.step()
    for resource in [*machine.buffers, machine.salt]:
        equal(resource.real.to_numpy(), resource.model)
