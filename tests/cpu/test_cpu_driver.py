"""The CPU device is as strict as a GPU's driver, or the rest of the suite would prove little.

The extension makes none of these mistakes, so they are made here, straight at the entry points.
"""

import ctypes
import struct
import threading
import time
from ctypes import byref, c_uint64, c_void_p

import numpy as np
import pytest
from cpu_driver import DriverError, call, census, library, make

PTX = b"""
.version 8.0
.target sm_80
.address_size 64
.visible .entry increment(.param .u64 p) {
    .reg .u64 a; .reg .u32 v;
    ld.param.u64 a, [p]; ld.global.u32 v, [a]; add.u32 v, v, 1; st.global.u32 [a], v; ret;
}
.visible .entry await_flag(.param .u64 p) {
    .reg .u64 a; .reg .u32 v; .reg .pred unset;
    ld.param.u64 a, [p];
again:
    ld.volatile.global.u32 v, [a]; setp.eq.u32 unset, v, 0; @unset bra again; ret;
}
"""
LEGACY, PER_THREAD = 0, 2


def refused(pattern):
    return pytest.raises(DriverError, match=pattern)


@pytest.fixture(autouse=True)
def context():
    """A context of the test's own, so that the extension's is left alone."""
    call("cuInit", 0)
    previous, own = make("cuCtxGetCurrent"), library.cxCpuCreateContext(0)
    call("cuCtxSetCurrent", own)
    yield own
    call("cuCtxSynchronize")
    call("cuCtxSetCurrent", previous)


@pytest.fixture
def module(context):
    return make("cuModuleLoadData", PTX)


def new_stream(blocking=False):
    return make("cuStreamCreateWithPriority", int(not blocking), 0)


def pinned(count=1):
    address = make("cuMemHostAlloc", 4 * count, 0)
    array = np.ctypeslib.as_array((ctypes.c_uint32 * count).from_address(address))
    array[:] = 0
    return array


def record(stream):
    event = make("cuEventCreate", 0)
    call("cuEventRecord", event, stream)
    return event


def launch(module, target, stream=LEGACY, name=b"increment", grid=1, block=1, shared=0):
    address = c_uint64(target if isinstance(target, int) else target.ctypes.data)
    arguments = (c_void_p * 1)(ctypes.addressof(address))
    function = make("cuModuleGetFunction", module, name)
    call("cuLaunchKernel", function, grid, 1, 1, block, 1, 1, shared, stream, arguments, None)


def new_pool():
    properties = (ctypes.c_int * 22)(1, 0, 1, 0)  # pinned, no handles, on device 0
    return make("cuMemPoolCreate", properties)


def test_a_wait_runs_only_what_it_depends_on(module):
    first, second, third = new_stream(), new_stream(), new_stream()
    counts = pinned(4)
    launch(module, counts[0:], first)
    call("cuStreamWaitEvent", second, record(first), 0)
    launch(module, counts[1:], first)
    launch(module, counts[2:], second)
    launch(module, counts[3:], third)
    assert counts.tolist() == [0, 0, 0, 0]
    call("cuStreamSynchronize", second)
    assert counts.tolist() == [1, 0, 1, 0]
    call("cuCtxSynchronize")
    assert counts.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("kind", ["blocking", "per thread", "non-blocking"])
@pytest.mark.parametrize("legacy_first", [True, False])
def test_the_legacy_stream_is_ordered_with_blocking_streams(module, kind, legacy_first):
    other = PER_THREAD if kind == "per thread" else new_stream(kind == "blocking")
    first, second = (LEGACY, other) if legacy_first else (other, LEGACY)
    counts = pinned(2)
    launch(module, counts[0:], first)
    launch(module, counts[1:], second)
    call("cuStreamSynchronize", second)
    assert counts.tolist() == [kind != "non-blocking", 1]


def test_pageable_memory_is_read_at_the_call_and_pinned_memory_when_the_copy_runs():
    device, pageable, locked = make("cuMemAlloc", 8), np.ones(2, "u4"), pinned()
    call("cuMemcpyHtoDAsync", device, pageable.ctypes.data, 4, LEGACY)
    call("cuMemcpyHtoDAsync", device + 4, locked.ctypes.data, 4, LEGACY)
    pageable[:] = locked[:] = 7
    call("cuMemcpyDtoHAsync", pageable.ctypes.data, device, 8, LEGACY)
    assert pageable.tolist() == [1, 7]


