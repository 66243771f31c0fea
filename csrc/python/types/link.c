#include "python/types/link.h"

#include "python/keywords.h"
#include "python/types/scope.h"

static int parse_input(PyObject *item, LinkInput *input)
{
    static const char *const KINDS[] = {"cubin",  "ptx",     "fatbin",
                                        "object", "library", NULL}; /* as LinkInputKind */
    PyObject *kind, *image;
    if (!PyTuple_Check(item))
        return raise_error(PyExc_TypeError, "a link input is (kind, name, bytes), not %s",
                           type_name(item));
    int type = PyArg_ParseTuple(item, "OsS", &kind, &input->name, &image)
                   ? parse_choice(kind, "kind", KINDS)
                   : -1;
    if (type < 0)
        return -1;
    input->kind = (LinkInputKind)type;
    input->image = PyBytes_AS_STRING(image);
    input->nbytes = (size_t)PyBytes_GET_SIZE(image) + (input->kind == LINK_PTX);
    return 0;
}

static int parse_options(PyObject *options, Link *link)
{
    PyObject *option, *value;
    if (PyDict_GET_SIZE(options) > MAX_LINK_OPTIONS)
        return raise_error(PyExc_ValueError, "the linker takes at most %d options",
                           MAX_LINK_OPTIONS);
    for (Py_ssize_t position = 0; PyDict_Next(options, &position, &option, &value);
         link->option_count++) {
        link->options[link->option_count].option = PyLong_AsSize_t(option);
        link->options[link->option_count].value = PyLong_AsSize_t(value);
        if (PyErr_Occurred())
            return -1;
    }
    return 0;
}

static PyObject *link_images(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *sequence, *options, *result = NULL;
    if (!PyArg_ParseTuple(args, "OO!", &sequence, &PyDict_Type, &options))
        return NULL;
    Device *device = scope_device();
    PyObject *items = device ? PySequence_Tuple(sequence) : NULL;
    size_t count = items ? (size_t)PyTuple_GET_SIZE(items) : 0;
    Link *link = items ? allocate_or_raise(sizeof *link) : NULL;
    LinkInput *inputs = link ? allocate_or_raise(count * sizeof *inputs) : NULL;
    int status = inputs ? parse_options(options, link) : -1;
    for (size_t i = 0; status == 0 && i < count; i++)
        status = parse_input(PyTuple_GET_ITEM(items, i), &inputs[i]);
    if (status == 0) {
        link->inputs = inputs;
        link->input_count = count;
        if (checked(runtime_link(device, link)) == 0)
            result = Py_BuildValue(
                "y#N", link->image, (Py_ssize_t)link->nbytes,
                PyUnicode_DecodeUTF8(link->log, (Py_ssize_t)strlen(link->log), "replace"));
        free(link->image);
    }
    free(inputs);
    free(link);
    Py_XDECREF(items);
    return result;
}

int link_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_link", link_images, METH_VARARGS,
         "_link(inputs, options, /)\n--\n\n(image, log), from validated inputs."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
