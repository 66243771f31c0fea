/* The caller's own memory, registered with the driver for as long as its resource lives.
 *
 * The driver registers exact bytes, so neighbours on one page do not concern each other. It refuses
 * bytes that are registered already, and a copy that runs out of the registration it starts in. */
#ifndef CX_RUNTIME_MEMORY_PINNING_H
#define CX_RUNTIME_MEMORY_PINNING_H

#include "runtime/memory/resource.h"

/* As runtime_pin. */
Resource *pin_in_place(ForeignMemory memory, bool is_read_only);
/* As runtime_finish_unpinning. */
int finish_unpinning(uintptr_t address, size_t nbytes);

#endif
