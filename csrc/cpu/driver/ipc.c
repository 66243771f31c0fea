/* Sharing device memory between processes. On first export an allocation moves, at the same
 * address, into a memory file, which the other process opens through /proc. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cpu/driver/allocation.h"
#include "cpu/driver/queue.h"

static const char MAGIC[8] = "cxcpu01";
static const int SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

typedef struct {
    char magic[sizeof MAGIC];
    int32_t process;
    int32_t file;
    uint64_t inode;
    uint64_t size;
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

static int map_over(const Allocation *allocation, int file)
{
    void *mapped = mmap((void *)(uintptr_t)allocation->range.base, allocation->range.size,
                        PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0);
    return mapped == MAP_FAILED ? -1 : 0;
}

static int write_contents(const Allocation *allocation, int file)
{
    const char *bytes = (const char *)(uintptr_t)allocation->range.base;
    for (size_t done = 0; done < allocation->range.size;) {
        ssize_t written = write(file, bytes + done, allocation->range.size - done);
        if (written <= 0)
            return -1;
        done += (size_t)written;
    }
    return 0;
}

static int move_to_file(Allocation *allocation)
{
    int file = memfd_create("cuda_ext", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0)
        return -1;
    if (write_contents(allocation, file) < 0 || fcntl(file, F_ADD_SEALS, SEALS) < 0 ||
        map_over(allocation, file) < 0) {
        close(file);
        return -1;
    }
    allocation->shared_file = file;
    return 0;
}

CUresult cpu_cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    if (!handle)
        return call_fail_null();
    /* A write during the move would be lost. */
    queue_wait_until_quiet();
    Allocation *allocation;
    CUresult result = allocation_check_range(address, 1, &allocation);
    if (result)
        return result;
    if (allocation->kind != MEMORY_DEVICE)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "%s cannot be shared with another process",
                         memory_kind_name(allocation->kind));
    struct stat status;
    if ((allocation->shared_file < 0 && move_to_file(allocation) < 0) ||
        fstat(allocation->shared_file, &status) < 0)
        return call_fail(CUDA_ERROR_MAP_FAILED, "the memory could not be shared: %m");
    Ticket ticket = {.process = getpid(),
                     .file = allocation->shared_file,
                     .inode = status.st_ino,
                     .size = allocation->range.size};
    memcpy(ticket.magic, MAGIC, sizeof MAGIC);
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &ticket, sizeof ticket);
    return CUDA_SUCCESS;
}

/* By now the descriptor may stand for some other file, which must not even be opened. */
static int open_ticket(const Ticket *ticket)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", ticket->process, ticket->file);
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_ino != ticket->inode ||
        (uint64_t)status.st_size != ticket->size)
        return -1;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file >= 0 && (fcntl(file, F_GET_SEALS) != SEALS || fstat(file, &status) < 0 ||
                      status.st_ino != ticket->inode)) {
        close(file);
        return -1;
    }
    return file;
}

static CUresult import(Context *context, const Ticket *ticket, CUdeviceptr *address)
{
    int file = open_ticket(ticket);
    if (file < 0)
        return call_fail(CUDA_ERROR_INVALID_HANDLE,
                         "process %d has freed the memory, has ended or is out of reach",
                         ticket->process);
    Import *record = malloc(sizeof *record);
    Allocation *allocation =
        record ? allocation_new(MEMORY_IMPORTED, context, ticket->size, 0) : NULL;
    bool mapped = allocation && map_over(allocation, file) == 0;
    close(file);
    if (!mapped) {
        if (allocation)
            allocation_free(allocation);
        free(record);
        return call_fail_host_memory();
    }
    *record = (Import){imports, ticket->inode, allocation->range.base, allocation->id, 1};
    imports = record;
    *address = record->address;
    return CUDA_SUCCESS;
}

CUresult cpu_cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    if (!address)
        return call_fail_null();
    Ticket ticket;
    memcpy(&ticket, &handle, sizeof ticket);
    if (flags > CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "unknown flags 0x%x", flags);
    if (memcmp(ticket.magic, MAGIC, sizeof MAGIC) != 0)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the handle is not from a CPU device");
    if (ticket.process == getpid())
        return call_fail(CUDA_ERROR_INVALID_CONTEXT, "a process cannot open its own handle");
    for (Import *each = imports; each; each = each->next) {
        const Allocation *allocation = allocation_at(each->address);
        if (each->inode == ticket.inode && allocation && allocation->id == each->allocation_id &&
            !allocation->freed && allocation->context == call.context) {
            each->opens++;
            *address = each->address;
            return CUDA_SUCCESS;
        }
    }
    return import(call.context, &ticket, address);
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
