/* The threads that share the host's side of a copy. The helpers never call the driver, so a stream
 * that is held up holds up only the thread that waits for it. */
#ifndef CX_RUNTIME_TRANSFER_COPY_THREADS_H
#define CX_RUNTIME_TRANSFER_COPY_THREADS_H

#include "os/thread_pool.h"
#include "runtime/transfer/host_pass.h"

/* How many are worth putting to work: at least 1, the calling thread included.
 * CUDA_EXT_COPY_THREADS, which is read once, caps it. */
int copy_threads_for(const HostPass *pass);
/* The packed bytes that a thread should take at a time: a power of two. */
size_t copy_piece_bytes(const HostPass *pass);
void copy_work_init(SharedWork *work, WorkResult (*advance)(void *), void *argument, int threads);

/* A whole pass, to or from packed memory that holds it all. */
typedef struct {
    const HostPass *pass;
    char *packed; /* NULL for a gather that only checks */
    size_t piece_bytes;
    SharedWork work;
    atomic_bool is_open, declined;
    atomic_size_t next; /* the first byte that no thread has claimed */
} SharedPass;

/* Calls the helpers, which take a while to come and copy nothing yet. */
void shared_pass_begin(SharedPass *shared, const HostPass *pass, void *packed);
/* Makes the pass if it `runs`, or else abandons it. Returns 0 or DECLINED. */
int shared_pass_end(SharedPass *shared, bool runs);
/* Both at once. */
int shared_pass_run(const HostSide *host, void *packed, bool gathers);

#endif
