#include "cpu/driver/pending_faults.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Static, so that a fault is never lost for want of memory. */
enum { MAX_FAULTS = 32, MAX_POINTS = 32 };

typedef struct {
    const Context *context;
    CUresult code;
    char message[REASON_BYTES];
    char *report;
    FaultPoint points[MAX_POINTS]; /* a wait for one of them, or for later work, covers it */
    int point_count;
    bool everywhere; /* a table overflowed, so any wait reports it */
} Fault;

static Fault faults[MAX_FAULTS];
static int fault_count;

static bool covers(FaultPoint point, const Fault *fault)
{
    for (int i = 0; i < fault->point_count; i++)
        if (fault->points[i].queue_id == point.queue_id &&
            fault->points[i].position <= point.position)
            return true;
    return fault->everywhere;
}

static void add_point(Fault *fault, FaultPoint point)
{
    if (covers(point, fault))
        return;
    if (fault->point_count == MAX_POINTS)
        fault->everywhere = true;
    else
        fault->points[fault->point_count++] = point;
}

void faults_add(const Context *context, FaultPoint point, CUresult code, const char *message,
                char *report)
{
    if (driver_status.faults_stick) {
        driver_status.sticky_fault = code;
        free(report);
        return;
    }
    if (fault_count == MAX_FAULTS) {
        add_point(&faults[MAX_FAULTS - 1], point);
        free(report);
        return;
    }
    Fault *fault = &faults[fault_count++];
    *fault = (Fault){.context = context, .code = code, .report = report};
    snprintf(fault->message, sizeof fault->message, "%s", message);
    add_point(fault, point);
}

bool faults_pending(void)
{
    return fault_count > 0;
}

void faults_hand_on(FaultPoint from, FaultPoint to)
{
    for (int i = 0; i < fault_count; i++)
        if (covers(from, &faults[i]))
            add_point(&faults[i], to);
}

void faults_hand_on_all(const Context *context, FaultPoint to)
{
    for (int i = 0; i < fault_count; i++)
        if (faults[i].context == context)
            add_point(&faults[i], to);
}

static CUresult give(const Fault *fault)
{
    free(call_take_report());
    return fault->report ? call_fail_with_report(fault->report)
                         : call_fail(fault->code, "%s", fault->message);
}

/* Takes the faults that `point` covers or, without one, those of `context`. */
static CUresult take(const FaultPoint *point, const Context *context)
{
    CUresult result = CUDA_SUCCESS;
    int kept = 0;
    for (int i = 0; i < fault_count; i++) {
        const Fault *fault = &faults[i];
        if (point ? !covers(*point, fault) : fault->context != context)
            memmove(&faults[kept++], fault, sizeof *fault);
        else if (result)
            free(fault->report);
        else
            result = give(fault);
    }
    fault_count = kept;
    return driver_status.sticky_fault ? call_fail(driver_status.sticky_fault, "%s", "") : result;
}

CUresult faults_report(FaultPoint point)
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
