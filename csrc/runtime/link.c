#include "runtime/link.h"

#include <stdio.h>
#include <string.h>

static void add_option(Link *link, CUjit_option option, void *value)
{
    link->options[link->option_count] = option;
    link->values[link->option_count++] = value;
}

static CUresult link_inputs(CUlinkState state, Link *link, void **image)
{
    void *unlocked = host_unlock();
    CUresult code = CUDA_SUCCESS;
    for (size_t i = 0; code == CUDA_SUCCESS && i < link->input_count; i++) {
        const LinkInput *input = &link->inputs[i];
        code = cu.cuLinkAddData(state, input->type, (void *)input->image, input->nbytes,
                                input->name, 0, NULL, NULL);
    }
    if (code == CUDA_SUCCESS)
        code = cu.cuLinkComplete(state, image, &link->nbytes);
    host_lock(unlocked);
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
    add_option(link, CU_JIT_INFO_LOG_BUFFER, link->log);
    add_option(link, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, (void *)(LINK_LOG_BYTES - 1UL));
    add_option(link, CU_JIT_ERROR_LOG_BUFFER, link->errors);
    add_option(link, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, (void *)(LINK_LOG_BYTES - 1UL));
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    CUlinkState state = NULL;
    int status =
        DRIVER(device, cuLinkCreate, link->option_count, link->options, link->values, &state);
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
