/* Copies between views of device memory and host arrays. They return when they are done with the
 * host side, which has as many elements, of any shape. `swap` is as for host_gather. */
#ifndef CX_RUNTIME_HOST_TRANSFER_H
#define CX_RUNTIME_HOST_TRANSFER_H

#include "runtime/copy.h"

int copy_from_host(const View *target, const Layout *host, size_t swap, Stream *stream);
int copy_to_host(const Layout *host, size_t swap, const View *source, Stream *stream);

/* Uploads to new memory shaped like `like`, at once even while a graph is being recorded. The
 * caller releases the view's resource. */
int view_upload(View *view, Dimensions *dimensions, const Layout *like, const Layout *host,
                size_t swap, Device *device, Stream *stream);

#endif
