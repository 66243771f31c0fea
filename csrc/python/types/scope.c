/* A block holds for the context that entered it, and so for one asyncio task and the tasks that it
 * creates. A block that no running task owns also holds for the rest of its thread: the cells of a
 * notebook may be tasks with a context each. No block holds on another thread, even in a copy of
 * its context, so only its own thread reads or changes a Scope. */
#include "python/types/scope.h"

#include "base/linked_list.h"
#include "python/glue.h"
#include "python/startup.h"

typedef enum {
    OPEN_IN_TASK,
    OPEN_ON_THREAD,
    LEFT,   /* tasks that were created inside it keep it, so their stream never changes midway */
    REVOKED /* left out of order or from another context, so it holds nowhere */
} ScopeState;

typedef struct Scope {
    PyObject ob_base;
    struct Scope *outer; /* in its context; a reference */
    PyObject *object;    /* NULL once it is revoked */
    uint64_t thread;
    int ordinal;
    ScopeKind kind;
    ScopeState state;
    /* While it is open: */
    ListNode link;   /* in its thread's list for that state, which has a reference */
    PyObject *token; /* that restores the context */
    PyObject *task;  /* the glue's weak reference, or None */
} Scope;

static PyTypeObject ScopeType;
static PyObject *innermost; /* a ContextVar */
static atomic_size_t scope_count;
static _Thread_local struct {
    uint64_t number; /* never used again, unlike the system's; 0 before its first block */
    LinkedList open[OPEN_ON_THREAD + 1]; /* by state, innermost first */
} this_thread;

static bool is_open(const Scope *scope)
{
    return scope->state <= OPEN_ON_THREAD;
}

/* Borrowed from the context. It may be revoked. */
static Scope *last_in_context(void)
{
    PyObject *value = NULL;
    if (!this_thread.number || PyContextVar_Get(innermost, NULL, &value) < 0 || !value)
        return NULL;
    Scope *scope = Py_IS_TYPE(value, &ScopeType) ? (Scope *)value : NULL;
    Py_DECREF(value);
    return scope && scope->thread == this_thread.number ? scope : NULL;
}

static Scope *innermost_in_context(void)
{
    Scope *scope = last_in_context();
    while (scope && scope->state == REVOKED)
        scope = scope->outer;
    return scope;
}

static bool gives(const Scope *scope, ScopeKind kind, int ordinal)
{
    if (scope->kind == SCOPE_GRAPH || kind == SCOPE_GRAPH)
        return scope->kind == kind && is_open(scope);
    return scope->state != REVOKED &&
           (kind == SCOPE_DEVICE || (scope->kind == SCOPE_STREAM && scope->ordinal == ordinal));
}

__attribute__((noinline)) static const Scope *find(ScopeKind kind, int ordinal)
{
    for (const Scope *scope = innermost_in_context(); scope; scope = scope->outer)
        if (gives(scope, kind, ordinal))
            return scope;
    for (ListNode *node = this_thread.open[OPEN_ON_THREAD].first; node; node = node->next)
        if (gives(LIST_ITEM(node, Scope, link), kind, ordinal))
            return LIST_ITEM(node, Scope, link);
    return NULL;
}

static bool has_scopes(void)
{
    return unlikely(atomic_load_explicit(&scope_count, memory_order_relaxed));
}

bool scope_has_device(void)
{
    return has_scopes() && find(SCOPE_DEVICE, 0);
}

int scope_ordinal(void)
{
    const Scope *scope = has_scopes() ? find(SCOPE_DEVICE, 0) : NULL;
    return scope ? scope->ordinal : 0;
}

Device *scope_device(void)
{
    return ensure_started() < 0 ? NULL : checked_handle(runtime_device(scope_ordinal()));
}

PyObject *scope_stream(const Device *device)
{
    const Scope *scope = has_scopes() ? find(SCOPE_STREAM, runtime_device_ordinal(device)) : NULL;
    return scope ? scope->object : NULL;
}

bool scope_is_graph(const void *object)
{
    const Scope *scope = find(SCOPE_GRAPH, 0);
    return scope && scope->object == object;
}

/* Before 3.12 any allocation can collect a generator, which then leaves its blocks. CPython does
 * not survive that in the middle of a change to the context. */
static bool pause_collector(void)
{
    return PY_VERSION_HEX < 0x030C0000 && PyGC_Disable();
}

static void resume_collector(bool paused)
{
    if (paused)
        PyGC_Enable();
}

/* Takes time in proportion to what it drops. Without it, a line of tasks that each start the next
 * one in a block would inherit ever more. */
static void drop_hidden_outers(Scope *scope)
{
    while (scope && scope->state == LEFT && scope->outer && !is_open(scope->outer) &&
           (scope->outer->kind == SCOPE_GRAPH ||
            gives(scope, scope->outer->kind, scope->outer->ordinal)))
        Py_SETREF(scope->outer, (Scope *)Py_XNewRef(scope->outer->outer));
}

