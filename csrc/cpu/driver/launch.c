#include "cpu/driver/launch.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/arena.h"
#include "cpu/checks/watched_launch.h"
#include "cpu/driver/allocation.h"
#include "cpu/driver/context_lifetime.h"
#include "cpu/driver/executor_hooks.h"
#include "cpu/driver/kernel_attributes.h"
#include "cpu/driver/stream.h"
#include "cpu/program/names.h"
#include "os/clock.h"

typedef struct {
    Command command;
    LaunchRequest request;
    size_t parameter_bytes;
    _Alignas(16) unsigned char parameters[];
} Launch;

static struct {
    const ExecLaunch *launch;
    int64_t since;
    atomic_uint_fast64_t finished_blocks;
} running;

static int note_progress(void *unused, uint64_t finished_blocks)
{
    (void)unused;
    running.finished_blocks = finished_blocks;
    return 0;
}

void launch_progress(CxKernelProgress *progress)
{
    driver_lock();
    const ExecLaunch *launch = running.launch;
    *progress = (CxKernelProgress){0};
    if (launch) {
        snprintf(progress->kernel, sizeof progress->kernel, "%s",
                 source_name(launch->kernel->name, (char[MAX_SPELLED_NAME]){0}));
        progress->blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
        progress->finished_blocks = running.finished_blocks;
        progress->nanoseconds = coarse_monotonic_ns() - running.since;
    }
    driver_unlock();
}

/* Returns the report of a hazard, or NULL. */
static char *run_watched(const ExecLaunch *launch, WatchOptions options, const Watch *watch,
                         ExecError *error)
{
    executor_hooks_begin_grid(options.checks ? GRID_CHECKED : GRID_UNCHECKED);
    WatchedLaunch *watched = watched_launch_run(options, launch, error);
    if (!watched)
        return NULL;
    if (error->status == EXEC_OK && watched_launch_moves_unwritten(watched)) {
        executor_hooks_begin_grid(GRID_MOVING_STATES);
        exec_run(launch, error);
    }
    driver_lock();
    char *report = watched_launch_end(watched, &watch->standing, error);
    driver_unlock();
    return report;
}

static CUresult run_launch(Command *command, const Watch *watch)
{
    static atomic_int never;
    const Launch *self = (const Launch *)command;
    const LaunchRequest *request = &self->request;
    const Function *function = resource_find(request->function, HANDLE_FUNCTION);
    if (!function)
        return call_fail(CUDA_ERROR_LAUNCH_FAILED,
                         "a module was unloaded before its queued kernel ran");
    Module *module = function->module;
    ExecLaunch launch = {.kernel = function->kernel,
                         .dynamic_shared = request->dynamic_shared,
                         .parameters = self->parameters,
                         .cooperative = request->cooperative,
                         .stack_size = module->resource.context->stack_size,
                         .interrupt = command->is_move ? &never : &scheduler_stop_kernel,
                         .poll = note_progress};
    memcpy(launch.grid, request->grid, sizeof launch.grid);
    memcpy(launch.block, request->block, sizeof launch.block);
    ExecError error = {0};
    module->references++;
    running.launch = &launch;
    running.since = coarse_monotonic_ns();
    running.finished_blocks = 0;
    char *report = NULL;
    uint64_t tag = module->tag;
    memory_use_begin();
    if (watch->modes) {
        WatchOptions options = {.checks = is_checked(watch),
                                .counts = watch->modes & CX_WATCH_COUNTS && !command->is_move,
                                .is_move = command->is_move,
                                .tag = tag};
        report = run_watched(&launch, options, watch, &error);
    } else {
        executor_hooks_begin_grid(GRID_UNCHECKED);
        exec_run(&launch, &error);
    }
    memory_use_end();
    running.launch = NULL;
    module_drop_reference(module);
    if (report)
        return call_fail_with_report(report);
    /* Whoever interrupted it knows. */
    return error.status == EXEC_OK || error.status == EXEC_INTERRUPTED
               ? CUDA_SUCCESS
               : call_fail_in_executor(&error);
}

