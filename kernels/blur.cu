// The kernel of `python -m cuda_ext demo`.

constexpr int RADIUS = 3;

__constant__ float taps[2 * RADIUS + 1][2 * RADIUS + 1];

// Pixels past an edge repeat the nearest one.
__global__ void blur(const float *image, float *blurred, int width, int height)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height)
        return;
    float sum = 0;
    for (int dy = -RADIUS; dy <= RADIUS; dy++) {
        const float *row = image + min(max(y + dy, 0), height - 1) * width;
        for (int dx = -RADIUS; dx <= RADIUS; dx++)
            sum += taps[dy + RADIUS][dx + RADIUS] * row[min(max(x + dx, 0), width - 1)];
    }
    blurred[y * width + x] = sum;
}
