#include "python/interop/dlpack_exchange.h"

#include "python/glue.h"
#include "python/interop/tensor_fields.h"
#include "python/startup.h"

typedef struct {
    PyTypeObject *type; /* a reference, in `known` */
    const DLPackExchangeAPI *api;
    bool is_torch, has_storage;
    bool has_fields;                     /* for tensor_fields.h */
    PyCFunction is_neg, untyped_storage; /* which each launch calls; may be NULL */
} Exchange;

enum { KNOWN_TYPES = 8, LASTING_STREAMS = 251 };

static Exchange known[KNOWN_TYPES];
static unsigned next_known;
static Guard known_guard;

/* A method with no arguments that is written in C; NULL for any other. */
static PyCFunction native_method(PyTypeObject *type, const char *name)
{
    PyObject *found = PyObject_GetAttrString((PyObject *)type, name);
    const PyMethodDef *method = found && Py_IS_TYPE(found, &PyMethodDescr_Type) &&
                                        PyType_IsSubtype(type, PyDescr_TYPE(found))
                                    ? ((PyMethodDescrObject *)found)->d_method
                                    : NULL;
    PyErr_Clear();
    Py_XDECREF(found);
    return method && method->ml_flags == METH_NOARGS ? method->ml_meth : NULL;
}

__attribute__((cold, noinline)) static int learn_exchange(PyTypeObject *type, Exchange *found)
{
    PyObject *answer = glue_exchange_api(type), *capsule;
    int is_torch, has_storage;
    if (!answer || !PyArg_Parse(answer, "(Opp)", &capsule, &is_torch, &has_storage)) {
        Py_XDECREF(answer);
        return -1;
    }
    const DLPackExchangeAPI *api = PyCapsule_IsValid(capsule, DL_EXCHANGE_CAPSULE)
                                       ? PyCapsule_GetPointer(capsule, DL_EXCHANGE_CAPSULE)
                                       : NULL;
    while (api && api->version.major != DL_MAJOR_VERSION)
        api = api->previous_version;
    int has_fields =
        is_torch && has_storage && api && api->describe ? tensor_fields_check(type) : 0;
    if (has_fields < 0) {
        Py_DECREF(answer);
        return -1;
    }
    *found = (Exchange){
        (PyTypeObject *)Py_NewRef(type), api, is_torch, has_storage, has_fields, NULL, NULL};
    if (is_torch) {
        found->is_neg = native_method(type, "is_neg");
        found->untyped_storage = native_method(type, "untyped_storage");
    }
    guard_lock(&known_guard);
    Exchange *slot = &known[next_known++ % KNOWN_TYPES];
    PyTypeObject *evicted = slot->type;
    *slot = *found;
    guard_unlock(&known_guard);
    Py_XDECREF(evicted);
    Py_DECREF(answer);
    return 0;
}

static bool recall_exchange(const PyTypeObject *type, Exchange *found)
{
    int index = 0;
    guard_lock(&known_guard);
    while (index < KNOWN_TYPES && unlikely(known[index].type != type))
        index++;
    if (index < KNOWN_TYPES)
        *found = known[index];
    guard_unlock(&known_guard);
    return index < KNOWN_TYPES;
}

static int find_exchange(PyTypeObject *type, Exchange *found)
{
    return likely(recall_exchange(type, found)) ? 0 : learn_exchange(type, found);
}

int has_tensor_storage(PyObject *object)
{
    Exchange exchange;
    return find_exchange(Py_TYPE(object), &exchange) < 0 ? -1 : exchange.has_storage;
}

/* PyTorch's own streams are never destroyed, so they need no event after each piece of work. */
__attribute__((noinline)) static int ask_if_stream_lasts(Device *device, void *handle)
{
    if (runtime_knows_stream(device, handle))
        return false;
    PyObject *answer = glue_current_stream_lasts(runtime_device_ordinal(device));
    int lasts = answer ? answer == Py_True : -1;
    Py_XDECREF(answer);
    return lasts;
}

static int ask_for_stream(const Exchange *exchange, Device *device, AskedStream *asked)
{
    static _Atomic(void *) lasting[LASTING_STREAMS];
    void *handle = NULL;
    if (exchange->api->current_stream(runtime_is_cpu() ? DL_CPU : DL_CUDA,
                                      runtime_device_ordinal(device), &handle) < 0)
        return -1;
    int lasts = false;
    if (handle && exchange->is_torch) {
        _Atomic(void *) *slot = &lasting[(uintptr_t)handle % LASTING_STREAMS];
        lasts = *slot == handle;
        if (unlikely(!lasts) && (lasts = ask_if_stream_lasts(device, handle)) > 0)
            *slot = handle;
    }
    *asked = (AskedStream){exchange->api, device, {handle, lasts > 0}};
    return lasts < 0 ? -1 : 0;
}