static bool is_within(const uint32_t size[3], uint32_t x, uint32_t y, uint32_t z)
{
    return size[0] && size[1] && size[2] && size[0] <= x && size[1] <= y && size[2] <= z;
}

static CUresult check_block(const ExecKernel *kernel, const uint32_t block[3])
{
    if (!is_within(block, MAX_BLOCK_THREADS, MAX_BLOCK_THREADS, MAX_BLOCK_Z) ||
        block[0] * block[1] * block[2] > kernel->max_threads)
        return call_fail(
            CUDA_ERROR_INVALID_VALUE,
            "a block of (%u, %u, %u) is empty or past the limits (%u threads, %d in z)", block[0],
            block[1], block[2], kernel->max_threads, MAX_BLOCK_Z);
    const uint32_t *required = kernel->required_block;
    if (required[0] && memcmp(required, block, sizeof kernel->required_block) != 0)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the kernel requires a block of (%u, %u, %u)",
                         required[0], required[1], required[2]);
    return CUDA_SUCCESS;
}

static CUresult check_launch(const Function *function, const LaunchRequest *request)
{
    const ExecKernel *kernel = function->kernel;
    const uint32_t *grid = request->grid, *block = request->block;
    if (kernel->unsupported)
        return call_fail(CUDA_ERROR_NOT_SUPPORTED, "%s", kernel->unsupported);
    if (!is_within(grid, MAX_GRID_X, MAX_GRID_YZ, MAX_GRID_YZ))
        return call_fail(CUDA_ERROR_INVALID_VALUE,
                         "a grid of (%u, %u, %u) is empty or past the limits", grid[0], grid[1],
                         grid[2]);
    CUresult result = check_block(kernel, block);
    if (result)
        return result;
    if (request->dynamic_shared > function->max_dynamic_shared)
        return call_fail(CUDA_ERROR_INVALID_VALUE,
                         "%u bytes of dynamic shared memory is more than the %u opted into",
                         request->dynamic_shared, function->max_dynamic_shared);
    if (kernel->local_bytes > MAX_STACK_BYTES)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "%u bytes of local memory is more than %d",
                         kernel->local_bytes, MAX_STACK_BYTES);
    if (!request->cooperative)
        return CUDA_SUCCESS;
    uint64_t blocks = (uint64_t)grid[0] * grid[1] * grid[2];
    int resident = EXEC_MULTIPROCESSORS *
                   function_blocks_per_multiprocessor(function, block[0] * block[1] * block[2],
                                                      request->dynamic_shared);
    if (blocks > (uint64_t)resident)
        return call_fail(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
                         "%" PRIu64 " blocks were asked for and %d fit at once", blocks, resident);
    return CUDA_SUCCESS;
}

static CUresult copy_packed_arguments(Launch *launch, void *const *extra)
{
    const void *buffer = NULL;
    const size_t *size = NULL;
    for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = extra[1];
        else
            return call_fail(CUDA_ERROR_INVALID_VALUE, "an unknown key in the launch's extras");
    }
    if (!size || (*size && !buffer))
        return call_fail_null();
    if (*size != launch->parameter_bytes)
        return call_fail(*size > launch->parameter_bytes ? CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
                                                         : CUDA_ERROR_INVALID_VALUE,
                         "the kernel takes %zu bytes of arguments, not %zu",
                         launch->parameter_bytes, *size);
    if (*size)
        memcpy(launch->parameters, buffer, *size);
    return CUDA_SUCCESS;
}

static CUresult copy_arguments(Launch *launch, const ExecKernel *kernel,
                               const LaunchRequest *request)
{
    if (request->arguments && request->extra)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the arguments were given in two ways");
    if (request->extra)
        return copy_packed_arguments(launch, request->extra);
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        if (!request->arguments || !request->arguments[i])
            return call_fail_null();
        memcpy(launch->parameters + kernel->parameters[i].offset, request->arguments[i],
               kernel->parameters[i].size);
    }
    return CUDA_SUCCESS;
}

