#include "runtime/error.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local RuntimeError error;
static atomic_ptrdiff_t allocations_until_failure;

int fail_without_words(Failure failure)
{
    free(error.message);
    error = (RuntimeError){.failure = failure};
    return -1;
}

static void set_error(Failure failure, CUresult code, const char *format, va_list arguments)
{
    char *message = NULL;
    fail_without_words(FAIL_HOST_MEMORY);
    if (vasprintf(&message, format, arguments) >= 0)
        error = (RuntimeError){failure, (int)code, driver_code_name(code), message};
}

int fail(Failure failure, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(failure, CUDA_SUCCESS, format, arguments);
    va_end(arguments);
    return -1;
}

int fail_with_code(Failure failure, CUresult code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(failure, code, format, arguments);
    va_end(arguments);
    return -1;
}

RuntimeError error_take(void)
{
    RuntimeError taken = error;
    error.message = NULL;
    return taken;
}

bool is_outside_fault(CUresult code)
{
    return (int)code == CX_ERROR_CONTAINED || code == CUDA_ERROR_EXTERNAL_DEVICE ||
           code == CUDA_ERROR_MPS_CLIENT_TERMINATED || code == CUDA_ERROR_ECC_UNCORRECTABLE ||
           code == CUDA_ERROR_NVLINK_UNCORRECTABLE;
}

bool is_kernel_fault(CUresult code)
{
    switch ((int)code) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CX_ERROR_TENSOR_MEMORY_LEAK:
        return true;
    default:
        return is_outside_fault(code);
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

const char *driver_code_name(CUresult code)
{
    const char *name = NULL;
    return code && cu.cuGetErrorName && cu.cuGetErrorName(code, &name) == CUDA_SUCCESS ? name
                                                                                       : NULL;
}

Failure failure_for(CUresult code)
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

int fail_call(CUresult code, const char *doing)
{
    if (code == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
        return fail(FAIL_VALUE, "%s is not possible while another library captures a graph", doing);
    return fail_with_code(failure_for(code), code, "%s failed: %s", doing,
                          driver_explanation(code));
}

ptrdiff_t fail_allocation(ptrdiff_t nth)
{
    return atomic_exchange(&allocations_until_failure, nth);
}

static bool must_fail(void)
{
    return allocations_until_failure > 0 && --allocations_until_failure == 0;
}

void *try_allocate(size_t nbytes)
{
    /* glibc's calloc bypasses the thread cache, and a compiler turns malloc and memset into it. */
    void *memory = must_fail() ? NULL : malloc(nbytes ? nbytes : 1);
    if (memory)
        explicit_bzero(memory, nbytes);
    return memory;
}

void *try_reallocate(void *memory, size_t nbytes)
{
    return must_fail() ? NULL : realloc(memory, nbytes ? nbytes : 1);
}

void *allocate(size_t nbytes)
{
    void *memory = try_allocate(nbytes);
    if (!memory)
        fail_without_words(FAIL_HOST_MEMORY);
    return memory;
}
