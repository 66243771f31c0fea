"""`module.instantiate`: template instances that are built after the module was loaded."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

PLAIN = """template <class T, int N = 1, bool B = true>
__global__ void add(T *x) { *x = *x + T(B ? N : -N); }"""
STATEFUL = """
struct Gain { short scale; double shift; };
namespace { __constant__ Gain gains[2] = {{1, 0}, {1, 0}}; }
const __constant__ int fixed[2] = {0, 100};
__device__ int calls;
__device__ int *const counter = &calls;
__managed__ int last;
template <class T> __constant__ T bias = 0;
__device__ __noinline__ double scaled(double x, const Gain &gain) {
    return x * gain.scale + gain.shift;
}
__global__ void count() { calls++; }
template <class T> __global__ void __launch_bounds__(64) amplify(T *x) {
    int i = threadIdx.x;
    x[i] = scaled(x[i], gains[i]) + fixed[i] + bias<T> + gains[1].shift;
    atomicAdd(counter, 1);
    last = sizeof(T);
}"""


def run(kernel, values):
    kernel(values, block=len(values))
    return values.tolist()


@pytest.mark.parametrize("options", [(), "-G"])
def test_instances_share_the_modules_variables(compiler, options):
    module = cx.compile(STATEFUL, compiler=compiler, options=options)
    gains = module.symbols["gains"]
    gains.copy_from([(2, 0), (3, 1)])
    first = module.instantiate("amplify", np.float32)
    assert run(first, np.float32([1, 1])) == [3, 105]
    second = module.instantiate("amplify", "short")
    gains.copy_from([(5, 0), (7, 0)])
    module.symbols["bias<short>"].copy_from(1000)
    module.kernels["count"](block=1)
    assert run(second, np.int16([1, 1])) == [1005, 1107]
    assert module.symbols["last"].item() == 2
    assert run(first, np.float32([1, 1])) == [5, 107]
    assert (module.symbols["calls"].item(), first.module, first.max_block) == (7, module, 64)
    with pytest.raises(TypeError, match="'x'"):
        first(np.zeros(2), block=2)


def test_each_module_has_its_own():
    modules = [cx.compile(STATEFUL) for _ in range(2)]
    for scale, module in enumerate(modules, 2):
        module.symbols["gains"].copy_from([(scale, 0)] * 2)
    assert [run(each.instantiate("amplify", "int"), np.int32([1])) for each in modules] == [
        [2],
        [3],
    ]


def test_writes_and_launches_are_ordered_across_streams():
    module, stream = cx.compile(STATEFUL), cx.Stream()
    kernel, x = module.instantiate("amplify", "int"), cx.to_device(np.int32([0]))
    for shift in range(50):
        module.symbols["gains"].copy_from([(1, shift), (1, 0)])
        kernel(x, block=1, stream=stream)
    assert x.item() == sum(range(50))


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "u8", "f2", "f8", "c8"])
def test_dtypes(dtype):
    kernel = cx.compile(PLAIN).instantiate("add", np.dtype(dtype), np.int8(3))
    assert run(kernel, np.array([4], dtype)) == [7]


@pytest.mark.parametrize("spelling", ["long", "long long", "int64_t"])
def test_int64_is_the_type_that_the_source_specialises(spelling):
    source = f"{PLAIN}\ntemplate <> __global__ void add<{spelling}>({spelling} *x) {{ *x = 9; }}"
    assert run(cx.compile(source).instantiate("add", np.int64), np.int64([0])) == [9]


def test_pytorch_dtypes():
    torch = pytest.importorskip("torch")
    module = cx.compile(PLAIN)
    assert module.instantiate("add", torch.float32) is module.instantiate("add", np.float32)
    assert module.instantiate("add", torch.bfloat16).params[0].ctype == "__nv_bfloat16 *"


def test_one_kernel_for_every_spelling_and_thread():
    module = cx.compile(PLAIN, instantiate="add<int>")
    kernel = module.instantiate("add", np.float32, 2, False)
    assert run(kernel, np.float32([5])) == [3]
    assert module.instantiate("add", "float", "1 + 1", np.False_) is kernel
    assert module.instantiate("add<float, 2, false>") is kernel
    assert module.instantiate("add", np.int32) == module.kernels["add<int>"]
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(module.instantiate, ["add"] * 4, [float] * 4))) == 1
    assert len(module.kernels) == 3


def test_lifetime():
    module = cx.compile(PLAIN)
    kernel, alive = module.instantiate("add", "int"), weakref.ref(module)
    del module
    assert run(kernel, np.int32([1])) == [2]
    kernel.module.close()
    with pytest.raises(ValueError, match="closed"):
        run(kernel, np.int32([1]))
    with pytest.raises(ValueError, match="closed"):
        kernel.module.instantiate("add", "int")
    del kernel
    gc.collect()
    assert alive() is None


def test_a_pickled_instance_shares_the_symbols_where_it_arrives():
    kernel = pickle.loads(pickle.dumps(cx.compile(STATEFUL).instantiate("amplify", "int")))
    kernel.module.symbols["gains"].copy_from([(4, 0)] * 2)
    assert run(kernel, np.int32([2])) == [8]


def test_headers_are_as_they_were(tmp_path, compiler):
    (tmp_path / "n.h").write_text("#define N 1")
    source = '#include "n.h"\ntemplate <class T> __global__ void k(T *x) { *x = N; }'
    module = cx.compile(source, include_dirs=tmp_path, compiler=compiler)
    (tmp_path / "n.h").write_text("#define N 2")
    assert run(module.instantiate("k", "uint"), np.uint32([0])) == [1]


def test_linked_code_without_symbols():
    source = "__device__ int f(); template <class T> __global__ void k(T *x) { *x = f(); }"
    module = cx.compile(source, link=b"__device__ int f() { return 9; }")
    equal(run(module.instantiate("k", "float"), np.float32([0])), [9])


POINTERS = """__device__ int one() { return 1; } __device__ int (*chosen)() = one;
    template <class T> __global__ void add(T *x) { *x = chosen(); }"""


@pytest.mark.parametrize(
    "make",
    [
        lambda: cx.Module(cx.compile(PLAIN).ptx),
        lambda: cx.compile(POINTERS),
        lambda: cx.compile(PLAIN, link=b"__device__ int state;"),
        lambda: cx.compile(f"#define Q(x) #x\n#include Q(math.h)\n{PLAIN}"),
    ],
    ids=["no source", "function pointers", "linked symbols", "computed include"],
)
def test_where_it_cannot_be(make):
    with pytest.raises(cx.NotSupportedError, match=r"instantiate=\['add<int>'\]"):
        make().instantiate("add", np.int32)


def test_mistakes_change_nothing():
    module = cx.compile(PLAIN)
    for arguments, error in [
        (("add", 1.5), TypeError),
        (("add", np.dtype("i4,i4")), TypeError),
        (("add", "int\n#error"), ValueError),
        (("add", "int", 2**64), OverflowError),
        ((3,), TypeError),
        ((), TypeError),
        (("add", "Absent"), cx.CompileError),
        (("absent", "int"), cx.CompileError),
    ]:
        with pytest.raises(error):
            module.instantiate(*arguments)
    assert not module.kernels
