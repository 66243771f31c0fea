/* What converted bytes point to, kept alive until the runtime has taken over. */
#ifndef CX_PYTHON_ARGUMENTS_TARGETS_H
#define CX_PYTHON_ARGUMENTS_TARGETS_H

#include "python/interop/dlpack_exchange.h"

/* It refers to itself, so it cannot move. */
typedef struct {
    /* Each has a reference to a Buffer, a Texture or a Surface; or to a LeaseObject, if it was
     * found by its address. */
    StoredPointer *items;
    size_t count, capacity;
    bool has_bare_address; /* some word may lead to memory that is none of these */
    /* These are for a launch. Another library's array that is a whole argument needs no Buffer. */
    Device *device;
    ForeignMemory *foreign; /* with room for every argument, and references to the owners */
    size_t foreign_count;
    AskedStream asked;

    StoredPointer first_items[24];
} Targets;

/* `device` and `foreign` are NULL unless it is for a launch. */
void targets_init(Targets *targets, Device *device, ForeignMemory *foreign);
__attribute__((cold, noinline)) int targets_grow(Targets *targets);
/* Drops all but the first `count` items. */
void targets_truncate(Targets *targets, size_t count);
void targets_clear(Targets *targets);
/* Raises if one has been closed since, or `device` cannot reach it; that is NULL for any. */
int targets_check_reach(const Targets *targets, const Device *device);

static inline int targets_add(Targets *targets, size_t offset, PyObject *object,
                              const LeaseObject *lease)
{
    if (unlikely(targets->count == targets->capacity) && targets_grow(targets) < 0)
        return -1;
    targets->items[targets->count++] = (StoredPointer){offset, lease->handle, Py_NewRef(object), 0};
    return 0;
}

/* Whether a kernel on `device`, which is NULL for any, can use memory of `home`. */
static inline bool is_within_reach(const Device *home, Memory memory, const Device *device)
{
    return likely(home == device) || !device || memory_is_host_visible(memory) ||
           runtime_device_ordinal(home) == runtime_device_ordinal(device);
}

#endif
