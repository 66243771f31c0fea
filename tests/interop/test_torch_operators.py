"""cuda_ext.torch.op, on the tensors of whichever device the suite runs on."""

import enum
import itertools
import weakref

import numpy as np
import pytest
from interop_helpers import DELAY
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

torch = pytest.importorskip("torch")
op = pytest.importorskip("cuda_ext.torch").op

SOURCE = r"""
#include <cuda/std/array>
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuComplex.h>
namespace s = cuda::std;
#define EACH for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i = n)

enum class Edge : short { Clamp, Wrap };
struct Pair { float gain; int steps; };
struct Holder { float *x, *y; };
union Either { int i; float f; };
__device__ float total;

__global__ void scale(const float *__restrict__ x, float *y, float a, size_t n) {
    EACH y[i] = a * x[i];
}
__global__ void shift(const float *x, float *y, float a, size_t n) { EACH y[i] = a + x[i]; }
__global__ void swap(float *x, float *y, float a, size_t n) {
    EACH { float former = x[i]; x[i] = a * y[i]; y[i] = former; }
}
__global__ void accumulate(const float *x) { total += *x; }
__global__ void tick() { total += 1; }
template <class T, class... More> __global__ void sum(T *out, More... more) { *out = (more + ...); }

__global__ void numbers(double *out, bool b, signed char c, unsigned long long seed, Edge edge,
                        __half h, __nv_bfloat16 bf, __nv_fp8_e4m3 e, double d, cuComplex z) {
    double all[] = {double(b), double(c), double(seed >> 60), double(edge), float(h), float(bf),
                    float(e), d, z.x, z.y};
    for (double each : all) *out++ = each;
}
__global__ void vectors(float4 *out, float2 f, dim3 d, __half2 h, s::array<int2, 2> a) {
    *out = make_float4(f.y, d.z, float(h.y), a[1].x);
}
__global__ void pointers(const void *bytes, float *maybe, const float *const *rows, float **outs,
                         s::span<const float> flat,
                         s::mdspan<float, s::dextents<int, 2>, s::layout_stride> grid) {
    if (maybe) *maybe = 1;
    *outs[0] = *rows[1] + *(const char *)bytes;
    *outs[1] = flat.size();
    grid(0, 1) = 5;
}
__global__ void names(float *self, float in, float lambda, float, int block, Edge mode, int in_) {
    *self = in + 10 * lambda + 100 * block + 1000 * int(mode) + 10000 * in_;
}

__global__ void by_struct(Pair p) {}
__global__ void by_holder(Holder p) {}
__global__ void by_union(Either p) {}
__global__ void by_texture(cudaTextureObject_t p) {}
__global__ void by_textures(cudaTextureObject_t *p) {}
__global__ void by_function(float (*p)(float)) {}
__global__ void by_tables(float ***p) {}
__global__ void by_array(s::array<float *, 2> p) {}
"""
SERIAL = itertools.count()


def over_n(x, y, a, n):
    return {"threads": n}


def once(*args):
    return {"block": 1}


def new_name():
    return f"tests::op{next(SERIAL)}"


@pytest.fixture(scope="module")
def module():
    return cx.compile(SOURCE)


@pytest.fixture(scope="module")
def scale(module):
    return op("tests::scale", module.kernels["scale"], over_n)


