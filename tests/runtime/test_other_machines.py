"""Machines that the tests cannot run on. In a process of its own, the CPU device poses as each."""

import os
import pickle
import re
import signal
import textwrap
from pathlib import Path

import pytest

import cuda_ext as cx

pytestmark = pytest.mark.cpu_device

PRELUDE = """
import ctypes, pickle, subprocess, sys
import cpu_driver, pytest
from numpy.testing import assert_array_equal as equal
pose = cpu_driver.library
SOURCE = '''
    __managed__ int shared_total[4];
    __global__ void add(int *x, int n) { x[threadIdx.x] += n; }
    __global__ void sum(const int *a, const int *b, int *to) { *to = *a + *b; }
'''
"""
WITHOUT_CONCURRENT_MANAGED_ACCESS = """
pose.cxCpuSetAttribute(89, 0)
module = cx.compile(SOURCE)
add, FOUR = module.kernels["add"], np.arange(4, dtype="i4")
managed, elsewhere, stream = cx.to_device(FOUR, memory="managed"), cx.zeros(1, "i4"), cx.Stream()

def beside_a_kernel(value=None):
    add(elsewhere, 1, block=1, stream=stream)
    return value
"""


@pytest.fixture
def run(python):
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(Path(__file__).parents[1])])

    def run(*parts, devices=1, check=True):
        code = "\n".join(map(textwrap.dedent, (PRELUDE, *parts)))
        return python(code, env={"PYTHONPATH": path, "CUDA_EXT_CPU_DEVICES": devices}, check=check)

    return run


def test_the_pose_of_wsl2_kills_a_process_that_touches_managed_memory(run):
    touch = "view = np.asarray(managed); print(view[1], flush=True); beside_a_kernel(); view[0]"
    done = run(WITHOUT_CONCURRENT_MANAGED_ACCESS, touch, check=False)
    assert (done.stdout, done.returncode != 0) == ("1\n", True)
    assert done.returncode == -signal.SIGSEGV or "SEGV" in done.stderr  # under a sanitizer


def test_copies_of_managed_memory_go_on_beside_a_kernel_on_wsl2(run):
    run(
        WITHOUT_CONCURRENT_MANAGED_ACCESS,
        """
        large = np.arange(1 << 20, dtype="i4").reshape(1024, 1024)
        grid = beside_a_kernel(cx.zeros(large.shape, "i4", memory="managed"))
        for values in (large, large.T, large.astype("i8"), large.astype(">i4")):
            beside_a_kernel(grid).copy_from(values)
            equal(beside_a_kernel(grid).to_numpy(), values)
            equal(beside_a_kernel(grid)[::-3, 5].to_numpy(), values[::-3, 5])
        beside_a_kernel(managed)[::2] = [7, 8]
        assert beside_a_kernel(managed)[2] == 8 and beside_a_kernel(managed).item(0) == 7
        equal(pickle.loads(pickle.dumps(beside_a_kernel(managed))).to_numpy(), [7, 1, 8, 3])
        symbol = module.symbols["shared_total"]
        beside_a_kernel(symbol).copy_from(FOUR)
        equal(beside_a_kernel(symbol).to_numpy(), FOUR)
        """,
    )


def test_exports_of_managed_memory_wait_for_every_kernel_on_wsl2(run):
    run(
        WITHOUT_CONCURRENT_MANAGED_ACCESS,
        """
        def beside_another_device(value):
            with cx.Device(1):
                cx.compile(SOURCE).kernels["add"](cx.zeros(1, "i4"), 1, block=1)
            return value

        for beside in (beside_a_kernel, beside_another_device):
            equal(np.asarray(beside(managed)), FOUR)
            equal(np.from_dlpack(beside(managed)), FOUR)
            assert memoryview(beside(managed)).tolist() == [0, 1, 2, 3]
            assert bytes(beside(managed)) == FOUR.tobytes()
        """,
        devices=2,
    )


