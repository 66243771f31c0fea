#include "cpu/driver/context.h"

#include <stdlib.h>

#include "os/stdout_capture.h"

_Thread_local Context *thread_context;

CUresult context_check_active(const Context *context)
{
    if (!context)
        return call_fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
    if (!context->active)
        return call_fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been reset");
    return CUDA_SUCCESS;
}

CUresult context_current(Context **context)
{
    *context = thread_context;
    return context_check_active(thread_context);
}

void context_flush_output(Context *context)
{
    size_t length;
    char *text = context->output ? print_buffer_take(context->output, &length) : NULL;
    if (!text)
        return;
    /* stdout may be a full pipe. */
    driver_unlock();
    stdout_write(text, length);
    free(text);
    driver_lock();
}
