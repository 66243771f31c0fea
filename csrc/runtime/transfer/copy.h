/* Copies and fills of strided views on a device, by logical element. `stream` is NULL if the user
 * chose none. */
#ifndef CX_RUNTIME_TRANSFER_COPY_H
#define CX_RUNTIME_TRANSFER_COPY_H

#include "runtime/memory/storage.h"

/* A View, inside the runtime. */
typedef struct {
    Resource *resource; /* the caller has a reference */
    Memory memory;
    Layout layout;
} Region;

/* Uninitialised device memory for the elements of `like`. */
Resource *allocate_packed(Device *device, const Layout *like, Stream *stream);

/* All of such memory, shaped like `like`. Fills in `strides`. */
static inline Region region_packed(Resource *packed, const Layout *like, ptrdiff_t *strides)
{
    return (Region){packed, MEMORY_DEVICE, layout_packed(packed->address, like, strides)};
}

/* The stream that work on the region goes to, for work that takes several steps. */
Stream *region_stream(const Region *region, Stream *stream);

/* For a caller that can do without a kernel of device_copy.h. Sets no error. */
bool try_load_copy_kernel(Device *device, int kernel);

/* The regions have one shape and itemsize; they may overlap, and be on different devices. */
int copy_on_device(const Region *target, const Region *source, Stream *stream);
/* `item` is host memory, of at most MAX_FILL_ITEMSIZE bytes. */
int fill_on_device(const Region *target, const void *item, Stream *stream);

#endif
