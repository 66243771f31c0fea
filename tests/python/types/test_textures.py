"""Textures and surfaces against a NumPy model of the hardware's sampler."""

import gc
import hashlib
import itertools

import numpy as np
import pytest
import texture_cases
from numpy.testing import assert_allclose, assert_array_equal

import cuda_ext as cx

SOURCE = r"""
template <class T> __device__ T fetch(cudaTextureObject_t t, int ndim, const float *at) {
    if (ndim == 1) return tex1D<T>(t, at[0]);
    return ndim == 2 ? tex2D<T>(t, at[0], at[1]) : tex3D<T>(t, at[0], at[1], at[2]);
}
template <class T>
__global__ void sample(cudaTextureObject_t t, int ndim, const float *at, T *out) {
    out[threadIdx.x] = fetch<T>(t, ndim, at + ndim * threadIdx.x);
}

struct Layer { float gain; cudaTextureObject_t image; };
__constant__ cudaTextureObject_t bound;
__device__ Layer layers[2];
__global__ void from_symbols(float *out) {
    out[0] = tex1D<float>(bound, 1.5f);
    for (int i = 0; i < 2; i++) out[1 + i] = layers[i].gain * tex1D<float>(layers[i].image, .5f);
}

__global__ void gather(cudaTextureObject_t t, float4 *out) { *out = tex2Dgather<float4>(t, 1, 1); }

template <class T>
__global__ void mirror(cudaSurfaceObject_t from, cudaSurfaceObject_t to, int ndim) {
    int x = threadIdx.x * sizeof(T), flipped = (blockDim.x - 1 - threadIdx.x) * sizeof(T);
    int y = threadIdx.y, z = threadIdx.z;
    if (ndim == 1) surf1Dwrite(surf1Dread<T>(from, x), to, flipped);
    if (ndim == 2) surf2Dwrite(surf2Dread<T>(from, x, y), to, flipped, y);
    if (ndim == 3) surf3Dwrite(surf3Dread<T>(from, x, y, z), to, flipped, y, z);
}
__global__ void past_the_edges(cudaSurfaceObject_t s, int *out) {
    out[0] = surf2Dread<int>(s, -4, 0, cudaBoundaryModeClamp);
    out[1] = surf2Dread<int>(s, 400, 9, cudaBoundaryModeClamp);
    out[2] = surf2Dread<int>(s, 400, 0, cudaBoundaryModeZero);
    surf2Dwrite(-1, s, 0, 9, cudaBoundaryModeZero);
    surf2Dwrite(-2, s, 400, 0, cudaBoundaryModeClamp);
}
__global__ void poke(cudaSurfaceObject_t s, int x) { surf1Dwrite(1, s, x); }
"""
VECTORS = {"f": "float4", "i": "int4", "u": "uint4"}
SURFACE_TYPES = {"u1": "unsigned char", "i2": "short", "f4": "float"}
SHAPES = [(7,), (5, 7), (3, 5, 7)]
SAMPLES = 256


@pytest.fixture(scope="module")
def module():
    templates = [f"sample<{name}>" for name in VECTORS.values()]
    templates += [f"mirror<{name}>" for name in [*SURFACE_TYPES.values(), "float4"]]
    return cx.compile(SOURCE, instantiate=templates)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def sample(module, texture, at, kind="f"):
    """All four channels at each row of `at`, whose columns are x, y and z."""
    at, out = np.asarray(at, "f4"), np.zeros((len(at), 4), f"{kind}4")
    module.get_function(f"sample<{VECTORS[kind]}>")(texture, at.shape[1], at, out, block=len(at))
    return out


def centres(shape):
    return np.indices(shape).reshape(len(shape), -1)[::-1].T + 0.5


def addressed(index, extent, mode):
    """Where an index leads; `extent` stands for the border."""
    if mode == "clamp":
        return index.clip(0, extent - 1)
    if mode == "wrap":
        return index % extent
    if mode == "mirror":
        return np.minimum(index % (2 * extent), (-1 - index) % (2 * extent))
    return np.where((index < 0) | (index >= extent), extent, index)


