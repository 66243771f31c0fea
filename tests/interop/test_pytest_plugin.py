"""The pytest plugin, on small suites of its own. Each suite runs once, for several tests."""

import importlib.metadata
from pathlib import Path

import pytest
from pytest_runs import PRELUDE, Run

import cuda_ext as cx

# The CPU device then repeats a fault for good, as a GPU does.
STICKY = """
import ctypes, importlib.util, pytest
import cuda_ext as cx

if cx.driver() == "cpu":
    ctypes.CDLL(importlib.util.find_spec("cuda_ext._cpu_driver").origin).cxCpuMakeFaultsStick(1)
"""


def test_the_entry_point():
    found = importlib.metadata.entry_points(group="pytest11", name="cuda_ext")
    if found:
        assert {each.value for each in found} == {"_cuda_ext_pytest"}
    else:  # built in place, and not installed
        project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
        assert '[project.entry-points.pytest11]\ncuda_ext = "_cuda_ext_pytest"' in project


def test_other_suites_import_nothing_and_keep_their_own_gpu_marker(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = gpu: theirs")
    tests = """
        import sys, pytest
        @pytest.mark.gpu
        def test_theirs():
            assert not {"numpy", "cuda_ext", "multiprocessing"} & set(sys.modules)
        """
    run = Run(tmp_path, tests, prelude="")
    assert run.outcomes == {"theirs": "passed"}, run.output
    assert "cuda_ext:" not in run.output


def test_the_marker_the_fixture_and_the_header(tmp_path):
    tests = """
        @pytest.mark.gpu
        def test_marked(): pass
        def test_fixture(cuda_device): assert cuda_device is cx.current_device()
        """
    run = Run(tmp_path, tests, "--strict-markers", "-rs", "-Werror", env={"CUDA_EXT_DRIVER": ""})
    if "driver cpu" in run.output:
        assert run.outcomes == {"marked": "skipped", "fixture": "passed"}, run.output
        assert "SKIPPED [1] test_suite.py:" in run.output
    else:
        assert run.outcomes == {"marked": "passed", "fixture": "passed"}, run.output
    assert run.output.count("cuda_ext: ") == 1


def test_the_option_chooses_the_driver_before_conftest(tmp_path):
    run = Run(
        tmp_path,
        "@pytest.mark.gpu\ndef test_marked(): pass",
        "--cuda-driver=cpu",
        conftest="import cuda_ext as cx; print(cx.current_device().name, file=open('name', 'w'))",
        env={"CUDA_EXT_DRIVER": "cuda"},
    )
    assert run.outcomes == {"marked": "skipped"}, run.output
    assert f"cuda_ext: {(tmp_path / 'name').read_text().strip()}," in run.output


def test_a_missing_gpu_can_be_an_error(tmp_path):
    run = Run(tmp_path, "def test(): pass", "--cuda-driver=cuda", env={"CUDA_VISIBLE_DEVICES": ""})
    assert run.status == pytest.ExitCode.USAGE_ERROR
    assert "--cuda-driver=cuda: CUDA cannot be used" in run.output


def test_a_fault_fails_its_test_on_the_cpu_device(tmp_path):
    tests = """
        @pytest.fixture
        def crash_at_the_end(cuda_device):
            yield
            crash()
        def test_crash(cuda_device): crash()
        def test_crash_and_skip(cuda_device): crash(); pytest.skip()
        def test_next(cuda_device): assert works()
        def test_teardown(crash_at_the_end): pass
        def test_without_the_fixture(): crash()
        def test_not_to_blame(cuda_device): pass
        def test_last(cuda_device): assert works()
        """
    run = Run(tmp_path, tests, "--cuda-driver=cpu")
    assert run.outcomes == {
        "crash": "failure",
        "crash_and_skip": "failure",
        "next": "passed",
        "teardown": "error",
        "without_the_fixture": "passed",
        "not_to_blame": "error",
        "last": "passed",
    }, run.output
    assert "KernelFault" in run.output
    assert "before this test began" in run.output


def test_a_lasting_fault_recommends_isolation(tmp_path):
    tests = """
        def test_crash(cuda_device): crash()
        def test_next(cuda_device): pass
        """
    run = Run(tmp_path, tests, conftest=STICKY)
    assert run.outcomes == {"crash": "failure", "next": "error"}, run.output
    assert "--cuda-isolate" in run.output


@pytest.fixture(scope="module")
def isolated(tmp_path_factory):
    tests = """
        @pytest.fixture(scope="session", autouse=True)
        def wide():
            note("setup")
            yield
            note("teardown")
            cx.synchronize()
        KEPT = []
        def test_before(cuda_device, tmp_path): note("before"); (tmp_path / "mine").touch()
        def test_crash(): crash()
        def test_after(cuda_device, tmp_path, record_property):
            note("after")
            record_property("odd", lambda: 0)
            warnings.warn("from afar", DeprecationWarning)
            assert works()
        def test_fails(): print("its own output"); assert 1 + 1 == 3
        def test_skips(): pytest.skip("its own reason")
        def test_leaks(): note("leaks"); KEPT.append(cx.empty(77, "u1"))
        def test_expects_a_fault(cuda_device):
            with pytest.raises(cx.KernelFault):
                crash(); cx.synchronize()
        def test_dies(): os._exit(7)
        @pytest.mark.parametrize("pid", [os.getpid()], ids=lambda pid: f"p{pid}")
        def test_unstable(pid): pass
        def test_last(cuda_device): note("last"); assert works()
        """
    folder = tmp_path_factory.mktemp("isolated")
    return Run(folder, tests, "--cuda-isolate", "--cuda-leaks", "-ra", conftest=STICKY)


def test_isolation_gives_each_test_its_own_outcome(isolated):
    assert {name.split("[")[0]: outcome for name, outcome in isolated.outcomes.items()} == {
        "before": "passed",
        "crash": "failure",
        "after": "passed",
        "fails": "failure",
        "skips": "skipped",
        "leaks": "passed",
        "expects_a_fault": "passed",
        "dies": "failure",
        "unstable": "failure",
        "last": "passed",
    }, isolated.output
    assert isolated.status == 1


def test_isolation_changes_process_only_after_a_fault(isolated):
    pid = dict(isolated.notes)
    assert pid["after"] == pid["leaks"]
    assert len({pid["before"], pid["after"], pid["last"]}) == 3


def test_isolation_ends_wide_fixtures_before_it_starts_them_again(isolated):
    steps = [what for what, _ in isolated.notes if what in ("setup", "teardown")]
    assert steps == ["setup", "teardown"] * 2 + ["setup"] + ["setup", "teardown"]


@pytest.mark.parametrize(
    "text",
    [
        "4 failed, 5 passed, 1 skipped",
        "assert (1 + 1) == 3",
        "its own output",
        "its own reason",
        "DeprecationWarning: from afar",
        "exit status 7",
        "its ID must be the same",
        "test_leaks leaked 77 bytes",
    ],
)
def test_isolation_reports_in_one_place(isolated, text):
    assert text in isolated.output
    assert isolated.output.count("test session starts") == 1


def test_isolation_leaves_earlier_temporary_files(isolated):
    assert (isolated.folder / "tmp/test_before0/mine").exists()


def test_isolation_without_a_fault_is_one_process(tmp_path):
    tests = """
        note("collected")
        @pytest.mark.parametrize("n", range(3))
        def test(cuda_device, n): note(n); assert works() and n
        """
    run = Run(tmp_path, tests, "--cuda-isolate")
    assert "1 failed, 2 passed" in run.output
    assert len({pid for _, pid in run.notes}) == 1


def test_isolation_stops_at_maxfail(tmp_path):
    tests = """
        def test_crash(): crash()
        def test_fails(): print("not captured"); assert False
        def test_never(): pass
        """
    run = Run(tmp_path, tests, "--cuda-isolate", "--maxfail=2", "-s", "--tb=no")
    assert run.outcomes == {"crash": "failure", "fails": "failure"}, run.output
    assert "not captured" in run.output


def test_leaks_name_only_the_tests_that_leak(tmp_path):
    tests = """
        KEPT = []
        @pytest.fixture(scope="module")
        def shared(): return cx.empty(5000, "u1")
        @pytest.fixture
        def own(shared): return cx.empty(300, "u1")
        def test_fixtures(own): pass
        def test_cycle(): cycle = [cx.zeros(400, "u1")]; cycle.append(cycle)
        def test_fails(): buffer = cx.empty(900, "u1"); assert buffer is None
        def test_keeps(): KEPT.append(cx.empty(11, "u1"))
        def test_closes(): KEPT.append(cx.empty(600, "u1")); KEPT[-1].close()
        def test_last(own): KEPT.append(cx.empty(22, "u1", memory="pinned"))
        """
    run = Run(tmp_path, tests, "--cuda-leaks")
    assert [line for line in run.output.splitlines() if " leaked " in line] == [
        "test_suite.py::test_last leaked 22 bytes",
        "test_suite.py::test_keeps leaked 11 bytes",
    ], run.output


def test_leaks_leave_out_the_setup_and_teardown_of_wider_scopes(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/test_inside.py").write_text("def test_in_a_package(): pass")
    (tmp_path / "package/__init__.py").write_text(
        "import cuda_ext as cx\nKEPT = []\n"
        "def setup_module(): KEPT.append(cx.empty(1000, 'u1'))\n"
        "def teardown_module(): KEPT.append(cx.empty(1000, 'u1'))\n"
    )
    tests = """
        import unittest
        KEPT = []
        def keep(nbytes=1000): KEPT.append(cx.empty(nbytes, "u1"))
        def setUpModule(): keep()
        def tearDownModule(): keep()
        @pytest.fixture
        def own(): return cx.empty(300, "u1")
        @pytest.fixture(scope="session")
        def inner(): keep(); yield cx.empty(1000, "u1"); keep()
        @pytest.fixture(scope="module")
        def outer(request): keep(); return request.getfixturevalue("inner"), cx.empty(1000, "u1")
        @pytest.fixture(scope="class", params="ab")
        def each(): cycle = [cx.empty(1000, "u1")]; cycle.append(cycle); return cycle

        class TestKeeps:
            def setup_class(cls): cls.buffer = cx.empty(1000, "u1")
            def test_first(self): pass
            def test_last(self, own): pass
        class TestFrees:
            def setup_class(cls): cls.buffer = cx.empty(1000, "u1")
            def teardown_class(cls): del cls.buffer
            def test_only(self, own): keep(6)
        class TestParameters:
            def test(self, each): keep(5)
        class Case(unittest.TestCase):
            @classmethod
            def setUpClass(cls): keep(); cls.addClassCleanup(keep)
            def setUp(self): self.buffer = cx.empty(300, "u1")
            def test_a(self): keep(4)
            def test_b(self): pass
        def test_lazy(request): keep(1); request.getfixturevalue("outer"); keep(2)
        @pytest.fixture
        def leaky(): keep(1); yield; keep(1)
        def test_fixture(leaky): pass
        def test_last(outer): pass
        """
    run = Run(tmp_path, tests, "--cuda-leaks")
    assert run.status == 0, run.output
    assert [line for line in run.output.splitlines() if " leaked " in line] == [
        "test_suite.py::TestFrees::test_only leaked 6 bytes",
        "test_suite.py::TestParameters::test[a] leaked 5 bytes",
        "test_suite.py::TestParameters::test[b] leaked 5 bytes",
        "test_suite.py::Case::test_a leaked 4 bytes",
        "test_suite.py::test_lazy leaked 3 bytes",
        "test_suite.py::test_fixture leaked 2 bytes",
    ], run.output


def test_xdist_with_isolation_and_leaks(tmp_path):
    pytest.importorskip("xdist")
    tests = """
        KEPT = []
        pytestmark = pytest.mark.xdist_group("all")
        def test_crash(cuda_device): crash()
        def test_leaks(cuda_device): KEPT.append(cx.zeros(5, "u1"))
        """
    options = ["-p", "xdist.plugin", "-n1", "--dist=loadgroup", "--cuda-isolate", "--cuda-leaks"]
    run = Run(tmp_path, tests, *options, conftest=STICKY)
    assert "1 failed, 1 passed" in run.output
    assert "leaked 5 bytes" in run.output
    assert f"cuda_ext: {cx.current_device().name}" in run.output


def test_xdist_names_the_device_of_its_workers(tmp_path):
    pytest.importorskip("xdist")
    run = Run(tmp_path, "def test(cuda_device): pass", "-p", "xdist.plugin", "-n1")
    assert run.output.count(f"cuda_ext: {cx.current_device().name}") == 1, run.output


RACE = """
SOURCE = "__global__ void race(int *x) { *x = threadIdx.x; }"
def race(): cx.compile(SOURCE).kernels["race"](cx.zeros(1, "i4"), block=64)
"""


@pytest.mark.parametrize("others", [[], ["-p", "xdist.plugin", "-n1", "--cuda-isolate"]])
def test_a_hazard_fails_the_test_that_queued_the_work(tmp_path, others):
    if others:
        pytest.importorskip("xdist")
    tests = """
        import subprocess, sys
        @pytest.fixture
        def before(): race()
        @pytest.fixture(scope="module")
        def after(): yield; race()
        def test_without_the_fixture(): note("first"); race()
        def test_next(): note("next"); assert works()
        def test_crash(): crash()
        def test_with_the_fixture(cuda_device): race()
        def test_twice():
            for _ in range(2):
                with cx.Stream(): race()
        def test_setup(before): pass
        def test_setup_and_the_fixture(before, cuda_device): pass
        def test_expected():
            with pytest.raises(cx.HazardError):
                race(); cx.synchronize()
        def test_child():
            code = "from test_suite import *; race(); cx.synchronize()"
            done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
            assert "HazardError" in done.stderr
        def test_teardown(after): pass
        """
    env = {"CUDA_EXT_DRIVER": ""}
    run = Run(tmp_path, tests, "--cuda-check", *others, prelude=PRELUDE + RACE, env=env)
    assert run.outcomes == {
        "without_the_fixture": "failure",
        "next": "passed",
        "crash": "failure",
        "with_the_fixture": "failure",
        "twice": "failure",
        "setup": "error",
        "setup_and_the_fixture": "error",
        "expected": "passed",
        "child": "passed",
        "teardown": "error",
    }, run.output
    assert "driver cpu" in run.output
    assert "before this test began" not in run.output
    assert len({pid for _, pid in run.notes}) == 1  # a hazard calls for no fresh process


def test_a_hazard_of_an_import_is_an_error_of_its_file(tmp_path):
    env = {"CUDA_EXT_DRIVER": "cpu", "CUDA_EXT_CHECK": "1"}
    run = Run(tmp_path, "race()\ndef test(): pass", prelude=PRELUDE + RACE, env=env)
    assert "ERROR collecting test_suite.py" in run.output
    assert "HazardError" in run.output


def test_checks_reach_a_driver_that_has_started(tmp_path):
    (tmp_path / "early.py").write_text("import cuda_ext; cuda_ext.driver()")
    options, env = ["-p", "early", "--cuda-check"], {"CUDA_EXT_DRIVER": "cpu"}
    run = Run(tmp_path, "def test_race(): race()", *options, prelude=PRELUDE + RACE, env=env)
    assert run.outcomes == {"race": "failure"}, run.output


@pytest.mark.parametrize(
    "options, driver, text",
    [
        (["--cuda-check", "--cuda-driver=cuda"], "", "give --cuda-driver=cpu"),
        (["--cuda-check"], "cuda", "CUDA_EXT_DRIVER=cuda chooses the GPU: give --cuda-driver=cpu"),
        (["--cuda-cov"], "cuda", "--cuda-cov needs the CPU device"),
        (["--cuda-cov"], "", "pip install pytest-cov"),
    ],
)
def test_usage_errors(tmp_path, options, driver, text):
    run = Run(tmp_path, "", *options, env={"CUDA_EXT_DRIVER": driver})
    assert run.status == pytest.ExitCode.USAGE_ERROR
    assert text in run.output