def test_a_query_starts_a_kernel_elsewhere_and_copies_go_on_beside_it(module):
    flag, busy, other = pinned(), new_stream(), new_stream()
    launch(module, flag, busy, name=b"await_flag")
    with refused("NOT_READY"):
        call("cuStreamQuery", busy)
    call("cuMemsetD32Async", make("cuMemAlloc", 1 << 20), 0, 1 << 18, other)
    call("cuStreamSynchronize", other)
    flag[0] = 1
    call("cuStreamSynchronize", busy)


def test_the_backlog_is_bounded():
    cell = pinned()
    for _ in range(2500):
        call("cuMemsetD32Async", cell.ctypes.data, 5, 1, LEGACY)
    assert cell[0] == 5


def test_a_long_chain_of_streams_runs_in_order():
    cells, event = pinned(5001), record(LEGACY)
    cells[0] = 7
    for i in range(5000):
        stream = new_stream()
        call("cuStreamWaitEvent", stream, event, 0)
        call("cuMemcpyAsync", cells[i + 1 :].ctypes.data, cells[i:].ctypes.data, 4, stream)
        call("cuEventRecord", event, stream)
        call("cuStreamDestroy", stream)
    call("cuEventSynchronize", event)
    assert (cells == 7).all()


def test_within_a_wait_the_newest_work_runs_first():
    cell = pinned()
    for value in range(1, 100):
        call("cuMemsetD32Async", cell.ctypes.data, value, 1, new_stream())
    call("cuCtxSynchronize")
    assert cell[0] == 1


def processor_time(work, times, tries=3):
    """For one of `times` calls in a row: the least of the tries."""
    taken = []
    for _ in range(tries):
        start = time.process_time()
        for _ in range(times):
            work()
        call("cuCtxSynchronize")
        taken.append(time.process_time() - start)
    return min(taken) / times


def test_idle_streams_slow_nothing_down(context, module):
    count, pool, event = pinned(), new_pool(), record(LEGACY)

    def work():
        stream = new_stream(blocking=True)
        launch(module, count, stream)
        call("cuMemFreeAsync", make("cuMemAllocFromPoolAsync", 4, pool, LEGACY), LEGACY)
        call("cuStreamSynchronize", stream)
        call("cuStreamDestroy", stream)
        call("cuCtxRecordEvent", context, event)
        call("cuEventSynchronize", event)
        call("cuEventQuery", event)

    alone = processor_time(work, 100)
    streams = [new_stream(blocking=i % 2) for i in range(20_000)]
    crowded = processor_time(work, 100)
    for stream in streams:
        call("cuStreamDestroy", stream)
    assert crowded < 4 * alone


def test_graphs_dropped_on_temporary_streams_take_linear_time(module):
    count = pinned()
    address = c_uint64(count.ctypes.data)
    arguments = (c_void_p * 1)(ctypes.addressof(address))
    function = make("cuModuleGetFunction", module, b"increment")
    # The function, a grid and a block of one, no shared memory, the arguments and no extras.
    node = struct.pack("P7IP24x", function, *[1] * 6, 0, ctypes.addressof(arguments))

    def work():
        graph, stream = make("cuGraphCreate", 0), new_stream()
        make("cuGraphAddKernelNode", graph, None, 0, node)
        executable = make("cuGraphInstantiateWithFlags", graph, 0)
        call("cuGraphLaunch", executable, stream)
        call("cuStreamDestroy", stream)
        call("cuGraphExecDestroy", executable)
        call("cuGraphDestroy", graph)

    assert processor_time(work, 20_000, tries=1) < 3 * processor_time(work, 100)
    assert count[0] == 20_300


def test_a_fault_is_reported_once_by_a_wait_that_covers_it(module):
    faulty, follower, count = new_stream(), new_stream(), pinned()
    before = record(faulty)
    launch(module, 0, faulty)
    call("cuStreamWaitEvent", follower, record(faulty), 0)
    call("cuEventSynchronize", before)
    call("cuStreamSynchronize", LEGACY)
    with refused("ILLEGAL_ADDRESS.*increment"):
        call("cuStreamSynchronize", follower)
    launch(module, count, faulty)
    call("cuStreamSynchronize", faulty)
    assert count[0] == 1


def record_context(context):
    event = make("cuEventCreate", 0)
    call("cuCtxRecordEvent", context, event)
    return event


