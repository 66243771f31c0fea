/* The CPU device's parser, decoder and linker; then the executor, plain and with the checks, on
 * whatever loads. */
#include <stdlib.h>
#include <string.h>

#include "cpu/checks/totals.h"
#include "cpu/checks/watched_launch.h"
#include "cpu/checks/written.h"

#define UNUSED __attribute__((unused))

enum { MAX_ALLOCATIONS = 256, MAX_BYTES = 1 << 20, BUFFER_BYTES = 1 << 14, KERNELS_RUN = 3 };

static ExecAllocation allocations[MAX_ALLOCATIONS];
static Tracking trackings[MAX_ALLOCATIONS];
static size_t allocation_count;

static uint64_t allocate(void *context UNUSED, const char *name, size_t size, size_t alignment,
                         bool constant, bool managed UNUSED)
{
    void *memory;
    if (allocation_count == MAX_ALLOCATIONS || size > MAX_BYTES || alignment > MAX_BYTES ||
        posix_memalign(&memory, alignment > 256 ? alignment : 256, size ? size : 1))
        return 0;
    memset(memory, 0, size);
    Tracking *tracking = &trackings[allocation_count];
    *tracking = (Tracking){.base = (uintptr_t)memory, .size = size};
    written_mark(tracking, 0, size / 2, true);
    written_watch(tracking);
    allocations[allocation_count++] = (ExecAllocation){.base = (uintptr_t)memory,
                                                       .size = size,
                                                       .read_only = constant,
                                                       .name = name,
                                                       .tracking = tracking};
    return (uintptr_t)memory;
}

static void keep(void *context UNUSED, uint64_t address UNUSED)
{
}

static int find(void *context UNUSED, uint64_t address, bool writes UNUSED, ExecAllocation *found)
{
    *found = allocations[0];
    for (size_t i = 0; i < allocation_count; i++)
        if (address - allocations[i].base < allocations[i].size)
            *found = allocations[i];
    return 0;
}

static int print(void *context UNUSED, ExecReader *reader, uint64_t format,
                 uint64_t arguments UNUSED)
{
    char bytes[4];
    return reader->read(reader, format, bytes, sizeof bytes);
}

static uint64_t heap_allocate(void *context, uint64_t size, uint64_t alignment)
{
    return allocate(context, NULL, size, alignment, false, false);
}

static int refuse(ExecError *error)
{
    *error = (ExecError){EXEC_ILLEGAL_ADDRESS, "refused"};
    return -1;
}

static int heap_free(void *context UNUSED, uint64_t address, ExecError *error)
{
    return address % 16 ? refuse(error) : 0;
}

static int fetch(void *context UNUSED, const ExecTextureFetch *request, ExecTexel *texel,
                 ExecError *error)
{
    *texel = (ExecTexel){0};
    return request->handle ? 0 : refuse(error);
}

static int touch(void *context UNUSED, const ExecSurfaceAccess *access, void *data,
                 ExecError *error)
{
    memset(data, 0, access->size);
    return access->handle ? 0 : refuse(error);
}

static int measure(void *context UNUSED, uint64_t handle, bool surface UNUSED, uint32_t extent[3],
                   ExecError *error)
{
    memset(extent, 0, 3 * sizeof *extent);
    return handle ? 0 : refuse(error);
}

static int give_up(void *context UNUSED, uint64_t finished_blocks UNUSED)
{
    return 1;
}

/* Every 8-byte parameter points to the buffer, and the others are small numbers. */
static void run(const ExecKernel *kernel, uint64_t buffer)
{
    char *parameters = calloc(kernel->parameter_bytes + 1, 1);
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const ExecParameter *parameter = &kernel->parameters[i];
        if (parameter->size == sizeof buffer)
            memcpy(parameters + parameter->offset, &buffer, sizeof buffer);
        else if (parameter->size)
            parameters[parameter->offset] = 5;
    }
    ExecLaunch launch = {.kernel = kernel,
                         .grid = {1, 1, 1},
                         .block = {12, 3, 2},
                         .dynamic_shared = 256,
                         .parameters = parameters,
                         .cooperative = true,
                         .stack_size = 1024,
                         .poll = give_up};
    ExecError error;
    if (exec_run(&launch, &error) < 0 && (error.status == EXEC_OK || !error.message[0]))
        abort();
    WatchedLaunch *watched =
        watched_launch_run((WatchOptions){.checks = true, .counts = true}, &launch, &error);
    free(watched ? watched_launch_end(watched, &(Standing){0}, &error) : NULL);
    free(totals_take());
    free(parameters);
}

/* A form feed divides the input into two sources to link. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const ExecHost host = {NULL,          allocate,  keep,  find,  print,
                                  heap_allocate, heap_free, fetch, touch, measure};
    const char *text = (const char *)data, *divider = memchr(data, '\f', size);
    size_t first = divider ? (size_t)(divider - text) : size;
    ExecSource sources[] = {{"first", text, first}, {NULL, divider, size - first}};
    uint64_t buffer = heap_allocate(NULL, BUFFER_BYTES, 0);
    ExecError error;
    ExecProgram *program = exec_program_load(sources, divider ? 2 : 1, &host, &error);
    if (!program && (error.status == EXEC_OK || !error.message[0]))
        abort();
    for (size_t i = 0; program && i < exec_kernel_count(program) && i < KERNELS_RUN; i++)
        run(exec_kernel_at(program, i), buffer);
    exec_program_free(program);
    footprints_forget_all();
    while (allocation_count) {
        free((void *)(uintptr_t)allocations[--allocation_count].base);
        free(trackings[allocation_count].states);
    }
    return 0;
}
