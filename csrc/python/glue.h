/* The one table of calls to the package's Python side. Its other half is `Table` in
 * cuda_ext/_glue/__init__.py, and the import fails unless names and argument counts agree. */
#ifndef CX_PYTHON_GLUE_H
#define CX_PYTHON_GLUE_H

#include "python/core.h"

/* An entry defines glue_NAME(PARAMETERS), which returns a new reference of the RESULT type, or
 * NULL having raised. The rest of the entry is for Py_BuildValue, with one letter for each
 * argument: a NULL object passes its exception on, and "N" takes the reference over. */
// clang-format off
#define GLUE_TABLE(X) \
    /* Programs and modules */ \
    X(cpu_driver_path, BYTES, (void), "()") \
    X(replaced_stdout, ANY, (void), "()") \
    X(program_from_image, ANY, (PyObject *image), "(O)", image) \
    X(program_from_file, ANY, (PyObject *args, PyObject *kwargs), "(OO)", args, kwargs) \
    X(program_name, STR, (PyObject *program), "(O)", program) \
    X(program_images, TUPLE, (PyObject *program), "(O)", program) \
    X(program_prints, ANY, (PyObject *program), "(O)", program) \
    X(program_log, ANY, (PyObject *program), "(O)", program) \
    X(program_compiler, ANY, (PyObject *program), "(O)", program) \
    X(program_ptx, ANY, (PyObject *program), "(O)", program) \
    X(program_cubin, ANY, (PyObject *program), "(O)", program) \
    X(program_dtype, ANY, (PyObject *program, PyObject *name), "(OO)", program, name) \
    X(kernel_spec, TUPLE, (PyObject *program, PyObject *name, PyObject *signature), \
      "(OOO)", program, name, signature) \
    X(variable_spec, TUPLE, (PyObject *program, PyObject *name, PyObject *dtype, PyObject *shape), \
      "(OOOO)", program, name, dtype, shape) \
    X(parameter_count, ANY, (PyObject *program, const char *name), "(Os)", program, name) \
    X(kernels, ANY, (PyObject *module), "(O)", module) \
    X(symbols, ANY, (PyObject *module), "(O)", module) \
    X(instantiate, ANY, (PyObject *module, PyObject *args), "(OO)", module, args) \
    X(reduce, TUPLE, (PyObject *object), "(O)", object) \
    X(duplicate, ANY, (PyObject *buffer, PyObject *memo), "(OO)", buffer, memo) \
    X(repr_html, STR, (PyObject *object), "(O)", object) \
    X(attribute_advice, STR, (PyObject *object, PyObject *name), "(OO)", object, name) \
    X(share, ANY, (PyObject *buffer), "(O)", buffer) \
    /* The CPU device */ \
    X(program_tag, ANY, (PyObject *program, PyObject *earlier, int is_watched), "(ONi)", \
      program, earlier, is_watched) \
    X(hazard_error, ANY, (const char *report), "(y)", report) \
    X(show_progress, ANY, (const char *kernel, uint64_t finished, uint64_t blocks, double seconds), \
      "(yKKd)", kernel, (unsigned long long)finished, (unsigned long long)blocks, seconds) \
    /* Parameters */ \
    X(check_sizes, TUPLE, (PyObject *spec, PyObject *sizes), "(ON)", spec, sizes) \
    X(kernel_text, STR, (PyObject *spec), "(O)", spec) \
    X(parameter_subject, STR, (PyObject *spec, Py_ssize_t index), "(On)", spec, index) \
    X(public_params, TUPLE, (PyObject *spec), "(O)", spec) \
    X(wrong_argument, STR, (PyObject *spec, Py_ssize_t index, PyObject *value), \
      "(OnO)", spec, index, value) \
    /* Launches and blocks */ \
    X(keyword_slots, ANY, (PyObject *spec), "(O)", spec) \
    X(refuse_call, ANY, (PyObject *spec, Py_ssize_t count, PyObject *keywords, int bound), \
      "(OnNi)", spec, count, keywords, bound) \
    X(texture_sources, BYTES, (PyObject *module, PyObject *spec), "(OO)", module, spec) \
    X(refuse_texture, ANY, (PyObject *module, PyObject *spec, Py_ssize_t index, PyObject *texture), \
      "(OOnN)", module, spec, index, texture) \
    X(watch_task, ANY, (PyObject *callback), "(O)", callback) \
    X(await_event, ANY, (PyObject *event), "(N)", event) \
    X(unwatch_task, ANY, (PyObject *task, PyObject *callback), "(OO)", task, callback) \
    /* Other libraries */ \
    X(array_interface, ANY, (PyObject *buffer, int contiguous), "(Oi)", buffer, contiguous) \
    X(current_streams, TUPLE, (int ordinal), "(i)", ordinal) \
    X(array_access, TUPLE, (PyTypeObject *type), "(O)", type) \
    X(dlpack_code, ANY, (PyArray_Descr *dtype), "(O)", dtype) \
    X(dtype_from_dlpack, DTYPE, (int code, int bits, int lanes), "(iii)", code, bits, lanes) \
    X(exchange_api, TUPLE, (PyTypeObject *type), "(O)", type) \
    X(interface_dtype, DTYPE, (PyObject *object, PyObject *interface), "(OO)", object, interface) \
    X(request_dlpack, ANY, (PyObject *object, int lasting), "(Oi)", object, lasting) \
    X(stream_handle, TUPLE, (PyObject *object), "(O)", object) \
    X(tensor_samples, TUPLE, (void), "()") \
    X(current_stream_lasts, ANY, (int ordinal), "(i)", ordinal) \
    /* Values and dtypes */ \
    X(argument_dtype, DTYPE, (PyArrayObject *array, PyObject *subject), "(ON)", array, subject) \
    X(array_to_pin, TUPLE, (PyObject *object), "(O)", object) \
    X(as_array, ARRAY, (PyObject *value, PyObject *place), "(ON)", value, place) \
    X(as_dtype, DTYPE, (PyObject *object), "(O)", object) \
    X(as_number, ANY, (PyObject *value), "(O)", value) \
    X(buffer_format, STR, (PyArray_Descr *dtype), "(O)", dtype) \
    X(cast_into, ANY, (PyArrayObject *to, PyArrayObject *from), "(OO)", to, from) \
    X(destination_array, ARRAY, (PyObject *object, PyObject *subject), "(ON)", object, subject) \
    X(dtype_text, STR, (PyArray_Descr *dtype), "(O)", dtype) \
    X(grouped_members, DICT, (PyObject *place, PyArray_Descr *dtype, PyObject *given), \
      "(NOO)", place, dtype, given) \
    X(ignores_underflow, ANY, (void), "()") \
    X(keep_targets, ANY, (PyObject *value, PyArray_Descr *dtype, PyObject *claim), \
      "(NOO)", value, dtype, claim) \
    X(number_format, ANY, (PyArray_Descr *dtype), "(O)", dtype) \
    X(plain_array, ARRAY, (PyArrayObject *array, PyObject *place), "(ON)", array, place) \
    X(plain_value, ANY, \
      (PyObject *value, PyArray_Descr *dtype, int is_handle, int may_be_handle, PyObject *place), \
      "(OOiiN)", value, dtype, is_handle, may_be_handle, place) \
    X(raw_address, ANY, (PyObject *value), "(O)", value) \
    X(raw_bytes, ANY, (PyObject *object), "(O)", object) \
    X(record_names, TUPLE, (PyTypeObject *type), "(O)", type) \
    X(shares_memory, ANY, (PyArrayObject *first, PyArrayObject *second), "(OO)", first, second) \
    X(show, STR, (PyObject *value), "(O)", value) \
    X(tuple_reading, TUPLE, (PyObject *tuple, PyArray_Descr *dtype), "(OO)", tuple, dtype) \
    X(value_bytes, ANY, (PyObject *value), "(O)", value) \
    X(goes_by_name, ANY, (PyObject *value, PyArray_Descr *dtype), "(OO)", value, dtype) \
    X(widen, ARRAY, (PyArrayObject *array), "(O)", array) \
    /* The converter's refusals, which always raise */ \
    X(refuse_array, ANY, \
      (PyObject *place, PyArray_Descr *dtype, Py_ssize_t lanes, PyArrayObject *array), \
      "(NOnO)", place, dtype, lanes, array) \
    X(refuse_count, ANY, (PyObject *place, PyObject *names, Py_ssize_t count), \
      "(NOn)", place, names, count) \
    X(refuse_destination, ANY, (PyObject *subject, PyArray_Descr *dtype, PyArray_Descr *source), \
      "(OOO)", subject, dtype, source) \
    X(refuse_elements, ANY, \
      (PyObject *place, PyObject *pointee, const char *came, PyArray_Descr *dtype, int are_lanes), \
      "(NOsOi)", place, pointee, came, dtype, are_lanes) \
    X(refuse_enumerator, ANY, (PyObject *place, PyArray_Descr *dtype, PyObject *name), \
      "(NOO)", place, dtype, name) \
    X(refuse_names, ANY, (PyObject *place, PyArray_Descr *dtype, PyObject *names), \
      "(NOO)", place, dtype, names) \
    X(refuse_number, ANY, (PyObject *place, PyArray_Descr *dtype, PyObject *number), \
      "(NOO)", place, dtype, number) \
    X(refuse_range, ANY, (PyObject *place, PyArray_Descr *dtype, PyObject *number), \
      "(NOO)", place, dtype, number) \
    X(refuse_shape, ANY, (PyObject *place, PyArray_Descr *field, PyObject *shape), \
      "(NON)", place, field, shape)
// clang-format on

/* The results' C types. */
typedef PyObject Glue_ANY, Glue_BYTES, Glue_DICT, Glue_STR, Glue_TUPLE;
typedef PyArrayObject Glue_ARRAY;
typedef PyArray_Descr Glue_DTYPE;

#define GLUE_DECLARE(name, result, parameters, ...)                                                \
    __attribute__((cold)) Glue_##result *glue_##name parameters;
GLUE_TABLE(GLUE_DECLARE)

int glue_register(PyObject *module);
/* Passes `result` on if it is of `type`; takes it over and raises if not. */
PyObject *glue_expect(PyObject *result, PyTypeObject *type);

/* For the result of an entry that always raises. */
__attribute__((cold)) int glue_refused(PyObject *result);

/* Methods of any type that the Python side implements. */
PyObject *glue_reduce_method(PyObject *self, PyObject *unused);
PyObject *glue_repr_html_method(PyObject *self, PyObject *unused);

#endif
