/* cuda_ext._image: the readers of csrc/image, for Python. cuda_ext/_image.pyi describes them.
 *
 * The GIL is kept, so that no Python thread changes a buffer between a check and its use. */
#include "python/image/convert.h"

/* One call's input and what was read from it. */
struct reading {
    Py_buffer view;
    struct image image;
};

static struct image_bytes begin(struct reading *reading)
{
    image_init(&reading->image);
    return (struct image_bytes){reading->view.buf, (size_t)reading->view.len};
}

static PyObject *end(struct reading *reading, PyObject *result)
{
    image_release(&reading->image);
    PyBuffer_Release(&reading->view);
    return result;
}

static PyObject *raise_error(const struct image *image)
{
    if (image->arena.out_of_memory)
        return PyErr_NoMemory();
    PyObject *message = convert_text(image->arena.error);
    if (message)
        PyErr_SetObject(PyExc_ValueError, message);
    Py_XDECREF(message);
    return NULL;
}

static PyObject *kind(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct reading reading;
    if (!PyArg_ParseTuple(args, "y*:kind", &reading.view))
        return NULL;
    return end(&reading, convert_kind(image_recognise(begin(&reading))));
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct reading reading;
    unsigned arch = 0;
    int machine_code = 1;
    if (!PyArg_ParseTuple(args, "y*|Ip:describe", &reading.view, &arch, &machine_code))
        return NULL;
    struct image *image = &reading.image;
    int status = image_describe(image, begin(&reading), (struct image_target){arch, machine_code});
    return end(&reading, status < 0 ? raise_error(image) : convert_description(image));
}

static PyObject *entries(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct reading reading;
    if (!PyArg_ParseTuple(args, "y*:entries", &reading.view))
        return NULL;
    struct image *image = &reading.image;
    int status = image_list_entries(image, begin(&reading));
    return end(&reading,
               status < 0 ? raise_error(image) : convert_entries(image, reading.view.buf));
}

static PyObject *extract_entry(struct image *image, Py_ssize_t index)
{
    if (index < 0 || (size_t)index >= image->entries.count)
        return PyErr_Format(PyExc_ValueError, "there is no entry %zd among %zu", index,
                            image->entries.count);
    struct image_bytes bytes;
    if (!image_can_extract(&image->entries.items[index]))
        return Py_NewRef(Py_None);
    if (image_extract(image, &image->entries.items[index], &bytes) < 0)
        return raise_error(image);
    return PyBytes_FromStringAndSize((const char *)bytes.data, (Py_ssize_t)bytes.size);
}

static PyObject *extract(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct reading reading;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(args, "y*n:extract", &reading.view, &index))
        return NULL;
    struct image *image = &reading.image;
    int status = image_list_entries(image, begin(&reading));
    return end(&reading, status < 0 ? raise_error(image) : extract_entry(image, index));
}

static PyObject *choose(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct reading reading;
    unsigned arch;
    int machine_code;
    Py_ssize_t unit = 0;
    if (!PyArg_ParseTuple(args, "y*Ip|n:choose", &reading.view, &arch, &machine_code, &unit))
        return NULL;
    struct image *image = &reading.image;
    if (image_list_entries(image, begin(&reading)) < 0)
        return end(&reading, raise_error(image));
    struct image_target target = {arch, machine_code};
    return end(&reading, convert_entry_index(image, image_choose(image, target, (size_t)unit)));
}

static PyObject *parse_signature(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct reading reading;
    if (!PyArg_ParseTuple(args, "s*:parse_signature", &reading.view))
        return NULL;
    struct image *image = &reading.image;
    struct image_bytes text = begin(&reading);
    int status = image_parse_signature(image, text.size ? (const char *)text.data : "", text.size);
    return end(&reading, status < 0 ? raise_error(image) : convert_signature(image));
}

static PyObject *translate_name(PyObject *args,
                                const char *(*translate)(struct image *, const char *))
{
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    struct image image;
    image_init(&image);
    name = translate(&image, name);
    PyObject *result = name ? convert_text(name) : raise_error(&image);
    image_release(&image);
    return result;
}

static PyObject *demangle(PyObject *Py_UNUSED(module), PyObject *args)
{
    return translate_name(args, image_demangle);
}

static PyObject *source_name(PyObject *Py_UNUSED(module), PyObject *args)
{
    return translate_name(args, image_source_name);
}

static PyMethodDef methods[] = {
    {"kind", kind, METH_VARARGS, NULL},
    {"describe", describe, METH_VARARGS, NULL},
    {"entries", entries, METH_VARARGS, NULL},
    {"extract", extract, METH_VARARGS, NULL},
    {"choose", choose, METH_VARARGS, NULL},
    {"parse_signature", parse_signature, METH_VARARGS, NULL},
    {"demangle", demangle, METH_VARARGS, NULL},
    {"source_name", source_name, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "cuda_ext._image",
    .m_doc = "Readers of PTX, cubins, fatbins, DWARF and C parameter lists.",
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit__image(void)
{
    return PyModuleDef_Init(&definition);
}
