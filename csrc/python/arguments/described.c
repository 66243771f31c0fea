#include "python/arguments/described.h"

enum { RECENT_COUNT = 64 };

static struct {
    PyArray_Descr *dtype; /* which the description keeps */
    Described *described;
} recent[RECENT_COUNT];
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

static bool is_kept_only_here(const CType *type)
{
    return Py_REFCNT(type->dtype) == 1 + (type->members != NULL) + (type->scalar.sample != NULL);
}

/* With the guard: its own, or the first that is of no use, or else each in turn. */
static size_t slot_for(const PyArray_Descr *dtype)
{
    static size_t next;
    size_t spare = RECENT_COUNT;
    for (size_t i = RECENT_COUNT; i-- > 0;) {
        if (recent[i].dtype == dtype)
            return i;
        if (!recent[i].dtype || is_kept_only_here(&recent[i].described->type))
            spare = i;
    }
    return spare < RECENT_COUNT ? spare : next++ % RECENT_COUNT;
}

__attribute__((noinline)) static Described *describe_anew(PyArray_Descr *dtype)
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
    size_t slot = slot_for(dtype);
    Described *former = recent[slot].described;
    recent[slot].dtype = dtype;
    recent[slot].described = (Described *)Py_NewRef(described);
    guard_unlock(&recent_guard);
    Py_XDECREF(former);
    return described;
}

Described *describe_dtype(PyArray_Descr *dtype)
{
    Described *found = NULL;
    guard_lock(&recent_guard);
    for (size_t i = 0; !found && i < RECENT_COUNT; i++)
        if (recent[i].dtype == dtype && has_same_names(&recent[i].described->type))
            found = (Described *)Py_NewRef(recent[i].described);
    guard_unlock(&recent_guard);
    return likely(found) ? found : describe_anew(dtype);
}