static int find_stream(const Exchange *exchange, AskedStream *asked, ForeignArray *array)
{
    if ((asked->library != exchange->api || asked->device != array->device) &&
        ask_for_stream(exchange, array->device, asked) < 0)
        return -1;
    array->stream = asked->stream;
    return 1;
}

/* A tensor can be the negative or the conjugate of its memory, which DLPack cannot say. */
static int refuse_lazy_tensor(PyObject *tensor, PyCFunction native, bool conjugate)
{
    static Name names[2] = {{.text = "is_neg"}, {.text = "is_conj"}};
    PyObject *answer =
        likely(native) ? native(tensor, NULL) : call_method(tensor, &names[conjugate]);
    int status = answer ? 0 : -1;
    if (answer == Py_True)
        status = raise_error(PyExc_ValueError,
                             "the tensor's memory does not hold its values; pass its resolve_%s()",
                             conjugate ? "conj" : "neg");
    Py_XDECREF(answer);
    return status;
}

int refuse_lazy_signs(PyObject *tensor)
{
    return refuse_lazy_tensor(tensor, NULL, true) < 0 ? -1
                                                      : refuse_lazy_tensor(tensor, NULL, false);
}

/* PyTorch refuses a sparse or meta tensor with a RuntimeError that holds a C++ stack trace. */
__attribute__((cold, noinline)) static int refuse_undescribed(PyObject *object)
{
    if (!PyErr_ExceptionMatches(PyExc_RuntimeError))
        return -1;
    PyErr_Clear();
    return raise_error(PyExc_ValueError,
                       "the %s has no plain, dense memory; if it is sparse, pass its to_dense()",
                       type_name(object));
}

/* To a GPU, whether host memory is pinned is for __dlpack__ to say. */
static bool is_worth_reading(const DLTensor *tensor)
{
    return likely(dlpack_is_on_gpu(tensor->device)) || runtime_is_cpu();
}

__attribute__((noinline)) static int read_managed(const Exchange *exchange, PyObject *object,
                                                  ForeignArray *array)
{
    DLManagedTensorVersioned *managed = NULL;
    if (exchange->api->to_managed(object, &managed) < 0)
        return refuse_undescribed(object);
    if (!(array->owner = dlpack_owner(managed)))
        return -1;
    bool skips = managed->version.major == DL_MAJOR_VERSION && !is_worth_reading(&managed->tensor);
    return skips ? 0 : dlpack_read_versioned(managed, array);
}

/* Only a PyTorch tensor is known to be writable, which a bare description does not say. */
static int read_array(const Exchange *exchange, PyObject *object, bool lasting, DLTensor *bare,
                      ForeignArray *array)
{
    if (lasting || !exchange->is_torch || !exchange->api->describe)
        return read_managed(exchange, object, array);
    array->owner = Py_NewRef(object);
    if (exchange->api->describe(object, bare) < 0)
        return refuse_undescribed(object);
    return is_worth_reading(bare) ? dlpack_read(bare, array) : 0;
}

int exchange_describe(PyObject *object, bool lasting, AskedStream *asked, ForeignArray *array)
{
    Exchange exchange;
    DLTensor bare;
    if (find_exchange(Py_TYPE(object), &exchange) < 0)
        return -1;
    array->has_storage = exchange.has_storage;
    array->untyped_storage = exchange.untyped_storage;
    if (!exchange.api)
        return 0;
    if (ensure_started() < 0 || read_array(&exchange, object, lasting, &bare, array) < 0)
        return -1;
    if (!array->device)
        return !lasting || runtime_is_cpu();
    if (exchange.is_torch &&
        (refuse_lazy_tensor(object, exchange.is_neg, false) < 0 ||
         (array->dtype->kind == 'c' && refuse_lazy_tensor(object, NULL, true) < 0)))
        return -1;
    if (exchange.has_fields && !lasting)
        tensor_fields_learn(object, &bare, array->dtype);
    return find_stream(&exchange, asked, array);
}

int describe_usual_tensor(PyObject *object, AskedStream *asked, ForeignArray *array)
{
    Exchange exchange;
    DLDevice device;
    if (!recall_exchange(Py_TYPE(object), &exchange) || !exchange.has_fields ||
        !tensor_fields_read(object, array, &device))
        return 0;
    array->untyped_storage = exchange.untyped_storage;
    if (dlpack_place(device, array) < 0)
        return -1;
    return likely(array->device) ? find_stream(&exchange, asked, array) : 0;
}
