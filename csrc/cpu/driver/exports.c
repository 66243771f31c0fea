/* Opening the driver: its exported symbols, and cuInit. */
#include <string.h>

#include "base/arena.h"
#include "cpu/checks/totals.h"
#include "cpu/driver/api_call.h"
#include "cpu/driver/device.h"
#include "cpu/driver/launch.h"
#include "cpu/driver/loaded_module.h"
#include "cpu/driver/scheduler.h"
#include "os/thread.h"

typedef void (*AnyFunction)(void);

static void note_fork(void)
{
    driver_status.forked = true;
}

CUresult cpu_cuInit(unsigned flags)
{
    DRIVER_CALL(NEEDS_NOTHING);
    if (call.refusal)
        return call.refusal;
    if (flags)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    if (driver_status.initialised)
        return CUDA_SUCCESS;
    CUresult result = devices_create();
    if (result)
        return result;
    if (at_fork(NULL, NULL, note_fork) != 0 || scheduler_start() < 0)
        return call_fail(CUDA_ERROR_OPERATING_SYSTEM, "a thread could not be started");
    driver_status.initialised = true;
    return CUDA_SUCCESS;
}

static void interrupt(void)
{
    if (driver_status.forked)
        return;
    driver_lock();
    scheduler_interrupt();
    driver_unlock();
}

static void watch(unsigned modes)
{
    driver_lock();
    watch_modes = modes;
    driver_unlock();
}

static void tag_module(CUmodule handle, uint64_t tag)
{
    driver_lock();
    Module *module = resource_find(handle, HANDLE_MODULE);
    if (module)
        module->tag = tag;
    driver_unlock();
}

CX_EXPORT const char *cxCpuLastError(void)
{
    return call_last_error();
}

/* clang-format off */
static const struct {
    const char *name;
    int version;
    AnyFunction function;
} ENTRIES[] = {
#define CX_ROW(name, version) {#name, version, (AnyFunction)cpu_##name},
    CX_ENTRY_POINTS(CX_ROW)
#undef CX_ROW
#define CX_ROW(name, version, type) {#name, version, (AnyFunction)cpu_##name},
    CX_OPTIONAL_ENTRY_POINTS(CX_ROW)
#undef CX_ROW
    {"cxCpuLastError", 12000, (AnyFunction)cxCpuLastError},
    {"cxCpuInterrupt", 12000, interrupt},
    {"cxCpuWatch", 12000, (AnyFunction)watch},
    {"cxCpuTagModule", 12000, (AnyFunction)tag_module},
    {"cxCpuTakeReport", 12000, (AnyFunction)call_take_report},
    {"cxCpuTakeCounts", 12000, (AnyFunction)totals_take},
    {"cxCpuProgress", 12000, (AnyFunction)launch_progress},
};
/* clang-format on */

CX_EXPORT CUresult cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion,
                                       cuuint64_t flags,
                                       CUdriverProcAddressQueryResult *symbolStatus)
{
    if (!symbol || !pfn)
        return CUDA_ERROR_INVALID_VALUE;
    *pfn = NULL;
    if (cudaVersion > driver_status.version || flags > CU_GET_PROC_ADDRESS_LEGACY_STREAM)
        return CUDA_ERROR_INVALID_VALUE;
    CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    for (size_t i = 0; i < COUNT_OF(ENTRIES); i++) {
        if (strcmp(ENTRIES[i].name, symbol) != 0)
            continue;
        status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (cudaVersion >= ENTRIES[i].version) {
            status = CU_GET_PROC_ADDRESS_SUCCESS;
            memcpy((void *)pfn, (const void *)&ENTRIES[i].function, sizeof *pfn);
        }
    }
    if (symbolStatus)
        *symbolStatus = status;
    return CUDA_SUCCESS;
}

CX_EXPORT CUresult cuInit(unsigned int Flags)
{
    return cpu_cuInit(Flags);
}

CX_EXPORT CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    return cpu_cuGetErrorString(error, pStr);
}
