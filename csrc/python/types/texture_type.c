#include "python/types/texture_type.h"

#include "python/interop/foreign_import.h"
#include "python/keywords.h"
#include "python/types/buffer_create.h"
#include "python/types/buffer_read.h"
#include "python/types/buffer_write.h"
#include "python/types/device.h"
#include "python/types/stream.h"
#include "python/types/texture.h"
#include "python/types/texture_format.h"

static int check_open(TextureObject *self)
{
    return lease_is_open(self->lease) ? 0
                                      : raise_error(PyExc_ValueError, "the %s has been closed",
                                                    type_name((PyObject *)self));
}

static int transfer(TextureObject *self, BufferObject *packed, const StreamObject *stream,
                    bool reads)
{
    View view;
    if (check_open(self) < 0 || buffer_open_view(packed, &view) < 0)
        return -1;
    return checked(runtime_texture_copy(self->lease->handle, &view, stream_of(stream), reads));
}

static PyObject *create_over(PyTypeObject *type, BufferObject *texels, const TextureFormat *format,
                             const Placement *placement)
{
    Device *device =
        memory_is_host_visible(texels->memory) ? placement->device : texels->lease->device;
    View view;
    if (buffer_open_view(texels, &view) < 0)
        return NULL;
    LeaseObject *lease = lease_object_new(runtime_texture_create(device, format, &view), false);
    TextureObject *self = lease ? PyObject_GC_New(TextureObject, type) : NULL;
    if (!self) {
        Py_XDECREF(lease);
        return NULL;
    }
    self->lease = lease;
    self->dtype = (PyArray_Descr *)Py_NewRef(texels->dtype);
    self->kind = format->kind;
    self->scales_integers = format->gives_floats && format->channel_kind != 'f';
    self->ndim = texels->layout.ndim;
    self->foreign = self->weak_references = NULL;
    memcpy(self->shape, texels->layout.shape, (size_t)self->ndim * sizeof *self->shape);
    if (format->kind == TEXTURE_BUFFER) {
        self->texels.address = texels->layout.address;
        self->texels.memory = texels->memory;
        self->texels.readonly = texels->readonly;
    } else if (transfer(self, texels, placement->stream, false) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int check_readable_in_place(BufferObject *array)
{
    if (array->untyped)
        return refuse_untyped(array, "a texture over it");
    if (array->contiguous || array->nbytes == 0)
        return 0;
    return raise_about(buffer_subject(array), PyExc_ValueError,
                       "a buffer texture reads a GPU array in place, so it needs a C-contiguous "
                       "one, and got other strides; pass a copy from to_device(array)");
}

/* A packed copy, unless a buffer texture can read the array itself. */
static BufferObject *take_texels(const Placement *placement, PyObject *array, TextureKind kind)
{
    BufferObject *own = NULL;
    if (kind == TEXTURE_BUFFER && as_gpu_array(array, &own) < 0)
        return NULL;
    if (!own)
        return buffer_from_value(placement, array, NULL);
    if (check_readable_in_place(own) < 0)
        Py_CLEAR(own);
    return own;
}

static PyObject *create(PyTypeObject *type, PyObject *array, Py_ssize_t channels, PyObject *stream,
                        TextureFormat *format)
{
    Placement placement;
    if (placement_parse(&placement, NULL, stream) < 0)
        return NULL;
    BufferObject *texels = take_texels(&placement, array, format->kind);
    PyObject *self = NULL;
    if (texels && texture_format_describe(format, texels, channels) == 0)
        self = create_over(type, texels, format, &placement);
    if (self && texels->lease->has_owner && !is_buffer(array)) {
        ((TextureObject *)self)->foreign = Py_NewRef(array);
        PyObject_GC_Track(self);
    }
    Py_XDECREF(texels);
    Py_XDECREF(placement.stream);
    return self;
}

static PyObject *texture_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"array",      "kind",     "as_float", "filter", "address",
                            "normalized", "channels", "stream",   NULL};
    PyObject *array, *stream = NULL;
    TextureKeywords given = {0};
    Py_ssize_t channels = 1;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|Op$OOpnO:Texture", names, &array, &given.kind,
                                     &given.as_float, &given.filter, &given.address,
                                     &given.normalized, &channels, &stream))
        return NULL;
    if (!is_given(given.address))
        given.address = NULL;
    TextureFormat format;
    if (texture_format_parse(&format, &given) < 0)
        return NULL;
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
    return create(type, array, channels, stream, &(TextureFormat){.is_surface = true});
}

/* A buffer for the texels on their way. `*stream` is the caller's to release, also on failure. */
static BufferObject *begin_transfer(TextureObject *self, PyObject *stream_argument,
                                    StreamObject **stream)
{
    Device *device = self->lease->device;
    *stream = NULL;
    if (check_open(self) < 0 || choose_stream(stream_argument, device, stream) < 0)
        return NULL;
    bool orders = *stream && runtime_stream_device((*stream)->stream) == device &&
                  !runtime_is_recording(NULL);
    return buffer_allocate(&(Placement){device, orders ? *stream : NULL, MEMORY_DEVICE},
                           self->dtype, self->shape, self->ndim);
}

