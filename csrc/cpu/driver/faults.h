/* Faults of queued work. Each is reported once, by the first wait that depends on that work. */
#ifndef CX_CPU_DRIVER_FAULTS_H
#define CX_CPU_DRIVER_FAULTS_H

#include "cpu/driver/queue.h"

void faults_add(QueuePoint point, CUresult code, const char *message);
bool faults_pending(void);
/* `to` has waited for `from`, so it covers the same faults. */
void faults_hand_on(QueuePoint from, QueuePoint to);
void faults_hand_on_all(const Context *context, QueuePoint to);

/* These return the first fault, with its reason, and forget the others that they cover. */
CUresult faults_report(QueuePoint point);
CUresult faults_report_all(const Context *context);
void faults_forget(const Context *context);

#endif
