"""Devices, the choice of driver, and the error classes."""

import gc
import pickle
import threading

import numpy as np
import pytest

import cuda_ext as cx


class TestDevice:
    def test_description(self):
        device = cx.Device()
        assert device == cx.Device(0) == cx.Device(ordinal=0) == cx.devices()[0]
        assert device == cx.current_device() and len({device, cx.Device(0)}) == 1
        assert device.name and device.name in repr(device)
        major, minor = device.compute_capability
        assert major >= 5 and 0 <= minor <= 9
        assert 1024 in device.attributes.values()
        free, total = device.memory_info()
        assert 0 < free <= total

    def test_a_device_that_is_not_there(self):
        for ordinal in (len(cx.devices()), -1, 2**32):
            with pytest.raises((ValueError, IndexError, OverflowError)):
                cx.Device(ordinal)
        with pytest.raises(TypeError):
            cx.Device("0")

    def test_with(self):
        last = cx.devices()[-1]
        with last as entered:
            assert entered == cx.current_device() == cx.empty(1, "u1").device == last
        assert cx.current_device() == cx.Device(0)

    def test_memory_in_use_counts_live_buffers(self):
        device = cx.current_device()
        gc.collect()
        before = device.memory_in_use
        view = cx.zeros(4096, "u1")[:1]
        device.trim()
        assert device.memory_in_use == before + 4096 and view[0] == 0
        del view
        assert device.memory_in_use == before

    def test_limits(self, python):
        python(
            """
            device = cx.Device()
            sizes = {"heap_size": 64 << 20, "stack_size": 4096, "printf_buffer_size": 16 << 20}
            for name, size in sizes.items():
                setattr(device, name, size)
                assert getattr(device, name) >= size, name
                for bad, expected in [(-1, (ValueError, OverflowError)), (1.5, TypeError)]:
                    try:
                        setattr(device, name, bad)
                    except expected:
                        continue
                    raise SystemExit(f"{name} took {bad}")
            source = "__global__ void k(bool *got) { *got = malloc(32 << 20) != nullptr; }"
            got = np.zeros(1, bool)
            cx.compile(source).get_function("k")(got, block=1)
            assert got[0]""",
            check=True,
        )


@pytest.mark.cpu_device
def test_two_devices(python):
    python(
        """
        import threading, pytest
        first, second = cx.devices()
        source = "__global__ void inc(int *x) { x[threadIdx.x] += 1; }"
        here = cx.to_device(np.arange(4, dtype="i4"))
        with second:
            module, there, stream = cx.compile(source), cx.zeros(4, "i4"), cx.Stream()
            seen = []
            thread = threading.Thread(target=lambda: seen.append(cx.current_device()))
            thread.start()
            thread.join()
        assert (here.device, there.device, module.device, seen) == (first, second, second, [first])
        inc = module.get_function("inc")
        there[::-1].copy_from(here)
        inc(there, block=4, stream=stream)
        there.copy_to(here)
        there.fill(0)
        assert here.to_numpy().tolist() == [4, 3, 2, 1] and there.copy().device == second
        host = np.zeros(4, "i4")
        inc(host, block=4)
        assert host.all() and cx.current_device() == first
        with pytest.raises(ValueError, match="device"):
            inc(here, block=4)
        with pytest.raises(ValueError, match="device"):
            inc(there, block=4, stream=cx.Stream())
        assert (first.memory_in_use > 0) and (second.memory_in_use > 0)""",
        env={"CUDA_EXT_CPU_DEVICES": "2"},
        check=True,
    )


