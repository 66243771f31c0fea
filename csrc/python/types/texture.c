#include "python/types/texture.h"

#include "python/errors.h"
#include "python/keywords.h"
#include "python/types/buffer_create.h"
#include "python/types/buffer_read.h"
#include "python/types/buffer_write.h"
#include "python/types/device.h"
#include "python/types/stream.h"
#include "runtime/graph.h"
#include "runtime/wait.h"

typedef struct {
    PyObject ob_base;
    Lease *lease;
    PyArray_Descr *dtype;
    int ndim; /* the axis of the channels included */
    ptrdiff_t shape[4];
    PyObject *weak_references;
} TextureObject;

static PyTypeObject TextureType, SurfaceType;

bool is_surface_object(PyObject *object)
{
    return Py_IS_TYPE(object, &SurfaceType);
}

Lease *texture_lease(PyObject *object)
{
    return Py_IS_TYPE(object, &TextureType) || is_surface_object(object)
               ? ((TextureObject *)object)->lease
               : NULL;
}

static int choose_texel_format(PyArray_Descr *dtype, CUarray_format *format)
{
    static const struct {
        char kind;
        size_t size;
        CUarray_format format;
    } FORMATS[] = {
        {'u', 1, CU_AD_FORMAT_UNSIGNED_INT8},  {'i', 1, CU_AD_FORMAT_SIGNED_INT8},
        {'u', 2, CU_AD_FORMAT_UNSIGNED_INT16}, {'i', 2, CU_AD_FORMAT_SIGNED_INT16},
        {'u', 4, CU_AD_FORMAT_UNSIGNED_INT32}, {'i', 4, CU_AD_FORMAT_SIGNED_INT32},
        {'f', 2, CU_AD_FORMAT_HALF},           {'f', 4, CU_AD_FORMAT_FLOAT},
    };
    for (size_t i = 0; dtype_is_number(dtype) && i < sizeof FORMATS / sizeof *FORMATS; i++)
        if (FORMATS[i].kind == dtype->kind && FORMATS[i].size == dtype_size(dtype)) {
            *format = FORMATS[i].format;
            return 0;
        }
    return raise_error(PyExc_TypeError,
                       "a texel is float32, float16 or an integer of up to 32 bits, not %S; "
                       "convert the array with "
                       "astype('float32')",
                       dtype);
}

static int describe_array(BufferObject *texels, Py_ssize_t channels, TextureFormat *format)
{
    const Layout *layout = &texels->layout;
    if (channels != 1 && channels != 2 && channels != 4)
        return raise_error(PyExc_ValueError, "channels must be 1, 2 or 4, not %zd", channels);
    int ndim = layout->ndim - (channels > 1);
    if (choose_texel_format(texels->dtype, &format->array.Format) < 0)
        return -1;
    if (ndim < 1 || ndim > 3 || texels->nbytes == 0 ||
        (channels > 1 && layout->shape[ndim] != channels))
        return raise_about(
            buffer_type_text(texels), PyExc_ValueError,
            channels > 1 ? "a texture needs 1 to 3 dimensions that are not empty, and then a last "
                           "one as long as `channels`"
                         : "a texture needs 1 to 3 dimensions that are not empty");
    format->array.NumChannels = (unsigned)channels;
    format->array.Width = (size_t)layout->shape[ndim - 1];
    format->array.Height = ndim > 1 ? (size_t)layout->shape[ndim - 2] : 0;
    format->array.Depth = ndim > 2 ? (size_t)layout->shape[0] : 0;
    format->texel_bytes = (size_t)channels * layout->itemsize;
    for (int axis = ndim; axis < 3; axis++)
        format->sampling.addressMode[axis] = CU_TR_ADDRESS_MODE_CLAMP;
    if (texels->dtype->kind == 'f')
        return 0;
    format->sampling.flags |= CU_TRSF_READ_AS_INTEGER;
    if (format->sampling.filterMode == CU_TR_FILTER_MODE_POINT)
        return 0;
    return raise_error(PyExc_ValueError,
                       "filter='linear' needs floating-point texels, not %S; use astype('float32')",
                       texels->dtype);
}

static int check_open(TextureObject *self)
{
    return self->lease->resource ? 0
                                 : raise_error(PyExc_ValueError, "the %s has been closed",
                                               type_name((PyObject *)self));
}

static int transfer(TextureObject *self, BufferObject *packed, Stream *stream,
                    int (*copy)(Texture *, const View *, Stream *))
{
    View view;
    if (check_open(self) < 0 || buffer_open_view(packed, &view) < 0)
        return -1;
    int status = copy((Texture *)self->lease->resource, &view, stream);
    resource_release(view.resource);
    return status;
}

