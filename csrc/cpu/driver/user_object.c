#include "cpu/driver/user_object.h"

#include <stdlib.h>

#include "cpu/driver/api_call.h"

typedef struct {
    Command command;
    UserObject *object;
    unsigned count;
} Hold;

static void drop(UserObject *object, unsigned count)
{
    object->references -= count;
    if (object->references)
        return;
    scheduler_call_back(object->destructor);
    resource_close(&object->resource);
}

static void finalise_hold(Command *command)
{
    const Hold *hold = (const Hold *)command;
    drop(hold->object, hold->count);
}

Command *user_object_hold(UserObject *object, unsigned count)
{
    static const CommandType HOLD = {.finalise = finalise_hold};
    Hold *hold = command_new(&HOLD, sizeof *hold);
    if (!hold)
        return NULL;
    hold->object = object;
    hold->count = count;
    return &hold->command;
}

CUresult cpu_cuUserObjectCreate(CUuserObject *handle, void *pointer, CUhostFn destroy,
                                unsigned references, unsigned flags)
{
    DRIVER_CALL(NEEDS_INIT);
    if (call.refusal)
        return call.refusal;
    if (!handle || !destroy)
        return call_fail_null();
    if (!references || references > INT32_MAX || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a bad count of references, or bad flags");
    Callback *destructor = malloc(sizeof *destructor);
    UserObject *object =
        destructor ? resource_new(sizeof *object, HANDLE_USER_OBJECT, NULL, resource_free) : NULL;
    if (!object) {
        free(destructor);
        return call_fail_host_memory();
    }
    *destructor = (Callback){.function = destroy, .argument = pointer};
    object->destructor = destructor;
    object->references = object->unheld = references;
    *handle = resource_pointer(object);
    return CUDA_SUCCESS;
}

CUresult cpu_cuUserObjectRelease(CUuserObject handle, unsigned count)
{
    RELEASING_CALL(NEEDS_INIT);
    if (call.refusal)
        return call.refusal;
    UserObject *object = resource_find(handle, HANDLE_USER_OBJECT);
    if (!object)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!count || count > object->unheld)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the caller does not own %u references", count);
    object->unheld -= count;
    drop(object, count);
    return call.outcome;
}
