/* The extension module cuda_ext._core. */
#include "python/core.h"

#include "python/arguments/declaration.h"
#include "python/arguments/described.h"
#include "python/arguments/pointer.h"
#include "python/arguments/stored_pointers.h"
#include "python/checks.h"
#include "python/errors.h"
#include "python/frames.h"
#include "python/glue.h"
#include "python/interop/foreign_import.h"
#include "python/interop/ipc.h"
#include "python/runtime_calls.h"
#include "python/startup.h"
#include "python/types/batch.h"
#include "python/types/buffer_create.h"
#include "python/types/buffer_protocol.h"
#include "python/types/buffer_type.h"
#include "python/types/device.h"
#include "python/types/event.h"
#include "python/types/graph.h"
#include "python/types/kernel.h"
#include "python/types/link.h"
#include "python/types/module_type.h"
#include "python/types/pin.h"
#include "python/types/result_array.h"
#include "python/types/scope.h"
#include "python/types/stream.h"
#include "python/types/symbol.h"
#include "python/types/tensor_map.h"
#include "python/types/texture_type.h"

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "cuda_ext._core",
    .m_doc = "The types and functions of cuda_ext that are written in C.",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__core(void)
{
    static int (*const PARTS[])(PyObject * module) = {
        errors_register,         runtime_calls_register, glue_register,        startup_register,
        device_register,         stream_register,        event_register,       graph_register,
        buffer_register,         buffer_create_register, symbol_register,      pointer_register,
        foreign_import_register, ipc_register,           texture_register,     module_register,
        kernel_register,         link_register,          declaration_register, batch_register,
        checks_register,         pin_register,           tensor_map_register,  frames_register,
    };
    if (import_numpy() < 0 || lease_register() < 0 || plan_register() < 0 ||
        result_array_register() < 0 || buffer_protocol_register() < 0 || scope_register() < 0 ||
        stored_pointers_register() < 0 || described_register() < 0)
        return NULL;
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0)
        Py_CLEAR(module);
#endif
    for (size_t i = 0; module && i < sizeof PARTS / sizeof *PARTS; i++)
        if (PARTS[i](module) < 0)
            Py_CLEAR(module);
    return module;
}
