#include "cpu/driver/faults.h"

#include <stdio.h>
#include <string.h>

/* Static, so that a fault is never lost for want of memory. */
enum { MAX_FAULTS = 32, MAX_MARKS = 32 };

/* A wait for this position of this queue, or a later one, covers the fault. */
typedef struct {
    uint64_t queue_id;
    uint64_t position;
} Mark;

typedef struct {
    const Context *context;
    CUresult code;
    char message[REASON_BYTES];
    Mark marks[MAX_MARKS];
    int mark_count;
    bool everywhere; /* a table overflowed, so any wait reports it */
} Fault;

static Fault faults[MAX_FAULTS];
static int fault_count;

static bool covers(QueuePoint point, const Fault *fault)
{
    for (int i = 0; i < fault->mark_count; i++)
        if (fault->marks[i].queue_id == point.queue->id &&
            fault->marks[i].position <= point.position)
            return true;
    return fault->everywhere;
}

static void mark(Fault *fault, QueuePoint point)
{
    if (covers(point, fault))
        return;
    if (fault->mark_count == MAX_MARKS)
        fault->everywhere = true;
    else
        fault->marks[fault->mark_count++] = (Mark){point.queue->id, point.position};
}

void faults_add(QueuePoint point, CUresult code, const char *message)
{
    if (driver_status.faults_stick) {
        driver_status.sticky_fault = code;
        return;
    }
    if (fault_count == MAX_FAULTS) {
        mark(&faults[MAX_FAULTS - 1], point);
        return;
    }
    Fault *fault = &faults[fault_count++];
    *fault = (Fault){.context = point.queue->context, .code = code};
    snprintf(fault->message, sizeof fault->message, "%s", message);
    mark(fault, point);
}

bool faults_pending(void)
{
    return fault_count > 0;
}

void faults_hand_on(QueuePoint from, QueuePoint to)
{
    for (int i = 0; i < fault_count; i++)
        if (covers(from, &faults[i]))
            mark(&faults[i], to);
}

void faults_hand_on_all(const Context *context, QueuePoint to)
{
    for (int i = 0; i < fault_count; i++)
        if (faults[i].context == context)
            mark(&faults[i], to);
}

/* Takes the faults that `point` covers or, without one, those of `context`. */
static CUresult take(const QueuePoint *point, const Context *context)
{
    CUresult result = CUDA_SUCCESS;
    int kept = 0;
    for (int i = 0; i < fault_count; i++) {
        const Fault *fault = &faults[i];
        if (point ? !covers(*point, fault) : fault->context != context)
            memmove(&faults[kept++], fault, sizeof *fault);
        else if (!result)
            result = call_fail(fault->code, "%s", fault->message);
    }
    fault_count = kept;
    return driver_status.sticky_fault ? call_fail(driver_status.sticky_fault, "%s", "") : result;
}

CUresult faults_report(QueuePoint point)
{
    return take(&point, NULL);
}

CUresult faults_report_all(const Context *context)
{
    return take(NULL, context);
}

void faults_forget(const Context *context)
{
    take(NULL, context);
}
