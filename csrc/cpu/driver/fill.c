#include "cpu/driver/fill.h"

#include <string.h>

#include "cpu/checks/written.h"
#include "cpu/driver/allocation.h"
#include "cpu/driver/stream.h"

typedef struct {
    Command command;
    CUDA_MEMSET_NODE_PARAMS request;
    uint64_t allocation_id;
} Fill;

static void fill_row(void *row, const CUDA_MEMSET_NODE_PARAMS *request)
{
    size_t width = request->width;
    unsigned value = request->value;
    if (request->elementSize == 1)
        memset(row, (uint8_t)value, width);
    else if (request->elementSize == 2)
        for (size_t i = 0; i < width; i++)
            ((uint16_t *)row)[i] = (uint16_t)value;
    else
        for (size_t i = 0; i < width; i++)
            ((uint32_t *)row)[i] = value;
}

/* For the checks. */
typedef struct {
    Rows rows;
    const CUDA_MEMSET_NODE_PARAMS *request;
} FilledRows;

static uint64_t offset_of_row(const Rows *rows, uint64_t row)
{
    const CUDA_MEMSET_NODE_PARAMS *request = ((const FilledRows *)rows)->request;
    return request->dst + row * request->pitch - rows->tracking->base;
}

static bool changes(const Rows *rows, uint64_t row, uint64_t column)
{
    const CUDA_MEMSET_NODE_PARAMS *request = ((const FilledRows *)rows)->request;
    const uint8_t *bytes = (const uint8_t *)(uintptr_t)(request->dst + row * request->pitch);
    return bytes[column] != (uint8_t)(request->value >> column % request->elementSize * 8);
}

static char *track_fill(const CUDA_MEMSET_NODE_PARAMS *request, const Watch *watch)
{
    Tracking *tracking = &allocation_at(request->dst)->tracking;
    FilledRows filled = {
        {tracking, request->height, request->width * request->elementSize, offset_of_row, changes},
        request};
    const Rows *rows = &filled.rows;
    for (uint64_t row = 0; row < rows->count; row++)
        written_mark(tracking, offset_of_row(rows, row), rows->width, is_checked(watch));
    return is_checked(watch) ? footprints_of_move(&watch->standing, NULL, rows) : NULL;
}

static CUresult run_fill(Command *command, const Watch *watch)
{
    const Fill *fill = (const Fill *)command;
    const CUDA_MEMSET_NODE_PARAMS *request = &fill->request;
    CUresult result = allocation_check_usable(request->dst, fill->allocation_id, "fill");
    if (result)
        return result;
    char *report = track_fill(request, watch);
    if (command->slow)
        memory_use_begin();
    for (size_t y = 0; y < request->height; y++)
        fill_row((void *)(uintptr_t)(request->dst + y * request->pitch), request);
    if (command->slow)
        memory_use_end();
    return call_fail_with_report(report);
}

static CUresult measure(const CUDA_MEMSET_NODE_PARAMS *request, size_t *span)
{
    unsigned element = request->elementSize;
    size_t pitch = request->height > 1 ? request->pitch : 0;
    size_t row;
    if (element != 1 && element != 2 && element != 4)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "cannot fill with %u-byte elements", element);
    if (request->dst % element || pitch % element)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the fill is not aligned to %u bytes", element);
    if (!request->width || !request->height ||
        __builtin_mul_overflow(request->width, element, &row) ||
        (request->height > 1 && pitch < row) ||
        __builtin_mul_overflow(pitch, request->height - 1, span) ||
        __builtin_add_overflow(*span, row, span))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "cannot fill %zu rows of %zu elements",
                         request->height, request->width);
    return CUDA_SUCCESS;
}

CUresult fill_command_new(const Context *context, const CUDA_MEMSET_NODE_PARAMS *request,
                          Command **command)
{
    static const CommandType FILL = {.run = run_fill, .uses_memory = true};
    size_t span = 0;
    Allocation *allocation;
    CUresult result = measure(request, &span);
    if (!result)
        result = allocation_check_range(request->dst, span, &allocation);
    if (result)
        return result;
    if (!allocation_is_visible(allocation, context))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the memory is on another device");
    Fill *fill = command_new(&FILL, sizeof *fill);
    if (!fill)
        return call_fail_host_memory();
    fill->command.slow = span > QUICK_BYTES;
    fill->request = *request;
    fill->allocation_id = allocation->id;
    *command = &fill->command;
    return CUDA_SUCCESS;
}

static CUresult submit_fill(const Call *call, CUdeviceptr address, unsigned value, unsigned element,
                            size_t count, CUstream stream)
{
    Queue *queue;
    CUresult result = stream_for_work(call, stream, &queue);
    if (result || !count)
        return result;
    CUDA_MEMSET_NODE_PARAMS request = {
        .dst = address, .value = value, .elementSize = element, .width = count, .height = 1};
    Command *command = NULL;
    result = fill_command_new(call->context, &request, &command);
    return result ? result : queue_submit(queue, command);
}

CUresult cpu_cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count,
                             CUstream stream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return submit_fill(&call, address, value, sizeof value, count, stream);
}

CUresult cpu_cuMemsetD16Async(CUdeviceptr address, unsigned short value, size_t count,
                              CUstream stream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return submit_fill(&call, address, value, sizeof value, count, stream);
}

CUresult cpu_cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return submit_fill(&call, address, value, sizeof value, count, stream);
}
