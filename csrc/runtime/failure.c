#include "runtime/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/device.h"
#include "runtime/stream.h"

static int raise_formatted(Failure failure, CUresult code, const char *format, va_list arguments)
{
    char *message = NULL;
    if (vasprintf(&message, format, arguments) < 0) {
        host_raise(FAIL_HOST_MEMORY, CUDA_SUCCESS, "out of host memory");
        return -1;
    }
    host_raise(failure, code, message);
    free(message);
    return -1;
}

int fail(Failure failure, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    raise_formatted(failure, CUDA_SUCCESS, format, arguments);
    va_end(arguments);
    return -1;
}

int fail_with_code(Failure failure, CUresult code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    raise_formatted(failure, code, format, arguments);
    va_end(arguments);
    return -1;
}

void *allocate(size_t nbytes)
{
    void *memory = host_allocate(nbytes);
    if (!memory)
        fail(FAIL_HOST_MEMORY, "out of host memory");
    return memory;
}

bool is_kernel_fault(CUresult code)
{
    switch (code) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
        return true;
    default:
        return false;
    }
}

const char *driver_explanation(CUresult code)
{
    const char *text = cu.last_error ? cu.last_error() : NULL;
    if (text && *text)
        return text;
    if (!cu.cuGetErrorString || cu.cuGetErrorString(code, &text) != CUDA_SUCCESS || !text)
        return "unknown error";
    return text;
}

static void append(char *text, size_t capacity, const char *separator, const char *more)
{
    size_t used = strlen(text);
    snprintf(text + used, capacity - used, "%s%s", separator, more);
}

static void append_suspects(Device *device, char *text, size_t capacity)
{
    const char *separator = "\nKernels launched since the last wait: ";
    for (Stream *stream = device->streams; stream; stream = stream->next) {
        for (int i = 0; i < stream->suspects.count; i++) {
            append(text, capacity, separator, stream->suspects.kernels[i].name);
            separator = ", ";
        }
        if (stream->suspects.overflowed)
            append(text, capacity, separator, "and earlier ones");
        stream->suspects.count = 0;
        stream->suspects.overflowed = false;
    }
}

/* A GPU's context is dead after a fault. The CPU device's is not, unless it repeats the code. */
static bool fault_is_sticky(CUresult code)
{
    size_t ignored;
    return !driver_is_cpu() || cu.cuCtxGetLimit(&ignored, CU_LIMIT_STACK_SIZE) == code;
}

void note_driver(Device *device, CUresult code)
{
    if (!is_kernel_fault(code) || device->lost || device->trouble.code)
        return;
    Trouble *trouble = &device->trouble;
    snprintf(trouble->message, sizeof trouble->message, "a kernel crashed: %.1500s",
             driver_explanation(code));
    append_suspects(device, trouble->message, sizeof trouble->message);
    trouble->failure = FAIL_KERNEL_FAULT;
    trouble->code = code;
    device->lost = fault_is_sticky(code);
    if (device->lost)
        append(trouble->message, sizeof trouble->message, "\n",
               "The GPU cannot be used again in this process: restart it. To find the fault, set "
               "CUDA_EXT_DEBUG=1, which names the launch, or CUDA_EXT_DRIVER=cpu, which names the "
               "line.");
}

static Failure failure_for(CUresult code)
{
    switch (code) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return FAIL_OUT_OF_MEMORY;
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_UNSUPPORTED_LIMIT:
        return FAIL_NOT_SUPPORTED;
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_INVALID_SOURCE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        return FAIL_IMAGE;
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE:
    case CUDA_ERROR_INVALID_CLUSTER_SIZE:
        return FAIL_LAUNCH;
    default:
        return FAIL_CUDA;
    }
}

int fail_driver(Device *device, CUresult code, const char *doing)
{
    if (device) {
        note_driver(device, code);
        if (device->trouble.code)
            return device_raise_trouble(device);
    }
    if (code == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
        return fail(FAIL_VALUE, "%s is not possible while another library captures a graph", doing);
    return fail_with_code(failure_for(code), code, "%s failed: %s", doing,
                          driver_explanation(code));
}
