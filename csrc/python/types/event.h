/* cuda_ext.Event. */
#ifndef CX_PYTHON_TYPES_EVENT_H
#define CX_PYTHON_TYPES_EVENT_H

#include "python/runtime_calls.h"

int event_register(PyObject *module);
bool is_event(PyObject *object);
PyObject *event_object_record(Stream *stream);
/* Makes later work on `follower` wait for the event. */
int event_object_lead(PyObject *event, Stream *follower);

#endif
