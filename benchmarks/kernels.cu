// The small kernels add to `y`, so that the result shows whether every launch ran.

__constant__ float table[256];
__constant__ float taps[3][3];

struct Line {
    char tag;
    double slope;
    float offset;
    int n;
};

struct Settings {
    float dt, damping;
    int step;
    bool wraps;
    float3 wind;
    float bounds[2];
    double time;
};

__constant__ Settings settings;
__constant__ float settings_as_floats[sizeof(Settings) / sizeof(float)];
__constant__ float gravity[3];

// So that the symbols count as used.
extern "C" __global__ void read_settings(float *out)
{
    *out = settings.dt + settings_as_floats[0] + gravity[0];
}

extern "C" __global__ void axpy(float a, const float *x, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i];
}

extern "C" __global__ void axpy_table(float a, const float *x, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i] + table[0] + table[255];
}

extern "C" __global__ void add_line(Line line, const float *x, float *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < line.n)
        y[i] += line.slope * x[i] + line.offset + line.tag;
}

extern "C" __global__ void filter(const float *frame, float *out, int width, int height)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height)
        return;
    float sum = 0;
    for (int dy = 0; dy < 3; dy++) {
        for (int dx = 0; dx < 3; dx++) {
            int row = min(max(y + dy - 1, 0), height - 1);
            int column = min(max(x + dx - 1, 0), width - 1);
            sum += taps[dy][dx] * frame[row * width + column];
        }
    }
    out[y * width + x] = sum;
}

__constant__ __align__(8) unsigned salts[256];

// The result shows whether the steps ran in order, each with its own values.
extern "C" __global__ void mix(unsigned value, unsigned *state, int cycles)
{
    state[threadIdx.x] = state[threadIdx.x] * 3 + value + salts[0] + salts[255];
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
}

struct Heating {
    float rate, power;
    int cell;
};
__constant__ Heating heating;

// One step of heat along a ring, of which one cell is heated.
extern "C" __global__ void diffuse(const float *before, float *after, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    float flow = before[(i + n - 1) % n] + before[(i + 1) % n] - 2 * before[i];
    after[i] = before[i] + heating.rate * flow + (i == heating.cell ? heating.power : 0);
}

// How a hand-built graph writes `salts`.
struct Salts {
    unsigned long long words[128];
};

extern "C" __global__ void put_salts(unsigned long long *target,
                                     const __grid_constant__ Salts given)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    target[i] = given.words[i];
}