def test_a_context_event_follows_the_earlier_work_of_all_its_streams(context, module):
    counts, destroyed = pinned(6), new_stream()
    for i, stream in enumerate([LEGACY, PER_THREAD, new_stream(), new_stream(True), destroyed]):
        launch(module, counts[i:], stream)
    call("cuStreamDestroy", destroyed)
    event = record_context(context)
    launch(module, counts[5:], LEGACY)
    assert not counts.any()
    call("cuEventSynchronize", event)
    assert counts.tolist() == [1, 1, 1, 1, 1, 0]


def test_a_context_event_can_be_polled_and_holds_no_stream_back(context, module):
    flag, other = pinned(), new_stream()
    launch(module, flag, new_stream(), name=b"await_flag")
    event = record_context(context)
    with refused("NOT_READY"):
        call("cuEventQuery", event)
    call("cuMemsetD32Async", pinned().ctypes.data, 1, 1, other)
    call("cuStreamSynchronize", other)
    flag[0] = 1
    call("cuEventSynchronize", event)
    call("cuEventQuery", event)


@pytest.mark.parametrize("has_run", [False, True])
def test_a_context_event_reports_a_fault_once(context, module, has_run):
    stream = new_stream()
    launch(module, 0, stream)
    if has_run:  # a long backlog starts the work, and reports nothing
        cell = pinned()
        while not cell[0]:
            call("cuMemsetD32Async", cell.ctypes.data, 1, 1, stream)
    call("cuStreamDestroy", stream)
    with refused("ILLEGAL_ADDRESS.*increment"):
        call("cuEventSynchronize", record_context(context))
    call("cuEventSynchronize", record_context(context))


def test_a_context_event_belongs_to_its_context(context):
    event = make("cuEventCreate", 0)
    with refused("INVALID_HANDLE.*another device or context"):
        call("cuCtxRecordEvent", library.cxCpuCreateContext(0), event)
    with refused("INVALID_CONTEXT"):
        call("cuCtxRecordEvent", 0, event)


@pytest.mark.parametrize("size", [4, 1 << 20])
@pytest.mark.parametrize("user", ["kernel", "copy", "fill"])
def test_a_free_is_ordered_with_its_own_stream_only(module, user, size):
    own, other, host = new_stream(), new_stream(), pinned()
    address = make("cuMemAllocFromPoolAsync", size, new_pool(), own)
    for stream in (own, other):
        if user == "kernel":
            launch(module, address, stream)
        elif user == "copy":
            call("cuMemcpyAsync", host.ctypes.data, address, 4, stream)
        else:
            call("cuMemsetD8Async", address, 0, size, stream)
    call("cuMemFreeAsync", address, own)
    call("cuStreamSynchronize", own)
    with refused("ILLEGAL_ADDRESS.*freed"):
        call("cuStreamSynchronize", other)


def test_memory_that_a_pool_may_have_reused_is_not_ready_for_other_streams(module):
    own, other, pool = new_stream(), new_stream(), new_pool()
    earlier = make("cuMemAllocFromPoolAsync", 4, pool, own)
    launch(module, earlier, own)
    call("cuMemFreeAsync", earlier, own)
    address = make("cuMemAllocFromPoolAsync", 4, pool, own)
    call("cuMemsetD8Async", address, 0, 4, other)
    with refused("without waiting"):
        call("cuStreamSynchronize", other)
    launch(module, address, own)
    call("cuStreamSynchronize", own)


def test_unloading_a_module_under_its_queued_kernel_faults(module):
    launch(module, pinned())
    call("cuModuleUnload", module)
    with refused("unloaded"):
        call("cuCtxSynchronize")


def test_stale_and_foreign_handles_are_refused(context, module):
    stream, dead = new_stream(), new_stream()
    event = record(stream)
    call("cuStreamDestroy", dead)
    for handle in (dead, event, 0xDEADBEEF):
        with refused("INVALID_HANDLE"):
            call("cuStreamSynchronize", handle)
    call("cuCtxSetCurrent", library.cxCpuCreateContext(0))
    with refused("another device or context"):
        launch(module, pinned())
    with refused("another device or context"):
        call("cuEventRecord", event, LEGACY)
    with refused("another device or context"):
        call("cuMemsetD8Async", pinned().ctypes.data, 0, 1, stream)
    call("cuCtxSetCurrent", context)


def test_the_current_context_is_per_thread():
    errors = []

    def allocate():
        with refused("INVALID_CONTEXT") as error:
            make("cuMemAlloc", 4)
        errors.append(error)

    thread = threading.Thread(target=allocate)
    thread.start()
    thread.join()
    assert errors


