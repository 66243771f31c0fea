#include "cpu/driver/loaded_module.h"

#include <stdlib.h>

#include "cpu/driver/device.h"
#include "cpu/driver/executor_hooks.h"
#include "cpu/driver/jit.h"

void module_drop_reference(Module *module)
{
    if (--module->references)
        return;
    exec_program_free(module->program);
    free(module);
}

/* Does not wait: a kernel of its that is still queued faults. */
static void destroy_module(Resource *resource)
{
    Module *module = (Module *)resource;
    for (TreeNode *node; (node = tree_first(&module->functions));) {
        tree_remove(&module->functions, node);
        resource_close(&TREE_ITEM(node, Function, node)->resource);
    }
    module_drop_reference(module);
}

static CUresult load(Context *context, CUmodule *handle, const void *image)
{
    if (!handle)
        return call_fail_null();
    JitSources sources = {0};
    ExecHost hooks = executor_hooks_for(context);
    ExecProgram *program = NULL;
    CUresult result = jit_add_image(&sources, image, SIZE_MAX, NULL);
    if (!result)
        result = jit_load(&sources, &hooks, &program);
    jit_free_sources(&sources);
    if (result)
        return result;
    Module *module = resource_new(sizeof *module, HANDLE_MODULE, context, destroy_module);
    if (!module) {
        exec_program_free(program);
        return call_fail_host_memory();
    }
    module->references = 1;
    module->program = program;
    *handle = resource_pointer(module);
    return CUDA_SUCCESS;
}

CUresult cpu_cuModuleLoadData(CUmodule *handle, const void *image)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return call.refusal ? call.refusal : load(call.context, handle, image);
}

CUresult cpu_cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned count,
                                CUjit_option *options, void **values)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    JitLog log;
    CUresult result = jit_read_options(count, options, values, &log);
    return result ? result : jit_log(&log, load(call.context, handle, image));
}

CUresult cpu_cuModuleUnload(CUmodule handle)
{
    RELEASING_CALL(NEEDS_CONTEXT);
    return resource_destroy(&call, (uintptr_t)handle, HANDLE_MODULE);
}

static CUresult find_module(const Call *call, CUmodule handle, Module **module)
{
    if (call->refusal)
        return call->refusal;
    *module = resource_find_in(call->context, (uintptr_t)handle, HANDLE_MODULE);
    return *module ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult function_find(const Call *call, CUfunction handle, Function **function)
{
    if (call->refusal)
        return call->refusal;
    *function = resource_find_in(call->context, (uintptr_t)handle, HANDLE_FUNCTION);
    return *function ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static Function *function_for(Module *module, const ExecKernel *kernel)
{
    TreeNode *node = tree_at_or_above(&module->functions, (uintptr_t)kernel);
    if (node && node->key == (uintptr_t)kernel)
        return TREE_ITEM(node, Function, node);
    Function *function =
        resource_new(sizeof *function, HANDLE_FUNCTION, module->resource.context, resource_free);
    if (!function)
        return NULL;
    function->module = module;
    function->kernel = kernel;
    function->max_dynamic_shared = DEFAULT_SHARED_BYTES - kernel->static_shared;
    function->carveout = CU_SHAREDMEM_CARVEOUT_DEFAULT;
    tree_add(&module->functions, &function->node, (uintptr_t)kernel, 0);
    return function;
}

CUresult cpu_cuModuleGetFunction(CUfunction *answer, CUmodule handle, const char *name)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    Module *module;
    CUresult result = find_module(&call, handle, &module);
    if (result)
        return result;
    if (!answer || !name)
        return call_fail_null();
    const ExecKernel *kernel = exec_find_kernel(module->program, name);
    if (!kernel)
        return call_fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel '%s'", name);
    const Function *function = function_for(module, kernel);
    if (!function)
        return call_fail_host_memory();
    *answer = resource_pointer(function);
    return CUDA_SUCCESS;
}

CUresult cpu_cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule handle,
                               const char *name)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    Module *module;
    CUresult result = find_module(&call, handle, &module);
    if (result)
        return result;
    if (!name || (!address && !size))
        return call_fail_null();
    const ExecVariable *variable = exec_find_variable(module->program, name);
    if (!variable)
        return call_fail(CUDA_ERROR_NOT_FOUND, "the module has no variable '%s'", name);
    if (address)
        *address = variable->address;
    if (size)
        *size = variable->size;
    return CUDA_SUCCESS;
}
