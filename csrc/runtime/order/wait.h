/* Waiting for queued work. Waits poll, so that they can give up the locks and yield to Ctrl-C.
 * They collect device printf, and destroy the dead resources that they find idle. */
#ifndef CX_RUNTIME_ORDER_WAIT_H
#define CX_RUNTIME_ORDER_WAIT_H

#include "runtime/memory/resource.h"

int wait_for_tick(Stream *stream, uint64_t tick);
/* All that is on the stream, other libraries' work included. */
int wait_for_stream(Stream *stream);
/* `event` was recorded on `stream` at `tick`. */
int wait_for_event(CUevent event, Stream *stream, uint64_t tick);
/* The same where it must not block. Freeing pinned memory or a module waits for the whole device,
 * so beside other work that is left to the sweeper. */
int wait_for_finished_event(CUevent event, Stream *stream, uint64_t tick);
/* All work that uses the resource, which the caller has retained. */
int wait_for_resource(Resource *resource);
/* As runtime_wait_for_host. */
int wait_for_host_memory(const Layout *host);

static inline int wait_for_host_array(const Layout *host)
{
    return unlikely(runtime.has_host_memory) ? wait_for_host_memory(host) : 0;
}

/* All work in the context. */
int wait_for_device(Device *device);
int wait_for_all_devices(void);

/* As runtime_can_read_at_once, for a resource that the caller has retained. Sets no error. */
bool needs_no_wait(Resource *resource, Memory memory);

/* 1 if complete, 0 if not, -1 on error. `event` is NULL for all that is on the stream. */
int event_is_done(CUevent event, Stream *stream, uint64_t tick);

#endif
