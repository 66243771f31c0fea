/* Moves a host array through a ring of pinned chunks, with threads at one end and DMA at
 * the other. */
#ifndef CX_RUNTIME_TRANSFER_PIPELINE_H
#define CX_RUNTIME_TRANSFER_PIPELINE_H

#include "runtime/transfer/transfer.h"

/* 1 when the transfer is done; 0, with nothing copied, if there is no pinned memory to be had. */
int pipeline_run(Transfer *transfer, int threads);

#endif
