/* Pinning memory that the caller owns. As in libcuda, a registration is of exact bytes. */
#include "cpu/driver/allocation.h"
#include "cpu/driver/api_call.h"
#include "cpu/driver/scheduler.h"
#include "os/pages.h"

CUresult cpu_cuMemHostRegister(void *pointer, size_t size, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUresult result = call_check(&call, pointer);
    if (result)
        return result;
    if (!size || flags & ~(unsigned)(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                                     CU_MEMHOSTREGISTER_READ_ONLY))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "no bytes, or unknown flags 0x%x", flags);
    if (driver_status.pinning_refusal)
        return call_fail(driver_status.pinning_refusal, "a test forbids pinning");
    bool is_read_only = flags & CU_MEMHOSTREGISTER_READ_ONLY;
    /* Not a misuse: this is how callers find out. */
    if (!is_read_only && !pages_are_writable(pointer, size))
        return CUDA_ERROR_INVALID_VALUE;
    return allocation_register(call.context, (uintptr_t)pointer, size, is_read_only);
}

CUresult cpu_cuMemHostUnregister(void *pointer)
{
    RELEASING_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    scheduler_wait_until_quiet();
    Allocation *allocation = allocation_starting_at((uintptr_t)pointer);
    if (!allocation || allocation->kind != MEMORY_REGISTERED)
        return call_fail(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "%p is not registered", pointer);
    allocation_free(allocation);
    return call.outcome;
}