static PyObject *create_over(PyTypeObject *type, BufferObject *texels, const TextureFormat *format,
                             Stream *stream)
{
    Lease *lease = lease_new((Resource *)texture_create(texels->lease->device, format));
    TextureObject *self = lease ? PyObject_New(TextureObject, type) : NULL;
    if (!self) {
        Py_XDECREF(lease);
        return NULL;
    }
    self->lease = lease;
    self->dtype = (PyArray_Descr *)Py_NewRef(texels->dtype);
    self->ndim = texels->layout.ndim;
    self->weak_references = NULL;
    memcpy(self->shape, texels->layout.shape, (size_t)self->ndim * sizeof *self->shape);
    if (transfer(self, texels, stream, texture_write) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyObject *create(PyTypeObject *type, PyObject *array, Py_ssize_t channels, PyObject *stream,
                        TextureFormat *format)
{
    Placement placement;
    if (placement_parse(&placement, NULL, stream) < 0)
        return NULL;
    BufferObject *texels = buffer_from_value(&placement, array, NULL);
    PyObject *self = NULL;
    if (texels && describe_array(texels, channels, format) == 0)
        self = create_over(type, texels, format, placement.stream);
    Py_XDECREF(texels);
    stream_release(placement.stream);
    return self;
}

/* In the order of the driver's enums. */
static const char *const FILTERS[] = {"point", "linear", NULL};
static const char *const ADDRESSES[] = {"wrap", "clamp", "mirror", "border", NULL};

/* One name for all axes, or a tuple in the order x, y, z, after whose end they clamp. */
static int parse_addresses(PyObject *given, bool normalized, CUaddress_mode modes[3])
{
    bool each = given && PyTuple_Check(given);
    if (each && (PyTuple_GET_SIZE(given) < 1 || PyTuple_GET_SIZE(given) > 3))
        return raise_error(PyExc_ValueError, "address takes 1 to 3 modes, for x, y and z, not %R",
                           given);
    for (int axis = 0; axis < 3; axis++) {
        PyObject *name = !each                            ? given
                         : axis < PyTuple_GET_SIZE(given) ? PyTuple_GET_ITEM(given, axis)
                                                          : NULL;
        int mode = name ? parse_choice(name, "address", ADDRESSES) : CU_TR_ADDRESS_MODE_CLAMP;
        if (mode < 0)
            return -1;
        if (!normalized && (mode == CU_TR_ADDRESS_MODE_WRAP || mode == CU_TR_ADDRESS_MODE_MIRROR))
            return raise_error(PyExc_ValueError,
                               "address=%R needs normalized=True; otherwise a GPU clamps", name);
        modes[axis] = (CUaddress_mode)mode;
    }
    return 0;
}

static PyObject *texture_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"array", "filter", "address", "normalized", "channels", "stream", NULL};
    PyObject *array, *filter_name = NULL, *address_name = NULL, *stream = NULL;
    int normalized = 0;
    Py_ssize_t channels = 1;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|$OOpnO:Texture", names, &array, &filter_name,
                                     &address_name, &normalized, &channels, &stream))
        return NULL;
    int filter =
        filter_name ? parse_choice(filter_name, "filter", FILTERS) : CU_TR_FILTER_MODE_POINT;
    TextureFormat format = {.sampling.flags = normalized ? CU_TRSF_NORMALIZED_COORDINATES : 0};
    if (filter < 0 || parse_addresses(address_name, normalized, format.sampling.addressMode) < 0)
        return NULL;
    format.sampling.filterMode = (CUfilter_mode)filter;
    return create(type, array, channels, stream, &format);
}

static PyObject *surface_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"array", "channels", "stream", NULL};
    PyObject *array, *stream = NULL;
    Py_ssize_t channels = 1;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|$nO:Surface", names, &array, &channels,
                                     &stream))
        return NULL;
    return create(type, array, channels, stream,
                  &(TextureFormat){.array.Flags = CUDA_ARRAY3D_SURFACE_LDST});
}

static void texture_dealloc(PyObject *object)
{
    TextureObject *self = (TextureObject *)object;
    if (self->weak_references)
        PyObject_ClearWeakRefs(object);
    Py_DECREF(self->lease);
    Py_DECREF(self->dtype);
    PyObject_Free(self);
}

/* A buffer for the texels on their way. `*stream` is the caller's to release, also on failure. */
static BufferObject *begin_transfer(TextureObject *self, PyObject *stream_argument, Stream **stream)
{
    Device *device = self->lease->device;
    *stream = NULL;
    if (check_open(self) < 0 || chosen_stream(stream_argument, device, stream) < 0)
        return NULL;
    bool orders = *stream && (*stream)->device == device && !graph_being_recorded();
    return buffer_allocate(&(Placement){device, orders ? *stream : NULL, MEMORY_DEVICE},
                           self->dtype, self->shape, self->ndim);
}

