/* Other libraries' current streams, where they may have work on memory that we share with them. */
#ifndef CX_PYTHON_INTEROP_CURRENT_STREAMS_H
#define CX_PYTHON_INTEROP_CURRENT_STREAMS_H

#include "python/types/lease.h"

/* Before the host reads or writes the memory. */
int note_current_streams(LeaseObject *lease);

#endif
