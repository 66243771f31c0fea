/* cuLink*. The inputs are checked together, and then kept side by side in one image. */
#include <stdlib.h>

#include "cpu/driver/api_call.h"
#include "cpu/driver/jit.h"

typedef struct {
    Resource resource;
    JitLog log;
    JitSources sources;
    char *image;
} Linker;

static void destroy_linker(Resource *resource)
{
    Linker *linker = (Linker *)resource;
    jit_free_sources(&linker->sources);
    free(linker->image);
    free(linker);
}

static CUresult find_open_linker(const Call *call, CUlinkState handle, Linker **linker)
{
    if (call->refusal)
        return call->refusal;
    *linker = resource_find(handle, HANDLE_LINKER);
    if (!*linker)
        return CUDA_ERROR_INVALID_HANDLE;
    if ((*linker)->image)
        return call_fail(CUDA_ERROR_INVALID_HANDLE, "the link is already complete");
    return CUDA_SUCCESS;
}

CUresult cpu_cuLinkCreate(unsigned count, CUjit_option *options, void **values, CUlinkState *handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUresult result = call_check(&call, handle);
    if (result)
        return result;
    JitLog log;
    result = jit_read_options(count, options, values, &log);
    if (result)
        return result;
    Linker *linker = resource_new(sizeof *linker, HANDLE_LINKER, NULL, destroy_linker);
    if (!linker)
        return call_fail_host_memory();
    linker->log = log;
    *handle = resource_pointer(linker);
    return CUDA_SUCCESS;
}

static CUresult refuse_input(CUjitInputType type, const char *name)
{
    static const char *const KINDS[CU_JIT_NUM_INPUT_TYPES] = {
        [CU_JIT_INPUT_CUBIN] = "a cubin",
        [CU_JIT_INPUT_FATBINARY] = "a fatbin",
        [CU_JIT_INPUT_OBJECT] = "an object file",
        [CU_JIT_INPUT_LIBRARY] = "a static library",
        [CU_JIT_INPUT_NVVM] = "LTO-IR"};
    if (type >= CU_JIT_NUM_INPUT_TYPES || !KINDS[type])
        return call_fail(CUDA_ERROR_INVALID_VALUE, "%d is not a kind of input", type);
    return call_fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device links PTX, and %s is %s",
                     name ? name : "this", KINDS[type]);
}

CUresult cpu_cuLinkAddData(CUlinkState handle, CUjitInputType type, void *data, size_t size,
                           const char *name, unsigned count, CUjit_option *options, void **values)
{
    DRIVER_CALL(NEEDS_HEALTH);
    Linker *linker;
    JitLog unused;
    CUresult result = find_open_linker(&call, handle, &linker);
    if (!result)
        result = jit_read_options(count, options, values, &unused);
    if (result)
        return result;
    return jit_log(&linker->log, type == CU_JIT_INPUT_PTX
                                     ? jit_add_image(&linker->sources, data, size, name)
                                     : refuse_input(type, name));
}

CUresult cpu_cuLinkComplete(CUlinkState handle, void **image, size_t *size)
{
    DRIVER_CALL(NEEDS_HEALTH);
    Linker *linker;
    CUresult result = find_open_linker(&call, handle, &linker);
    if (result)
        return result;
    if (!image)
        return call_fail_null();
    /* The linker may be destroyed while they are checked. */
    JitSources sources = linker->sources;
    JitLog log = linker->log;
    linker->sources = (JitSources){0};
    ExecProgram *program = NULL;
    result = jit_log(&log, jit_load(&sources, NULL, &program));
    if (!result) {
        exec_program_free(program);
        result = find_open_linker(&call, handle, &linker);
    }
    if (!result) {
        size_t unused;
        *image = linker->image = jit_write_linked_image(&sources, size ? size : &unused);
        result = *image ? CUDA_SUCCESS : call_fail_host_memory();
    }
    jit_free_sources(&sources);
    return result;
}

CUresult cpu_cuLinkDestroy(CUlinkState handle)
{
    RELEASING_CALL(NEEDS_INIT);
    return resource_destroy(&call, (uintptr_t)handle, HANDLE_LINKER);
}