static int write_in_place(TextureObject *self, PyObject *source, PyObject *stream_argument)
{
    if (check_open(self) < 0)
        return -1;
    if (self->texels.readonly)
        return raise_error(PyExc_ValueError,
                           "the Texture is over a read-only array or a const symbol; make it over "
                           "a copy from to_device(array)");
    Layout layout = {.address = self->texels.address, .ndim = self->ndim, .shape = self->shape};
    BufferObject *texels =
        buffer_over(lease_object_new(runtime_texture_memory(self->lease->handle), false),
                    self->texels.memory, self->dtype, &layout);
    int status = texels ? write_value(texels, source, stream_argument, MATCH_SHAPE) : -1;
    Py_XDECREF(texels);
    return status;
}

static PyObject *copy_from(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames)
{
    static Keywords keywords = {"copy_from()", 1, 1, .names = {"src", "stream"}};
    TextureObject *self = (TextureObject *)object;
    PyObject *given[2] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, given) < 0)
        return NULL;
    if (self->kind == TEXTURE_BUFFER)
        return none_unless_failed(write_in_place(self, given[0], given[1]));
    StreamObject *stream;
    BufferObject *packed = begin_transfer(self, given[1], &stream);
    int status = packed ? write_value(packed, given[0], given[1], MATCH_SHAPE) : -1;
    if (status == 0)
        status = transfer(self, packed, stream, false);
    Py_XDECREF(packed);
    Py_XDECREF(stream);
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
    StreamObject *stream;
    BufferObject *packed = begin_transfer(self, given[0], &stream);
    PyArrayObject *array = NULL;
    if (packed && transfer(self, packed, stream, true) == 0)
        array = read_new_array(packed, given[0]);
    Py_XDECREF(packed);
    Py_XDECREF(stream);
    return (PyObject *)array;
}

static PyObject *texture_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(lease_close_or_raise(texture_lease(self), "texture"));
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
    return device_object(texture_lease(self)->ordinal);
}

static PyObject *texture_repr(PyObject *object)
{
    TextureObject *self = (TextureObject *)object;
    PyObject *shape = get_shape(object, NULL);
    char kind[32] = "";
    if (self->kind != TEXTURE_ARRAY)
        snprintf(kind, sizeof kind, ", kind '%s'", TEXTURE_KIND_NAMES[self->kind]);
    PyObject *text =
        shape ? PyUnicode_FromFormat("<%s of %S%s%s, shape %R, on device %d%s>", type_name(object),
                                     self->dtype, self->scales_integers ? " as floats" : "", kind,
                                     shape, self->lease->ordinal,
                                     lease_is_open(self->lease) ? "" : ", closed")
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
     "Buffer.copy_from. A buffer texture over a GPU array writes to that array."},
    {"close", texture_close, METH_NOARGS,
     "close($self, /)\n--\n\nRelease it, once the work that uses it is over."},
    {"__enter__", enter, METH_NOARGS, "__enter__($self, /)\n--\n\n"},
    {"__exit__", texture_close, METH_VARARGS, "__exit__($self, /, *args)\n--\n\n"},
    {0},
};

static int add_type(PyObject *module, PyTypeObject *type, newfunc create_object,
                    PyMethodDef *own_methods, const char *doc)
{
    type->tp_doc = doc;
    type->tp_new = create_object;
    type->tp_repr = texture_repr;
    type->tp_members = members;
    type->tp_getset = properties;
    type->tp_methods = own_methods;
    return PyModule_AddType(module, type);
}

int texture_register(PyObject *module)
{
    if (add_type(
            module, &TextureType, texture_new, methods + 1,
            "Texture(array, kind='array', as_float=False, *, filter='point', address=None, "
            "normalized=False, channels=1, stream=None)\n--\n\n"
            "A cudaTextureObject_t over a copy of a 1-D to 3-D array. With kind='layered' the "
            "first axis is the layer; kind='buffer' is for tex1Dfetch, and reads a GPU array in "
            "place. `as_float` scales integers to 0 to 1, or -1 to 1. With 2 or 4 channels, they "
            "are one more, last axis. `normalized` makes coordinates run from 0 to 1, which 'wrap' "
            "and 'mirror' need. `address` may be a tuple, for x, y and z; by default they clamp.") <
        0)
        return -1;
    return add_type(
        module, &SurfaceType, surface_new, methods,
        "Surface(array, *, channels=1, stream=None)\n--\n\nA cudaSurfaceObject_t, which "
        "kernels can write, over a "
        "copy of a 1-D to 3-D array.");
}
