#include "driver/nvjitlink_table.h"

#include <stdio.h>

#include "os/library.h"

static const LibraryEntry REQUIRED[] = {
    {"nvJitLinkCreate", offsetof(JitLinkTable, create)},
    {"nvJitLinkDestroy", offsetof(JitLinkTable, destroy)},
    {"nvJitLinkAddData", offsetof(JitLinkTable, add_data)},
    {"nvJitLinkComplete", offsetof(JitLinkTable, complete)},
    {"nvJitLinkGetLinkedCubinSize", offsetof(JitLinkTable, cubin.size)},
    {"nvJitLinkGetLinkedCubin", offsetof(JitLinkTable, cubin.read)},
    {"nvJitLinkGetLinkedPtxSize", offsetof(JitLinkTable, ptx.size)},
    {"nvJitLinkGetLinkedPtx", offsetof(JitLinkTable, ptx.read)},
    {"nvJitLinkGetErrorLogSize", offsetof(JitLinkTable, error_log.size)},
    {"nvJitLinkGetErrorLog", offsetof(JitLinkTable, error_log.read)},
    {"nvJitLinkGetInfoLogSize", offsetof(JitLinkTable, info_log.size)},
    {"nvJitLinkGetInfoLog", offsetof(JitLinkTable, info_log.read)},
    {0},
};

/* The first releases of CUDA 12 export only names that carry a version. */
static void *find(Library *library, const char *name)
{
    void *address = library_symbol(library, name);
    if (address)
        return address;
    char versioned[64];
    snprintf(versioned, sizeof versioned, "__%s_12_0", name);
    return library_symbol(library, versioned);
}

int nvjitlink_open(const char *library, JitLinkTable *table, char *reason, size_t reason_size)
{
    return library_open_table(library, REQUIRED, find, table, reason, reason_size) ? 0 : -1;
}
