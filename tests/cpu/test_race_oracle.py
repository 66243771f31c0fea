"""Random programs, whose races the checks and plain vector clocks must agree on."""

import numpy as np
import pytest

import cuda_ext as cx

pytestmark = pytest.mark.cpu_device

BLOCKS, THREADS, BYTES = 2, 96, 768
ALL = BLOCKS * THREADS
READ, WRITE, BLOCK_BARRIER, WARP_BARRIER, SOME_LANES, RELEASE, ACQUIRE = range(7)
SOURCE = r"""
template <class T> __device__ void touch(char *place, bool writes, unsigned &sum) {
    if (!writes) { sum += *(T *)place; return; }
    T seen = *(T *)place;
    *(T *)place = seen ^ (T)0x0101010101010101;  // never the value that is there
}

template <bool ORDERS_SOME>
__global__ void run(const int *steps, const int *operands, int count, bool in_shared, char *memory,
                    int *flags, unsigned *sums) {
    __shared__ alignas(16) char own[768];
    for (int i = threadIdx.x; i < 768; i += blockDim.x) own[i] = 0;
    __syncthreads();
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned sum = 0;
    for (int i = 0; i < count; i++) {
        int kind = steps[2 * i], size = steps[2 * i + 1];
        int operand = operands[i * gridDim.x * blockDim.x + thread];
        char *place = (in_shared ? own : memory) + operand;
        if (kind <= 1 && operand >= 0) {
            if (size == 1) touch<unsigned char>(place, kind, sum);
            else if (size == 4) touch<unsigned>(place, kind, sum);
            else touch<unsigned long long>(place, kind, sum);
        }
        if (kind == 2) __syncthreads();
        if (kind == 3 && operand) __syncwarp();
        if constexpr (ORDERS_SOME) {
            if (kind == 4 && operand) __syncwarp(operand);
            if (kind == 5 && operand) { __threadfence(); atomicExch(flags + i, 1); }
            if (kind == 6 && operand) { while (!atomicAdd(flags + i - 1, 0)) {} __threadfence(); }
        }
    }
    sums[thread] = sum;
}"""


class Program:
    """Built step by step, with a clock for each thread and the whole history of each byte."""

    def __init__(self, rng, in_shared):
        self.rng, self.in_shared = rng, in_shared
        self.steps, self.operands = [], []
        self.clocks = np.eye(ALL, dtype=int)
        self.accessed = np.zeros((2, BLOCKS * BYTES, ALL), int)  # last times, by READ and WRITE

    def add(self, kind, operands, size=0):
        self.steps.append((kind, size))
        self.operands.append(np.asarray(operands, np.int64).astype(np.int32))

    def meet(self, threads):
        self.clocks[threads] = self.clocks[threads].max(axis=0)
        self.clocks[threads, threads] += 1

    def synchronise(self, orders_some):
        rng, operands = self.rng, np.zeros(ALL, np.int64)
        kind = rng.choice([BLOCK_BARRIER, WARP_BARRIER, *[SOME_LANES, RELEASE] * 2 * orders_some])
        if kind == RELEASE:
            giver, taker = rng.choice(ALL, 2, replace=False)
            self.add(RELEASE, np.arange(ALL) == giver)
            self.add(ACQUIRE, np.arange(ALL) == taker)
            self.clocks[taker] = np.maximum(self.clocks[taker], self.clocks[giver])
            self.clocks[giver, giver] += 1
            return
        for group in np.arange(ALL).reshape(-1, THREADS if kind == BLOCK_BARRIER else 32):
            if kind == BLOCK_BARRIER or rng.random() < 0.7:
                lanes = group[rng.random(32) < 0.6] if kind == SOME_LANES else group
                operands[lanes] = (1 << lanes % 32).sum() if kind == SOME_LANES else 1
                self.meet(lanes)
        self.add(kind, operands)

    def access(self, allowed_races):
        """Leaves out the threads that would race, but for so many. Returns how many do race."""
        rng, threads = self.rng, np.arange(ALL)
        kind, size = rng.choice([READ, READ, WRITE]), rng.choice([1, 4, 4, 4, 8])
        patterns = [threads, threads % 16, threads // 8, threads * 3, rng.integers(0, 999, ALL)]
        offsets = (patterns[rng.integers(5)] + rng.integers(999)) * size % BYTES
        is_active = np.repeat(rng.random(ALL // 32) < 0.6, 32)
        races, doomed = 0, rng.random(ALL) < 0.1
        for thread in threads:
            start = offsets[thread] + self.in_shared * (thread // THREADS) * BYTES
            history = self.accessed[:, start : start + size]
            is_racy = (history[WRITE if kind == READ else READ :] > self.clocks[thread]).any()
            if not is_active[thread] or (
                is_racy and not (doomed[thread] and races < allowed_races)
            ):
                offsets[thread] = -1
            else:
                races += is_racy
                history[kind, :, thread] = self.clocks[thread, thread]
        self.add(kind, offsets, size)
        return races


@pytest.fixture(scope="module")
def module():
    return cx.compile(SOURCE, instantiate=["run<false>", "run<true>"])


@pytest.mark.parametrize("orders_some", [False, True], ids=["barriers", "flags"])
@pytest.mark.parametrize("in_shared", [False, True], ids=["global", "shared"])
def test_the_verdict_is_that_of_vector_clocks(module, orders_some, in_shared):
    kernel, verdicts = module.kernels[f"run<{str(orders_some).lower()}>"], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        program, races = Program(rng, in_shared), 0
        for step in range(16):
            if rng.random() < 0.5:
                program.synchronise(orders_some)
            races += program.access(allowed_races=seed % 2 and step > 8 and not races)
        count = len(program.steps)
        tables = np.int32(program.steps), np.array(program.operands)
        buffers = cx.zeros(BYTES, "i1"), cx.zeros(count, "i4"), cx.empty(ALL, "u4")
        try:
            with cx.check():
                kernel(*tables, count, in_shared, *buffers, grid=BLOCKS, block=THREADS)
            verdict = None
        except cx.HazardError as error:
            verdict = error.kind
        assert verdict == ("race" if races else None), seed
        verdicts.append(verdict)
    assert 10 < verdicts.count("race") < 30
