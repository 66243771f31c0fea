/* Packed device memory between a region and a host array. The device puts the elements in order far
 * faster than the host can, and the region keeps its contents until all of them have converted. */
#ifndef CX_RUNTIME_TRANSFER_DETOUR_H
#define CX_RUNTIME_TRANSFER_DETOUR_H

#include "runtime/transfer/copy.h"
#include "runtime/transfer/host_pass.h"

/* The two sides of a transfer. It refers to itself, so it cannot move. */
typedef struct {
    Region region;
    HostSide host;
    Dimensions dimensions[2];
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
} Sides;

/* Gives both sides the order in which the host's elements lie in memory. False, with the sides as
 * they were given, if they have it already or cannot. */
bool sides_in_host_order(Sides *sides, const Region *region, const HostSide *host);

/* For a packed region, which could do without: sets `*packed` if such memory would help and can be
 * had with no wait, and `sides` to what should then pass through it. `stream` is not NULL. */
int detour_if_worthwhile(Resource **packed, Sides *sides, const Region *region,
                         const HostSide *host, Stream *stream, bool uploads);

#endif
