/* A memcpy whose stores bypass the cache, where the processor can do that. */
#ifndef CX_OS_UNCACHED_COPY_H
#define CX_OS_UNCACHED_COPY_H

#include <stddef.h>

void uncached_copy(char *target, const char *source, size_t nbytes);
/* Other threads and devices are sure to see the stores only after this. */
void uncached_copy_finish(void);

#endif
