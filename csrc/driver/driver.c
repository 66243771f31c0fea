#include "driver/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "os/library.h"

DriverTable cu;

typedef struct {
    const char *name;
    int version;
    size_t offset;
    bool required;
} EntryPoint;

/* clang-format off */
static const EntryPoint ENTRY_POINTS[] = {
#define CX_ROW(name, version) {#name, version, offsetof(DriverTable, name), true},
    CX_ENTRY_POINTS(CX_ROW)
#undef CX_ROW
#define CX_ROW(name, version, type) {#name, version, offsetof(DriverTable, name), false},
    CX_OPTIONAL_ENTRY_POINTS(CX_ROW)
#undef CX_ROW
    {"cxCpuLastError", 12000, offsetof(DriverTable, last_error), false},
    {"cxCpuInterrupt", 12000, offsetof(DriverTable, interrupt), false},
    {"cxCpuWatch", 12000, offsetof(DriverTable, watch), false},
    {"cxCpuTagModule", 12000, offsetof(DriverTable, tag_module), false},
    {"cxCpuTakeReport", 12000, offsetof(DriverTable, take_report), false},
    {"cxCpuTakeCounts", 12000, offsetof(DriverTable, take_counts), false},
    {"cxCpuProgress", 12000, offsetof(DriverTable, progress), false},
};
/* clang-format on */

__attribute__((format(printf, 3, 4))) static void refuse(DriverOpening *opening, DriverState state,
                                                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(opening->reason, sizeof opening->reason, format, arguments);
    va_end(arguments);
    opening->state = state;
}

static bool initialise(Library *handle, const char *library, DriverOpening *opening)
{
    PFN_cuInit_v2000 init = (PFN_cuInit_v2000)library_symbol(handle, "cuInit");
    if (!init) {
        refuse(opening, DRIVER_BROKEN, "%s has no cuInit", library);
        return false;
    }
    opening->code = init(0);
    if (opening->code == CUDA_SUCCESS)
        return true;
    if (opening->code == CUDA_ERROR_NO_DEVICE)
        refuse(opening, DRIVER_ABSENT, "the NVIDIA driver sees no GPU");
    else if (opening->code == CUDA_ERROR_STUB_LIBRARY)
        refuse(opening, DRIVER_ABSENT, "%s is the toolkit's stub, not a driver", library);
    else {
        PFN_cuGetErrorString_v6000 describe =
            (PFN_cuGetErrorString_v6000)library_symbol(handle, "cuGetErrorString");
        PFN_cxCpuLastError last_error =
            (PFN_cxCpuLastError)library_symbol(handle, "cxCpuLastError");
        const char *text = last_error ? last_error() : NULL;
        if (!text && (!describe || describe(opening->code, &text) != CUDA_SUCCESS || !text))
            text = "unknown error";
        refuse(opening, DRIVER_BROKEN, "cuInit failed with %d (%s)", (int)opening->code, text);
    }
    return false;
}

void driver_open(const char *library, DriverOpening *opening)
{
    *opening = (DriverOpening){.state = DRIVER_READY};
    Library *handle = library_open(library);
    if (!handle) {
        const char *error = library_error();
        if (library_is_missing(library, error))
            refuse(opening, DRIVER_ABSENT, "%s was not found", library);
        else
            refuse(opening, DRIVER_BROKEN, "%s", error);
        return;
    }
    if (!initialise(handle, library, opening))
        return;
    PFN_cuGetProcAddress_v12000 find =
        (PFN_cuGetProcAddress_v12000)library_symbol(handle, "cuGetProcAddress_v2");
    if (!find) {
        refuse(opening, DRIVER_BROKEN, "the driver is older than CUDA 12.0; install 525 or later");
        return;
    }
    DriverTable table = {0};
    for (size_t i = 0; i < sizeof ENTRY_POINTS / sizeof *ENTRY_POINTS; i++) {
        const EntryPoint *entry = &ENTRY_POINTS[i];
        void *address = NULL;
        if (find(entry->name, &address, entry->version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL))
            address = NULL;
        if (!address && entry->required) {
            refuse(opening, DRIVER_BROKEN, "%s lacks %s", library, entry->name);
            return;
        }
        memcpy((char *)&table + entry->offset, &address, sizeof address);
    }
    cu = table;
}
