/* Switches and gauges for the test suite, which reaches them with ctypes. */
#include <stdio.h>

#include "cpu/driver/allocation.h"
#include "cpu/driver/context_lifetime.h"

/* Makes the nth call from now fail with `code`; 0 cancels. Until then, queries wait. */
CX_EXPORT void cxCpuFailCall(uint64_t nth, int code)
{
    driver_lock();
    driver_status.calls_until_failure = nth;
    driver_status.injected_code = (CUresult)code;
    driver_status.failed_call = NULL;
    driver_unlock();
}

/* The name of the call that was made to fail, or NULL if it has not come yet. */
CX_EXPORT const char *cxCpuFailedCall(void)
{
    driver_lock();
    const char *name = driver_status.failed_call;
    driver_unlock();
    return name;
}

/* Describes one kind of handle or memory. Returns its name, or NULL past the last. */
CX_EXPORT const char *cxCpuCensus(unsigned index, uint64_t *count, uint64_t *bytes)
{
    const char *name = NULL;
    MemoryTally tally = {0};
    driver_lock();
    if (index < HANDLE_KINDS) {
        name = handle_kind_name((HandleKind)index);
        tally.count = handle_count((HandleKind)index);
    } else if (index - HANDLE_KINDS < MEMORY_KINDS) {
        name = memory_kind_name((MemoryKind)(index - HANDLE_KINDS));
        tally = memory_tally((MemoryKind)(index - HANDLE_KINDS));
    }
    driver_unlock();
    *count = tally.count;
    *bytes = tally.bytes;
    return name;
}

/* How many calls have had a bad value, handle or context since this was last asked, and the last
 * of them in words. Destructors swallow such errors, so only this shows them. */
CX_EXPORT uint64_t cxCpuTakeMisuses(char *last, size_t capacity)
{
    driver_lock();
    uint64_t count = driver_status.misuses;
    snprintf(last, capacity, "%s", count ? driver_status.last_misuse : "");
    driver_status.misuses = 0;
    driver_unlock();
    return count;
}

/* Poses as an older driver, which hides the newer entry points. Call it before they are fetched. */
CX_EXPORT void cxCpuSetVersion(int version)
{
    driver_status.version = version;
}

/* Poses as another GPU. Call it before the device is used. Without concurrent managed access, the
 * host then faults on managed memory while any kernel is unfinished. */
CX_EXPORT void cxCpuSetAttribute(unsigned attribute, int value)
{
    if (attribute < CU_DEVICE_ATTRIBUTE_MAX)
        device_attributes[attribute] = value;
}

/* Poses as devices that can be given access to each other's memory. */
CX_EXPORT void cxCpuConnectPeers(void)
{
    driver_status.has_peers = true;
}

/* Every call that would pin memory fails with `code`; 0 cancels. */
CX_EXPORT void cxCpuRefusePinning(int code)
{
    driver_status.pinning_refusal = (CUresult)code;
}

/* While set, a kernel fault makes nearly every later call fail, as on a GPU. */
CX_EXPORT void cxCpuMakeFaultsStick(int stick)
{
    driver_lock();
    driver_status.faults_stick = stick;
    driver_status.sticky_fault = CUDA_SUCCESS;
    driver_unlock();
}

/* Nearly every later call fails with `code`, as on a GPU after such an error. */
CX_EXPORT void cxCpuLoseContext(int code)
{
    driver_lock();
    driver_status.sticky_fault = (CUresult)code;
    driver_unlock();
}

/* What cudaDeviceReset does. With `retain`, somebody then uses the device again. */
CX_EXPORT int cxCpuResetPrimaryContext(int ordinal, int retain)
{
    driver_lock();
    const Device *device = device_find(ordinal);
    Context *context = device ? device->primary : NULL;
    if (context) {
        context_reset(context);
        if (retain)
            context_activate(context);
    }
    driver_unlock();
    return context ? 0 : -1;
}

/* A context like another library's own, not yet current; NULL on failure. */
CX_EXPORT CUcontext cxCpuCreateContext(int ordinal)
{
    driver_lock();
    Device *device = device_find(ordinal);
    const Context *context = device ? context_new(device) : NULL;
    driver_unlock();
    return context ? resource_pointer(context) : NULL;
}
