#define I (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void spin_lock(int *lock, volatile int *count)
{
    while (atomicCAS(lock, 0, 1))
        ;
    __threadfence();
    *count = *count + 1;
    __threadfence();
    atomicExch(lock, 0);
}

// Each thread waits for the next one: in its warp, in the next warp or in the next block.
__global__ void wait_for_next(volatile int *x, int n)
{
    if (I + 1 < n)
        while (!x[I + 1])
            ;
    x[I] = I + 1 < n ? x[I + 1] + 1 : 1;
}

__device__ __noinline__ int is_odd(int n);
__device__ __noinline__ int is_even(int n) { return n ? 1 - !is_odd(n - 1) : 1; }
__device__ __noinline__ int is_odd(int n) { return n ? 1 - !is_even(n - 1) : 0; }

struct Pair { long long sum; char depth; };

// Passes a pointer to its own local memory down, and a struct back up.
__device__ __noinline__ Pair descend(const int *above, int n)
{
    int here[2] = {*above + n, 0};
    if (!n)
        return {here[0], 0};
    Pair below = descend(here, n - 1);
    return {below.sum + here[n / 100], char(below.depth + 1)};
}

__global__ void recursion(long long (*out)[3])
{
    int zero = 0;
    Pair pair = descend(&zero, I % 7);
    out[I][0] = is_even(I % 9), out[I][1] = pair.sum, out[I][2] = pair.depth;
}

struct Shape {
    __device__ virtual int area(int size) const = 0;
    __device__ virtual ~Shape() {}
};
struct Square : Shape { __device__ int area(int size) const override { return size * size; } };
struct Strip : Shape { __device__ int area(int size) const override { return size * 3; } };

__device__ int negate(int x) { return -x; }
__device__ int halve(int x) { return x / 2; }
__device__ int (*operations[])(int) = {negate, halve};

__device__ int table[] = {10, 20, 30};
struct __attribute__((packed)) Unaligned { char tag; int *pointer; };
__device__ Unaligned unaligned = {1, table + 2};

__global__ void indirect(int *out)
{
    Shape *shape = I % 3 ? (Shape *)new Square : new Strip;
    out[I] = operations[I % 2](shape->area(I)) + *unaligned.pointer;
    delete shape;
}

__global__ void jump_table(int *x)
{
    int v = x[I];
    switch (v % 9) {
    case 0: v += 7; break;
    case 1: v *= 3;
    case 2: v ^= 5; break;
    case 3: return;
    case 4: v = __popc(v); break;
    case 5: v <<= 2; break;
    case 6: v = -v; break;
    default: v /= 3;
    }
    x[I] = v;
}

// The halves of a warp meet at two different shuffles, and the barrier counts exited threads out.
__global__ void meet(int *out)
{
    __shared__ int seen[64];
    if (I >= 50)
        return;
    int value = 0;
    if (I < 16)
        value = __shfl_xor_sync(~0u, I * 2, 16);
    else if (I < 32)
        value = __shfl_xor_sync(~0u, I + 100, 16) * 3;
    seen[I] = value;
    int count = __syncthreads_count(I % 2);
    out[I] = seen[(I + 20) % 50] + count;
}

__global__ void hand_over(int *out)
{
    __shared__ int box[32];
    for (int round = 0; round < 3; round++) {
        if (I < 32) {
            box[I] = I + round;
            asm volatile("bar.arrive 1, 64;" ::: "memory");
            asm volatile("bar.sync 2, 64;" ::: "memory");
        } else if (I < 64) {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            out[I - 32] += box[63 - I];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
}

__global__ void coordinates(unsigned (*out)[6])
{
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    unsigned *row = out[block * blockDim.x * blockDim.y * blockDim.z + thread];
    row[0] = blockIdx.z, row[1] = blockIdx.y, row[2] = blockIdx.x;
    row[3] = threadIdx.z, row[4] = threadIdx.y, row[5] = threadIdx.x;
}

__device__ __noinline__ double add_up(int pairs, ...)
{
    va_list rest;
    va_start(rest, pairs);
    double sum = 0;
    while (pairs--) {
        int weight = va_arg(rest, int);
        sum += weight * va_arg(rest, double);
    }
    va_end(rest);
    return sum;
}

__global__ void variadic(double *out) { out[I] = add_up(I % 3, I, 0.5, 3, 1.0 * I) + add_up(0); }

__global__ void aligned_blocks(size_t *remainders)
{
    size_t alignment = 16 << I % 8;
    char *block = (char *)__nv_aligned_device_malloc(I + 1, alignment);
    block[I] = 1;
    asm volatile("rem.u64 %0, %1, %2;" : "=l"(remainders[I]) : "l"(block), "l"(alignment));
    free(block);
}

// Each block passes a running total on, with its flag in the same 16 bytes.
__global__ void chain(unsigned long long (*links)[2])
{
    unsigned long long flag = 0, total = 0;
    while (I && !flag)
        asm volatile("{ .reg .b128 q; ld.relaxed.gpu.b128 q, [%2]; mov.b128 {%0, %1}, q; }"
                     : "=l"(flag), "=l"(total) : "l"(links[I - 1]));
    asm volatile("{ .reg .b128 q; mov.b128 q, {%0, %1}; st.relaxed.gpu.b128 [%2], q; }"
                 :: "l"(1ull), "l"(total + I), "l"(links[I]));
}

__global__ void variable_array(int *out)
{
    int n = I % 5 + 1, *items; // NVRTC has no alloca(), though nvcc does
    asm volatile("alloca.u64 %0, %1, 4; cvta.local.u64 %0, %0;" : "=l"(items) : "l"(n * sizeof(int)));
    for (int i = 0; i < n; i++)
        items[i] = i * I;
    out[I] = items[out[I] % n];
}
