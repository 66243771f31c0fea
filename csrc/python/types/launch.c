#include "python/types/launch.h"

#include "python/arguments/arguments.h"
#include "python/errors.h"
#include "python/glue.h"
#include "python/keywords.h"
#include "python/types/stream.h"

enum { STACK_BLOCK_BYTES = 1024, STACK_SLOTS = 64 };

static int parse_size(PyObject *value, const char *name, uint64_t size[3])
{
    size[1] = size[2] = 1;
    if (PyLong_CheckExact(value) ||
        (!PyTuple_Check(value) && !PyList_Check(value) &&
         !(PyArray_Check(value) && PyArray_NDIM((PyArrayObject *)value))))
        return parse_count(value, name, size);
    PyObject *items = PySequence_Tuple(value);
    Py_ssize_t count = items ? PyTuple_GET_SIZE(items) : 0;
    int status = items ? 0 : -1;
    if (items && (count < 1 || count > 3))
        status = raise_error(PyExc_ValueError,
                             "%s must be an integer or (x, y, z), and has %zd items", name, count);
    for (Py_ssize_t axis = 0; status == 0 && axis < count; axis++)
        status = parse_count(PyTuple_GET_ITEM(items, axis), name, &size[axis]);
    Py_XDECREF(items);
    return status;
}

static int parse_nonempty_size(const Plan *plan, PyObject *value, const char *name,
                               uint64_t size[3])
{
    if (parse_size(value, name, size) < 0)
        return -1;
    if (size[0] && size[1] && size[2])
        return 0;
    return raise_error(PyExc_ValueError, "kernel %s: a %s cannot be empty, and got %R",
                       plan->function.name, name, value);
}

int parse_launch_shape(const Plan *plan, PyObject *const *given, LaunchShape *shape)
{
    bool has_block = is_given(given[GIVEN_BLOCK]), has_threads = is_given(given[GIVEN_THREADS]);
    *shape = (LaunchShape){.grid = {1, 1, 1}};
    if (has_threads ? is_given(given[GIVEN_GRID]) : !has_block)
        return raise_error(PyExc_TypeError,
                           has_threads
                               ? "kernel %s: threads= takes the place of grid=; give one of them"
                               : "kernel %s needs a size: give threads=n, or block= and grid=, or "
                                 "kernel[grid, block]",
                           plan->function.name);
    if ((has_block && parse_nonempty_size(plan, given[GIVEN_BLOCK], "block", shape->block) < 0) ||
        (is_given(given[GIVEN_GRID]) && parse_size(given[GIVEN_GRID], "grid", shape->grid) < 0) ||
        (is_given(given[GIVEN_SHARED]) &&
         parse_count(given[GIVEN_SHARED], "shared", &shape->shared) < 0) ||
        (is_given(given[GIVEN_CLUSTER]) &&
         parse_nonempty_size(plan, given[GIVEN_CLUSTER], "cluster", shape->cluster) < 0))
        return -1;
    int cooperative = given[GIVEN_COOPERATIVE] ? PyObject_IsTrue(given[GIVEN_COOPERATIVE]) : 0;
    uint64_t threads[3];
    if (cooperative < 0 ||
        (has_threads && parse_size(given[GIVEN_THREADS], "threads", threads) < 0))
        return -1;
    shape->cooperative = cooperative;
    if (has_threads)
        launch_cover(shape, &plan->function, threads, has_block);
    return 0;
}

/* Leaves in `*stream` the one that the NumPy arrays went to. */
static int queue(ModuleObject *module, Packing *packing, Work *work, const LaunchShape *shape,
                 Stream **stream)
{
    Device *device = module->lease->device;
    for (size_t i = 0; i < packing->targets->count; i++) {
        Resource *resource = target_resource(&packing->targets->items[i], device);
        if (!resource || work_add(work, resource) < 0)
            return -1;
    }
    Module *loaded = module_loaded(module);
    Function *function = &packing->plan->function;
    if (!loaded || work_add(work, &loaded->base) < 0 || launch_check(loaded, function, shape) < 0)
        return -1;
    if (launch_is_empty(shape))
        return 0;
    if (packing->hosts) {
        if (!*stream)
            *stream = stream_retain(work_default_stream(work, device));
        if (host_arguments_upload(packing->hosts, work, device, *stream) < 0)
            return -1;
    }
    return launch_queue(work, *stream, loaded, function, shape, packing->slots);
}

static int pack_and_launch(ModuleObject *module, Packing *packing, const LaunchShape *shape,
                           PyObject *stream_argument, PyObject *const *values)
{
    Stream *stream;
    if (chosen_stream(stream_argument, module->lease->device, &stream) < 0)
        return -1;
    Work work;
    work_init(&work);
    targets_init(packing->targets, module->lease->device);
    int status = pack_arguments(packing, values);
    if (status == 0)
        status = queue(module, packing, &work, shape, &stream);
    status = work_end(&work, status);
    targets_clear(packing->targets);
    if (packing->hosts) {
        if (status == 0)
            status = host_arguments_copy_back(packing->hosts, stream);
        host_arguments_free(packing->hosts);
    }
    stream_release(stream);
    return status;
}

__attribute__((noinline)) static int launch_in_full(ModuleObject *module, Plan *plan,
                                                    const LaunchShape *shape,
                                                    PyObject *stream_argument,
                                                    PyObject *const *values)
{
    size_t count = (size_t)Py_SIZE(plan);
    _Alignas(16) unsigned char block[STACK_BLOCK_BYTES];
    void *slots[STACK_SLOTS];
    Targets targets;
    Packing packing = {plan, &targets, NULL, block, slots};
    if (plan->block_bytes <= sizeof block && count <= STACK_SLOTS)
        return pack_and_launch(module, &packing, shape, stream_argument, values);
    packing.block = allocate(plan->block_bytes + count * sizeof(void *));
    if (!packing.block)
        return -1;
    packing.slots = (void **)(packing.block + plan->block_bytes);
    int status = pack_and_launch(module, &packing, shape, stream_argument, values);
    free(packing.block);
    return status;
}

int launch_kernel(ModuleObject *module, Plan *plan, const LaunchShape *shape,
                  PyObject *stream_argument, PyObject *const *values, Py_ssize_t count)
{
    if (!module_loaded(module))
        return -1;
    if (count != Py_SIZE(plan))
        return raise_about(glue_kernel_text(plan->spec), PyExc_TypeError,
                           "it takes %zd argument%s, and got %zd", Py_SIZE(plan),
                           Py_SIZE(plan) == 1 ? "" : "s", count);
    return launch_in_full(module, plan, shape, stream_argument, values);
}
