#include "runtime/loader.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/memory/storage.h"

static void unload_part(Device *device, CUmodule part)
{
    void *paused = blocking_begin();
    CUresult code = cu.cuModuleUnload(part);
    blocking_end(paused);
    note_driver(device, code);
}

static void unload(Resource *resource)
{
    Module *module = (Module *)resource;
    groups_destroy_chains(resource->device); /* whose nodes may name its kernels */
    while (module->part_count)
        unload_part(resource->device, module->parts[--module->part_count].handle);
}

static void free_members(Resource *resource)
{
    free(((Module *)resource)->parts);
}

static const ResourceType MODULE = {.free_handles = unload, .free_members = free_members};

static CUresult load_paused(CUmodule *part, const void *image)
{
    void *paused = blocking_begin();
    CUresult code = cu.cuModuleLoadData(part, image);
    blocking_end(paused);
    return code;
}

/* Only the Ex form gives the JIT's log, so a refused image is offered once more. */
static int explain_refusal(Device *device, const void *image, const char *name, CUresult code)
{
    char log[4096] = "";
    if (code == CUDA_ERROR_OUT_OF_MEMORY || is_kernel_fault(code))
        return fail_driver(device, code, "cuModuleLoadData");
    if (!driver_is_cpu()) {
        CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
        void *values[] = {log, (void *)(sizeof log - 1)};
        CUmodule handle = NULL;
        void *paused = blocking_begin();
        if (cu.cuModuleLoadDataEx(&handle, image, 2, options, values) == CUDA_SUCCESS)
            cu.cuModuleUnload(handle);
        blocking_end(paused);
    }
    return fail_with_code(code == CUDA_ERROR_NOT_SUPPORTED ? FAIL_NOT_SUPPORTED : FAIL_IMAGE, code,
                          "%s cannot be loaded on device %d (sm_%d%d, CUDA %d.%d): %s%s%s", name,
                          device->ordinal, device->limits.major, device->limits.minor,
                          runtime.driver_version / 1000, runtime.driver_version % 1000 / 10,
                          driver_explanation(code), *log ? "\n" : "", log);
}

static int load_entered(Module *module, size_t index, const void *image, const char *name,
                        uint64_t tag)
{
    Device *device = module->base.device;
    CUmodule part = NULL;
    CUresult code = load_paused(&part, image);
    if (code == CUDA_ERROR_OUT_OF_MEMORY) {
        if (storage_trim(device) < 0)
            return -1;
        code = load_paused(&part, image);
    }
    if (code != CUDA_SUCCESS)
        return explain_refusal(device, image, name, code);
    if (module->part_count > index) { /* another thread was faster */
        unload_part(device, part);
        return 0;
    }
    Part *parts = try_reallocate(module->parts, (module->part_count + 1) * sizeof *parts);
    if (!parts) {
        unload_part(device, part);
        return fail_without_words(FAIL_HOST_MEMORY);
    }
    if (cu.tag_module)
        cu.tag_module(part, tag);
    module->parts = parts;
    parts[module->part_count++] = (Part){part, false};
    return 0;
}

Module *module_create(Device *device)
{
    return resource_new(sizeof(Module), &MODULE, device);
}

int module_load(Module *module, size_t index, const void *image, const char *name, uint64_t tag)
{
    Device *device = module->base.device;
    if (module->part_count > index)
        return 0;
    resources_poll(device, STREAMS_POLLED_IN_PASSING);
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    int status = load_entered(module, index, image, name, tag);
    device_leave(device, previous);
    return status;
}

static CUmodule part_at(const Module *module, size_t part)
{
    return part < module->part_count ? module->parts[part].handle : NULL;
}

static int check_found(Device *device, CUresult code, const char *kind, const char *entry)
{
    if (code == CUDA_ERROR_NOT_FOUND)
        return fail_with_code(FAIL_NOT_FOUND, code, "the loaded module has no %s '%s'", kind,
                              entry);
    return check_driver(device, code, "looking up a name in the module");
}

