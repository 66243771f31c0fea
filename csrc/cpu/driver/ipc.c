/* Sharing device memory between processes. An allocation becomes shared memory on first export. */
#include <stdlib.h>
#include <string.h>

#include "cpu/driver/allocation.h"
#include "cpu/driver/api_call.h"
#include "cpu/driver/scheduler.h"
#include "os/shared_memory.h"

static const char MAGIC[8] = "cxcpu01";

typedef struct {
    char magic[sizeof MAGIC];
    SharedMemoryName memory;
    int ordinal;
} Ticket;

_Static_assert(sizeof(Ticket) <= sizeof(CUipcMemHandle), "a ticket fits in a handle");

/* Opening a handle again gives the same address, and needs another close. */
typedef struct Import {
    struct Import *next;
    uint64_t inode;
    uint64_t address;
    uint64_t allocation_id;
    int opens;
} Import;

static Import *imports;

CUresult cpu_cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUresult result = call_check(&call, handle);
    if (result)
        return result;
    /* A write during the move would be lost. */
    scheduler_wait_until_quiet();
    Allocation *allocation;
    result = allocation_check_range(address, 1, &allocation);
    if (result)
        return result;
    if (allocation->kind != MEMORY_DEVICE)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "%s cannot be shared with another process",
                         memory_kind_name(allocation->kind));
    if (allocation->shared_file < 0)
        allocation->shared_file =
            shared_memory_create(allocation_bytes(allocation), allocation->range.size);
    Ticket ticket = {.ordinal = allocation->context->device->ordinal};
    if (allocation->shared_file < 0 ||
        shared_memory_name(allocation->shared_file, &ticket.memory) < 0)
        return call_fail(CUDA_ERROR_MAP_FAILED, "the memory could not be shared: %m");
    allocation->tracking.is_always_written = true;
    memcpy(ticket.magic, MAGIC, sizeof MAGIC);
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &ticket, sizeof ticket);
    return CUDA_SUCCESS;
}

static CUresult import(Context *context, const SharedMemoryName *name, CUdeviceptr *address)
{
    int file = shared_memory_open(name);
    if (file < 0)
        return call_fail(CUDA_ERROR_INVALID_HANDLE,
                         "process %d has freed the memory, has ended or is out of reach",
                         name->process);
    Import *record = malloc(sizeof *record);
    Allocation *allocation =
        record ? allocation_new(MEMORY_IMPORTED, context, name->size, 0) : NULL;
    bool mapped =
        allocation && shared_memory_map(file, allocation_bytes(allocation), name->size) == 0;
    shared_memory_close(file);
    if (!mapped) {
        if (allocation)
            allocation_free(allocation);
        free(record);
        return call_fail_host_memory();
    }
    *record = (Import){imports, name->inode, allocation->range.base, allocation->id, 1};
    imports = record;
    *address = record->address;
    return CUDA_SUCCESS;
}

CUresult cpu_cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUresult result = call_check(&call, address);
    if (result)
        return result;
    Ticket ticket;
    memcpy(&ticket, &handle, sizeof ticket);
    if (flags > CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "unknown flags 0x%x", flags);
    if (memcmp(ticket.magic, MAGIC, sizeof MAGIC) != 0)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the handle is not from a CPU device");
    if (shared_memory_is_own(&ticket.memory))
        return call_fail(CUDA_ERROR_INVALID_CONTEXT, "a process cannot open its own handle");
    if (ticket.ordinal != call.context->device->ordinal && !driver_status.has_peers)
        return call_fail(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
                         "the memory is on device %d, which is no peer of this one",
                         ticket.ordinal);
    for (Import *each = imports; each; each = each->next) {
        const Allocation *allocation = allocation_at(each->address);
        if (each->inode == ticket.memory.inode && allocation &&
            allocation->id == each->allocation_id && !allocation->freed &&
            allocation->context == call.context) {
            each->opens++;
            *address = each->address;
            return CUDA_SUCCESS;
        }
    }
    return import(call.context, &ticket.memory, address);
}

CUresult cpu_cuIpcCloseMemHandle(CUdeviceptr address)
{
    RELEASING_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    Allocation *allocation = allocation_starting_at(address);
    for (Import **link = &imports; allocation && *link; link = &(*link)->next) {
        Import *record = *link;
        if (record->allocation_id != allocation->id)
            continue;
        if (--record->opens == 0) {
            *link = record->next;
            free(record);
            allocation_free(allocation);
        }
        return call.outcome;
    }
    return call_fail(CUDA_ERROR_INVALID_VALUE, "0x%llx was not opened from a handle", address);
}
