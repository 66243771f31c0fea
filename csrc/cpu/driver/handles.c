#include "cpu/driver/handles.h"

#include <inttypes.h>
#include <stdlib.h>

/* A handle is a serial number above a slot's index, and stays clear of the special streams. */
enum { INDEX_BITS = 24, MAX_SLOTS = 1 << INDEX_BITS };

typedef struct {
    Resource *resource;
    uint32_t next_free; /* an index plus one */
} Slot;

static Slot *slots;
static uint32_t slot_count, slot_capacity, first_free;
static uint64_t last_serial;
static uint64_t counts[HANDLE_KINDS];

static const char *const KIND_NAMES[HANDLE_KINDS] = {
    [HANDLE_CONTEXT] = "context",
    [HANDLE_STREAM] = "stream",
    [HANDLE_EVENT] = "event",
    [HANDLE_POOL] = "memory pool",
    [HANDLE_MODULE] = "module",
    [HANDLE_FUNCTION] = "function",
    [HANDLE_LINKER] = "linker",
    [HANDLE_GRAPH] = "graph",
    [HANDLE_GRAPH_NODE] = "graph node",
    [HANDLE_GRAPH_EXEC] = "executable graph",
    [HANDLE_USER_OBJECT] = "user object",
    [HANDLE_ARRAY] = "array",
    [HANDLE_TEXTURE] = "texture",
    [HANDLE_SURFACE] = "surface",
};

const char *handle_kind_name(HandleKind kind)
{
    return KIND_NAMES[kind];
}

uint64_t handle_count(HandleKind kind)
{
    return counts[kind];
}

static Slot *take_slot(void)
{
    if (first_free) {
        Slot *slot = &slots[first_free - 1];
        first_free = slot->next_free;
        return slot;
    }
    if (slot_count == slot_capacity) {
        uint32_t capacity = slot_capacity ? 2 * slot_capacity : 256;
        Slot *grown = capacity <= MAX_SLOTS ? realloc(slots, capacity * sizeof *slots) : NULL;
        if (!grown)
            return NULL;
        slots = grown;
        slot_capacity = capacity;
    }
    return &slots[slot_count++];
}

void *resource_new(size_t size, HandleKind kind, Context *context, void (*destroy)(Resource *))
{
    Resource *resource = calloc(1, size);
    Slot *slot = resource ? take_slot() : NULL;
    if (!slot) {
        free(resource);
        return NULL;
    }
    uint64_t handle = (++last_serial << INDEX_BITS) | (uint64_t)(slot - slots);
    *resource = (Resource){handle, kind, context, destroy};
    slot->resource = resource;
    counts[kind]++;
    return resource;
}

void resource_free(Resource *resource)
{
    free(resource);
}

void resource_close(Resource *resource)
{
    uint32_t index = resource->handle % MAX_SLOTS;
    slots[index] = (Slot){.next_free = first_free};
    first_free = index + 1;
    counts[resource->kind]--;
    resource->handle = 0;
    if (resource->destroy)
        resource->destroy(resource);
}

void resources_close_all(const Context *context)
{
    for (uint32_t i = 0; i < slot_count; i++) {
        Resource *resource = slots[i].resource;
        /* Functions go with their module. */
        if (resource && resource->context == context && resource->kind != HANDLE_FUNCTION)
            resource_close(resource);
    }
}

void *resource_pointer(const void *resource)
{
    return (void *)(uintptr_t)((const Resource *)resource)->handle;
}

void *resource_find_in(const Context *context, uint64_t handle, HandleKind kind)
{
    uint32_t index = handle % MAX_SLOTS;
    Resource *resource = index < slot_count ? slots[index].resource : NULL;
    if (!resource || resource->handle != handle || resource->kind != kind) {
        call_fail(CUDA_ERROR_INVALID_HANDLE, "0x%" PRIx64 " is not a live %s", handle,
                  KIND_NAMES[kind]);
        return NULL;
    }
    if (context && resource->context && resource->context != context) {
        call_fail(CUDA_ERROR_INVALID_HANDLE, "the %s belongs to another device or context",
                  KIND_NAMES[kind]);
        return NULL;
    }
    return resource;
}

void *resource_find(const void *handle, HandleKind kind)
{
    return resource_find_in(NULL, (uintptr_t)handle, kind);
}