static bool is_move(const ExecKernel *kernel)
{
    static const char *const prefixes[] = {CX_MOVE_KERNEL_PREFIXES};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (starts_with(kernel->name, prefixes[i]))
            return true;
    return false;
}

CUresult launch_command_new(const Call *call, const LaunchRequest *request, Command **command)
{
    static const CommandType LAUNCH = {.run = run_launch, .is_kernel = true, .uses_memory = true};
    Function *function;
    CUresult result = function_find(call, request->function, &function);
    if (!result)
        result = check_launch(function, request);
    if (result)
        return result;
    const ExecKernel *kernel = function->kernel;
    Launch *launch = command_new(&LAUNCH, sizeof *launch + kernel->parameter_bytes);
    if (!launch)
        return call_fail_host_memory();
    launch->command.slow = true;
    launch->command.is_move = is_move(kernel);
    launch->command.held_bytes = launch->parameter_bytes = kernel->parameter_bytes;
    launch->request = *request;
    launch->request.arguments = launch->request.extra = NULL;
    result = copy_arguments(launch, kernel, request);
    if (!result)
        result = context_prepare_services(function->resource.context, kernel->uses_heap,
                                          kernel->uses_printf);
    if (result)
        command_release(&launch->command);
    else
        *command = &launch->command;
    return result;
}

CUresult launch_apply_attribute(LaunchRequest *request, CUlaunchAttributeID attribute,
                                const CUlaunchAttributeValue *value)
{
    switch (attribute) {
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
        request->cooperative = value->cooperative;
        return CUDA_SUCCESS;
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION: /* which only permits overlap */
        return CUDA_SUCCESS;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        return call_fail(CUDA_ERROR_NOT_SUPPORTED, "clusters need sm_90; the CPU device is sm_80");
    default:
        return call_fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device has no launch attribute %d",
                         attribute);
    }
}

CUresult launch_command_with(const Call *call, const Command *original,
                             CUlaunchAttributeID attribute, const CUlaunchAttributeValue *value,
                             Command **command)
{
    const Launch *launch = (const Launch *)original;
    size_t size = launch->parameter_bytes;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, (void *)launch->parameters,
                     CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    LaunchRequest request = launch->request;
    request.extra = extra;
    CUresult result = launch_apply_attribute(&request, attribute, value);
    return result ? result : launch_command_new(call, &request, command);
}

static CUresult submit_launch(const Call *call, const LaunchRequest *request, CUstream stream)
{
    Queue *queue;
    Command *command = NULL;
    CUresult result = stream_for_work(call, stream, &queue);
    if (!result)
        result = launch_command_new(call, request, &command);
    return result ? result : queue_submit(queue, command);
}

CUresult cpu_cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                            CUstream stream, void **arguments, void **extra)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    LaunchRequest request = {.function = function,
                             .grid = {grid_x, grid_y, grid_z},
                             .block = {block_x, block_y, block_z},
                             .dynamic_shared = shared,
                             .arguments = arguments,
                             .extra = extra};
    return submit_launch(&call, &request, stream);
}

CUresult cpu_cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
                              void **extra)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    if (!config || (config->numAttrs && !config->attrs))
        return call_fail_null();
    LaunchRequest request = {.function = function,
                             .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                             .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                             .dynamic_shared = config->sharedMemBytes,
                             .arguments = arguments,
                             .extra = extra};
    CUresult result = CUDA_SUCCESS;
    for (unsigned i = 0; i < config->numAttrs && !result; i++)
        result = launch_apply_attribute(&request, config->attrs[i].id, &config->attrs[i].value);
    return result ? result : submit_launch(&call, &request, config->hStream);
}