@pytest.fixture(autouse=True)
def fresh_compiler(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch.compiler.reset()
    # Inductor would spend seconds on finding the processor's vector instructions.
    with torch._inductor.config.patch({"cpp.vec_isa_ok": False}):
        yield


def tensor(values, dtype=torch.float32, **keywords):
    device = "cpu" if cx.driver() == "cpu" else "cuda"
    return torch.tensor(values, dtype=dtype, device=device, **keywords)


def compiled(function, **options):
    return torch.compile(function, fullgraph=True, **options)


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    return compiled if request.param == "compiled" else lambda function: function


def scaled(operator):
    def function(x, a):
        y = torch.empty_like(x)
        operator(x, y, a, x.numel())
        return y

    return function


# Schemas


def test_the_schema_comes_from_the_signature(scale):
    assert scale is torch.ops.tests.scale.default
    assert str(scale._schema) == "tests::scale(Tensor? x, Tensor(a1!)? y, float a, SymInt n) -> ()"


@pytest.mark.parametrize("requires_grad", [False, True])
def test_opcheck(scale, requires_grad):
    x = tensor([1, 2, 3], requires_grad=requires_grad)
    results = torch.library.opcheck(torch.ops.tests.scale, (x, torch.zeros_like(x), 3.0, 3))
    assert set(results.values()) == {"SUCCESS"}


def test_numbers(module, run):
    Edge = enum.IntEnum("Edge", "Clamp Wrap", start=0)
    numbers, out = op(new_name(), module.kernels["numbers"], once), tensor([0] * 10, torch.float64)
    run(lambda out: numbers(out, True, -3, 2**64 - 1, Edge.Wrap, 0.5, 2, 1.5, 0.1, 3 - 4j))(out)
    equal(out.tolist(), [1, -3, 15, 1, 0.5, 2, 1.5, 0.1, 3, -4])


def test_vectors_and_arrays(module, run):
    vectors, out = op(new_name(), module.kernels["vectors"], once), tensor([0] * 4)
    run(lambda out: vectors(out, (1, 2.5), [1, 2, len(out)], (0, 0.5), [(1, 2), (3, 4)]))(out)
    equal(out.tolist(), [2.5, 4, 0.5, 3])


def test_every_kind_of_pointer(module, run):
    pointers = op(new_name(), module.kernels["pointers"], once)
    mutated = [each.name for each in pointers._schema.arguments if each.alias_info]
    assert mutated == ["maybe", "outs", "grid"]
    outs, grid, rows = [tensor([0]), tensor([0])], tensor([[0, 0], [0, 0]]), [tensor([1, 2])] * 2
    args = tensor([7], torch.int8), None, rows, outs, tensor([0] * 6), grid.T
    run(pointers)(*args)
    equal([each.item() for each in outs], [8, 6])
    equal(grid.tolist(), [[0, 0], [5, 0]])
    assert all(each._version for each in (*outs, grid)) and not rows[0]._version


def test_names_that_python_or_pytorch_keep_for_themselves(module, run):
    names, out = op(new_name(), module.kernels["names"], once), tensor([0])
    expected = ["self", "in_1", "lambda_", "arg3", "block", "mode", "in_"]
    assert [each.name for each in names._schema.arguments] == expected
    function = run(lambda out: names(out, 1, lambda_=2, arg3=0, block=3, mode=1, in_=5))
    function(out)
    assert out.item() == 51321
    with torch.inference_mode():
        function(out := tensor([0]))
    assert out.item() == 51321
    assert set(torch.library.opcheck(names, (out, 1, 2, 0, 3, 1, 5)).values()) == {"SUCCESS"}


def test_a_name_that_is_taken_is_refused(module):
    library = torch.library.Library("others", "FRAGMENT")
    library.define("theirs(Tensor x) -> ()")
    for name in ("aten::add", "aten::mine", "mine::name", "load_library::k", "others::theirs"):
        with pytest.raises(ValueError, match="choose another"):
            op(name, module.kernels["names"], once)


def test_template_instances_as_overloads(module, run):
    name = new_name()
    for dtype in (torch.int32, torch.float64):
        kernel = module.instantiate("sum", dtype, "int", "int")
        overload, out = op(f"{name}.{str(dtype)[6:]}", kernel, once), tensor([0], dtype)
        run(lambda out, overload=overload: overload(out, 2, 3))(out)
        assert out.item() == 5


@pytest.mark.parametrize(
    "kind", ["struct", "holder", "union", "texture", "textures", "function", "tables", "array"]
)
def test_what_no_schema_can_say_is_refused_at_once(module, kind):
    with pytest.raises(TypeError, match=rf"parameter 'p' of by_{kind}.*no argument of an operator"):
        op("tests::refused", module.kernels[f"by_{kind}"], once)
    assert not hasattr(torch.ops.tests, "refused")


def test_an_image_with_no_types_needs_a_signature():
    ptx = """.version 7.0\n.target sm_75\n.address_size 64
    .visible .entry set(.param .u64 p, .param .u32 v) {
        .reg .u64 a; .reg .u32 b; ld.param.u64 a, [p]; ld.param.u32 b, [v]; st.u32 [a], b; ret;
    }"""
    image, out = cx.Module(ptx), tensor([0], torch.int32)
    with pytest.raises(TypeError, match="signature="):
        op(new_name(), image.kernels["set"], once)
    op(new_name(), image.get_function("set", "int *out, int value"), once)(out, value=7)
    assert out.item() == 7


def test_mistakes_in_a_definition(module):
    kernel = module.kernels["scale"]
    with pytest.raises(ValueError, match="namespace::name"):
        op("scale", kernel, over_n)
    with pytest.raises(TypeError, match="expected a Kernel"):
        op(new_name(), kernel[1, 1], over_n)
    for launch in ({"threads": 1}, lambda n: {"threads": n}):
        with pytest.raises(TypeError, match="lambda x, y, a, n"):
            op(new_name(), kernel, launch)
    with pytest.raises(TypeError, match="returned int"):
        op(new_name(), kernel, lambda x, y, a, n: n)(None, None, 1, 1)


def test_the_package_alone_does_not_import_pytorch(python):
    assert python("import sys; print('torch' in sys.modules)").stdout == "False\n"


# Calls


def test_the_launch_checks_its_arguments(module, scale):
    x = tensor([1, 2])
    with pytest.raises(TypeError, match="parameter 'y'"):
        scale(x, x.double(), 1, 2)
    with pytest.raises(OverflowError, match="parameter 'n'"):
        op(new_name(), module.kernels["scale"], once)(x, x, 1, -1)
    with pytest.raises(ValueError, match="resolve_neg"):
        scale(x, x.clone()._neg_view(), 1, 2)


def test_strided_tensors_fare_as_in_a_launch(scale, run):
    x, y = tensor([[1, 2], [3, 4]]), tensor([[0, 0], [0, 0]])
    call = run(lambda x, y: scale(x.T, y, 2, 4))
    if cx.driver() == "cpu":
        call(x, y)
        equal(y.tolist(), 2 * np.array(x.tolist()).T)
    else:
        with pytest.raises(ValueError, match="contiguous"):
            call(x, y)


def test_inductor_keeps_the_strides_and_the_order_of_the_source(scale):
    def model(x):
        y = torch.zeros(x.shape[::-1], device=x.device)
        before = y + 1
        scale((x + 1).T.contiguous(), y, 2, x.numel())
        scale(y[0], y[1], 3, y.shape[1])
        scale(y, y, 0.5, y.numel())
        return y + before

    values = np.arange(12.0).reshape(4, 3)
    expected = (values.T + 1) * 2
    expected[1] = 3 * expected[0]
    for function in (model, compiled(model)):
        equal(function(tensor(values)).tolist(), expected / 2 + 1)


@pytest.mark.parametrize("dynamic", [None, True])
def test_sizes_and_floats_that_change(scale, dynamic):
    function = compiled(scaled(scale), dynamic=dynamic)
    for size, a in [(2, 0.5), (3, 1.5), (4, 2.5), (5, 0.5)]:
        equal(function(tensor(range(size)), a).tolist(), a * np.arange(size))
    with torch.compiler.set_stance("fail_on_recompile"):
        equal(function(tensor(range(300)), 0.5).tolist(), np.arange(300) / 2)


def test_an_empty_tensor(scale, run):
    assert run(scaled(scale))(tensor([]), 2).shape == (0,)


def test_a_kernel_that_writes_no_tensor_is_not_dead_code(module):
    accumulate, tick = (
        op(new_name(), module.kernels[name], once) for name in ("accumulate", "tick")
    )
    module.symbols["total"].fill(0)
    compiled(lambda x: (accumulate(x), tick(), accumulate(x), x)[-1])(tensor([3]))
    assert module.symbols["total"].item() == 7


def test_export(scale):
    class Model(torch.nn.Module):
        def forward(self, x):
            return scaled(scale)(x, 3)

    program = torch.export.export(
        Model(), (tensor([1, 2]),), dynamic_shapes=[[torch.export.Dim("n")]]
    )
    for each in (program, program.run_decompositions()):
        equal(each.module()(tensor([1, 2, 3])).tolist(), [3, 6, 9])


def test_meta_tensors(scale):
    meta = torch.empty(3, device="meta")
    assert scaled(scale)(meta, 2).is_meta
    with pytest.raises(ValueError, match="meta"):
        scale(meta, tensor([0] * 3), 2, 3)


def test_a_tensor_over_a_buffer_is_written_when_the_call_returns(scale):
    x, y = (torch.from_dlpack(cx.to_device([1, 2], "f4")) for _ in range(2))
    scale(x, y, 3, 2)
    assert y.tolist() == [3, 6]


# Autograd


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_writing_a_saved_tensor_is_noticed(scale, run, mode):
    weight, saved, source = tensor([1, 2], requires_grad=True), tensor([3, 4]), tensor([5, 6])
    loss, unharmed = (weight * saved).sum(), (weight * source).sum()
    with mode():
        run(lambda x, y: scale(x, y, 2, 2))(source, saved)
    unharmed.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_gradient_is_never_silently_missing(scale, run):
    x = tensor([1, 2], requires_grad=True)
    y = run(lambda x: scaled(scale)(x, 3) + x)(x)
    assert y.tolist() == [4, 8]
    with pytest.raises(RuntimeError, match="tests::scale, which has no derivative"):
        y.sum().backward()
    run(lambda x: scaled(scale)(x.detach(), 3) + x)(x).sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_overwriting_a_result_or_its_view_cuts_its_gradient(scale, run):
    def function(x, other):
        y = x + x
        scale(other, y[1:], 3, 1)
        return y

    y = run(function)(tensor([1, 2], requires_grad=True), tensor([5]))
    assert y.tolist() == [2, 15]
    with pytest.raises(RuntimeError, match="no derivative"):
        y.sum().backward()


def test_a_parameter_is_written_only_with_no_grad(scale):
    weight = torch.nn.Parameter(tensor([1, 2]))
    with pytest.raises(RuntimeError, match="leaf"):
        scale(weight, weight, 2, 2)
    with torch.no_grad():
        scale(weight, weight, 3, 2)
    assert weight.tolist() == [3, 6] and weight.is_leaf


def test_other_kinds_of_differentiation_are_refused(scale):
    x, forward_ad = tensor([1, 2]), torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        scaled(scale)(forward_ad.make_dual(x, x), 2)
    with pytest.raises(RuntimeError):
        torch.func.grad(lambda x: scaled(scale)(x, 2).sum())(x)
    with pytest.raises(RuntimeError):
        torch.func.jvp(lambda x: scaled(scale)(x, 2), (x,), (x,))


def test_inside_an_autograd_function(scale, run):
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return scaled(scale)(x, 3)

        @staticmethod
        def backward(ctx, grad):
            return scaled(scale)(grad.contiguous(), 3)

    x = tensor([1, 2], requires_grad=True)
    y = run(lambda x: Triple.apply(x.clone()))(x)
    y.backward(tensor([1, 10]))
    assert (y.tolist(), x.grad.tolist()) == ([3, 6], [3, 30])


# The same name again


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_new_kernel_takes_over(module, mode):
    name, x = new_name(), tensor([1, 2])
    function = compiled(scaled(op(name, module.kernels["scale"], over_n)), mode=mode)
    assert [function(x, 3).tolist() for _ in range(3)] == [[3, 6]] * 3
    op(name, module.kernels["shift"], over_n)
    assert [function(x, 3).tolist() for _ in range(3)] == [[4, 5]] * 3


def test_a_new_signature_takes_over_from_what_was_cached(module):
    name, results = new_name(), []
    for kernel in ("scale", "swap"):
        operator = op(name, module.kernels[kernel], over_n)

        def function(x, y, operator=operator):
            x, y = x.clone(), y.clone()
            before = 100 * x
            operator(x, y, 3, 1)
            return before + x + y

        results.append((operator, compiled(function)(tensor([1]), tensor([10])).item()))
    assert [each[1] for each in results] == [104, 131]
    with pytest.raises(RuntimeError, match="defined again"):
        results[0][0](None, None, 0, 0)


# On a GPU


@pytest.mark.gpu
@pytest.mark.parametrize("elsewhere", [False, True])
def test_it_runs_on_pytorchs_current_stream(cuda_device, scale, elsewhere):
    x, graph = tensor([1, 2]), torch.cuda.CUDAGraph()
    with cx.Stream() if elsewhere else cx.current_device():
        with torch.cuda.stream(torch.cuda.Stream()):
            scaled(scale)(x, 1)
            torch.cuda._sleep(DELAY)
            assert (scaled(scale)(x + 1, 3) + 1).tolist() == [7, 10]
        with torch.cuda.graph(graph):
            scale(x, x, 2, 2)
    graph.replay()
    graph.replay()
    assert x.tolist() == [4, 8]


@pytest.mark.gpu
def test_it_keeps_no_tensor_alive(cuda_device, module, scale):
    pointers = op(new_name(), module.kernels["pointers"], once)
    x, grid = tensor([1, 2]), tensor([[0, 0]])
    storages = [weakref.ref(each.untyped_storage()) for each in (x, grid)]
    for _ in range(3):
        pointers(x, x, [x, x], [x, x], x, grid)
        torch.cuda._sleep(DELAY)
        scale(x, grid, 2, 2)
    del x, grid
    assert [each() for each in storages] == [None, None]


@pytest.mark.gpu
@pytest.mark.parametrize("dynamic", [False, True])
def test_reduce_overhead_replays_a_graph(cuda_device, module, dynamic):
    launches = []
    counted = op(
        new_name(), module.kernels["scale"], lambda *args: launches.append(1) or over_n(*args)
    )
    model = compiled(
        lambda x: scaled(counted)(x + 1, 3.0) + 1, mode="reduce-overhead", dynamic=dynamic
    )
    for size, step in itertools.product([1000, 10], range(8)):
        equal(model(tensor([step] * size)).tolist(), [3 * step + 4] * size)
    assert len(launches) == 4


@pytest.mark.gpu
def test_reduce_overhead_with_lists_and_spans(cuda_device, module):
    pointers = op(new_name(), module.kernels["pointers"], once)

    def model(x):
        outs, grid = [x * 0, x * 2], x.new_zeros(2, 2)
        pointers(x * 0, None, [x, x + 1], outs, x + 2, grid)
        return outs[0] + outs[1] + grid.sum()

    model = compiled(model, mode="reduce-overhead")
    assert [model(tensor([step])).item() for step in range(5)] == [7, 8, 9, 10, 11]


@pytest.mark.gpu
def test_a_gpu_takes_no_cpu_tensor(cuda_device, scale):
    with pytest.raises(TypeError, match="parameter 'x'"):
        scale(torch.ones(2), tensor([0, 0]), 1, 2)
