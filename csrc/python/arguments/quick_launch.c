#include "python/arguments/quick_launch.h"

#include "python/interop/dlpack_import.h"
#include "python/types/scope.h"
#include "python/types/stream.h"

enum { MAX_ARGUMENTS = 24 };

typedef struct {
    Stream *stream;
    uint64_t words[MAX_ARGUMENTS];
    void *slots[MAX_ARGUMENTS];
    Resource *resources[1 + MAX_ARGUMENTS]; /* borrowed; the module comes first */
    size_t resource_count;
    uint32_t is_tensor; /* a bit for each argument */
    PackedTensor tensors[MAX_ARGUMENTS];
} Arguments;

/* This can run Python code, so it comes before anything is borrowed. */
static int describe_tensors(Arguments *packed, const Plan *plan, PyObject *const *values)
{
    uint32_t found = 0;
    for (Py_ssize_t i = 0; i < Py_SIZE(plan); i++) {
        if (plan->parameters[i].takes != TAKES_POINTER || is_buffer(values[i]))
            continue;
        if (!resource_find_retired(packed->stream, values[i]))
            return 0;
        found |= 1U << i;
    }
    for (uint32_t left = found; left; left &= left - 1) {
        int i = __builtin_ctz(left);
        int described = describe_packed_tensor(values[i], packed->stream->device, left == found,
                                               &packed->tensors[i]);
        if (described <= 0)
            return described;
    }
    packed->is_tensor = found;
    return 1;
}

static bool fitted_last_time(const Pointee *pointee, const PyArray_Descr *dtype)
{
    return !pointee->dtype || dtype == pointee->accepted;
}

/* The resource of its last launch still keeps it alive, and can do so for this one too. */
static Resource *pack_tensor(const Arguments *packed, const Pointee *pointee, PyObject *value,
                             const PackedTensor *tensor, uint64_t *word)
{
    Resource *resource = resource_find_retired(packed->stream, value);
    *word = tensor->address;
    bool fits =
        fitted_last_time(pointee, tensor->dtype) && !(tensor->address & (pointee->alignment - 1));
    return fits && resource && resource->producer == packed->stream &&
                   resource->address == tensor->address && resource->nbytes == tensor->nbytes
               ? resource
               : NULL;
}

static Resource *pack_buffer(const Arguments *packed, Pointee *pointee, PyObject *value,
                             uint64_t *word)
{
    const BufferObject *buffer = (BufferObject *)value;
    if (!is_buffer(value) || !fitted_last_time(pointee, buffer->dtype) ||
        pointee_judge(pointee, buffer, packed->stream->device, false) != POINTER_FITS)
        return NULL;
    *word = buffer->layout.address;
    return buffer->lease->resource;
}

static bool pack_all(Arguments *packed, Plan *plan, PyObject *const *values)
{
    for (Py_ssize_t i = 0; i < Py_SIZE(plan); i++) {
        Parameter *parameter = &plan->parameters[i];
        uint64_t *word = packed->slots[i] = &packed->words[i];
        if (parameter->takes == TAKES_SCALAR &&
            scalar_pack_plain(values[i], parameter->scalar, parameter->size, word))
            continue;
        if (parameter->takes != TAKES_POINTER)
            return false;
        Resource *resource =
            packed->is_tensor >> i & 1
                ? pack_tensor(packed, &parameter->pointee, values[i], &packed->tensors[i], word)
                : pack_buffer(packed, &parameter->pointee, values[i], word);
        if (!resource)
            return false;
        packed->resources[packed->resource_count++] = resource;
    }
    return true;
}

int launch_quickly(ModuleObject *module, Plan *plan, const LaunchShape *shape,
                   PyObject *stream_argument, PyObject *const *values)
{
    Device *device = module->lease->device;
    Stream *stream =
        is_given(stream_argument) ? stream_if_ours(stream_argument) : scope_stream(device);
    if (!stream && !is_given(stream_argument))
        stream = device->legacy;
    if (!stream || stream->device != device || Py_SIZE(plan) > MAX_ARGUMENTS)
        return 0;
    Arguments packed;
    packed.stream = stream;
    packed.is_tensor = 0;
    int ready =
        stream == device->legacy && stream->retired ? describe_tensors(&packed, plan, values) : 1;
    if (ready <= 0)
        return ready;
    packed.resources[0] = module->lease->resource;
    packed.resource_count = 1;
    if (!packed.resources[0] || !pack_all(&packed, plan, values))
        return 0;
    return launch_routine(stream, packed.resources, packed.resource_count, &plan->function, shape,
                          packed.slots);
}
