#include "driver/nvjitlink_table.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    size_t offset;
} REQUIRED[] = {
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
};

/* The first releases of CUDA 12 export only names that carry a version. */
static void *find(void *handle, const char *name)
{
    void *address = dlsym(handle, name);
    if (address)
        return address;
    char versioned[64];
    snprintf(versioned, sizeof versioned, "__%s_12_0", name);
    return dlsym(handle, versioned);
}

int nvjitlink_open(const char *library, JitLinkTable *table, char *reason, size_t reason_size)
{
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        snprintf(reason, reason_size, "%s", dlerror());
        return -1;
    }
    for (size_t i = 0; i < sizeof REQUIRED / sizeof *REQUIRED; i++) {
        void *address = find(handle, REQUIRED[i].name);
        if (!address) {
            snprintf(reason, reason_size, "%s lacks %s", library, REQUIRED[i].name);
            dlclose(handle);
            return -1;
        }
        memcpy((char *)table + REQUIRED[i].offset, &address, sizeof address);
    }
    return 0;
}
