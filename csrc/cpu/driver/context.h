/* Contexts. A Context is never freed: a reset empties it and renews its id. */
#ifndef CX_CPU_DRIVER_CONTEXT_H
#define CX_CPU_DRIVER_CONTEXT_H

#include "base/linked_list.h"
#include "cpu/driver/handles.h"
#include "cpu/driver/watch.h"
#include "cpu/services/heap.h"
#include "cpu/services/print_buffer.h"

struct Context {
    Resource resource;
    struct Device *device;
    bool active; /* false between a reset and the next retain */
    uint64_t id;
    struct Queue *legacy;
    LinkedList ahead_of_legacy; /* the blocking queues with work that it has not waited for */
    struct Queue *barrier;      /* of no stream: it waits for all others, for cuCtxRecordEvent */
    Precedents checked_work;    /* all that is queued so far */
    size_t stack_size;
    size_t heap_size;
    size_t printf_size;
    /* Each is made at the first launch that needs it, which fixes its size. */
    DeviceHeap *heap;
    PrintBuffer *output;
};

/* The one that is current on this thread, or NULL. */
extern _Thread_local Context *thread_context;

CUresult context_check_active(const Context *context);
/* The thread's context, which must be active. */
CUresult context_current(Context **context);
/* Writes what kernels printed to stdout. Waits. */
void context_flush_output(Context *context);

#endif
