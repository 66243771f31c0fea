#include "python/interop/host_tensor.h"

#include "python/interop/foreign_import.h"

static PyArrayObject *view_of(ForeignArray *tensor)
{
    if (foreign_array_measure(tensor) < 0)
        return NULL;
    PyArrayObject *view = (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, (PyArray_Descr *)Py_NewRef(tensor->dtype), tensor->ndim,
        tensor->dimensions.shape, tensor->has_strides ? tensor->dimensions.strides : NULL,
        (void *)tensor->address, tensor->readonly ? 0 : NPY_ARRAY_WRITEABLE, NULL);
    if (view && PyArray_SetBaseObject(view, Py_NewRef(tensor->owner)) < 0)
        Py_CLEAR(view);
    return view;
}

/* Through DLPack, since after a tensor's numpy() its storage can never be resized. */
int view_host_tensor(PyObject *object, PyArrayObject **view)
{
    *view = NULL;
    int status = runtime_is_cpu() && !is_plainly_on_host(object) ? has_tensor_storage(object) : 0;
    if (status <= 0)
        return status;
    ForeignArray tensor;
    foreign_array_init(&tensor);
    status = exchange_describe(object, true, &(AskedStream){0}, &tensor);
    if (status == 0)
        status = dlpack_describe(object, true, &tensor);
    if (status >= 0 && !tensor.device && (status = refuse_lazy_signs(object)) == 0 && tensor.dtype)
        status = (*view = view_of(&tensor)) ? 0 : -1;
    foreign_array_clear(&tensor);
    return status < 0 ? -1 : *view != NULL;
}
