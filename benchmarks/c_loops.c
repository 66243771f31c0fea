/* The C contestant: bare loops over the driver API, on the legacy default stream. It declares what
 * it calls, so that gcc alone builds it. Every function returns the driver's first error, or 0. */
#include <stddef.h>
#include <stdint.h>

enum { THREADS = 256, TABLE_BYTES = 1024 };

typedef struct { /* CUDA_KERNEL_NODE_PARAMS_v2 */
    void *function;
    unsigned grid[3], block[3], shared;
    void **arguments, **extra, *kernel, *context;
} KernelNode;

/* Filled in by c_driver.py. */
struct {
    int (*launch)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                  void *stream, void **arguments, void **extra);
    int (*upload)(uint64_t target, const void *source, size_t nbytes, void *stream);
    int (*download)(void *target, uint64_t source, size_t nbytes, void *stream);
    int (*synchronize)(void *stream);
    int (*launch_graph)(void *graph, void *stream);
    int (*add_kernel_node)(void **node, void *graph, void **after, size_t count,
                           const KernelNode *parameters);
    int (*update_kernel_node)(void *executable, void *node, const KernelNode *parameters);
} driver;

static int launch_axpy(void *function, uint64_t x, uint64_t y)
{
    float a = 2;
    int n = THREADS;
    void *arguments[] = {&a, &x, &y, &n};
    return driver.launch(function, 1, 1, 1, THREADS, 1, 1, 0, NULL, arguments, NULL);
}

static int download_now(void *host, uint64_t device, size_t nbytes)
{
    int error = driver.download(host, device, nbytes, NULL);
    return error ? error : driver.synchronize(NULL);
}

int launch(void *function, uint64_t x, uint64_t y, size_t count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = launch_axpy(function, x, y);
    return error;
}

int launch_struct(void *function, void *line, uint64_t x, uint64_t y, size_t count)
{
    void *arguments[] = {line, &x, &y};
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = driver.launch(function, 1, 1, 1, THREADS, 1, 1, 0, NULL, arguments, NULL);
    return error;
}

/* Reads `y` back after each launch, unless `out` is NULL. */
int write_and_launch(void *function, uint64_t symbol, const void *table, uint64_t x, uint64_t y,
                     void *out, size_t count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++) {
        error = driver.upload(symbol, table, TABLE_BYTES, NULL);
        if (!error)
            error = launch_axpy(function, x, y);
        if (!error && out)
            error = download_now(out, y, THREADS * sizeof(float));
    }
    return error;
}

int add_launches(void *graph, void *function, uint64_t x, uint64_t y, size_t count)
{
    float a = 2;
    int n = THREADS;
    void *arguments[] = {&a, &x, &y, &n};
    KernelNode parameters = {function, {1, 1, 1}, {THREADS, 1, 1}, .arguments = arguments};
    void *node = NULL;
    int error = 0;
    for (size_t i = 0; i < count && !error; i++) {
        void *previous = node;
        error = driver.add_kernel_node(&node, graph, i ? &previous : NULL, i > 0, &parameters);
    }
    return error;
}

int replay(void *graph, size_t count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++) {
        error = driver.launch_graph(graph, NULL);
        if (!error)
            error = driver.synchronize(NULL);
    }
    return error;
}

int upload(uint64_t device, const void *host, size_t nbytes, size_t count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = driver.upload(device, host, nbytes, NULL);
    return error ? error : driver.synchronize(NULL);
}

int download(uint64_t device, void *host, size_t nbytes, size_t count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = download_now(host, device, nbytes);
    return error;
}

/* Step i launches `mix` with values[i], after writing row i of `tables` unless that is NULL. */
int plain_steps(void *mix, uint64_t salts, uint64_t state, size_t cycles, unsigned *values,
                char *tables, void *out, size_t count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++) {
        void *arguments[] = {&values[i], &state, &cycles};
        if (tables)
            error = driver.upload(salts, tables + i * TABLE_BYTES, TABLE_BYTES, NULL);
        if (!error)
            error = driver.launch(mix, 1, 1, 1, THREADS, 1, 1, 0, NULL, arguments, NULL);
        if (!error && out)
            error = download_now(out, state, THREADS * sizeof(unsigned));
    }
    return error ? error : driver.synchronize(NULL);
}

/* The same as a chain of `length` steps, in which a write is a kernel that carries the bytes. */
int add_steps(void *mix, uint64_t salts, uint64_t state, size_t cycles, unsigned *values,
              char *tables, void *put, void **nodes, void *graph, size_t length)
{
    KernelNode write = {put, {16, 1, 1}, {8, 1, 1}, .arguments = (void *[]){&salts, tables}};
    KernelNode step = {
        mix, {1, 1, 1}, {THREADS, 1, 1}, .arguments = (void *[]){values, &state, &cycles}};
    int error = 0;
    for (size_t i = 0; i < (tables ? 2 * length : length) && !error; i++)
        error = driver.add_kernel_node(&nodes[i], graph, i ? &nodes[i - 1] : NULL, i > 0,
                                       tables && i % 2 == 0 ? &write : &step);
    return error;
}

/* `count` is a multiple of `length`. */
int chained_steps(void *mix, uint64_t salts, uint64_t state, size_t cycles, unsigned *values,
                  char *tables, void *put, void **nodes, void *executable, size_t length,
                  size_t count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++) {
        KernelNode step = {
            mix, {1, 1, 1}, {THREADS, 1, 1}, .arguments = (void *[]){&values[i], &state, &cycles}};
        void **node = &nodes[i % length * (tables ? 2 : 1)];
        if (tables) {
            KernelNode write = {put,
                                {16, 1, 1},
                                {8, 1, 1},
                                .arguments = (void *[]){&salts, tables + i * TABLE_BYTES}};
            error = driver.update_kernel_node(executable, *node++, &write);
        }
        if (!error)
            error = driver.update_kernel_node(executable, *node, &step);
        if (!error && (i + 1) % length == 0)
            error = driver.launch_graph(executable, NULL);
    }
    return error ? error : driver.synchronize(NULL);
}

int simulate(void *diffuse, uint64_t symbol, uint64_t a, uint64_t b, float *heat, size_t cells,
             size_t steps)
{
    uint64_t buffers[] = {a, b};
    int n = (int)cells, error = driver.upload(a, heat, cells * sizeof *heat, NULL);
    for (int t = 0; t < (int)steps && !error; t++) {
        struct {
            float rate, power;
            int cell;
        } heating = {0.25F, (float)(t % 10), 7 * t % n};
        void *arguments[] = {&buffers[t % 2], &buffers[1 - t % 2], &n};
        error = driver.upload(symbol, &heating, sizeof heating, NULL);
        if (!error)
            error = driver.launch(diffuse, (unsigned)n / THREADS, 1, 1, THREADS, 1, 1, 0, NULL,
                                  arguments, NULL);
    }
    return error ? error : download_now(heat, buffers[steps % 2], cells * sizeof *heat);
}