static PyObject *copy_from(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames)
{
    static Keywords keywords = {"copy_from()", 1, 1, {"src", "stream"}, {0}};
    TextureObject *self = (TextureObject *)object;
    PyObject *given[2] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, given) < 0)
        return NULL;
    Stream *stream;
    BufferObject *packed = begin_transfer(self, given[1], &stream);
    int status = packed ? write_value(packed, given[0], given[1], MATCH_SHAPE) : -1;
    if (status == 0)
        status = transfer(self, packed, stream, texture_write);
    Py_XDECREF(packed);
    stream_release(stream);
    return none_unless_failed(status);
}

static PyObject *to_numpy(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                          PyObject *kwnames)
{
    static Keywords keywords = {.function = "to_numpy()", .names = {"stream"}};
    TextureObject *self = (TextureObject *)object;
    PyObject *given[1] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, given) < 0 ||
        refuse_during_capture("reading on the host") < 0)
        return NULL;
    Stream *stream;
    BufferObject *packed = begin_transfer(self, given[0], &stream);
    PyArrayObject *array = NULL;
    if (packed && transfer(self, packed, stream, texture_read) == 0)
        array = read_new_array(packed, given[0]);
    Py_XDECREF(packed);
    stream_release(stream);
    return (PyObject *)array;
}

static PyObject *texture_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(lease_close(texture_lease(self), "texture"));
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return check_open((TextureObject *)self) < 0 ? NULL : Py_NewRef(self);
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure))
{
    return shape_tuple(((TextureObject *)self)->shape, ((TextureObject *)self)->ndim);
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure))
{
    return device_object(texture_lease(self)->device->ordinal);
}

static PyObject *texture_repr(PyObject *object)
{
    TextureObject *self = (TextureObject *)object;
    PyObject *shape = get_shape(object, NULL);
    PyObject *text =
        shape ? PyUnicode_FromFormat("<%s of %S, shape %R, on device %d%s>", type_name(object),
                                     self->dtype, shape, self->lease->device->ordinal,
                                     self->lease->resource ? "" : ", closed")
              : NULL;
    Py_XDECREF(shape);
    return text;
}

static PyMemberDef members[] = {
    {"dtype", T_OBJECT, offsetof(TextureObject, dtype), READONLY, "The dtype of one channel."},
    {0},
};

static PyGetSetDef properties[] = {
    {"shape", get_shape, NULL, "The shape of the array that it was made from.", NULL},
    {"device", get_device, NULL, "The device that it belongs to.", NULL},
    {0},
};

/* A Texture has all but the first. */
static PyMethodDef methods[] = {
    {"to_numpy", METHOD(to_numpy), FASTCALL,
     "to_numpy($self, /, *, stream=None)\n--\n\nWait for the work on it, and read it into a new "
     "array."},
    {"copy_from", METHOD(copy_from), FASTCALL,
     "copy_from($self, /, src, *, stream=None)\n--\n\nReplace the texels, under the rules of "
     "Buffer.copy_from."},
    {"close", texture_close, METH_NOARGS,
     "close($self, /)\n--\n\nRelease it, once the work that uses it is over."},
    {"__enter__", enter, METH_NOARGS, "__enter__($self, /)\n--\n\n"},
    {"__exit__", texture_close, METH_VARARGS, "__exit__($self, /, *args)\n--\n\n"},
    {0},
};

#define TEXTURE_SLOTS                                                                              \
    .ob_base = {PyObject_HEAD_INIT(NULL) 0}, .tp_basicsize = sizeof(TextureObject),                \
    .tp_flags = Py_TPFLAGS_DEFAULT, .tp_weaklistoffset = offsetof(TextureObject, weak_references), \
    .tp_dealloc = texture_dealloc, .tp_repr = texture_repr, .tp_members = members,                 \
    .tp_getset = properties

static PyTypeObject TextureType = {
    TEXTURE_SLOTS,
    .tp_name = "cuda_ext.Texture",
    .tp_doc =
        "Texture(array, *, filter='point', address='clamp', normalized=False, channels=1, "
        "stream=None)\n--\n\n"
        "A cudaTextureObject_t over a copy of a 1-D to 3-D array. With 2 or 4 channels, they are "
        "one more, last "
        "axis. `normalized` makes coordinates run from 0 to 1, which 'wrap' and 'mirror' need. "
        "`address` may be a tuple, for x, y and z.",
    .tp_new = texture_new,
    .tp_methods = methods + 1,
};

static PyTypeObject SurfaceType = {
    TEXTURE_SLOTS,
    .tp_name = "cuda_ext.Surface",
    .tp_doc = "Surface(array, *, channels=1, stream=None)\n--\n\nA cudaSurfaceObject_t, which "
              "kernels can write, over a "
              "copy of a 1-D to 3-D array.",
    .tp_new = surface_new,
    .tp_methods = methods,
};

int texture_register(PyObject *module)
{
    return PyModule_AddType(module, &TextureType) < 0 ? -1 : PyModule_AddType(module, &SurfaceType);
}
