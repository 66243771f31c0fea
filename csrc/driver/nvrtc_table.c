#include "driver/nvrtc_table.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "os/library.h"

static const LibraryEntry REQUIRED[] = {
    {"nvrtcGetErrorString", offsetof(NvrtcTable, error_string)},
    {"nvrtcVersion", offsetof(NvrtcTable, version)},
    {"nvrtcGetNumSupportedArchs", offsetof(NvrtcTable, count_architectures)},
    {"nvrtcGetSupportedArchs", offsetof(NvrtcTable, list_architectures)},
    {"nvrtcCreateProgram", offsetof(NvrtcTable, create)},
    {"nvrtcDestroyProgram", offsetof(NvrtcTable, destroy)},
    {"nvrtcAddNameExpression", offsetof(NvrtcTable, add_name_expression)},
    {"nvrtcCompileProgram", offsetof(NvrtcTable, compile)},
    {"nvrtcGetLoweredName", offsetof(NvrtcTable, lowered_name)},
    {"nvrtcGetProgramLogSize", offsetof(NvrtcTable, log.size)},
    {"nvrtcGetProgramLog", offsetof(NvrtcTable, log.read)},
    {"nvrtcGetPTXSize", offsetof(NvrtcTable, ptx.size)},
    {"nvrtcGetPTX", offsetof(NvrtcTable, ptx.read)},
    {"nvrtcGetCUBINSize", offsetof(NvrtcTable, cubin.size)},
    {"nvrtcGetCUBIN", offsetof(NvrtcTable, cubin.read)},
    {"nvrtcGetLTOIRSize", offsetof(NvrtcTable, ltoir.size)},
    {"nvrtcGetLTOIR", offsetof(NvrtcTable, ltoir.read)},
    {0},
};

/* NVRTC opens this library by its bare name, which some of the wheels give it no way to find. */
static void preload_builtins(const char *library, const NvrtcTable *table)
{
    const char *slash = strrchr(library, '/');
    int major = 0;
    int minor = 0;
    if (!slash || table->version(&major, &minor) != NVRTC_OK)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - library), library,
             major, minor);
    library_open(path);
}

int nvrtc_open(const char *library, NvrtcTable *table, char *reason, size_t reason_size)
{
    Library *opened =
        library_open_table(library, REQUIRED, library_symbol, table, reason, reason_size);
    if (!opened)
        return -1;
    void *optional = library_symbol(opened, "nvrtcSetFlowCallback");
    memcpy(&table->set_flow_callback, &optional, sizeof optional);
    preload_builtins(library, table);
    return 0;
}
