#include "python/arguments/described.h"

enum { SET_BITS = 5, SET_SIZE = 4 };

/* By the dtype's address, and the newest first. */
static Described *recent[1 << SET_BITS][SET_SIZE];
static Guard recent_guard;

static void described_dealloc(PyObject *self)
{
    ctype_clear(&((Described *)self)->type);
    PyObject_Free(self);
}

static PyTypeObject DescribedType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext._core.Described",
    .tp_basicsize = sizeof(Described),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = described_dealloc,
};

int described_register(void)
{
    return PyType_Ready(&DescribedType);
}

/* The names of a dtype can be assigned to. */
static bool has_same_names(const CType *type)
{
    if (type->kind != CTYPE_STRUCT)
        return type->kind != CTYPE_ARRAY || has_same_names(type->element);
    bool same = type->names == PyDataType_NAMES(type->dtype);
    for (size_t i = 0; same && type->has_inner_structs && i < type->field_count; i++)
        same = type->fields[i].type.kind == CTYPE_NUMBER || has_same_names(&type->fields[i].type);
    return same;
}

__attribute__((noinline)) static Described *describe_anew(PyArray_Descr *dtype, Described **set)
{
    Described *described = PyObject_New(Described, &DescribedType);
    if (!described)
        return NULL;
    atomic_init(&described->word_uses, -1);
    if (ctype_from_dtype(&described->type, dtype) < 0) {
        Py_DECREF(described);
        return NULL;
    }
    guard_lock(&recent_guard);
    Described *oldest = set[SET_SIZE - 1];
    for (int i = SET_SIZE - 1; i > 0; i--)
        set[i] = set[i - 1];
    set[0] = (Described *)Py_NewRef(described);
    guard_unlock(&recent_guard);
    Py_XDECREF(oldest);
    return described;
}

Described *describe_dtype(PyArray_Descr *dtype)
{
    Described **set = recent[(uintptr_t)dtype * 0x9E3779B97F4A7C15U >> (64 - SET_BITS)];
    Described *found = NULL;
    guard_lock(&recent_guard);
    for (int i = 0; !found && i < SET_SIZE && set[i]; i++)
        if (set[i]->type.dtype == dtype && has_same_names(&set[i]->type))
            found = (Described *)Py_NewRef(set[i]);
    guard_unlock(&recent_guard);
    return likely(found) ? found : describe_anew(dtype, set);
}
