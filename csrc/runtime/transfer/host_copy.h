/* Copies between a host array of any layout and packed host memory, in C order. */
#ifndef CX_RUNTIME_TRANSFER_HOST_COPY_H
#define CX_RUNTIME_TRANSFER_HOST_COPY_H

#include "os/uncached_copy.h"
#include "runtime/transfer/copy_shape.h"

/* Up to here, giving up the locks costs more than the copy. */
enum { LOCKED_HOST_COPY_BYTES = 1 << 20 };

/* `swap` is 0, or the size of the units whose bytes are reversed on the way (4 for ">c8"). */
void host_gather(void *packed, const Layout *source, size_t swap);
void host_scatter(const Layout *target, const void *packed, size_t swap);

/* The same in parts, so that threads can share a copy. */
typedef struct {
    CopyShape shape; /* the target is the packed side, at address 0 */
    size_t nbytes;
    size_t swap;
} HostArray;

void host_array_init(HostArray *array, const Layout *layout, size_t swap);
/* Packed, and in the device's byte order. */
bool host_array_is_plain(const HostArray *array);
/* Parts of fewer packed bytes than this use only some of each cache line that they touch. */
size_t host_array_grain(const HostArray *array);
/* `part` holds the packed bytes [begin, end); both are multiples of `swap`. */
void host_gather_part(void *part, const HostArray *source, size_t begin, size_t end, CacheUse use);
void host_scatter_part(const HostArray *target, const void *part, size_t begin, size_t end,
                       CacheUse use);

#endif
