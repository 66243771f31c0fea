/* Copies between regions of device memory and host arrays. They return when they are done with the
 * host side, which has as many elements, of any shape: with 0, -1 or DECLINED. */
#ifndef CX_RUNTIME_TRANSFER_HOST_TRANSFER_H
#define CX_RUNTIME_TRANSFER_HOST_TRANSFER_H

#include "runtime/transfer/copy.h"
#include "runtime/transfer/host_pass.h"

int copy_from_host(const Region *target, const HostSide *host, Stream *stream);
int copy_to_host(const HostSide *host, const Region *source, Stream *stream);
/* As runtime_write_pointers. */
int upload_with_pointers(const Region *target, const Layout *host, size_t swap,
                         const StoredPointer *pointers, size_t count, Stream *stream);

/* Uploads to new memory, at once even while a graph is being recorded. */
Resource *upload_packed(Device *device, const Layout *host, size_t swap, Stream *stream);

#endif
