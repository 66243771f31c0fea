/* One link by nvJitLink. It crashes on some inputs, so only a process made for the purpose calls
 * this, and the thread simply stays attached to the interpreter. */
#include "python/compiler/compiler.h"

#include "driver/nvjitlink_table.h"

/* Empty if the linker has no such output. */
static PyObject *fetch(JitLinker linker, JitLinkGetter getter)
{
    size_t size = 0;
    if (!linker || getter.size(linker, &size) != 0 || size == 0)
        return PyBytes_FromString("");
    char *data = calloc(size + 1, 1); /* room for a NUL that the size may leave out */
    if (!data)
        return PyErr_NoMemory();
    if (getter.read(linker, data) != 0)
        size = 0;
    PyObject *bytes = PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
    free(data);
    return bytes;
}

/* An nvJitLinkResult, or -1 with an exception. */
static int add_inputs(const JitLinkTable *table, JitLinker linker, PyObject *inputs)
{
    int code = 0;
    for (Py_ssize_t i = 0; code == 0 && i < PyTuple_GET_SIZE(inputs); i++) {
        int type = 0;
        const char *name = NULL;
        PyObject *data = NULL;
        /* Only a tuple is sure to keep the items that are borrowed from it. */
        PyObject *input = NULL;
        if (!PyArg_Parse(PyTuple_GET_ITEM(inputs, i), "O!", &PyTuple_Type, &input) ||
            !PyArg_ParseTuple(input, "iyS:jit_link", &type, &name, &data))
            return -1;
        code = table->add_data(linker, type, PyBytes_AS_STRING(data),
                               (size_t)PyBytes_GET_SIZE(data), name);
    }
    return code;
}

static PyObject *run_linker(const JitLinkTable *table, const StringList *options, PyObject *inputs,
                            JitLinkGetter output)
{
    JitLinker linker = NULL;
    int code =
        table->create(&linker, (uint32_t)options->count, (const char *const *)options->items);
    if (code == 0)
        code = add_inputs(table, linker, inputs);
    if (code == 0)
        code = table->complete(linker);
    PyObject *result = NULL;
    if (!PyErr_Occurred())
        result = Py_BuildValue("iNNN", code, fetch(code == 0 ? linker : NULL, output),
                               fetch(linker, table->error_log), fetch(linker, table->info_log));
    if (linker)
        table->destroy(&linker);
    return result;
}

PyObject *jit_link(PyObject *module, PyObject *args)
{
    (void)module;
    const char *library = NULL;
    PyObject *option_tuple, *inputs;
    int want_ptx = 0;
    if (!PyArg_ParseTuple(args, "yO!O!p:jit_link", &library, &PyTuple_Type, &option_tuple,
                          &PyTuple_Type, &inputs, &want_ptx))
        return NULL;
    JitLinkTable table;
    char reason[512];
    if (nvjitlink_open(library, &table, reason, sizeof reason) < 0)
        return PyErr_Format(PyExc_OSError, "%s", reason);
    StringList options = {0};
    PyObject *result = NULL;
    if (copy_strings(option_tuple, &options) == 0)
        result = run_linker(&table, &options, inputs, want_ptx ? table.ptx : table.cubin);
    string_list_free(&options);
    return result;
}
