/* Keeps resources alive for the graphs of other libraries, which own nothing. */
#ifndef CX_RUNTIME_GRAPH_FOREIGN_CAPTURE_H
#define CX_RUNTIME_GRAPH_FOREIGN_CAPTURE_H

#include "runtime/memory/resource.h"

/* Ties the resources to the graph that `stream` is being captured into. */
int foreign_capture_keep(Stream *stream, Resource *const *resources, size_t count);

#endif
