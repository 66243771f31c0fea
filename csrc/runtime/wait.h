/* Waiting for queued work. Waits poll, so that they can drop the host's lock and yield to Ctrl-C.
 * They show device printf, and destroy the dead resources that they find idle. */
#ifndef CX_RUNTIME_WAIT_H
#define CX_RUNTIME_WAIT_H

#include "runtime/resource.h"

/* Raises while this thread records a graph. `what` starts the message. */
int refuse_during_capture(const char *what);

int wait_for_tick(Stream *stream, uint64_t tick);
/* All that is on the stream, other libraries' work included. */
int wait_for_stream(Stream *stream);
/* `event` was recorded on `stream` at `tick`. */
int wait_for_event(CUevent event, Stream *stream, uint64_t tick);
/* All work that uses the resource. */
int wait_for_resource(Resource *resource);
/* All work in the context. */
int wait_for_device(Device *device);

/* 1 if complete, 0 if not, -1 on error. */
int stream_is_done(Stream *stream);
int event_is_done(CUevent event, Stream *stream, uint64_t tick);

/* Runs signal handlers. If one raises, the CPU device also stops its kernels. */
int wait_check_interrupt(void);

#endif
