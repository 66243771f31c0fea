/* cuda_ext._image: the readers of csrc/image, for Python. cuda_ext/_image.pyi describes them.
 *
 * Calls share nothing, so they need no lock. */
#include "python/image/convert.h"

/* One call's input and what was read from it. */
struct reading {
    Py_buffer view;
    PyObject *copy;
    struct image_bytes bytes;
    struct image image;
};

/* What can change is copied, or another thread might change it between a check and its use. What is
 * too large to be read is not. After a failure the view has been released. */
static bool begin(struct reading *reading)
{
    Py_buffer *view = &reading->view;
    bool is_immutable = view->obj && (PyBytes_Check(view->obj) || PyUnicode_Check(view->obj));
    reading->copy = NULL;
    reading->bytes = (struct image_bytes){view->buf, (size_t)view->len};
    if (!is_immutable && reading->bytes.size <= IMAGE_MAX_BYTES) {
        reading->copy = PyBytes_FromStringAndSize(view->buf, view->len);
        if (!reading->copy) {
            PyBuffer_Release(view);
            return false;
        }
        reading->bytes.data = (const uint8_t *)PyBytes_AS_STRING(reading->copy);
    }
    image_init(&reading->image);
    return true;
}

static PyObject *end(struct reading *reading, PyObject *result)
{
    image_release(&reading->image);
    Py_XDECREF(reading->copy);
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
    if (!PyArg_ParseTuple(args, "y*:kind", &reading.view) || !begin(&reading))
        return NULL;
    return end(&reading, convert_kind(image_recognise(reading.bytes)));
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct reading reading;
    unsigned arch = 0;
    int machine_code = 1;
    if (!PyArg_ParseTuple(args, "y*|Ip:describe", &reading.view, &arch, &machine_code) ||
        !begin(&reading))
        return NULL;
    struct image *image = &reading.image;
    int status = image_describe(image, reading.bytes, (struct image_target){arch, machine_code});
    return end(&reading, status < 0 ? raise_error(image) : convert_description(image));
}

static PyObject *outline(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct reading reading;
    if (!PyArg_ParseTuple(args, "y*:outline", &reading.view) || !begin(&reading))
        return NULL;
    struct image *image = &reading.image;
    int status = image_outline(image, reading.bytes);
    return end(&reading, status < 0 ? raise_error(image)
                                    : convert_outline(image, (const char *)reading.bytes.data));
}

static PyObject *list_fetches(struct image *image, PyObject *texts, const char *entry)
{
    size_t count = (size_t)PyTuple_GET_SIZE(texts);
    struct image_bytes *files = arena_allocate(&image->arena, count + 1, sizeof *files);
    for (size_t i = 0; files && i < count; i++) {
        char *text;
        Py_ssize_t size;
        if (PyBytes_AsStringAndSize(PyTuple_GET_ITEM(texts, (Py_ssize_t)i), &text, &size) < 0)
            return NULL;
        files[i] = (struct image_bytes){(const uint8_t *)text, (size_t)size};
    }
    if (!files || image_list_fetches(image, files, count, span_of(entry)) < 0)
        return raise_error(image);
    return convert_fetches(image);
}

static PyObject *fetches(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *texts;
    const char *entry;
    if (!PyArg_ParseTuple(args, "O!s:fetches", &PyTuple_Type, &texts, &entry))
        return NULL;
    struct image image;
    image_init(&image);
    PyObject *result = list_fetches(&image, texts, entry);
    image_release(&image);
    return result;
}

static PyObject *entries(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct reading reading;
    if (!PyArg_ParseTuple(args, "y*:entries", &reading.view) || !begin(&reading))
        return NULL;
    struct image *image = &reading.image;
    int status = image_list_entries(image, reading.bytes);
    return end(&reading,
               status < 0 ? raise_error(image) : convert_entries(image, reading.bytes.data));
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
    if (!PyArg_ParseTuple(args, "y*n:extract", &reading.view, &index) || !begin(&reading))
        return NULL;
    struct image *image = &reading.image;
    int status = image_list_entries(image, reading.bytes);
    return end(&reading, status < 0 ? raise_error(image) : extract_entry(image, index));
}

static PyObject *choose(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct reading reading;
    unsigned arch;
    int machine_code;
    Py_ssize_t unit = 0;
    if (!PyArg_ParseTuple(args, "y*Ip|n:choose", &reading.view, &arch, &machine_code, &unit) ||
        !begin(&reading))
        return NULL;
    struct image *image = &reading.image;
    if (image_list_entries(image, reading.bytes) < 0)
        return end(&reading, raise_error(image));
    struct image_target target = {arch, machine_code};
    return end(&reading, convert_entry_index(image, image_choose(image, target, (size_t)unit)));
}

static PyObject *is_native(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned built, device;
    const char *suffix;
    if (!PyArg_ParseTuple(args, "IsI:is_native", &built, &suffix, &device))
        return NULL;
    return PyBool_FromLong(image_is_native((struct image_arch){built, *suffix}, device));
}

static PyObject *parse_signature(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct reading reading;
    if (!PyArg_ParseTuple(args, "s*:parse_signature", &reading.view) || !begin(&reading))
        return NULL;
    struct image *image = &reading.image;
    struct image_bytes text = reading.bytes;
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
    {"outline", outline, METH_VARARGS, NULL},
    {"fetches", fetches, METH_VARARGS, NULL},
    {"entries", entries, METH_VARARGS, NULL},
    {"extract", extract, METH_VARARGS, NULL},
    {"choose", choose, METH_VARARGS, NULL},
    {"is_native", is_native, METH_VARARGS, NULL},
    {"parse_signature", parse_signature, METH_VARARGS, NULL},
    {"demangle", demangle, METH_VARARGS, NULL},
    {"source_name", source_name, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "cuda_ext._image",
    .m_doc = "Readers of PTX, cubins, fatbins, DWARF and C parameter lists.",
    .m_methods = methods,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__image(void)
{
    return PyModuleDef_Init(&definition);
}
