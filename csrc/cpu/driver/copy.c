#include "cpu/driver/copy.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/checks/written.h"
#include "cpu/driver/allocation.h"
#include "cpu/driver/array.h"
#include "cpu/driver/stream.h"

/* One side, as CUDA_MEMCPY3D gives it. */
typedef struct {
    CUmemorytype type;
    uint64_t address;
    CUarray array;
    size_t x, y, z;
    size_t pitch, rows;
} SideRequest;

typedef struct {
    uint64_t address;
    size_t row_pitch, slice_pitch;
    uint64_t allocation_id; /* 0 for pageable memory */
} Side;

typedef struct {
    size_t width, height, depth;
} Box;

typedef struct {
    Command command;
    Side to, from;
    Box box;
    char *snapshot;
} Copy;

static size_t volume(Box box)
{
    return box.width * box.height * box.depth;
}

static char *row_of(const Side *side, size_t y, size_t z)
{
    return (char *)(uintptr_t)(side->address + y * side->row_pitch + z * side->slice_pitch);
}

static void move_box(const Side *to, const Side *from, Box box)
{
    for (size_t z = 0; z < box.depth; z++)
        for (size_t y = 0; y < box.height; y++)
            memmove(row_of(to, y, z), row_of(from, y, z), box.width);
}

static CUresult check_usable(const Side *side)
{
    return side->allocation_id ? allocation_check_usable(side->address, side->allocation_id, "copy")
                               : CUDA_SUCCESS;
}

/* One side of a copy, for the checks. */
typedef struct {
    Rows rows;
    const Copy *copy;
    const Side *side;
} SideRows;

static char *nth_row(const Copy *copy, const Side *side, uint64_t row)
{
    return row_of(side, row % copy->box.height, row / copy->box.height);
}

static uint64_t offset_of_row(const Rows *rows, uint64_t row)
{
    const SideRows *self = (const SideRows *)rows;
    return (uintptr_t)nth_row(self->copy, self->side, row) - rows->tracking->base;
}

static bool changes(const Rows *rows, uint64_t row, uint64_t column)
{
    const Copy *copy = ((const SideRows *)rows)->copy;
    return nth_row(copy, &copy->to, row)[column] != nth_row(copy, &copy->from, row)[column];
}

static SideRows rows_of(const Copy *copy, const Side *side)
{
    Tracking *tracking = side->allocation_id ? &allocation_at(side->address)->tracking : NULL;
    Rows rows = {tracking, copy->box.height * copy->box.depth, copy->box.width, offset_of_row,
                 side == &copy->to ? changes : NULL};
    return (SideRows){rows, copy, side};
}

static char *track_copy(const Copy *copy, const Watch *watch)
{
    SideRows source = rows_of(copy, &copy->from), target = rows_of(copy, &copy->to);
    const Rows *from = &source.rows, *to = &target.rows;
    for (uint64_t row = 0; to->tracking && !to->tracking->is_always_written && row < to->count;
         row++)
        written_copy(to->tracking, offset_of_row(to, row), from->tracking,
                     from->tracking ? offset_of_row(from, row) : 0, to->width, is_checked(watch));
    return is_checked(watch) ? footprints_of_move(&watch->standing, from, to) : NULL;
}

static CUresult run_copy(Command *command, const Watch *watch)
{
    const Copy *copy = (const Copy *)command;
    if (!volume(copy->box))
        return CUDA_SUCCESS;
    CUresult result = check_usable(&copy->from);
    if (!result)
        result = check_usable(&copy->to);
    if (result)
        return result;
    char *report = track_copy(copy, watch);
    if (command->slow)
        memory_use_begin();
    move_box(&copy->to, &copy->from, copy->box);
    if (command->slow)
        memory_use_end();
    return call_fail_with_report(report);
}

static void finalise_copy(Command *command)
{
    free(((Copy *)command)->snapshot);
}

static bool fits(size_t start, size_t count, size_t limit)
{
    return start <= limit && count <= limit - start;
}

