#include "runtime/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/recent_kernels.h"
#include "runtime/transfer/staging.h"

int check_process(void)
{
    if (!runtime.forked)
        return 0;
    return fail(FAIL_CUDA, "CUDA cannot be used in a process that was forked after its first use; "
                           "start workers with multiprocessing's 'spawn' method");
}

int device_fail_pending(Device *device)
{
    PendingError *pending = &device->pending;
    CUresult code = pending->code;
    bool repeated = pending->reported && pending->failure == FAIL_KERNEL_FAULT;
    pending->reported = device->lost;
    if (!device->lost)
        pending->code = CUDA_SUCCESS;
    if (pending->report) {
        fail_with_code(FAIL_HAZARD, code, "%s", pending->report);
        free(pending->report);
        pending->report = NULL;
        return -1;
    }
    return fail_with_code(pending->failure, code, "%s%s", repeated ? "earlier, " : "",
                          pending->message);
}

CUresult device_check_context(Device *device, CUresult code)
{
    if (code != CUDA_SUCCESS && code != CUDA_ERROR_CONTEXT_IS_DESTROYED &&
        code != CUDA_ERROR_INVALID_CONTEXT)
        return code;
    device->lost = true;
    free(device->pending.report);
    device->pending = (PendingError){.code = CUDA_ERROR_CONTEXT_IS_DESTROYED, .failure = FAIL_CUDA};
    snprintf(
        device->pending.message, sizeof device->pending.message,
        "another library reset the primary context of device %d, which destroyed every module, "
        "buffer and stream made before; make them again",
        device->ordinal);
    staging_forget(device->context);
    runtime.devices[device->ordinal] = NULL;
    return CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

int device_check(Device *device)
{
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    device_leave(device, previous);
    return 0;
}

int device_query_address(Device *device, uintptr_t address, AddressFacts *facts)
{
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    int status = check_driver(device, query_address(address, facts), "cuPointerGetAttributes");
    device_leave(device, previous);
    return status;
}

/* A GPU's context is dead after a fault. The CPU device's is not, unless it repeats the code. */
static bool fault_is_sticky(CUresult code)
{
    size_t ignored;
    return !driver_is_cpu() || cu.cuCtxGetLimit(&ignored, CU_LIMIT_STACK_SIZE) == code;
}

typedef struct {
    const char *event, *advice;
} FaultWords;

static FaultWords words_for(CUresult code)
{
    if (code == CUDA_ERROR_LAUNCH_TIMEOUT)
        return (FaultWords){"the display's watchdog stopped a kernel that ran for too long",
                            " Split the work into shorter launches, use a GPU that drives no "
                            "display, or raise the limit (TdrDelay on Windows and WSL2)."};
    if (is_outside_fault(code))
        return (FaultWords){"the GPU stopped its work, and the cause may lie outside the kernels",
                            " The system's log may have an Xid error that names the cause."};
    return (FaultWords){"a kernel crashed",
                        " To find the fault, set CUDA_EXT_DEBUG=1, which names the launch, or "
                        "CUDA_EXT_DRIVER=cpu, which names the line."};
}

void note_driver(Device *device, CUresult code)
{
    if (!is_kernel_fault(code) || device->lost || device->pending.code)
        return;
    PendingError *pending = &device->pending;
    char *message = pending->message;
    FaultWords words = words_for(code);
    snprintf(message, sizeof pending->message, "%s: %.1500s", words.event,
             driver_explanation(code));
    recent_kernels_report(&device->recent_kernels, message, sizeof pending->message);
    pending->report = cu.take_report ? cu.take_report() : NULL;
    pending->failure = FAIL_KERNEL_FAULT;
    pending->code = code;
    device->lost = fault_is_sticky(code);
    if (device->lost)
        snprintf(message + strlen(message), sizeof pending->message - strlen(message),
                 "\nThe GPU cannot be used again in this process: restart it.%s", words.advice);
}

void note_failure(Device *device, CUresult code, const char *doing)
{
    PendingError *pending = &device->pending;
    note_driver(device, code);
    if (pending->code)
        return;
    snprintf(pending->message, sizeof pending->message, "%s failed: %.1500s", doing,
             driver_explanation(code));
    pending->failure = failure_for(code);
    pending->code = code;
}

int fail_driver(Device *device, CUresult code, const char *doing)
{
    if (device)
        note_driver(device, code);
    return device && device->pending.code ? device_fail_pending(device) : fail_call(code, doing);
}

CUresult device_enter_aside(Device *device, Aside *aside)
{
    CUresult code = device_try_enter(device, &aside->previous);
    aside->mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    aside->relaxed =
        code == CUDA_SUCCESS && cu.cuThreadExchangeStreamCaptureMode(&aside->mode) == CUDA_SUCCESS;
    return code;
}

void device_leave_aside(Device *device, Aside *aside)
{
    if (aside->relaxed)
        cu.cuThreadExchangeStreamCaptureMode(&aside->mode);
    device_leave(device, aside->previous);
}
