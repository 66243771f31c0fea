// Each kind of fetch, with handles from each kind of place, in a dependent kernel.
struct Handles { cudaTextureObject_t layers, line; cudaSurfaceObject_t surface; };
__constant__ cudaTextureObject_t tables[4];

__device__ __noinline__ float sample(cudaTextureObject_t texture, float x)
{
    return tex2D<float>(texture, x, 0.5f) + tex2Dgather<float4>(texture, x, x, 1).y;
}

extern "C" __global__ void k(float *out, const Handles *handles, cudaTextureObject_t volume)
{
    int i = threadIdx.x, width;
    asm volatile("griddepcontrol.wait;");
    asm("txq.width.b32 %0, [%1];" : "=r"(width) : "l"(volume));
    float sum = tex3D<float>(volume, i, width, 2) + tex2DLod<float>(volume, i, i, 1);
    sum += tex1DLayered<float>(volume, i, 1) + tex2DLayered<float>(volume, i, i, 2);
    sum += tex1Dfetch<int>(i & 1 ? volume : handles->line, i);
    sum += sample(volume, i) + surf2Dread<float>(volume, 4 * i, 0, cudaBoundaryModeClamp);
    surf1Dwrite(make_uchar4(i, 0, 0, 0), volume, 4 * i, cudaBoundaryModeZero);
    asm volatile("griddepcontrol.launch_dependents;");
    out[i] = sum + sample(tables[i & 3], 0);
}