static CUresult resolve_array(const SideRequest *request, Box box, Side *side)
{
    const Array *array = resource_find(request->array, HANDLE_ARRAY);
    if (!array)
        return CUDA_ERROR_INVALID_HANDLE;
    const TexelGrid *grid = &array->grid;
    size_t texel = texel_bytes(grid);
    size_t row = texel * grid->extent[0];
    size_t slice = row * grid->extent[1];
    if (request->x % texel || box.width % texel || !fits(request->x, box.width, row) ||
        !fits(request->y, box.height, grid->extent[1]) ||
        !fits(request->z, box.depth, grid->extent[2]))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the copy is not of whole texels of the array");
    *side = (Side){(uintptr_t)grid->data + request->x + request->y * row + request->z * slice, row,
                   slice, array->memory->id};
    return CUDA_SUCCESS;
}

/* The offset of byte x of row y of slice z; -1 if it overflows. */
static int offset_of(const Side *side, size_t x, size_t y, size_t z, size_t *offset)
{
    size_t rows, slices;
    bool overflows = __builtin_mul_overflow(y, side->row_pitch, &rows) ||
                     __builtin_mul_overflow(z, side->slice_pitch, &slices) ||
                     __builtin_add_overflow(rows, slices, offset) ||
                     __builtin_add_overflow(*offset, x, offset);
    return overflows ? -1 : 0;
}

static CUresult resolve_linear(const SideRequest *request, Box box, Side *side)
{
    bool many_rows = box.height > 1 || box.depth > 1;
    if (many_rows && (!fits(request->x, box.width, request->pitch) || request->pitch > INT32_MAX))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a pitch of %zu does not suit rows of %zu bytes",
                         request->pitch, box.width);
    if (box.depth > 1 && !fits(request->y, box.height, request->rows))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "slices of %zu rows do not hold %zu",
                         request->rows, box.height);
    *side = (Side){.row_pitch = request->pitch};
    size_t start, span;
    if (__builtin_mul_overflow(request->pitch, request->rows, &side->slice_pitch) ||
        offset_of(side, request->x, request->y, request->z, &start) < 0 ||
        offset_of(side, box.width, box.height - 1, box.depth - 1, &span) < 0)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the size of the copy overflows");
    if (!request->address)
        return call_fail_null();
    side->address = request->address + start;
    if (request->type != CU_MEMORYTYPE_DEVICE && !allocation_at(side->address))
        return CUDA_SUCCESS;
    Allocation *allocation;
    CUresult result = allocation_check_range(side->address, span, &allocation);
    if (result)
        return result;
    if (request->type == CU_MEMORYTYPE_HOST && !allocation_is_on_host(allocation))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "%s was given as host memory",
                         memory_kind_name(allocation->kind));
    side->allocation_id = allocation->id;
    return CUDA_SUCCESS;
}

static CUresult resolve(const SideRequest *request, Box box, Side *side)
{
    if (request->type < CU_MEMORYTYPE_HOST || request->type > CU_MEMORYTYPE_UNIFIED)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "%d is not a memory type", request->type);
    return request->type == CU_MEMORYTYPE_ARRAY ? resolve_array(request, box, side)
                                                : resolve_linear(request, box, side);
}

static bool overlaps(const Copy *copy)
{
    uint64_t to = copy->to.address, from = copy->from.address;
    return to != from && (to > from ? to - from : from - to) < copy->box.width;
}

CUresult copy_command_new(const CUDA_MEMCPY3D *request, Command **command)
{
    static const CommandType COPY = {
        .run = run_copy, .finalise = finalise_copy, .uses_memory = true};
    SideRequest from = {request->srcMemoryType, request->srcDevice, request->srcArray,
                        request->srcXInBytes,   request->srcY,      request->srcZ,
                        request->srcPitch,      request->srcHeight};
    SideRequest to = {request->dstMemoryType, request->dstDevice, request->dstArray,
                      request->dstXInBytes,   request->dstY,      request->dstZ,
                      request->dstPitch,      request->dstHeight};
    if (from.type == CU_MEMORYTYPE_HOST)
        from.address = (uintptr_t)request->srcHost;
    if (to.type == CU_MEMORYTYPE_HOST)
        to.address = (uintptr_t)request->dstHost;
    if (request->srcLOD || request->dstLOD || request->reserved0 || request->reserved1)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a reserved field is not 0");

    Copy *copy = command_new(&COPY, sizeof *copy);
    if (!copy)
        return call_fail_host_memory();
    CUresult result = CUDA_SUCCESS;
    if (request->WidthInBytes && request->Height && request->Depth) {
        copy->box = (Box){request->WidthInBytes, request->Height, request->Depth};
        result = resolve(&from, copy->box, &copy->from);
        if (!result)
            result = resolve(&to, copy->box, &copy->to);
        /* A GPU would accept it and garble the data. */
        if (!result && overlaps(copy))
            result = call_fail(CUDA_ERROR_INVALID_VALUE, "the two sides of the copy overlap");
    }
    if (result) {
        command_release(&copy->command);
        return result;
    }
    copy->command.slow = volume(copy->box) > QUICK_BYTES;
    *command = &copy->command;
    return CUDA_SUCCESS;
}

