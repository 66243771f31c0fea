/* Argument parsing for vectorcall, without building a tuple or a dict. */
#ifndef CX_PYTHON_KEYWORDS_H
#define CX_PYTHON_KEYWORDS_H

#include "python/core.h"

enum { MAX_KEYWORDS = 8 };

typedef struct {
    const char *function;
    int required, positional; /* how many of the first names must, and may, be given by position */
    const char *names[MAX_KEYWORDS + 1];
    _Atomic(PyObject *) interned[MAX_KEYWORDS];
} Keywords;

__attribute__((noinline)) int keywords_parse_any(Keywords *keywords, PyObject *const *args,
                                                 Py_ssize_t nargs, PyObject *kwnames,
                                                 PyObject **values);

/* Fills `values`, which starts as NULLs, with borrowed references in the order of the names. */
static inline int keywords_parse(Keywords *keywords, PyObject *const *args, Py_ssize_t nargs,
                                 PyObject *kwnames, PyObject **values)
{
    if (unlikely(kwnames || nargs != 1 || keywords->required != 1 || !keywords->positional))
        return keywords_parse_any(keywords, args, nargs, kwnames, values);
    values[0] = args[0];
    return 0;
}

/* For a caller that takes other names too: after keywords_intern, the index of a name that was
 * written in source code. -1, raising nothing, for any other object. */
int keywords_intern(Keywords *keywords);

static inline int keywords_find_interned(Keywords *keywords, PyObject *name)
{
    for (int i = 0; i < MAX_KEYWORDS; i++)
        if (atomic_load_explicit(&keywords->interned[i], memory_order_relaxed) == name)
            return i;
    return -1;
}

/* `value` is NULL where it was left out. */
static inline int parse_flag(PyObject *value, bool *flag)
{
    int truth = unlikely(value) ? PyObject_IsTrue(value) : 0;
    *flag = truth > 0;
    return truth;
}

/* The index of `value` among `choices`, which ends in NULL; -1 if it is not there. */
int parse_choice(PyObject *value, const char *name, const char *const *choices);
/* An integer that is not negative; larger ones than fit become UINT64_MAX. */
int parse_count(PyObject *value, const char *name, uint64_t *count);

#endif