def model(texels, at, filter, address):
    """Samples `texels`, whose last axis is the channels, at coordinates that count texels."""
    ndim = at.shape[1]
    bordered = np.pad(texels.astype("f8"), [(0, 1)] * ndim + [(0, 0)])
    at = at[:, ::-1] - (0.5 if filter == "linear" else 0)
    first = np.floor(at).astype(int)
    fraction = at - first if filter == "linear" else np.zeros_like(at)
    total = 0
    for corner in itertools.product((0, 1), repeat=ndim):
        index = [addressed(first[:, k] + corner[k], texels.shape[k], address) for k in range(ndim)]
        weight = np.where(corner, fraction, 1 - fraction).prod(axis=1, keepdims=True)
        total = total + weight * bordered[tuple(index)]
    return total


def make_texture(texels, **settings):
    channels = texels.shape[-1]
    return cx.Texture(texels if channels > 1 else texels[..., 0], channels=channels, **settings)


@pytest.mark.parametrize("channels", [1, 2, 4])
@pytest.mark.parametrize("filter", ["point", "linear"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_address_mode(module, random, shape, filter, channels):
    texels = random.uniform(-1, 1, (*shape, channels)).astype("f4")
    extent = np.array(shape[::-1])
    # On odd quarters, the weights are exact in 8 bits, and no point lies on a texel's edge.
    at = random.integers(-5 * extent, 7 * extent, (SAMPLES, len(shape))) / 2 + 0.25
    at[: SAMPLES // 2] %= extent
    modes = [(mode, True) for mode in ("clamp", "wrap", "mirror", "border")]
    for address, normalized in [*modes, ("clamp", False), ("border", False)]:
        texture = make_texture(texels, filter=filter, address=address, normalized=normalized)
        got = sample(module, texture, at / extent if normalized else at)[:, :channels]
        expected = model(texels, at, filter, address)
        assert_allclose(got, expected, atol=1e-6, err_msg=f"{address}, {normalized=}")


def test_filter_weights_have_eight_bits(module):
    fraction = np.arange(1024) / 1024
    got = sample(module, cx.Texture(np.float32([0, 1]), filter="linear"), 0.5 + fraction[:, None])
    assert_array_equal(got[:, 0], np.floor(fraction * 256 + 0.5) / 256)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_filtering_anywhere_is_within_the_weights_precision(module, random, shape):
    texels = random.uniform(0, 1, (*shape, 1)).astype("f4")
    at = random.uniform(-1, 8, (SAMPLES, len(shape))).astype("f4")
    got = sample(module, make_texture(texels, filter="linear"), at)[:, :1]
    assert_allclose(got, model(texels, at, "linear", "clamp"), atol=len(shape) / 256)


@pytest.mark.parametrize("channels", [1, 2, 4])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4"])
def test_every_texel_type_comes_back_exactly(module, random, dtype, channels):
    shape = (3, 5, channels)
    if dtype[0] == "f":
        texels = random.normal(size=shape).astype(dtype)
    else:
        texels = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    got = sample(module, make_texture(texels), centres(shape[:2]), dtype[0])
    assert_array_equal(got[:, :channels], texels.reshape(-1, channels))


def scaled(texels):
    """What as_float makes of them."""
    if texels.dtype.kind == "f":
        return texels
    return np.maximum(texels / np.float32(np.iinfo(texels.dtype).max), -1)


@pytest.mark.parametrize("dtype", texture_cases.DTYPES)
def test_a_buffer_texture_gives_its_texels_and_then_zeros(dtype):
    for settings, texels, _, index, got in texture_cases.cases("BUFFER", dtype):
        padded = np.pad(scaled(texels) if settings["as_float"] else texels, [(0, 1), (0, 0)])
        expected = padded[addressed(index, len(texels), "border")]
        assert_array_equal(got[:, : texels.shape[-1]], expected)


@pytest.mark.parametrize("dtype", texture_cases.DTYPES)
@pytest.mark.parametrize("way", [way for way in texture_cases.WAYS if way != "BUFFER"])
def test_layers_and_scaled_integers_in_every_mode(way, dtype):
    for settings, stored, points, index, got in texture_cases.cases(way, dtype):
        texels = scaled(stored) if settings["as_float"] else stored
        layers = texels if way.startswith("LAYERS") else texels[None]
        extent = np.array(layers.shape[-2:0:-1])
        at = points[:, : len(extent)] * (extent if settings["normalized"] else 1.0)
        each = [model(layer, at, settings["filter"], settings["address"]) for layer in layers]
        # The index has no sign, so a negative one is past the last layer too.
        chosen = np.minimum(index.astype("u4"), len(layers) - 1)
        expected = np.array(each)[chosen, np.arange(len(at))]
        error = np.ptp([texels.min(), texels.max(), 0]) / 128 * (settings["filter"] == "linear")
        assert_allclose(got[:, : texels.shape[-1]], expected, 0, error, err_msg=str(settings))


# What the test below gives on an H200.
GPU_DIGESTS = {
    "BUFFER": "d55b1275c1327c19",
    "PLAIN_1D": "18abc09b35ea1e24",
    "PLAIN_2D": "db9bf5c4dda9ac56",
    "PLAIN_3D": "ccad0d43f662f107",
    "LAYERS_1D": "ccfaeb3a789716fc",
    "LAYERS_2D": "f38b89efbb7b22c9",
}


@pytest.mark.parametrize("way", texture_cases.WAYS)
def test_every_bit_is_as_on_a_gpu(way):
    digest = hashlib.sha256()
    for dtype in texture_cases.DTYPES:
        for *_, got in texture_cases.cases(way, dtype, count=512):
            digest.update(got.astype("f8"))
    assert digest.hexdigest()[:16] == GPU_DIGESTS[way]


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "f2", "f4"])
def test_as_float_of_every_value(dtype):
    texels = np.arange(-(2**15), 2**15).astype(dtype)[: 256 if dtype[1] == "1" else None]
    texture = cx.Texture(texels, kind="buffer", as_float=True)
    got = texture_cases.sample(texture, "BUFFER", None, np.arange(len(texels)))
    assert_array_equal(got[:, 0], scaled(texels))


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (4, 1), (1, 1, 1), (1, 2, 3), (4, 1, 3)])
def test_layers_of_any_size_and_their_update(shape):
    texels = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    texture = cx.Texture(0 * texels, kind="layered")
    texture.copy_from(cx.to_device(texels))
    at = centres(shape)
    layers, way = at[:, -1].astype(int), f"LAYERS_{len(shape) - 1}D"
    got = texture_cases.sample(texture, way, np.pad(at, [(0, 0), (0, 3 - len(shape))]), layers)
    assert_array_equal(got[:, 0], texels.ravel())


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "uint8"),
        ({"kind": "buffer", "address": "border"}, "uint8, kind 'buffer'"),
        ({"kind": "layered", "as_float": True}, "uint8 as floats, kind 'layered'"),
    ],
)
def test_what_a_texture_says_of_itself(settings, said):
    with cx.Texture(np.zeros((3, 2), "u1"), **settings) as texture:
        assert (texture.shape, texture.dtype) == ((3, 2), "u1")
    assert repr(texture) == f"<cuda_ext.Texture of {said}, shape (3, 2), on device 0, closed>"


