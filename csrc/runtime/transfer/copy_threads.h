/* How many threads a copy may keep busy. Its helpers never call the driver, so a stream that is
 * held up holds up only the thread that waits for it. */
#ifndef CX_RUNTIME_TRANSFER_COPY_THREADS_H
#define CX_RUNTIME_TRANSFER_COPY_THREADS_H

/* At least 1, the calling thread included. CUDA_EXT_COPY_THREADS, which is read once, caps it. */
int copy_threads_allowed(void);

#endif
