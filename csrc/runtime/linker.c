#include "runtime/linker.h"

#include <stdio.h>
#include <string.h>

/* The last four are for the logs. The driver writes to `values` until the link is over. */
typedef struct {
    CUjit_option options[MAX_LINK_OPTIONS + 4];
    void *values[MAX_LINK_OPTIONS + 4];
    unsigned count;
} JitOptions;

static const CUjitInputType INPUT_TYPES[] = {
    [LINK_CUBIN] = CU_JIT_INPUT_CUBIN,      [LINK_PTX] = CU_JIT_INPUT_PTX,
    [LINK_FATBIN] = CU_JIT_INPUT_FATBINARY, [LINK_OBJECT] = CU_JIT_INPUT_OBJECT,
    [LINK_LIBRARY] = CU_JIT_INPUT_LIBRARY,
};

static void add_option(JitOptions *jit, CUjit_option option, void *value)
{
    jit->options[jit->count] = option;
    jit->values[jit->count++] = value;
}

static CUresult link_inputs(CUlinkState state, Link *link, void **image)
{
    void *paused = blocking_begin();
    CUresult code = CUDA_SUCCESS;
    for (size_t i = 0; code == CUDA_SUCCESS && i < link->input_count; i++) {
        const LinkInput *input = &link->inputs[i];
        code = cu.cuLinkAddData(state, INPUT_TYPES[input->kind], (void *)input->image,
                                input->nbytes, input->name, 0, NULL, NULL);
    }
    if (code == CUDA_SUCCESS)
        code = cu.cuLinkComplete(state, image, &link->nbytes);
    blocking_end(paused);
    return code;
}

static int fail_link(Device *device, Link *link, CUresult code)
{
    if (code == CUDA_ERROR_OUT_OF_MEMORY || code == CUDA_ERROR_NOT_SUPPORTED ||
        is_kernel_fault(code))
        return fail_driver(device, code, "linking");
    if (!*link->errors)
        snprintf(link->errors, sizeof link->errors, "%s", driver_explanation(code));
    return fail_with_code(FAIL_COMPILE, code, "linking failed:\n%s", link->errors);
}

int link_run(Device *device, Link *link)
{
    JitOptions jit = {0};
    for (unsigned i = 0; i < link->option_count; i++)
        add_option(&jit, (CUjit_option)link->options[i].option, (void *)link->options[i].value);
    add_option(&jit, CU_JIT_INFO_LOG_BUFFER, link->log);
    add_option(&jit, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, (void *)(LINK_LOG_BYTES - 1UL));
    add_option(&jit, CU_JIT_ERROR_LOG_BUFFER, link->errors);
    add_option(&jit, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, (void *)(LINK_LOG_BYTES - 1UL));
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    CUlinkState state = NULL;
    int status = DRIVER(device, cuLinkCreate, jit.count, jit.options, jit.values, &state);
    if (status == 0) {
        void *image = NULL; /* owned by the state */
        CUresult code = link_inputs(state, link, &image);
        if (code != CUDA_SUCCESS)
            status = fail_link(device, link, code);
        else if ((link->image = allocate(link->nbytes)))
            memcpy(link->image, image, link->nbytes);
        else
            status = -1;
        cu.cuLinkDestroy(state);
    }
    device_leave(device, previous);
    return status;
}