@pytest.mark.parametrize("owner", ["ours", "another library's"])
def test_an_array_over_managed_memory_is_copied_safely_on_wsl2(run, owner):
    run(
        WITHOUT_CONCURRENT_MANAGED_ACCESS,
        f"""
        address = managed.ptr
        if {owner != "ours"}:
            cpu_driver.call("cuCtxSetCurrent", cpu_driver.make("cuDevicePrimaryCtxRetain", 0))
            address = cpu_driver.make("cuMemAllocManaged", 16, 1)
        view = np.frombuffer((ctypes.c_char * 16).from_address(address), "i4")
        view[:] = FOUR
        equal(cx.to_device(beside_a_kernel(view)).to_numpy(), FOUR)
        equal(cx.to_device(beside_a_kernel(view), "f4").to_numpy(), FOUR)
        words = cx.empty(2, "u8")
        words.copy_from(beside_a_kernel(view.view("u8")))
        equal(words.to_numpy(), FOUR.view("u8"))
        add(beside_a_kernel(view), 10, block=4)
        equal(view, FOUR + 10)
        module.kernels["sum"](beside_a_kernel(view[1:2]), view[2:3], elsewhere, block=1)
        assert elsewhere[0] == 23
        cx.to_device(FOUR).copy_to(beside_a_kernel(view))
        equal(view, FOUR)
        managed.copy_from(beside_a_kernel(view[::-1]))
        equal(managed.to_numpy(), FOUR[::-1])
        """,
    )


@pytest.mark.parametrize("code", [2, 801])
def test_copies_work_where_no_memory_can_be_pinned(run, code):
    run(f"""
        pose.cxCpuRefusePinning({code})
        for n in (1, 5000, 100_000, 1 << 21):
            values = np.arange(n, dtype="i4")
            buffer, wide = cx.to_device(values), np.empty(n, "f8")
            equal(buffer.to_numpy(), values)
            equal(buffer[::-2].to_numpy(), values[::-2])
            buffer.copy_to(wide[::-1])
            equal(wide[::-1], values)
            assert buffer[n - 1] == n - 1
        host = np.zeros(4, "i4")
        cx.compile(SOURCE).kernels["add"](host, 3, block=4)
        equal(host, [3] * 4)
        with pytest.raises(cx.CudaError):
            cx.empty(4, "i4", memory="pinned")
        pose.cxCpuRefusePinning(0)
        cx.current_device().trim()
        assert buffer[1] == 1 and cpu_driver.census()["pinned memory"][0] == 1
    """)


PEER_WRITES = """
    here = cx.zeros(4, "i4")
    cx.synchronize()
    with cx.Device(1):
        cx.compile(SOURCE).kernels["add"](ctypes.c_void_p(here.ptr), 5, block=4)
"""


def test_a_peer_reaches_pool_memory(run):
    run("pose.cxCpuConnectPeers()", PEER_WRITES, "equal(here.to_numpy(), [5] * 4)", devices=2)


def test_a_device_that_is_no_peer_does_not(run):
    refusal = "with pytest.raises(cx.KernelFault, match='another device'): cx.synchronize()"
    run(PEER_WRITES, refusal, "assert not cpu_driver.take_misuse()", devices=2)