int scope_enter(PyObject *object, int ordinal, ScopeKind kind)
{
    static _Atomic(uint64_t) thread_count;
    if (!this_thread.number)
        this_thread.number = ++thread_count;
    Scope *scope = PyObject_GC_New(Scope, &ScopeType);
    if (!scope)
        return -1;
    scope_count++;
    scope->outer = NULL;
    scope->object = Py_NewRef(object);
    scope->thread = this_thread.number;
    scope->ordinal = ordinal;
    scope->kind = kind;
    scope->state = REVOKED;
    scope->link = (ListNode){0};
    scope->token = NULL;
    scope->task = glue_watch_task((PyObject *)scope);
    if (scope->task) {
        bool paused = pause_collector();
        scope->outer = (Scope *)Py_XNewRef(innermost_in_context());
        scope->token = PyContextVar_Set(innermost, (PyObject *)scope);
        resume_collector(paused);
    }
    if (!scope->token) {
        Py_DECREF(scope);
        return -1;
    }
    scope->state = scope->task == Py_None ? OPEN_ON_THREAD : OPEN_IN_TASK;
    list_put_first(&this_thread.open[scope->state], &scope->link);
    drop_hidden_outers(scope->outer);
    return 0;
}

/* Generators can leave their blocks in any order, and in another task. `*inner` is the block whose
 * outer it is in this context, if any. */
static Scope *find_open(PyObject *object, Scope **inner)
{
    *inner = NULL;
    for (Scope *scope = innermost_in_context(); scope; *inner = scope, scope = scope->outer)
        if (scope->object == object && is_open(scope))
            return scope;
    *inner = NULL;
    for (int state = OPEN_ON_THREAD; state >= OPEN_IN_TASK; state--)
        for (ListNode *node = this_thread.open[state].first; node; node = node->next)
            if (LIST_ITEM(node, Scope, link)->object == object)
                return LIST_ITEM(node, Scope, link);
    return NULL;
}

/* Only the innermost block of the context that entered it can be left. Nothing here can fail: at
 * worst a revoked block stays in the context. */
static void close_in_context(Scope *scope)
{
    bool paused = pause_collector();
    bool is_left =
        scope == innermost_in_context() && PyContextVar_Reset(innermost, scope->token) == 0;
    scope->state = is_left ? LEFT : REVOKED;
    PyErr_Clear();
    Scope *rest = innermost_in_context();
    if (rest != last_in_context())
        Py_XDECREF(PyContextVar_Set(innermost, rest ? (PyObject *)rest : Py_None));
    PyErr_Clear();
    resume_collector(paused);
}

int scope_exit(PyObject *object)
{
    Scope *inner, *scope = find_open(object, &inner);
    if (!scope)
        return raise_error(PyExc_ValueError, "%R was not entered on this thread", object);
    list_remove(&this_thread.open[scope->state], &scope->link);
    scope->state = LEFT;
    if (inner)
        Py_SETREF(inner->outer, (Scope *)Py_XNewRef(scope->outer));
    close_in_context(scope);
    if (scope->state == REVOKED)
        Py_CLEAR(scope->object);
    Py_CLEAR(scope->token);
    PyObject *result = scope->task == Py_None ? Py_NewRef(Py_None)
                                              : glue_unwatch_task(scope->task, (PyObject *)scope);
    Py_DECREF(scope);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* A Scope is the callback for the end of its task. */
static PyObject *outlive_task(PyObject *self, PyObject *Py_UNUSED(args),
                              PyObject *Py_UNUSED(kwargs))
{
    Scope *scope = (Scope *)self;
    if (scope->thread == this_thread.number && scope->state == OPEN_IN_TASK) {
        list_remove(&this_thread.open[OPEN_IN_TASK], &scope->link);
        scope->state = OPEN_ON_THREAD;
        list_put_first(&this_thread.open[OPEN_ON_THREAD], &scope->link);
    }
    Py_RETURN_NONE;
}

/* It is never tracked. The collector's header is for the trashcan, which bounds the stack. */
static int scope_traverse(PyObject *Py_UNUSED(self), visitproc Py_UNUSED(visit),
                          void *Py_UNUSED(arg))
{
    return 0;
}

static void scope_dealloc(PyObject *self)
{
    Scope *scope = (Scope *)self;
    Py_TRASHCAN_BEGIN(self, scope_dealloc);
    Py_XDECREF(scope->outer);
    Py_XDECREF(scope->task);
    Py_XDECREF(scope->object);
    PyObject_GC_Del(self);
    scope_count--;
    Py_TRASHCAN_END;
}

static PyTypeObject ScopeType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext._core.Scope",
    .tp_basicsize = sizeof(Scope),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_call = outlive_task,
    .tp_traverse = scope_traverse,
    .tp_dealloc = scope_dealloc,
};

int scope_register(void)
{
    innermost = PyContextVar_New("cuda_ext.scope", NULL);
    return innermost ? PyType_Ready(&ScopeType) : -1;
}
