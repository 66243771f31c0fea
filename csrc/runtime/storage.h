/* Allocations of device, pinned and managed memory, and memory that others own. */
#ifndef CX_RUNTIME_STORAGE_H
#define CX_RUNTIME_STORAGE_H

#include "runtime/resource.h"

typedef enum {
    MEMORY_DEVICE,
    MEMORY_PINNED,
    MEMORY_MANAGED,
    MEMORY_IPC, /* device memory that other processes can open */
} Memory;

static inline bool memory_is_host_visible(Memory memory)
{
    return memory == MEMORY_PINNED || memory == MEMORY_MANAGED;
}

/* Device memory is valid in the order of `stream`, which is on `device`. Address 0 for no bytes. */
Resource *storage_allocate(Device *device, Stream *stream, Memory memory, size_t nbytes);
/* Takes a new allocation that is ours, not the user's, out of Device.bytes_in_use. */
void storage_uncount(Resource *storage);
/* Takes over the reference to `owner`, which may be NULL, also on failure. */
Resource *storage_wrap(Device *device, uintptr_t address, size_t nbytes, void *owner);

/* What the driver knows of an address. `device` is NULL if it knows nothing. */
typedef struct {
    Device *device;
    Memory memory;
    uintptr_t start;
    size_t nbytes;
} Whereabouts;

int storage_locate(Device *current, uintptr_t address, Whereabouts *whereabouts);

int storage_share(Resource *storage, CUipcMemHandle *handle);
Resource *storage_open_shared(Device *device, const CUipcMemHandle *handle, size_t nbytes);

/* Waits for the device, and gives back all memory that is only being kept for reuse. */
int storage_trim(Device *device);

#endif
