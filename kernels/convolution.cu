// A 2-D convolution for Kernel Tuner, which defines the block size and the tunable parameters:
// rows_per_thread, and use_tile (whether a block stages its pixels in dynamic shared memory).

constexpr int SIDE = 9; // of the filter

__constant__ float taps[SIDE * SIDE];

// `padded` is SIDE - 1 pixels wider and higher than `out`, whose sides are whole numbers of tiles.
extern "C" __global__ void convolve(float *out, const float *padded, int width)
{
    constexpr int TILE_HEIGHT = block_size_y * rows_per_thread;
    int left = blockIdx.x * block_size_x, top = blockIdx.y * TILE_HEIGHT;
    int pitch = width + SIDE - 1;
    const float *pixels = padded + top * pitch + left;
#if use_tile
    extern __shared__ float tile[];
    constexpr int TILE_PITCH = block_size_x + SIDE - 1;
    for (int y = threadIdx.y; y < TILE_HEIGHT + SIDE - 1; y += block_size_y)
        for (int x = threadIdx.x; x < TILE_PITCH; x += block_size_x)
            tile[y * TILE_PITCH + x] = pixels[y * pitch + x];
    __syncthreads();
    pixels = tile;
    pitch = TILE_PITCH;
#endif
    int first_row = threadIdx.y * rows_per_thread;
    float sums[rows_per_thread] = {};
#pragma unroll
    for (int dy = 0; dy < SIDE; dy++)
#pragma unroll
        for (int dx = 0; dx < SIDE; dx++)
#pragma unroll
            for (int row = 0; row < rows_per_thread; row++)
                sums[row] += taps[dy * SIDE + dx] * pixels[(first_row + row + dy) * pitch + threadIdx.x + dx];
#pragma unroll
    for (int row = 0; row < rows_per_thread; row++)
        out[(top + first_row + row) * width + left + threadIdx.x] = sums[row];
}
