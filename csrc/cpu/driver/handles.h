/* Handles are numbers that are not used twice, so a stale or made-up one is always noticed. */
#ifndef CX_CPU_DRIVER_HANDLES_H
#define CX_CPU_DRIVER_HANDLES_H

#include "cpu/driver/status.h"

typedef struct Context Context;

typedef enum {
    HANDLE_CONTEXT,
    HANDLE_STREAM,
    HANDLE_EVENT,
    HANDLE_POOL,
    HANDLE_MODULE,
    HANDLE_FUNCTION,
    HANDLE_LINKER,
    HANDLE_GRAPH,
    HANDLE_GRAPH_NODE,
    HANDLE_GRAPH_EXEC,
    HANDLE_USER_OBJECT,
    HANDLE_ARRAY,
    HANDLE_TEXTURE,
    HANDLE_SURFACE,
    HANDLE_KINDS,
} HandleKind;

/* The first member of everything that has a handle. */
typedef struct Resource {
    uint64_t handle; /* 0 once closed */
    HandleKind kind;
    Context *context;                       /* NULL if it outlives contexts */
    void (*destroy)(struct Resource *self); /* called once its handle is closed; may be NULL */
} Resource;

/* A zeroed object of `size` bytes with an open handle, or NULL. */
void *resource_new(size_t size, HandleKind kind, Context *context, void (*destroy)(Resource *));
void resource_free(Resource *resource); /* a `destroy` for those that own nothing */
void resource_close(Resource *resource);
void resources_close_all(const Context *context);

/* The handle as the pointer that most of the API passes it as. */
void *resource_pointer(const void *resource);

/* On failure these set the reason that goes with CUDA_ERROR_INVALID_HANDLE. */
void *resource_find(const void *handle, HandleKind kind);
/* With a `context`, one that belongs to another is refused too. */
void *resource_find_in(const Context *context, uint64_t handle, HandleKind kind);

const char *handle_kind_name(HandleKind kind);
uint64_t handle_count(HandleKind kind);

#endif