def test_copies_and_fills_are_checked():
    address, host = make("cuMemAlloc", 10), np.zeros(16, "u1")
    for name, *arguments in [
        ("cuMemcpyHtoDAsync", address, host.ctypes.data, 11),
        ("cuMemcpyDtoHAsync", host.ctypes.data, address + 10, 1),
        ("cuMemcpyHtoDAsync", host.ctypes.data, host.ctypes.data, 1),
        ("cuMemcpyAsync", address, address + 1, 4),
        ("cuMemcpyAsync", address, 0, 4),
        ("cuMemsetD32Async", address, 0, 3),
        ("cuMemsetD32Async", address, 0, 1 << 62),
        ("cuMemsetD16Async", address + 1, 0, 1),
    ]:
        with refused("INVALID_VALUE"):
            call(name, *arguments, LEGACY)
    call("cuMemcpyDtoHAsync", host.ctypes.data, address, 10, LEGACY)
    assert address % 256 == 0 and host[:10].all(), "fresh memory is not zero"
    call("cuMemFree", address)
    with refused("INVALID_VALUE"):
        call("cuMemFree", address)
    with refused("OUT_OF_MEMORY"):
        make("cuMemAlloc", 2**64 - 1)


def test_launch_limits_and_the_shared_memory_opt_in(module):
    count = pinned()
    for shape in [{"block": 1025}, {"grid": 0}, {"grid": 2**31}, {"shared": 48 * 1024 + 1}]:
        with refused("INVALID_VALUE"):
            launch(module, count, **shape)
    function, max_dynamic_shared = make("cuModuleGetFunction", module, b"increment"), 8
    with refused("INVALID_VALUE"):
        call("cuFuncSetAttribute", function, max_dynamic_shared, 163 * 1024 + 1)
    call("cuFuncSetAttribute", function, max_dynamic_shared, 163 * 1024)
    launch(module, count, shared=163 * 1024)
    call("cuCtxSynchronize")
    assert count[0] == 1


def test_images_that_are_not_loadable_leave_nothing_behind():
    before = census()
    for image, pattern in [
        (b"\x7fELF", "NOT_SUPPORTED.*cubin"),
        (b"not PTX", "INVALID_PTX"),
        (PTX + b".const .b8 table[65537];", "INVALID_PTX.*constant"),
        (b"// cuda_ext linked PTX\n// unit 9999 a\n" + PTX, "INVALID_IMAGE"),
    ]:
        with refused(pattern):
            make("cuModuleLoadData", image)
    assert census() == before


def test_a_graph_launch_keeps_user_objects_alive():
    destroyed = threading.Event()
    destructor = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: destroyed.set())
    graph, count = make("cuGraphCreate", 0), census()["user object"]
    call("cuGraphRetainUserObject", graph, make("cuUserObjectCreate", None, destructor, 1, 1), 1, 1)
    executable = make("cuGraphInstantiateWithFlags", graph, 0)
    call("cuGraphLaunch", executable, LEGACY)
    call("cuGraphDestroy", graph)
    call("cuGraphExecDestroy", executable)
    assert census()["user object"] != count
    call("cuCtxSynchronize")
    assert destroyed.wait(30) and census()["user object"] == count


def test_pointer_attributes():
    def describe(address):
        values = [ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), c_uint64(), c_uint64()]
        attributes = (ctypes.c_int * 5)(2, 9, 8, 11, 12)  # type, device, managed, start, size
        answers = (c_void_p * 5)(*map(ctypes.addressof, values))
        call("cuPointerGetAttributes", 5, attributes, answers, address)
        return [value.value for value in values]

    device, managed, host = make("cuMemAlloc", 10), make("cuMemAllocManaged", 10, 1), pinned()
    assert describe(device + 9) == [2, 0, 0, device, 10]
    assert describe(managed) == [2, 0, 1, managed, 10]
    assert describe(host.ctypes.data) == [1, 0, 0, host.ctypes.data, 4]
    assert describe(device + 10) == describe(id(None)) == [0, -2, 0, 0, 0]


def test_elapsed_time_needs_two_recorded_events(module):
    start = record(LEGACY)
    launch(module, pinned())
    end, elapsed = record(LEGACY), ctypes.c_float()
    with refused("INVALID_HANDLE"):
        call("cuEventElapsedTime", byref(elapsed), start, make("cuEventCreate", 0))
    call("cuEventSynchronize", end)
    call("cuEventElapsedTime", byref(elapsed), start, end)
    assert elapsed.value > 0
