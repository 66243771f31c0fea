#include "python/types/tensor_map.h"

#include "python/interop/foreign_import.h"
#include "python/keywords.h"

/* By Swizzle, after SWIZZLE_NONE. */
static const char *const SWIZZLES[] = {
    "32B", "64B", "128B", "128B_atom_32B", "128B_atom_32B_flip_8B", "128B_atom_64B", NULL};
static const char *const FILLS[] = {"zero", "nan", NULL};

/* A Swizzle, or -1. */
static int parse_swizzle(PyObject *value)
{
    if (!is_given(value))
        return SWIZZLE_NONE;
    if (PyUnicode_Check(value)) {
        int index = parse_choice(value, "swizzle", SWIZZLES);
        return index < 0 ? -1 : SWIZZLE_32 + index;
    }
    uint64_t span;
    if (parse_count(value, "swizzle", &span) < 0)
        return -1;
    if (span == 0 || span == 32 || span == 64 || span == 128)
        return span == 128 ? SWIZZLE_128 : (int)span / 32;
    return raise_error(PyExc_ValueError,
                       "TensorMap: swizzle must be None, or 32, 64 or 128 bytes, and got %R",
                       value);
}

static int parse_kind(const BufferObject *buffer, char *kind)
{
    const PyArray_Descr *dtype = buffer->dtype;
    size_t size = dtype_size(dtype);
    if (dtype_is_bfloat16(dtype))
        *kind = 'b';
    else if (size == 1)
        *kind = 'u';
    else if (dtype_is_number(dtype) && dtype->kind != 'c' && size <= sizeof(uint64_t))
        *kind = dtype->kind;
    else
        return raise_error(PyExc_ValueError,
                           "TensorMap: the elements must be integers or real numbers of at most 8 "
                           "bytes, and are %S; pass a view() of such a dtype",
                           dtype);
    return 0;
}

static int parse_box(const BufferObject *buffer, PyObject *given, TensorMapFormat *format)
{
    ptrdiff_t box[LAYOUT_MAX_DIMS];
    int rank = buffer->layout.ndim;
    if (rank < 1 || rank > MAX_TENSOR_MAP_RANK)
        return raise_error(PyExc_ValueError, "TensorMap: the array needs 1 to %d axes, and has %d",
                           MAX_TENSOR_MAP_RANK, rank);
    int count = shape_parse(given, box);
    if (count < 0)
        return -1;
    if (count != rank)
        return raise_error(PyExc_ValueError,
                           "TensorMap: the box needs a length for each of the array's %d axes, and "
                           "has %d",
                           rank, count);
    memcpy(format->box, box, (size_t)rank * sizeof *box);
    return 0;
}

static int encode(TensorMapObject *self, PyObject *box, PyObject *swizzle_name, PyObject *fill_name)
{
    TensorMapFormat *format = &self->format;
    int swizzle = parse_swizzle(swizzle_name);
    int fill = swizzle < 0 ? -1 : fill_name ? parse_choice(fill_name, "fill", FILLS) : 0;
    View view;
    if (fill < 0 || parse_kind(self->buffer, &format->kind) < 0 ||
        parse_box(self->buffer, box, format) < 0 || buffer_open_view(self->buffer, &view) < 0)
        return -1;
    format->swizzle = (Swizzle)swizzle;
    format->fills_nan = fill;
    return checked(runtime_encode_tensor_map(&view, format, self->encoded));
}

static PyObject *tensor_map_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *array, *box, *swizzle = NULL, *fill = NULL;
    BufferObject *buffer;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO|$OO:TensorMap",
                                     (char *[]){"array", "box", "swizzle", "fill", NULL}, &array,
                                     &box, &swizzle, &fill) ||
        as_lasting_gpu_array(array, &buffer) < 0)
        return NULL;
    if (!buffer)
        return PyErr_Format(PyExc_TypeError,
                            "TensorMap() describes a GPU array, and got %s, which is not one; "
                            "to_device() copies from the host",
                            type_name(array));
    TensorMapObject *self = PyObject_GC_New(TensorMapObject, type);
    if (!self) {
        Py_DECREF(buffer);
        return NULL;
    }
    self->buffer = buffer;
    self->foreign = is_buffer(array) ? NULL : Py_NewRef(array);
    self->weak_references = NULL;
    if (encode(self, box, swizzle, fill) < 0)
        Py_CLEAR(self);
    else
        PyObject_GC_Track(self);
    return (PyObject *)self;
}

static int tensor_map_traverse(PyObject *object, visitproc visit, void *arg)
{
    TensorMapObject *self = (TensorMapObject *)object;
    Py_VISIT(self->buffer);
    Py_VISIT(self->foreign);
    return 0;
}

static void tensor_map_dealloc(PyObject *object)
{
    TensorMapObject *self = (TensorMapObject *)object;
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs(object);
    Py_DECREF(self->buffer);
    Py_XDECREF(self->foreign);
    PyObject_GC_Del(self);
}

static PyObject *get_box(PyObject *object, void *Py_UNUSED(closure))
{
    TensorMapObject *self = (TensorMapObject *)object;
    return shape_tuple(self->format.box, self->buffer->layout.ndim);
}

static PyObject *tensor_map_repr(PyObject *object)
{
    TensorMapObject *self = (TensorMapObject *)object;
    Swizzle swizzle = self->format.swizzle;
    PyObject *type = buffer_type_text(self->buffer), *box = type ? get_box(object, NULL) : NULL;
    PyObject *text = box ? PyUnicode_FromFormat("<cuda_ext.TensorMap of %U, box %R%s%s%s>", type,
                                                box, swizzle ? ", swizzle " : "",
                                                swizzle ? SWIZZLES[swizzle - SWIZZLE_32] : "",
                                                self->format.fills_nan ? ", fill nan" : "")
                         : NULL;
    Py_XDECREF(box);
    Py_XDECREF(type);
    return text;
}

static PyMemberDef members[] = {
    {"array", T_OBJECT, offsetof(TensorMapObject, buffer), READONLY,
     "The Buffer that it describes."},
    {0},
};

static PyGetSetDef properties[] = {
    {"box", get_box, NULL, "The shape of the tile that one copy moves.", NULL},
    {0},
};

PyTypeObject TensorMapType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.TensorMap",
    .tp_doc = "TensorMap(array, box, *, swizzle=None, fill='zero')\n--\n\nA CUtensorMap of a GPU "
              "array, for a parameter, a field or a symbol. `box` is the shape of one tile, in "
              "NumPy's order of axes. `swizzle` is 32, 64 or 128 bytes, and `fill`, 'zero' or "
              "'nan', is what a load finds outside the array. It keeps the array alive.",
    .tp_basicsize = sizeof(TensorMapObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_weaklistoffset = offsetof(TensorMapObject, weak_references),
    .tp_new = tensor_map_new,
    .tp_traverse = tensor_map_traverse,
    .tp_dealloc = tensor_map_dealloc,
    .tp_repr = tensor_map_repr,
    .tp_members = members,
    .tp_getset = properties,
};

int tensor_map_register(PyObject *module)
{
    return PyModule_AddType(module, &TensorMapType);
}
