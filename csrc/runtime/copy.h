/* Copies and fills of strided views on a device, by logical element. `stream` is NULL if the user
 * chose none. */
#ifndef CX_RUNTIME_COPY_H
#define CX_RUNTIME_COPY_H

#include "base/layout.h"
#include "runtime/storage.h"

typedef struct {
    Resource *resource; /* the caller has a reference */
    Memory memory;
    Layout layout;
} View;

/* Room for the dimensions of a Layout. */
typedef struct {
    ptrdiff_t shape[LAYOUT_MAX_DIMS], strides[LAYOUT_MAX_DIMS];
} Dimensions;

void set_contiguous_strides(ptrdiff_t *strides, const ptrdiff_t *shape, int ndim, size_t itemsize);
/* Uninitialised contiguous device memory shaped like `like`; the caller releases its resource. */
int view_allocate(View *view, Dimensions *dimensions, const Layout *like, Device *device,
                  Stream *stream);

/* The stream that work on the view goes to, for work that takes several steps. */
Stream *view_stream(const View *view, Stream *stream);

/* The views have one shape and itemsize; they may overlap, and be on different devices. */
int copy_on_device(const View *target, const View *source, Stream *stream);
/* `item` is host memory, of at most DEVICE_FILL_MAX_ITEMSIZE bytes. */
int fill_on_device(const View *target, const void *item, Stream *stream);

#endif
