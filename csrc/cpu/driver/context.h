/* Contexts and their limits. A Context is never freed: a reset empties it and renews its id. */
#ifndef CX_CPU_DRIVER_CONTEXT_H
#define CX_CPU_DRIVER_CONTEXT_H

#include "cpu/driver/device.h"
#include "cpu/driver/handles.h"
#include "cpu/services/heap.h"
#include "cpu/services/print_buffer.h"

struct Context {
    Resource resource;
    Device *device;
    bool active; /* false between a reset and the next retain */
    uint64_t id;
    struct Queue *legacy;
    struct Queue *barrier; /* of no stream: it waits for all others, for cuCtxRecordEvent */
    size_t stack_size;
    size_t heap_size;
    size_t printf_size;
    /* Each is made at the first launch that needs it, which fixes its size. */
    DeviceHeap *heap;
    PrintBuffer *output;
};

Context *context_new(Device *device);
CUresult context_current(Context **context);
/* Destroys all that belongs to it, as cuDevicePrimaryCtxReset does. Waits. */
void context_reset(Context *context);
void context_activate(Context *context);

CUresult context_prepare_services(Context *context, bool heap, bool output);
/* Writes what kernels printed to stdout. Waits. */
void context_flush_output(Context *context);

#endif
