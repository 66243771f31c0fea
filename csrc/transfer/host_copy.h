/* Copies between a host array of any layout and packed host memory, in C order. */
#ifndef CX_TRANSFER_HOST_COPY_H
#define CX_TRANSFER_HOST_COPY_H

#include "transfer/layout.h"

/* `swap` is 0, or the size of the units whose bytes are reversed on the way (4 for ">c8"). */
void host_gather(void *packed, const Layout *source, size_t swap);
void host_scatter(const Layout *target, const void *packed, size_t swap);

#endif
