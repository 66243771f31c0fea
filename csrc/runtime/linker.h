/* The driver's linker. */
#ifndef CX_RUNTIME_LINKER_H
#define CX_RUNTIME_LINKER_H

#include "runtime/device.h"

int link_run(Device *device, Link *link);

#endif