int module_find_variable(Module *module, size_t part, const char *entry, uintptr_t *address,
                         size_t *nbytes)
{
    Device *device = module->base.device;
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    CUdeviceptr found = 0;
    CUmodule handle = part_at(module, part);
    bool may_wait = handle && !module->parts[part].has_variables_loaded;
    void *paused = may_wait ? blocking_begin() : NULL;
    CUresult code = cu.cuModuleGetGlobal(&found, nbytes, handle, entry);
    if (may_wait) {
        blocking_end(paused);
        module->parts[part].has_variables_loaded = code == CUDA_SUCCESS;
    }
    *address = found;
    int status = check_found(device, code, "symbol", entry);
    device_leave(device, previous);
    return status < 0 ? -1 : resource_add_range(&module->base, found, *nbytes);
}

static int describe_function(Device *device, Function *function)
{
    int dynamic_shared = 0, cluster_width = 0;
    const struct {
        CUfunction_attribute attribute;
        int *value;
    } wanted[] = {
        {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &function->facts.max_threads},
        {CU_FUNC_ATTRIBUTE_NUM_REGS, &function->facts.registers},
        {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, &function->facts.static_shared},
        {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, &function->facts.local_bytes},
        {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, &dynamic_shared},
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
        if (DRIVER(device, cuFuncGetAttribute, wanted[i].value, wanted[i].attribute,
                   function->handle) < 0)
            return -1;
    if (device->limits.has_clusters &&
        DRIVER(device, cuFuncGetAttribute, &cluster_width, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
               function->handle) < 0)
        return -1;
    function->requires_cluster = cluster_width != 0;
    function->max_dynamic_shared = dynamic_shared > 0 ? (uint64_t)dynamic_shared : 0;
    return 0;
}

static int find_entered(Device *device, CUmodule part, const char *entry, Function *function)
{
    /* The driver loads the kernel now, which waits for those that are running. */
    void *paused = blocking_begin();
    CUresult code = cu.cuModuleGetFunction(&function->handle, part, entry);
    blocking_end(paused);
    function->facts.handle = function->handle;
    return check_found(device, code, "kernel", entry) < 0 ? -1
                                                          : describe_function(device, function);
}

Function *module_find_function(Module *module, size_t part, const char *entry, const char *name)
{
    static uint64_t functions_found;
    Device *device = module->base.device;
    size_t name_bytes = strlen(name) + 1;
    Function *function = allocate(sizeof *function + name_bytes);
    CUcontext previous;
    int status = function ? device_enter(device, &previous) : -1;
    if (status == 0) {
        function->id = ++functions_found;
        function->facts.name = memcpy(function->name, name, name_bytes);
        status = find_entered(device, part_at(module, part), entry, function);
        device_leave(device, previous);
    }
    if (status == 0)
        return function;
    free(function);
    return NULL;
}

int function_parameter_size(Module *module, const Function *function, size_t index, size_t *size)
{
    if (!cu.cuFuncGetParamInfo)
        return PARAMETER_UNKNOWN;
    Device *device = module->base.device;
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    size_t offset;
    CUresult code = cu.cuFuncGetParamInfo(function->handle, index, &offset, size);
    int status = code == CUDA_ERROR_INVALID_VALUE
                     ? PARAMETER_PAST_END
                     : check_driver(device, code, "cuFuncGetParamInfo");
    device_leave(device, previous);
    return status;
}

int function_set_attribute(Device *device, Function *function, CUfunction_attribute attribute,
                           int value)
{
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    int status = DRIVER(device, cuFuncSetAttribute, function->handle, attribute, value);
    device_leave(device, previous);
    return status;
}

int function_get_carveout(Module *module, const Function *function, int *percent)
{
    Device *device = module->base.device;
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    int status = DRIVER(device, cuFuncGetAttribute, percent,
                        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, function->handle);
    device_leave(device, previous);
    return status;
}

/* Deferred launches keep the old value, and the nodes of a chain would. */
int function_set_carveout(Module *module, Function *function, int percent)
{
    Device *device = module->base.device;
    if (device_check(device) < 0)
        return -1;
    streams_flush();
    groups_destroy_chains(device);
    return function_set_attribute(device, function,
                                  CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, percent);
}

CUmodule module_expose(Module *module)
{
    if (device_check(module->base.device) < 0)
        return NULL;
    resource_expose(&module->base);
    CUmodule first = part_at(module, 0);
    if (!first)
        fail(FAIL_VALUE, "the module has no code yet, and so no handle");
    return first;
}
