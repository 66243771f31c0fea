/* Faults of queued work. Each is reported once, by the first wait that depends on that work. */
#ifndef CX_CPU_DRIVER_PENDING_FAULTS_H
#define CX_CPU_DRIVER_PENDING_FAULTS_H

#include "cpu/driver/context.h"

/* A QueuePoint that can outlive its queue. */
typedef struct {
    uint64_t queue_id;
    uint64_t position;
} FaultPoint;

/* Takes over `report`, which is that of a hazard or else NULL. */
void faults_add(const Context *context, FaultPoint point, CUresult code, const char *message,
                char *report);
bool faults_pending(void);
/* `to` has waited for `from`, so it covers the same faults. */
void faults_hand_on(FaultPoint from, FaultPoint to);
void faults_hand_on_all(const Context *context, FaultPoint to);

/* These return the first fault, with its reason, and forget the others that they cover. */
CUresult faults_report(FaultPoint point);
CUresult faults_report_all(const Context *context);
void faults_forget(const Context *context);

#endif
