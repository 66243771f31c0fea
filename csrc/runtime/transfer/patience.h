/* Polling that starts as a spin and ends in naps. */
#ifndef CX_RUNTIME_TRANSFER_PATIENCE_H
#define CX_RUNTIME_TRANSFER_PATIENCE_H

#include <stdint.h>

enum { MICROSECOND = 1000, MILLISECOND = 1000 * MICROSECOND };

int64_t monotonic_ns(void);
/* Passes a moment, the longer the more nanoseconds have been `waited` already. */
void pause_after(int64_t waited);

#endif
