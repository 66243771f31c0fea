"""Enlarges an image: a texture interpolates it, and a surface takes the result."""

import numpy as np

import cuda_ext as cx

enlarge = cx.compile(r"""
__global__ void enlarge(cudaTextureObject_t image, cudaSurfaceObject_t out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) {
        float value = tex2D<float>(image, (x + 0.5f) / width, (y + 0.5f) / height);
        surf2Dwrite(value, out, x * sizeof(float), y);
    }
}""").get_function("enlarge")

image = np.float32([[0, 8, 16], [32, 40, 48]])
height, width = 4, 6
texture = cx.Texture(image, filter="linear", address="clamp", normalized=True)
surface = cx.Surface(np.zeros((height, width), np.float32))
enlarge(texture, surface, width, height, threads=(width, height))
print(surface.to_numpy())

across = np.interp(np.arange(width) / 2 - 0.25, [0, 1, 2], [0, 8, 16])
down = np.interp(np.arange(height) / 2 - 0.25, [0, 1], [0, 32])
# A GPU interpolates with 8-bit weights.
assert np.allclose(surface.to_numpy(), down[:, None] + across, atol=40 / 256)