def test_filtering_flushes_denormals_and_keeps_the_sign_of_zero(module):
    texture = cx.Texture(np.float32([1e-40, 1e-40, -0.0, -0.0, np.nan, 1]), filter="linear")
    got = sample(module, texture, [[1], [3], [5]])[:, 0]
    assert_array_equal(got.view("u4"), [0, 0x80000000, 0x7FFFFFFF])


def test_halves_are_filtered(module):
    texture = cx.Texture(np.float16([1, 2, -4]), filter="linear")
    assert_array_equal(sample(module, texture, [[1], [1.75]])[:, 0], [1.5, 0.5])


@pytest.mark.parametrize("shape", [(1,), (1, 1), (1, 1, 1), (1, 33), (33, 1), (2, 257), (2, 1, 3)])
def test_any_width(module, shape):
    texels = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    assert_array_equal(sample(module, cx.Texture(texels), centres(shape))[:, 0], texels.ravel())


@pytest.mark.parametrize("where", ["host", "device", "pinned"])
def test_sources_of_any_layout_and_updates(module, where):
    whole = np.arange(140, dtype="f4").reshape(10, 14)
    source = whole if where == "host" else cx.to_device(whole, memory=where)
    texture = cx.Texture(source[::2, ::-2])
    assert_array_equal(sample(module, texture, centres((5, 7)))[:, 0], whole[::2, ::-2].ravel())
    texture.copy_from(source[:7, :5].T)
    assert_array_equal(sample(module, texture, centres((5, 7)))[:, 0], whole[:7, :5].T.ravel())


