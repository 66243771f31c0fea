#include "driver/nvrtc_job.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "os/clock.h"
#include "os/lock.h"
#include "os/thread.h"

/* Deep templates recurse deeply in the compiler. Only the pages that it touches are real. */
#define COMPILER_STACK_BYTES ((size_t)128 << 20)

struct CompileJob {
    CompileRequest request;
    CompileResult result;
    atomic_bool released;
    bool done;
};

static Mutex lock = MUTEX_INIT; /* guards `running` and each `done` */
static Condition finished = CONDITION_INIT;
static int running;
static atomic_bool shutting_down;

void string_list_free(StringList *list)
{
    for (int i = 0; i < list->count; i++)
        free(list->items[i]);
    free((void *)list->items);
}

void compile_request_free(CompileRequest *request)
{
    free(request->source);
    free(request->name);
    string_list_free(&request->header_names);
    string_list_free(&request->headers);
    string_list_free(&request->options);
    string_list_free(&request->expressions);
}

static void job_free(CompileJob *job)
{
    compile_request_free(&job->request);
    free(job->result.log.data);
    free(job->result.ptx.data);
    free(job->result.cubin.data);
    free(job->result.ltoir.data);
    string_list_free(&job->result.lowered_names);
    free(job);
}

static int fetch(NvrtcProgram program, NvrtcGetter getter, CompileOutput *output)
{
    size_t size = 0;
    int code = getter.size(program, &size);
    if (code != NVRTC_OK || size == 0)
        return code;
    output->data = calloc(size, 1);
    if (!output->data)
        return NVRTC_NO_MEMORY;
    output->size = size;
    return getter.read(program, output->data);
}

static int fetch_lowered_names(const NvrtcTable *nvrtc, NvrtcProgram program,
                               const StringList *expressions, StringList *names)
{
    names->items = (char **)calloc((size_t)expressions->count + 1, sizeof *names->items);
    if (!names->items)
        return NVRTC_NO_MEMORY;
    for (; names->count < expressions->count; names->count++) {
        const char *name = NULL;
        int code = nvrtc->lowered_name(program, expressions->items[names->count], &name);
        if (code != NVRTC_OK)
            return code;
        names->items[names->count] = strdup(name ? name : "");
        if (!names->items[names->count])
            return NVRTC_NO_MEMORY;
    }
    return NVRTC_OK;
}

static int should_cancel(void *job, void *reserved)
{
    (void)reserved;
    return shutting_down || ((CompileJob *)job)->released;
}

static int build(NvrtcProgram program, CompileJob *job)
{
    const CompileRequest *request = &job->request;
    const NvrtcTable *nvrtc = &request->nvrtc;
    CompileResult *result = &job->result;
    int code = NVRTC_OK;
    if (nvrtc->set_flow_callback)
        code = nvrtc->set_flow_callback(program, should_cancel, job);
    for (int i = 0; code == NVRTC_OK && i < request->expressions.count; i++)
        code = nvrtc->add_name_expression(program, request->expressions.items[i]);
    if (code != NVRTC_OK)
        return code;
    code = nvrtc->compile(program, request->options.count,
                          (const char *const *)request->options.items);
    int log_code = fetch(program, nvrtc->log, &result->log);
    if (code == NVRTC_OK)
        code = log_code;
    if (code == NVRTC_OK)
        code = fetch(program, nvrtc->ptx, &result->ptx);
    if (code == NVRTC_OK)
        code = fetch(program, nvrtc->cubin, &result->cubin);
    if (code == NVRTC_OK)
        code = fetch(program, nvrtc->ltoir, &result->ltoir);
    if (code == NVRTC_OK)
        code = fetch_lowered_names(nvrtc, program, &request->expressions, &result->lowered_names);
    return code;
}

static void *compile(void *argument)
{
    CompileJob *job = argument;
    const CompileRequest *request = &job->request;
    const NvrtcTable *nvrtc = &request->nvrtc;
    NvrtcProgram program = NULL;
    job->result.code =
        nvrtc->create(&program, request->source, request->name, request->headers.count,
                      (const char *const *)request->headers.items,
                      (const char *const *)request->header_names.items);
    if (job->result.code == NVRTC_OK) {
        job->result.code = build(program, job);
        nvrtc->destroy(&program);
    }
    return NULL;
}

/* NVRTC's code still runs in thread-local destructors, so a job is done only once the thread that
 * compiled has been joined. */
static void *supervise(void *argument)
{
    CompileJob *job = argument;
    if (thread_run_to_end(compile, job, COMPILER_STACK_BYTES) != 0)
        job->result.code = NVRTC_NO_MEMORY;
    mutex_lock(&lock);
    job->done = true;
    if (job->released)
        job_free(job);
    running--;
    condition_broadcast(&finished);
    mutex_unlock(&lock);
    return NULL;
}

static void lock_when_idle(void)
{
    mutex_lock(&lock);
    while (running)
        condition_wait(&finished, &lock);
}

static void unlock(void)
{
    mutex_unlock(&lock);
}

static void unlock_in_child(void)
{
    condition_init(&finished);
    unlock();
}

static void watch_fork_and_exit(void)
{
    at_fork(lock_when_idle, unlock, unlock_in_child);
    atexit(compile_jobs_shut_down);
}

CompileJob *compile_job_start(CompileRequest *request)
{
    static Once once = ONCE_INIT;
    run_once(&once, watch_fork_and_exit);
    CompileJob *job = calloc(1, sizeof *job);
    if (!job) {
        compile_request_free(request);
        errno = ENOMEM;
        return NULL;
    }
    job->request = *request;
    mutex_lock(&lock);
    int error = shutting_down ? ECANCELED : thread_start(supervise, job);
    running += !error;
    mutex_unlock(&lock);
    if (error) {
        job_free(job);
        errno = error;
        return NULL;
    }
    return job;
}

const CompileResult *compile_job_wait(CompileJob *job, int64_t timeout)
{
    int64_t deadline = monotonic_ns() + timeout;
    mutex_lock(&lock);
    while (!job->done && condition_wait_until(&finished, &lock, deadline))
        continue;
    bool done = job->done;
    mutex_unlock(&lock);
    return done ? &job->result : NULL;
}

void compile_job_release(CompileJob *job)
{
    mutex_lock(&lock);
    job->released = true;
    if (job->done)
        job_free(job);
    mutex_unlock(&lock);
}

void compile_jobs_shut_down(void)
{
    shutting_down = true;
    lock_when_idle();
    unlock();
}
