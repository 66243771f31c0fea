/* Device printf, which the driver writes to C's stdout, from any thread, by the end of a blocking
 * wait. It is caught for the caller during that wait, and from the launch on if the caller asks. */
#ifndef CX_RUNTIME_OUTPUT_H
#define CX_RUNTIME_OUTPUT_H

#include "runtime/order/stream.h"

/* Around the driver call that queues work that may print. `stream` is NULL if the call failed. */
void output_before_launch(bool catches);
void output_after_launch(Stream *stream, uint64_t tick);
/* For a device with `output_pending`, once `event`, or for NULL the stream, is complete. The
 * context is current. */
void output_collect(CUevent event, Stream *stream);
char *output_take(size_t *nbytes);

#endif