@pytest.mark.parametrize(
    ("receiver", "devices", "outcome"),
    [
        ("buffer = ticket.open()", 2, "1 [5, 6]"),
        ("pose.cxCpuConnectPeers(); buffer = ticket.open()", 2, "1 [5, 6]"),
        ("with cx.Device(0): buffer = ticket.open()", 2, "1 [5, 6]"),
        ("pose.cxCpuConnectPeers()\nwith cx.Device(0): buffer = ticket.open()", 2, "0 [5, 6]"),
        ("buffer = ticket.open()", 1, "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_ticket_names_its_device(run, receiver, devices, outcome):
    script = (
        f"import cuda_ext as cx\n{PRELUDE}\nticket = pickle.load(sys.stdin.buffer)\n{receiver}\n"
        "print(buffer.device.ordinal, buffer.to_numpy().tolist())"
    )
    done = run(
        f"""
        import os
        with cx.Device(1):
            buffer = cx.to_device([5, 6], memory="ipc")
        env = os.environ | {{"CUDA_EXT_CPU_DEVICES": "{devices}"}}
        ticket = pickle.dumps(buffer.share())
        subprocess.run([sys.executable, "-c", {script!r}], input=ticket, env=env)
        """,
        devices=2,
    )
    assert outcome in done.stdout + done.stderr.rpartition("Error")[2]


def test_a_ticket_of_format_1_opens_on_the_current_device(python):
    buffer = cx.to_device([5, 6], memory="ipc")
    load, (_, key, process, handle, *layout) = buffer.share().__reduce__()
    old = pickle.dumps((load, (1, key, process, handle[:3], *layout)))
    script = f"import pickle; load, args = pickle.loads({old!r}); print(load(*args).open()[1])"
    assert python(script, check=True).stdout == "6\n"


@pytest.mark.parametrize(
    ("code", "words", "absent"),
    [
        (721, "a kernel crashed", "watchdog"),
        (226, "may lie outside the kernels", "crashed"),
        (911, "may lie outside the kernels", "crashed"),
        (702, "watchdog stopped a kernel that ran for too long", "crashed"),
    ],
)
def test_an_error_that_ends_the_context_is_a_kernel_fault(run, code, words, absent):
    run(f"""
        cx.compile(SOURCE).kernels["add"](cx.zeros(1, "i4"), 1, block=1)
        pose.cxCpuLoseContext({code})
        for _ in range(2):
            with pytest.raises(cx.KernelFault, match="(?s){words}.*add.*restart") as caught:
                cx.synchronize()
            assert caught.value.code == {code} and {absent!r} not in str(caught.value)
    """)


def test_blackwell_gets_no_code_for_the_tegra_in_its_midst(run):
    run("""
        import image_builders as build
        from cuda_ext._compile import architectures, images
        from cuda_ext._programs import current_target
        pose.cxCpuSetAttribute(75, 10), pose.cxCpuSetAttribute(76, 3)
        target = current_target()._replace(runs_machine_code=True)
        assert target.compute_capability == (10, 3)
        assert architectures.choose(target, [90, 100, 101, 120], []) == ("100", True)
        assert architectures.choose(target, [90, 101], []) == ("101", False)
        assert architectures.choose(target, [100, 101], ["100f", "101f"]) == ("100f", True)
        cubins = {arch: build.cubin(arch) for arch in (100, 101)}
        entries = [build.fatbin_entry(build.FATBIN_CUBIN, *each) for each in cubins.items()]
        assert images.describe(target, "both", build.fatbin(*entries))["arch"] == 100
        with pytest.raises(cx.ImageError, match="no code for sm_103"):
            images.describe(target, "one", build.fatbin(entries[1]))
        assert not images.runs_cubin(target, images.describe(target, "bare", cubins[101]))
        for device, runs in (((8, 7), True), ((8, 9), False)):
            other = target._replace(compute_capability=device)
            assert images.runs_cubin(other, images.describe(other, "orin", build.cubin(87))) == runs
    """)


def test_a_driver_with_no_programmatic_edges_records_ordinary_ones(run):
    ptx = cx.compile("__global__ void k(int *x, int n) { *x = 10 * *x + n; }").ptx
    ptx = re.sub(r"\.version \S+", ".version 8.0", ptx)
    run(f"""
        pose.cxCpuSetVersion(12020)
        kernel, x = cx.Module({ptx!r}).get_function("k", "int *x, int n"), cx.zeros(1, "i4")
        with cx.Graph() as graph:
            for step in (1, 2, 3):
                kernel(x, step, block=1, pdl=True)
        graph.launch()
        assert x[0] == 123
    """)
