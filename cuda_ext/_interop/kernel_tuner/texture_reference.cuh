// The texture references of CUDA 11, over texture objects.
#pragma once

template <class Texel, int Axes = 1, cudaTextureReadMode Mode = cudaReadModeElementType>
struct cuda_ext_texture {
    cudaTextureObject_t object;
    // Never read: their types tell the host what the source declared.
    Texel texel;
    char axes[Axes];
    char read_mode[Mode == cudaReadModeNormalizedFloat ? 2 : 1];
};

namespace cuda_ext_texture_detail {

template <int Channels> struct floats { using type = float; };
template <> struct floats<2> { using type = float2; };
template <> struct floats<4> { using type = float4; };

template <class T> __device__ auto channel(T texel, int) -> decltype(texel.x);
template <class T> __device__ T channel(T texel, long);

// The host converts the texels of a normalised texture to floats.
template <class Texel, cudaTextureReadMode Mode> struct result { using type = Texel; };
template <class Texel>
struct result<Texel, cudaReadModeNormalizedFloat> : floats<sizeof(Texel) / sizeof(channel(Texel(), 0))> {};

} // namespace cuda_ext_texture_detail

template <class T, cudaTextureReadMode M, class R = typename cuda_ext_texture_detail::result<T, M>::type>
__device__ R tex1D(const cuda_ext_texture<T, 1, M> &reference, float x)
{
    return tex1D<R>(reference.object, x);
}

template <class T, cudaTextureReadMode M, class R = typename cuda_ext_texture_detail::result<T, M>::type>
__device__ R tex1Dfetch(const cuda_ext_texture<T, 1, M> &reference, int i)
{
    return tex1D<R>(reference.object, i + 0.5f);
}

template <class T, cudaTextureReadMode M, class R = typename cuda_ext_texture_detail::result<T, M>::type>
__device__ R tex2D(const cuda_ext_texture<T, 2, M> &reference, float x, float y)
{
    return tex2D<R>(reference.object, x, y);
}

template <class T, cudaTextureReadMode M, class R = typename cuda_ext_texture_detail::result<T, M>::type>
__device__ R tex3D(const cuda_ext_texture<T, 3, M> &reference, float x, float y, float z)
{
    return tex3D<R>(reference.object, x, y, z);
}
