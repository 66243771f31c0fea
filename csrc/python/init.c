/* The extension module cuda_ext._core. */
#define CX_DEFINES_NUMPY_API
#include "python/core.h"

#include "python/arguments/pointer.h"
#include "python/errors.h"
#include "python/glue.h"
#include "python/host.h"
#include "python/interop/foreign_import.h"
#include "python/interop/ipc.h"
#include "python/startup.h"
#include "python/types/buffer_create.h"
#include "python/types/device.h"
#include "python/types/event.h"
#include "python/types/graph.h"
#include "python/types/kernel.h"
#include "python/types/link.h"
#include "python/types/module.h"
#include "python/types/stream.h"
#include "python/types/symbol.h"
#include "python/types/texture.h"

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "cuda_ext._core",
    .m_doc = "The types and functions of cuda_ext that are written in C.",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__core(void)
{
    static int (*const PARTS[])(PyObject * module) = {
        errors_register,         host_register,          glue_register,    startup_register,
        device_register,         stream_register,        event_register,   graph_register,
        buffer_register,         buffer_create_register, symbol_register,  pointer_register,
        foreign_import_register, ipc_register,           texture_register, module_register,
        kernel_register,         link_register,
    };
    if (_import_array() < 0 || lease_register() < 0 || plan_register() < 0)
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; module && i < sizeof PARTS / sizeof *PARTS; i++)
        if (PARTS[i](module) < 0)
            Py_CLEAR(module);
    return module;
}
