/* Allocations of device, pinned and managed memory, and memory that others own. */
#ifndef CX_RUNTIME_MEMORY_STORAGE_H
#define CX_RUNTIME_MEMORY_STORAGE_H

#include "runtime/memory/resource.h"

/* Device memory is valid in the order of `stream`, which is on `device`. Address 0 for no bytes. */
Resource *storage_allocate(Device *device, Stream *stream, Memory memory, size_t nbytes);
/* Device memory that the caller can do without: `*storage` is NULL if getting it would take a wait,
 * or if there is none. */
int storage_allocate_if_free(Resource **storage, Stream *stream, size_t nbytes);
/* The same for pinned memory of our own, which is not in Device.bytes_in_use. */
int storage_pin_if_possible(Resource **storage, Device *device, size_t nbytes);
Resource *storage_wrap(const ForeignMemory *foreign);
int storage_locate(Device *current, uintptr_t address, Whereabouts *whereabouts);

int storage_share(Resource *storage, char handle[IPC_HANDLE_BYTES]);
Resource *storage_open_shared(Device *device, const char handle[IPC_HANDLE_BYTES], size_t nbytes);

/* Call in the context, once all work on its orphans is complete. */
void storage_return_orphans_to_driver(Device *device);
/* Waits for the device, and gives back all memory that is only being kept for reuse. */
int storage_trim(Device *device);

#endif