def test_an_update_or_a_release_comes_after_queued_reads(module):
    texture, stream = cx.Texture(np.float32([1])), cx.Stream()
    at, out = cx.zeros(1, "f4"), cx.zeros((2, 4), "f4")
    kernel = module.get_function("sample<float4>")
    kernel(texture, 1, at, out[0], block=1, stream=stream)
    texture.copy_from(np.float32([2]))
    kernel(texture, 1, at, out[1], block=1, stream=stream)
    del texture
    gc.collect()
    assert_array_equal(out.to_numpy()[:, 0], [1, 2])


def test_symbols_keep_their_textures_alive(module):
    module.get_global("bound").copy_from(cx.Texture(np.float32([4, 5])))
    module.get_global("layers").copy_from(
        [{"gain": gain, "image": cx.Texture(np.float32([3]))} for gain in (2, 10)]
    )
    gc.collect()
    cx.synchronize()
    out = np.zeros(3, "f4")
    module.get_function("from_symbols")(out, block=1)
    assert_array_equal(out, [5, 6, 30])


def test_gather(module):
    out = np.zeros(4, "f4")
    module.get_function("gather")(cx.Texture(np.float32([[1, 2], [3, 4]])), out, block=1)
    assert_array_equal(out, [3, 4, 2, 1])


def test_gather_at_an_edge_and_of_scaled_bytes():
    gather = cx.compile("""__global__ void k(cudaTextureObject_t t, float x, float y, float4 *out) {
        *out = tex2Dgather<float4>(t, x, y, 0);
    }""").kernels["k"]
    out, square = np.zeros(4, "f4"), cx.Texture(np.float32([[1, 2], [3, 4]]))
    for x, y, want in [(0.2, 1, [3, 3, 1, 1]), (1, 0.2, [1, 2, 2, 1]), (1.7, 1, [4, 4, 2, 2])]:
        gather(square, x, y, out, block=1)
        assert_array_equal(out, want)
    gather(cx.Texture(np.int8([[-128, -127], [100, 64]]), as_float=True), 1, 1, out, block=1)
    assert_array_equal(out, np.float32([25801, 16513, -32767, -32767]) / np.float32(32767))


