"""Textures of every kind and setting, with awkward coordinates, for comparing devices."""

import functools
import itertools
import math

import numpy as np

import cuda_ext as cx

SOURCE = r"""
enum Way { BUFFER, PLAIN_1D, PLAIN_2D, PLAIN_3D, LAYERS_1D, LAYERS_2D };
template <class T> __device__ T fetch(cudaTextureObject_t t, Way way, float3 p, int i) {
    switch (way) {
    case BUFFER: return tex1Dfetch<T>(t, i);
    case PLAIN_1D: return tex1D<T>(t, p.x);
    case PLAIN_2D: return tex2D<T>(t, p.x, p.y);
    case PLAIN_3D: return tex3D<T>(t, p.x, p.y, p.z);
    case LAYERS_1D: return tex1DLayered<T>(t, p.x, i);
    default: return tex2DLayered<T>(t, p.x, p.y, i);
    }
}
template <class T>
__global__ void sample(cudaTextureObject_t t, Way way, const float3 *at, const int *index, T *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = fetch<T>(t, way, at[i], index[i]);
}
"""
VECTORS = {"f": "float4", "i": "int4", "u": "uint4"}
WAYS = {
    "BUFFER": ("buffer", (37,)),
    "PLAIN_1D": ("array", (11,)),
    "PLAIN_2D": ("array", (5, 7)),
    "PLAIN_3D": ("array", (3, 5, 7)),
    "LAYERS_1D": ("layered", (3, 11)),
    "LAYERS_2D": ("layered", (3, 5, 7)),
}
DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4"]
ADDRESSES = [(mode, True) for mode in ("clamp", "wrap", "mirror", "border")]
ADDRESSES += [("clamp", False), ("border", False)]
ODD_INDICES = [-(2**31), -65536, -1, 65535, 65536, 65537, 2**28, 2**30, 2**31 - 1]


@functools.cache
def module():
    return cx.compile(SOURCE, instantiate=[f"sample<{name}>" for name in VECTORS.values()])


def sample(texture, way, at, index, result="f"):
    """All four channels, for each row of x, y and z in `at` and each layer or texel in `index`."""
    out = np.zeros((len(index), 4), f"{result}4")
    kernel = module().get_function(f"sample<{VECTORS[result]}>")
    at = np.zeros((len(index), 3)) if at is None else at
    block = math.gcd(len(out), 128)
    kernel(texture, way, np.float32(at), np.int32(index), out, grid=len(out) // block, block=block)
    return out


def random_texels(random, shape, dtype):
    if dtype[0] == "f":
        return (random.randint(-(2**20), 2**20, shape) / 2**18).astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    texels = random.randint(low, high + 1, shape, dtype)
    texels.flat[:3] = [low, low + 1, high][: texels.size]
    return texels


def settings_for(kind, dtype):
    for as_float in [False, True][: 1 + (dtype in DTYPES[:4])]:
        if kind == "buffer":
            yield {"as_float": as_float}
            continue
        filters = ["point", "linear"][: 1 + (as_float or dtype[0] == "f")]
        for filter, (address, normalized) in itertools.product(filters, ADDRESSES):
            yield {
                "as_float": as_float,
                "filter": filter,
                "address": address,
                "normalized": normalized,
            }


def cases(way, dtype, count=128):
    """Yields (settings, texels, at, index, what the device reads), the same ones each time."""
    random = np.random.RandomState(0)  # whose numbers NumPy keeps from version to version
    kind, shape = WAYS[way]
    extent = np.array([*shape[::-1], 1, 1][:3])
    for channels, settings in itertools.product([1, 2, 4], list(settings_for(kind, dtype))):
        texels = random_texels(random, (*shape, channels), dtype)
        at = random.uniform(-1.5, 2.5, (count, 3))
        at[count // 4 :] = random.uniform(-0.1, 1.1, (count - count // 4, 3))
        at = np.float32(at if settings.get("normalized") else at * extent)
        index = random.randint(-1, shape[0] + 1, count)
        index[: len(ODD_INDICES)] = ODD_INDICES
        array = texels if channels > 1 else texels[..., 0]
        texture = cx.Texture(array, kind=kind, channels=channels, **settings)
        result = "f" if settings["as_float"] else dtype[0]
        yield settings, texels, at, index, sample(texture, way, at, index, result)
