/* The pinned memory that copies pass through: chunks of one size, pinned on first need and reserved
 * to one transfer at a time. */
#ifndef CX_RUNTIME_TRANSFER_CHUNKS_H
#define CX_RUNTIME_TRANSFER_CHUNKS_H

#include "runtime/transfer/transfer.h"

enum { CHUNK_BYTES = 4 << 20, CHUNK_EVENTS = 16 };

typedef struct {
    char *memory;
    CUevent events[CHUNK_EVENTS]; /* NULL until needed */
    CUevent busy_until;           /* the device may use the memory until then; or NULL */
    int64_t busy_since;           /* when that was recorded */
    CUstream stream;              /* and where */
    CUcontext context;
    bool reserved;
    bool forgotten; /* while reserved: to be dropped on its return */
} Chunk;

/* Reserves up to `wanted` chunks that the device is done with, and returns how many: perhaps none.
 * It may wait for the transfer's own stream, but never for another. */
int chunks_reserve(Transfer *transfer, Chunk **reserved, int wanted);
void chunks_return(Chunk **reserved, int count);
/* Records one of the chunk's events behind a copy that uses it. */
int chunk_set_busy(Transfer *transfer, Chunk *chunk, int event);
/* Frees the chunks of `context` that are not reserved. */
void chunks_free(CUcontext context);
/* Drops them, with no driver call. */
void chunks_forget(CUcontext context);

#endif
