"""Whatever fails under the extension, it raises, leaks nothing and works afterwards.

Each test drives the CPU device's controls in a process of its own.
"""

import json
import os
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.cpu_device

HERE = Path(__file__).parent
OUT_OF_MEMORY, UNKNOWN = 2, 999


@pytest.fixture
def run(python):
    env = {
        "PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(HERE), str(HERE.parent)]),
        "CUDA_EXT_CPU_DEVICES": 2,
    }

    def run(code):
        prelude = "import cpu_driver, json, sys\nfrom whole_api import *\n"
        done = python(prelude + textwrap.dedent(code), env=env)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(
    ("failures", "least"),
    [
        (f"DriverFailures({UNKNOWN})", 1000),
        (f"DriverFailures({OUT_OF_MEMORY})", 1000),
        ("AllocationFailures()", 50),
    ],
)
def test_every_step_fails_in_turn(run, failures, least):
    """`sweep` checks handles and memory after each failure. Another one shows leaked objects."""
    output = run(f"""
        failed = sweep({failures})
        for _ in range(8):  # until the interpreter's caches are full
            blocks = python_blocks()
            sweep({failures})
            if python_blocks() - blocks < 10:
                break
        print(json.dumps([len(failed), sorted(set(failed)), python_blocks() - blocks]))""")
    count, kinds, blocks = json.loads(output)
    print(f"{count} failures of {len(kinds)} kinds; {blocks} more Python blocks")
    assert count > least
    assert blocks < 10


def test_every_step_of_the_first_use_fails_in_turn(run):
    output = run("""
        for nth in itertools.count(1):
            cpu_driver.fail_call(nth)
            try:
                buffer = cx.to_device(FOUR)
            except cx.CudaError:
                continue
            break
        cpu_driver.fail_call(0)
        check(buffer, FOUR)
        print(nth, repr(cpu_driver.take_misuse()))""")
    steps, misuse = output.split(maxsplit=1)
    assert int(steps) > 5 and misuse == "''\n"


def test_the_steps_of_the_first_use_that_may_fail_unseen(run):
    """A use that succeeds is the last first one, so each failure gets a process of its own."""
    output = run("""
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside NumPy's threads
        cpu_driver.library.cxCpuConnectPeers()
        for nth in itertools.count(1):
            if not os.fork():
                failed = fail_once(two_devices, None, DriverFailures(999), nth)
                two_devices(None)
                assert not cpu_driver.take_misuse() or failed == "cuCtxSetCurrent", failed
                print(failed, flush=True)
                os._exit(0 if failed else 3)
            if os.wait()[1]:
                break""")
    assert {"cuMemPoolCreate", "cuMemPoolSetAccess", "cuDeviceCanAccessPeer"} < set(output.split())
    assert output.split()[-1] == "None"


def test_a_driver_for_cuda_12_0(run):
    output = run("""
        cpu_driver.library.cxCpuSetVersion(12000)
        assert not cpu_driver.address_of("cuFuncGetParamInfo")
        # This NVRTC may be too new for such a driver, so it compiles as for today's.
        from cuda_ext._compile import toolchain
        find = toolchain.find_library
        toolchain.find_library = lambda name, _version: find(name, 13000)
        module = cx.compile(SOURCE)
        for use in SCENARIOS.values():
            use(module)
        print(cx._core._driver_version(), repr(cpu_driver.take_misuse()))""")
    assert output.split() == ["12000", "''"]


LIVE_OBJECTS = """
        module, stream = cx.compile(SOURCE), cx.Stream()
        buffers = [cx.zeros(4, "i4", memory=each) for each in ("device", "pinned", "managed")]
        texture, event = cx.Texture(np.zeros(4, "f4")), stream.record()
        kernel = module.get_function("set")
        with cx.Graph() as graph:
            kernel(buffers[0], 1, block=4)
        graph.launch(stream)
        uses = [
            lambda: kernel(buffers[0], 1, block=4),
            lambda: module.get_global("step").copy_from(1),
            lambda: texture.copy_from(FOUR),
            buffers[0].to_numpy, buffers[1].to_numpy, stream.synchronize, graph.launch,
        ]

        def messages():
            for use in uses:
                try:
                    use()
                except cx.CudaError as error:
                    yield f"{type(error).__name__}: {error}"
"""


def test_after_a_fault_that_ends_the_context(run):
    """As on a GPU. `run` also requires an empty stderr, and so quiet destructors."""
    output = run(f"""{LIVE_OBJECTS}
        cpu_driver.library.cxCpuMakeFaultsStick(1)
        kernel(None, 1, block=1)
        uses.insert(0, cx.synchronize)
        print(json.dumps(list(messages())))
        module.close()
        del module, stream, buffers, texture, event, kernel, graph, uses
        gc.collect()""")
    messages = json.loads(output)
    assert len(messages) == 8
    assert "set" in messages[0]
    assert all(each.startswith("KernelFault") and "restart" in each for each in messages)


@pytest.mark.parametrize("used_again", [0, 1])
def test_after_another_library_resets_the_context(run, used_again):
    output = run(f"""{LIVE_OBJECTS}
        cx.synchronize()
        cpu_driver.library.cxCpuResetPrimaryContext(0, {used_again})
        print(json.dumps(list(messages())))
        del stream, buffers, texture, event, kernel, graph, uses
        module = cx.compile(SOURCE)
        for use in SCENARIOS.values():
            use(module)""")
    messages = json.loads(output)
    assert len(messages) == 7
    assert all("reset" in each for each in messages), messages


def test_another_librarys_context_stays_current(run):
    output = run("""
        module = cx.compile(SOURCE)
        theirs = cpu_driver.library.cxCpuCreateContext(0)
        cpu_driver.call("cuCtxSetCurrent", theirs)
        for name, use in SCENARIOS.items():
            use(module)
            gc.collect()
            assert cpu_driver.make("cuCtxGetCurrent") == theirs, name
        print(repr(cpu_driver.take_misuse()))""")
    assert output.strip() == "''"
