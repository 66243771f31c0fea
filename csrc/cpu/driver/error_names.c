#include "base/arena.h"
#include "cpu/driver/entries.h"

typedef struct {
    CUresult code;
    const char *name;
    const char *text;
} ErrorName;

/* clang-format off */
#define CX_ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}
/* clang-format on */

static const ErrorName ERRORS[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    CX_ERROR(INVALID_VALUE, "invalid argument"),
    CX_ERROR(OUT_OF_MEMORY, "out of memory"),
    CX_ERROR(NOT_INITIALIZED, "the driver is not initialised"),
    CX_ERROR(DEINITIALIZED, "the driver is shutting down"),
    CX_ERROR(NO_DEVICE, "no device"),
    CX_ERROR(INVALID_DEVICE, "invalid device ordinal"),
    CX_ERROR(INVALID_IMAGE, "invalid kernel image"),
    CX_ERROR(INVALID_CONTEXT, "invalid device context"),
    CX_ERROR(MAP_FAILED, "the memory could not be mapped"),
    CX_ERROR(NO_BINARY_FOR_GPU, "no kernel image for this device"),
    CX_ERROR(UNSUPPORTED_LIMIT, "this device has no such limit"),
    CX_ERROR(PEER_ACCESS_UNSUPPORTED, "these two devices cannot reach each other's memory"),
    CX_ERROR(INVALID_PTX, "the PTX could not be compiled"),
    CX_ERROR(UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver"),
    CX_ERROR(OPERATING_SYSTEM, "a system call failed"),
    CX_ERROR(INVALID_HANDLE, "invalid resource handle"),
    CX_ERROR(ILLEGAL_STATE, "the resource is not in a state for this operation"),
    CX_ERROR(NOT_FOUND, "named symbol not found"),
    CX_ERROR(NOT_READY, "device not ready"),
    CX_ERROR(ILLEGAL_ADDRESS, "illegal memory access"),
    CX_ERROR(LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
    CX_ERROR(LAUNCH_TIMEOUT, "the launch timed out"),
    CX_ERROR(CONTEXT_IS_DESTROYED, "the context is destroyed"),
    CX_ERROR(ASSERT, "device-side assert triggered"),
    CX_ERROR(HOST_MEMORY_ALREADY_REGISTERED, "part of the memory is registered already"),
    CX_ERROR(HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    CX_ERROR(ILLEGAL_INSTRUCTION, "illegal instruction"),
    CX_ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    CX_ERROR(LAUNCH_FAILED, "launch failure"),
    CX_ERROR(COOPERATIVE_LAUNCH_TOO_LARGE, "too many blocks in cooperative launch"),
    CX_ERROR(NOT_PERMITTED, "operation not permitted"),
    CX_ERROR(NOT_SUPPORTED, "operation not supported"),
    CX_ERROR(UNKNOWN, "unknown error"),
};

static const ErrorName *find_error(CUresult code)
{
    for (size_t i = 0; i < COUNT_OF(ERRORS); i++)
        if (ERRORS[i].code == code)
            return &ERRORS[i];
    return NULL;
}

CUresult cpu_cuGetErrorName(CUresult code, const char **name)
{
    const ErrorName *error = find_error(code);
    if (name)
        *name = error ? error->name : NULL;
    return name && error ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cpu_cuGetErrorString(CUresult code, const char **text)
{
    const ErrorName *error = find_error(code);
    if (text)
        *text = error ? error->text : NULL;
    return text && error ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
