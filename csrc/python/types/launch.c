#include "python/types/launch.h"

#include "python/arguments/arguments.h"
#include "python/keywords.h"
#include "python/output.h"
#include "python/types/stream.h"
#include "python/types/texture_check.h"

enum { STACK_BLOCK_BYTES = 1024 };

__attribute__((noinline)) static int parse_axes(PyObject *value, const char *name, uint64_t size[3])
{
    if (!PyTuple_Check(value) && !PyList_Check(value) &&
        !(PyArray_Check(value) && PyArray_NDIM((PyArrayObject *)value)))
        return parse_count(value, name, size);
    PyObject *items = PyTuple_CheckExact(value) ? Py_NewRef(value) : PySequence_Tuple(value);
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

static inline int parse_size(PyObject *value, const char *name, uint64_t size[3])
{
    size[1] = size[2] = 1;
    return likely(PyLong_CheckExact(value)) ? parse_count(value, name, size)
                                            : parse_axes(value, name, size);
}

static inline int parse_nonempty_size(const Plan *plan, PyObject *value, const char *name,
                                      uint64_t size[3])
{
    if (parse_size(value, name, size) < 0)
        return -1;
    if (size[0] && size[1] && size[2])
        return 0;
    return raise_error(PyExc_ValueError, "kernel %s: a %s cannot be empty, and got %R",
                       plan->facts->name, name, value);
}

int parse_launch_shape(const Plan *plan, PyObject *const *given, LaunchShape *shape)
{
    bool has_block = is_given(given[GIVEN_BLOCK]), has_threads = is_given(given[GIVEN_THREADS]);
    zero_small(shape, sizeof *shape);
    shape->grid[0] = shape->grid[1] = shape->grid[2] = 1;
    if (has_threads ? is_given(given[GIVEN_GRID]) : !has_block)
        return raise_error(PyExc_TypeError,
                           has_threads
                               ? "kernel %s: threads= takes the place of grid=; give one of them. "
                                 "For the threads in each block, write block="
                               : "kernel %s needs a size: give threads=n, or block= and grid=, or "
                                 "write kernel[grid, block](*args)",
                           plan->facts->name);
    if ((has_block && parse_nonempty_size(plan, given[GIVEN_BLOCK], "block", shape->block) < 0) ||
        (is_given(given[GIVEN_GRID]) && parse_size(given[GIVEN_GRID], "grid", shape->grid) < 0) ||
        (unlikely(is_given(given[GIVEN_SHARED])) &&
         parse_count(given[GIVEN_SHARED], "shared", &shape->shared) < 0) ||
        (unlikely(is_given(given[GIVEN_CLUSTER])) &&
         parse_nonempty_size(plan, given[GIVEN_CLUSTER], "cluster", shape->cluster) < 0))
        return -1;
    uint64_t threads[3];
    if (parse_flag(given[GIVEN_COOPERATIVE], &shape->cooperative) < 0 ||
        parse_flag(given[GIVEN_PDL], &shape->pdl) < 0 ||
        (has_threads && parse_size(given[GIVEN_THREADS], "threads", threads) < 0))
        return -1;
    if (has_threads)
        runtime_cover(shape, plan->function, threads, has_block);
    return 0;
}

static int queue(ModuleObject *module, const Packing *packing, const LaunchShape *shape,
                 Stream *stream)
{
    const Targets *targets = packing->targets;
    Launch launch = {
        .module = module->lease->handle,
        .function = packing->plan->function,
        .shape = shape,
        .stream = stream,
        .arguments = {packing->slots, (size_t)Py_SIZE(packing->plan), packing->plan->block_bytes},
        .parameter_bytes = packing->plan->parameter_bytes,
        .catches_output = unlikely(module->prints) && prepare_for_output(),
        .has_unknown_reach = targets->has_bare_address || packing->plan->finds_pointers,
        .pointers = targets->items,
        .pointer_count = targets->count,
        .foreign = targets->foreign,
        .foreign_count = targets->foreign_count,
        .hosts = packing->hosts,
    };
    return checked_launch(runtime_launch(&launch));
}

int launch_kernel(ModuleObject *module, Plan *plan, const LaunchShape *shape,
                  PyObject *stream_argument, PyObject *const *values)
{
    if (module_check_open(module) < 0)
        return -1;
    Py_ssize_t count = Py_SIZE(plan);
    _Alignas(16) unsigned char block[STACK_BLOCK_BYTES];
    void *slots[STACK_SLOTS];
    ForeignMemory stack_foreign[STACK_SLOTS], *foreign = stack_foreign;
    Targets targets;
    Packing packing = {plan, &targets, NULL, block, slots};
    if (unlikely(plan->block_bytes > sizeof block || count > STACK_SLOTS)) {
        packing.block = allocate_or_raise(plan->block_bytes +
                                          (size_t)count * (sizeof *slots + sizeof *foreign));
        if (!packing.block)
            return -1;
        packing.slots = (void **)(packing.block + plan->block_bytes);
        foreign = (ForeignMemory *)(packing.slots + count);
    }
    targets_init(&targets, module->lease->device, foreign);
    StreamObject *stream;
    int status = choose_stream(stream_argument, targets.device, &stream);
    if (likely(status == 0))
        status = pack_arguments(&packing, values);
    if (unlikely(runtime_has_textures()) && status == 0)
        status = check_textures(module, &packing);
    if (likely(status == 0))
        status = queue(module, &packing, shape, stream_of(stream));
    Py_XDECREF(stream);
    targets_clear(&targets);
    if (unlikely(packing.hosts))
        status = host_arguments_finish(packing.hosts, status);
    if (unlikely(packing.block != block))
        free(packing.block);
    return status;
}
