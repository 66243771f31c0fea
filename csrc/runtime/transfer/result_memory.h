/* Memory for large downloaded arrays. Faulting in new pages costs more than the copy, so the memory
 * of dead results is kept for the next one, within a cap. Thread-safe. */
#ifndef CX_RUNTIME_TRANSFER_RESULT_MEMORY_H
#define CX_RUNTIME_TRANSFER_RESULT_MEMORY_H

#include <stddef.h>

/* Page-aligned and uninitialised; NULL if there is no memory. */
void *result_memory_take(size_t nbytes);
/* `nbytes` is what was asked for. */
void result_memory_give(void *memory, size_t nbytes);
void result_memory_trim(void);

#endif
