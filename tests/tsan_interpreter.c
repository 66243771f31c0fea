/* Tells ThreadSanitizer how a free-threaded interpreter orders threads.
 *
 * The interpreter is not instrumented, and its locks and allocator are built on atomics, which the
 * sanitizer then cannot see. setup.py links this file into _core for that build, with --wrap for
 * each __wrap_ function. */
#include <Python.h>

#ifdef Py_GIL_DISABLED

void __tsan_acquire(void *address);
void __tsan_release(void *address);

/* The inline halves of PyMutex are compiled into our code. These are for a contended one. */

void __real_PyMutex_Lock(PyMutex *mutex);
void __wrap_PyMutex_Lock(PyMutex *mutex)
{
    __real_PyMutex_Lock(mutex);
    __tsan_acquire(mutex);
}

void __real_PyMutex_Unlock(PyMutex *mutex);
void __wrap_PyMutex_Unlock(PyMutex *mutex)
{
    __tsan_release(mutex);
    __real_PyMutex_Unlock(mutex);
}

/* Filling a value comes before its use by whoever finds it in a dict. */

static PyObject *found(PyObject *value)
{
    if (value)
        __tsan_acquire(value);
    return value;
}

PyObject *__real_PyDict_SetDefault(PyObject *dict, PyObject *key, PyObject *value);
PyObject *__wrap_PyDict_SetDefault(PyObject *dict, PyObject *key, PyObject *value)
{
    __tsan_release(value);
    return found(__real_PyDict_SetDefault(dict, key, value));
}

PyObject *__real_PyDict_GetItemWithError(PyObject *dict, PyObject *key);
PyObject *__wrap_PyDict_GetItemWithError(PyObject *dict, PyObject *key)
{
    return found(__real_PyDict_GetItemWithError(dict, key));
}

/* Making a kernel comes before its use by whoever gets it from Python's record of instances, which
 * is under a threading.Lock. */

PyObject *__real_kernel_new(void *module, void *plan);
PyObject *__wrap_kernel_new(void *module, void *plan)
{
    PyObject *kernel = __real_kernel_new(module, plan);
    if (kernel)
        __tsan_release(kernel);
    return kernel;
}

PyObject *__real_glue_instantiate(PyObject *module, PyObject *arguments);
PyObject *__wrap_glue_instantiate(PyObject *module, PyObject *arguments)
{
    return found(__real_glue_instantiate(module, arguments));
}

/* Freeing memory comes before its next use. A page's blocks may be cut to another size between. */

static void *page_of(void *block)
{
    return (void *)((uintptr_t)block & ~(uintptr_t)0xffff);
}

static void *acquired(void *block)
{
    if (block)
        __tsan_acquire(page_of(block));
    return block;
}

static void *released(void *block)
{
    if (block)
        __tsan_release(page_of(block));
    return block;
}

static void *on_malloc(void *context, size_t size)
{
    PyMemAllocatorEx *inner = context;
    return acquired(inner->malloc(inner->ctx, size));
}

static void *on_calloc(void *context, size_t count, size_t size)
{
    PyMemAllocatorEx *inner = context;
    return acquired(inner->calloc(inner->ctx, count, size));
}

static void *on_realloc(void *context, void *block, size_t size)
{
    PyMemAllocatorEx *inner = context;
    return acquired(inner->realloc(inner->ctx, released(block), size));
}

static void on_free(void *context, void *block)
{
    PyMemAllocatorEx *inner = context;
    inner->free(inner->ctx, released(block));
}

static void watch(PyMemAllocatorDomain domain, PyMemAllocatorEx *inner)
{
    PyMem_GetAllocator(domain, inner);
    PyMem_SetAllocator(domain,
                       &(PyMemAllocatorEx){inner, on_malloc, on_calloc, on_realloc, on_free});
}

__attribute__((constructor)) static void watch_allocators(void)
{
    static PyMemAllocatorEx memory, objects;
    watch(PYMEM_DOMAIN_MEM, &memory);
    watch(PYMEM_DOMAIN_OBJ, &objects);
}

#endif
