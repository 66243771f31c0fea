/* The extension `cuda_ext._compiler`, documented in _compiler.pyi. */
#include "python/compiler/compiler.h"

#include <stdatomic.h>

#include "os/pages.h"

/* NVRTC reuses a precompiled header only at the addresses that it was made at, which the kernel
 * picks at random for each process. */
static PyObject *pin_addresses(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    return PyBool_FromLong(pages_pin_addresses());
}

static int set_up(PyObject *module)
{
    /* This runs ahead of NVRTC's own exit handlers, which one from `atexit` may not. */
    static atomic_bool registered;
    if (!atomic_exchange(&registered, true) && Py_AtExit(compile_jobs_shut_down) < 0)
        registered = false;
    return add_job_type(module);
}

static PyMethodDef FUNCTIONS[] = {
    {"open_nvrtc", open_nvrtc, METH_O, NULL},
    {"jit_link", jit_link, METH_VARARGS, NULL},
    {"file_stamps", file_stamps, METH_O, NULL},
    {"pin_addresses", pin_addresses, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef_Slot SLOTS[] = {
    {Py_mod_exec, set_up},
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef DEFINITION = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "cuda_ext._compiler",
    .m_methods = FUNCTIONS,
    .m_slots = SLOTS,
};

PyMODINIT_FUNC PyInit__compiler(void)
{
    return PyModuleDef_Init(&DEFINITION);
}
