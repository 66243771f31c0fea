/* One NVRTC compile on a thread of its own.
 *
 * NVRTC survives neither `exit` nor `fork` while it works, so both wait here for running jobs.
 * A job is shared by its caller and its thread, and is freed by whichever lets go last. */
#ifndef CX_DRIVER_NVRTC_JOB_H
#define CX_DRIVER_NVRTC_JOB_H

#include <stdbool.h>
#include <stddef.h>

#include "base/duration.h"
#include "driver/nvrtc_table.h"

typedef struct {
    char **items;
    int count;
} StringList;

/* Every string and list is from malloc. */
typedef struct {
    NvrtcTable nvrtc;
    char *source, *name;
    StringList header_names, headers, options, expressions;
} CompileRequest;

typedef struct {
    char *data;
    size_t size;
} CompileOutput;

typedef struct {
    int code; /* an nvrtcResult */
    CompileOutput log, ptx, cubin, ltoir;
    StringList lowered_names; /* one for each expression, after a success */
} CompileResult;

typedef struct CompileJob CompileJob;

void string_list_free(StringList *list);
void compile_request_free(CompileRequest *request);

/* Takes over the request, even on failure: then it returns NULL and sets errno. */
CompileJob *compile_job_start(CompileRequest *request);

/* The result, which the job owns, or NULL if it is not ready within the time. Several threads may
 * wait at once. */
const CompileResult *compile_job_wait(CompileJob *job, int64_t timeout);

/* Lets go of the job, and asks NVRTC to stop if it is still at work. */
void compile_job_release(CompileJob *job);

/* For the end of the process: cancels all jobs, waits for them, and refuses new ones. */
void compile_jobs_shut_down(void);

#endif
