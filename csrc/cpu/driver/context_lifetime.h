/* Making and emptying what a context owns. */
#ifndef CX_CPU_DRIVER_CONTEXT_LIFETIME_H
#define CX_CPU_DRIVER_CONTEXT_LIFETIME_H

#include "cpu/driver/device.h"

Context *context_new(Device *device);
/* Destroys all that belongs to it, as cuDevicePrimaryCtxReset does. Waits. */
void context_reset(Context *context);
void context_activate(Context *context);

/* Makes the heap and the print buffer, if they are asked for and missing. */
CUresult context_prepare_services(Context *context, bool heap, bool output);

#endif