class TestDriver:
    def test_importing_never_touches_cuda(self, python):
        script = """
            import sys
            maps = open("/proc/self/maps").read()
            print([name for name in ("libcuda.", "libnvrtc", "_cpu_driver") if name in maps])
            print("cuda.pathfinder" in sys.modules)"""
        done = python(script, env={"CUDA_EXT_DRIVER": "nonsense"}, check=True)
        assert (done.stdout.split(), done.stderr) == (["[]", "False"], "")

    def test_auto_warns_once_without_a_gpu(self, python):
        script = """
            import warnings
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                print(cx.zeros(1, "i4")[0], cx.driver(), cx.driver())
            print(*(each.category is cx.NoGpuWarning for each in caught))"""
        done = python(script, env={"CUDA_EXT_DRIVER": None, "CUDA_VISIBLE_DEVICES": ""})
        assert done.stdout.split() == ["0", "cpu", "cpu", "True"], done.stderr

    def test_asking_for_the_cpu_is_quiet(self, python):
        done = python("print(cx.driver())", env={"CUDA_EXT_DRIVER": "cpu"})
        assert (done.stdout, done.stderr) == ("cpu\n", "")

    @pytest.mark.parametrize(("choice", "message"), [("cuda", "CudaError"), ("gpu", "auto")])
    def test_a_choice_that_cannot_be_met(self, python, choice, message):
        done = python(
            "cx.zeros(1, 'i4')", env={"CUDA_EXT_DRIVER": choice, "CUDA_VISIBLE_DEVICES": ""}
        )
        assert done.returncode == 1 and message in done.stderr.splitlines()[-1]

    def test_first_use_from_many_threads(self, python):
        script = """
            from concurrent.futures import ThreadPoolExecutor
            with ThreadPoolExecutor(8) as pool:
                print(sum(pool.map(lambda n: int(cx.to_device(n)), range(8))))"""
        assert python(script, check=True).stdout == "28\n"


def raise_each(name):
    kernels = "__global__ void k() {}"
    {
        "CompileError": lambda: cx.compile("oops"),
        "ImageError": lambda: cx.Module(b"\x7fELF and then nothing"),
        "NotFoundError": lambda: cx.compile(kernels).get_function("missing"),
        "LaunchError": lambda: cx.compile(kernels).get_function("k")(block=4096),
        "OutOfMemoryError": lambda: cx.empty(2**46, "u1"),
    }[name]()


class TestErrors:
    def test_hierarchy(self):
        assert issubclass(cx.CudaError, RuntimeError)
        for name in ("Compile", "Image", "NotSupported", "NotFound", "Launch", "OutOfMemory"):
            assert issubclass(getattr(cx, f"{name}Error"), cx.CudaError)
        assert issubclass(cx.KernelFault, cx.CudaError)
        assert issubclass(cx.NotFoundError, KeyError)
        assert issubclass(cx.OutOfMemoryError, MemoryError)
        assert issubclass(cx.NoGpuWarning, Warning) and issubclass(cx.UnusedSymbolWarning, Warning)

    @pytest.mark.parametrize(
        "name", ["CompileError", "ImageError", "NotFoundError", "LaunchError", "OutOfMemoryError"]
    )
    def test_errors_pickle(self, name):
        with pytest.raises(getattr(cx, name)) as caught:
            raise_each(name)
        error, clone = caught.value, pickle.loads(pickle.dumps(caught.value))
        assert type(clone) is type(error) and str(clone) == str(error) == error.args[0]
        assert (clone.code, clone.name) == (error.code, error.name)
        assert getattr(clone, "log", None) == getattr(error, "log", None)

    def test_out_of_memory_has_the_figures(self):
        with pytest.raises(cx.OutOfMemoryError, match="free") as caught:
            cx.zeros(2**46, "u1")
        assert str(2**46) in str(caught.value).replace(",", "")
        assert (caught.value.code, caught.value.name) == (2, "CUDA_ERROR_OUT_OF_MEMORY")
        assert cx.to_device(np.int8(3)).item() == 3

    def test_an_error_in_one_thread_stays_there(self):
        caught = []

        def fail():
            with pytest.raises(cx.OutOfMemoryError) as error:
                raise_each("OutOfMemoryError")
            caught.append(error)

        thread = threading.Thread(target=fail)
        thread.start()
        thread.join()
        assert caught and cx.zeros(1, "i4")[0] == 0
