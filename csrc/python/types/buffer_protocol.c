#include "python/types/buffer_protocol.h"

#include "python/glue.h"
#include "python/interop/current_streams.h"
#include "python/interop/probes.h"
#include "python/keywords.h"
#include "python/types/buffer_read.h"
#include "python/types/result_array.h"

int buffer_wait(BufferObject *buffer)
{
    if (refuse_during_capture("reading on the host") < 0 || buffer_check_open(buffer) < 0 ||
        note_current_streams(buffer->lease) < 0 ||
        checked(runtime_lease_wait(buffer->lease->handle)) < 0 ||
        (buffer->memory == MEMORY_MANAGED && checked(runtime_wait_for_host(&buffer->layout)) < 0))
        return -1;
    return buffer_check_open(buffer);
}

static PyArrayObject *shared_array(BufferObject *self)
{
    static char nothing; /* NumPy would allocate for a null address */
    PyObject *claim;
    if (buffer_wait(self) < 0 || claim_targets(self, &claim) < 0)
        return NULL;
    Py_XDECREF(claim); /* the pointers count as read, and the memory itself holds them */
    PyObject *export = lease_export(self->lease);
    if (!export)
        return NULL;
    const Layout *layout = &self->layout;
    Py_INCREF(self->dtype);
    PyObject *array =
        PyArray_NewFromDescr(&PyArray_Type, self->dtype, layout->ndim, layout->shape,
                             layout->strides, layout->address ? (void *)layout->address : &nothing,
                             self->readonly ? 0 : NPY_ARRAY_WRITEABLE, NULL);
    if (!array)
        Py_DECREF(export);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, export) < 0)
        Py_CLEAR(array);
    return (PyArrayObject *)array;
}

static PyArrayObject *snapshot_array(BufferObject *self, bool fortran_order)
{
    PyObject *claim;
    PyArrayObject *array =
        claim_targets(self, &claim) < 0 ? NULL : result_array_new(self->dtype, &self->layout);
    if (array && read_packed(self, PyArray_DATA(array), NULL) < 0)
        Py_CLEAR(array);
    if (array && fortran_order)
        Py_SETREF(array, (PyArrayObject *)PyArray_NewCopy(array, NPY_FORTRANORDER));
    if (array)
        PyArray_CLEARFLAGS(array, NPY_ARRAY_WRITEABLE);
    return (PyArrayObject *)keep_claim(self, (PyObject *)array, claim);
}

static bool asks_for(int flags, int request)
{
    return (flags & request) == request;
}

/* Kept for good, since a view's owner is a NumPy array and knows nothing of them. */
static PyObject *formats;

int buffer_protocol_register(void)
{
    formats = PyDict_New();
    return formats ? 0 : -1;
}

static const char *lasting_format(BufferObject *self)
{
    PyObject *format = glue_buffer_format(self->dtype);
    if (!format && PyErr_ExceptionMatches(PyExc_ValueError)) {
        PyErr_Clear();
        raise_about(buffer_subject(self), PyExc_BufferError,
                    "the buffer protocol has no format for its dtype; use np.asarray(), bytes() or "
                    "view('uint8')");
    }
    PyObject *kept = format ? PyDict_SetDefault(formats, format, format) : NULL;
    Py_XDECREF(format);
    return kept ? PyUnicode_AsUTF8(kept) : NULL;
}

static int check_request(BufferObject *self, int flags)
{
    bool shares = memory_is_host_visible(self->memory);
    if (asks_for(flags, PyBUF_WRITABLE) && (!shares || self->readonly))
        return raise_about(
            buffer_subject(self), PyExc_BufferError,
            shares ? "it is read-only"
                   : "device memory exports a read-only snapshot, where a write would be lost; use "
                     "copy_from(), or memory='pinned'");
    if (!shares && is_probe_for_device_array(flags))
        return raise_error(PyExc_BufferError, "a snapshot is not the device's memory");
    /* np.ndarray(buffer=...) alone asks like this. It releases the view at once, and keeps the
     * pointer. */
    if ((flags & ~PyBUF_WRITABLE) == PyBUF_ANY_CONTIGUOUS) {
        if (!shares)
            return raise_about(buffer_subject(self), PyExc_BufferError,
                               "this consumer would outlive a snapshot of device memory; use "
                               "np.asarray() or to_numpy()");
        return buffer_keep_memory(self);
    }
    return 0;
}

int buffer_get_buffer(PyObject *object, Py_buffer *view, int flags)
{
    BufferObject *self = (BufferObject *)object;
    view->obj = NULL;
    if (buffer_check_open(self) < 0 || check_request(self, flags) < 0)
        return -1;
    const char *format = NULL;
    if (asks_for(flags, PyBUF_FORMAT) && !dtype_is_number(self->dtype) &&
        !(format = lasting_format(self)))
        return -1;
    PyArrayObject *array = memory_is_host_visible(self->memory)
                               ? shared_array(self)
                               : snapshot_array(self, asks_for(flags, PyBUF_F_CONTIGUOUS));
    if (!array)
        return -1;
    int status =
        PyObject_GetBuffer((PyObject *)array, view, format ? flags & ~PyBUF_FORMAT : flags);
    Py_DECREF(array);
    if (status < 0 && PyErr_ExceptionMatches(PyExc_ValueError)) {
        PyErr_Clear();
        return raise_about(buffer_subject(self), PyExc_BufferError,
                           "this consumer needs contiguous memory; use copy()");
    }
    if (status == 0 && format)
        view->format = (char *)format;
    return status;
}

/* Never called, as views belong to an array. That it exists tells np.frombuffer to keep
 * its view. */
void buffer_release_buffer(PyObject *Py_UNUSED(self), Py_buffer *Py_UNUSED(view))
{
}

PyObject *buffer_array(PyObject *object, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static Keywords keywords = {"__array__()", 0, 2, .names = {"dtype", "copy"}};
    BufferObject *self = (BufferObject *)object;
    PyObject *given[2] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, given) < 0 ||
        dtype_check_readable(self->dtype) < 0)
        return NULL;
    bool shares = memory_is_host_visible(self->memory);
    if (given[1] == Py_False && !shares) {
        raise_about(buffer_subject(self), PyExc_ValueError,
                    "device memory cannot be read without a copy");
        return NULL;
    }
    PyArrayObject *array = given[1] == Py_True ? read_new_array(self, NULL)
                           : shares            ? shared_array(self)
                                               : snapshot_array(self, false);
    if (!array || !is_given(given[0]))
        return (PyObject *)array;
    PyArray_Descr *dtype = NULL;
    PyObject *cast = PyArray_DescrConverter(given[0], &dtype)
                         ? PyArray_FromArray(array, dtype, NPY_ARRAY_FORCECAST)
                         : NULL;
    Py_DECREF(array);
    return cast;
}
