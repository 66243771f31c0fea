/* Stream handles, the special ones included. */
#ifndef CX_CPU_DRIVER_STREAM_H
#define CX_CPU_DRIVER_STREAM_H

#include "cpu/driver/api_call.h"
#include "cpu/driver/scheduler.h"

/* These return the call's refusal, if it has one. */
CUresult stream_find(const Call *call, CUstream handle, Queue **queue);
/* For queueing work: the stream must belong to the current context. */
CUresult stream_for_work(const Call *call, CUstream handle, Queue **queue);

/* What cuStreamSynchronize and cuEventSynchronize do. Waits. */
CUresult stream_synchronize_to(QueuePoint point, const Precedents *precedents);

#endif