static int take_snapshot(Copy *copy)
{
    Box box = copy->box;
    copy->snapshot = malloc(volume(box));
    if (!copy->snapshot)
        return -1;
    Side packed = {(uintptr_t)copy->snapshot, box.width, box.width * box.height, 0};
    move_box(&packed, &copy->from, box);
    copy->from = packed;
    copy->command.held_bytes = volume(box);
    return 0;
}

/* The call is done with pageable memory when it returns. */
static CUresult submit_copy(const Call *call, const CUDA_MEMCPY3D *request, CUstream stream)
{
    Queue *queue;
    Command *command = NULL;
    CUresult result = stream_for_work(call, stream, &queue);
    if (!result)
        result = request ? copy_command_new(request, &command) : call_fail_null();
    if (!command)
        return result;
    Copy *copy = (Copy *)command;
    if (!volume(copy->box) ||
        (copy->to.allocation_id && (copy->from.allocation_id || take_snapshot(copy) == 0)))
        return queue_submit(queue, command);
    result = queue_push(queue, command);
    command_release(command);
    return result ? result : queue_wait((QueuePoint){queue, queue->pushed}, &queue->precedents);
}

static CUresult submit_linear(const Call *call, CUmemorytype to_type, uint64_t to,
                              CUmemorytype from_type, uint64_t from, size_t size, CUstream stream)
{
    CUDA_MEMCPY3D request = {.srcMemoryType = from_type,
                             .srcHost = (const void *)(uintptr_t)from,
                             .srcDevice = from,
                             .dstMemoryType = to_type,
                             .dstHost = (void *)(uintptr_t)to,
                             .dstDevice = to,
                             .WidthInBytes = size,
                             .Height = 1,
                             .Depth = 1};
    return submit_copy(call, &request, stream);
}

CUresult cpu_cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return submit_linear(&call, CU_MEMORYTYPE_UNIFIED, to, CU_MEMORYTYPE_UNIFIED, from, size,
                         stream);
}

CUresult cpu_cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return submit_linear(&call, CU_MEMORYTYPE_DEVICE, to, CU_MEMORYTYPE_HOST, (uintptr_t)from, size,
                         stream);
}

CUresult cpu_cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return submit_linear(&call, CU_MEMORYTYPE_HOST, (uintptr_t)to, CU_MEMORYTYPE_DEVICE, from, size,
                         stream);
}

static CUresult check_owner(uint64_t address, CUcontext handle)
{
    const Context *context = resource_find(handle, HANDLE_CONTEXT);
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    const Allocation *allocation = allocation_at(address);
    if (allocation && !allocation_is_visible(allocation, context))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the memory is not on its context's device");
    return CUDA_SUCCESS;
}

CUresult cpu_cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                               CUcontext from_context, size_t size, CUstream stream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUresult result = call.refusal ? call.refusal : check_owner(to, to_context);
    if (!result)
        result = check_owner(from, from_context);
    if (result)
        return result;
    return submit_linear(&call, CU_MEMORYTYPE_DEVICE, to, CU_MEMORYTYPE_DEVICE, from, size, stream);
}

CUresult cpu_cuMemcpy3DAsync(const CUDA_MEMCPY3D *request, CUstream stream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return submit_copy(&call, request, stream);
}
