/* The events that users record, which can be timed. */
#ifndef CX_RUNTIME_ORDER_EVENT_H
#define CX_RUNTIME_ORDER_EVENT_H

#include "runtime/order/stream.h"

struct Event {
    CUevent handle;
    Stream *stream; /* a reference */
    uint64_t tick;
    CUresult fault; /* that event_is_over saw, until event_finish */
};

Event *event_record(Stream *stream);
void event_free(Event *event);
bool event_is_over(Event *event);
int event_finish(Event *event);
int event_lead(Event *event, Stream *follower);
int event_elapsed_ms(Event *start, Event *end, float *milliseconds);

#endif