@pytest.mark.parametrize(
    ("array", "settings", "pattern"),
    [
        (np.zeros(4, "f8"), {}, "float64"),
        (np.zeros((2, 2, 2, 2), "f4"), {}, "3"),
        (np.zeros(0, "f4"), {}, "empty"),
        (np.zeros((4, 3), "f4"), {"channels": 3}, "channels"),
        (np.zeros((4, 4), "f4"), {"channels": 2}, "channels"),
        (np.zeros(4, "f4"), {"filter": "cubic"}, "linear"),
        (np.zeros(4, "f4"), {"address": "repeat"}, "wrap"),
        (np.zeros((1, 1, 20000), "u1"), {}, "20000"),
        (np.zeros(4, "f4"), {"kind": "linear"}, "'array', 'buffer' or 'layered'"),
        (np.zeros(4, "f4"), {"kind": "layered"}, "layers and 1 or 2"),
        (np.zeros((2, 2, 2, 2), "f4"), {"kind": "layered"}, "layers and 1 or 2"),
        (np.zeros((2, 2), "f4"), {"kind": "layered", "channels": 2}, "layers.*channels"),
        (np.zeros((0, 2), "f4"), {"kind": "layered"}, "empty"),
        (np.zeros((2049, 1), "u1"), {"kind": "layered"}, "layers of at most 2048"),
        (np.zeros((2049, 1, 1), "u1"), {"kind": "layered"}, "layers of at most 2048"),
        (np.zeros((1, 40000, 1), "u1"), {"kind": "layered"}, "height of at most"),
        (np.zeros(4, "f8"), {"kind": "buffer"}, "float64"),
        (np.zeros(0, "f4"), {"kind": "buffer"}, "empty"),
        (np.zeros(8, "f4"), {"kind": "buffer", "channels": 4}, "channels"),
        # A GPU accepts the rest, and quietly does something else.
        (np.zeros(4, "i4"), {"as_float": True}, "as_float.*8 or 16 bits"),
        (np.zeros(4, "f4"), {"kind": "buffer", "filter": "linear"}, "buffer.*filter"),
        (np.zeros(4, "f4"), {"kind": "buffer", "normalized": True}, "buffer.*normalized"),
        (np.zeros(4, "f4"), {"kind": "buffer", "address": "clamp"}, "buffer.*address"),
        (np.zeros(4, "f4"), {"kind": "buffer", "address": "wrap"}, "buffer.*address"),
        (np.zeros(4, "f4"), {"address": "wrap"}, "normalized"),
        (np.zeros(4, "f4"), {"address": "mirror"}, "normalized"),
        (np.zeros(4, "i4"), {"filter": "linear"}, "linear"),
    ],
)
def test_impossible_textures_are_refused(array, settings, pattern):
    with pytest.raises((TypeError, ValueError), match=pattern):
        cx.Texture(array, **settings)


def test_a_refused_update_changes_nothing(module):
    texture = cx.Texture(np.float32([[1, 2]]))
    with pytest.raises(ValueError, match="shape"):
        texture.copy_from(np.zeros((2, 2), "f4"))
    assert_array_equal(sample(module, texture, centres((1, 2)))[:, 0], [1, 2])


@pytest.mark.parametrize("dtype", SURFACE_TYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_surfaces(module, random, shape, dtype):
    array = random.integers(0, 200, shape).astype(dtype)
    source, target = cx.Surface(array), cx.Surface(np.zeros_like(array))
    kernel = module.get_function(f"mirror<{SURFACE_TYPES[dtype]}>")
    kernel(source, target, len(shape), block=shape[::-1])
    assert_array_equal(target.to_numpy(), array[..., ::-1], strict=True)


def test_a_surface_of_four_channels(module):
    array = np.arange(60, dtype="f4").reshape(3, 5, 4)
    source, target = cx.Surface(array, channels=4), cx.Surface(0 * array, channels=4)
    module.get_function("mirror<float4>")(source, target, 2, block=(5, 3))
    assert_array_equal(target.to_numpy(), array[:, ::-1])


def test_surface_boundaries(module):
    surface, out = cx.Surface(np.int32([[1, 2, 3], [4, 5, 6]])), np.ones(3, "i4")
    module.get_function("past_the_edges")(surface, out, block=1)
    assert_array_equal(out, [1, 6, 0])
    assert_array_equal(surface.to_numpy(), [[1, 2, -2], [4, 5, 6]])


@pytest.mark.cpu_device
@pytest.mark.parametrize(("x", "pattern"), [(12, "outside a surface"), (1, "counts bytes")])
def test_a_bad_surface_access_is_named(module, x, pattern):
    surface = cx.Surface(np.zeros(3, "i4"))
    with pytest.raises(cx.KernelFault, match=pattern):
        module.get_function("poke")(surface, x, block=1)
        cx.synchronize()
    assert not surface.to_numpy().any()
