/* Which work a batch defers.
 *
 * Deferred work is checked, ordered and given its ticks like any other. Only its call of the driver
 * waits, in its stream's group, until that is full or stream_handle is asked for any stream. So it
 * must be work that nobody can observe without coming through the runtime. */
#ifndef CX_RUNTIME_BATCH_BATCH_H
#define CX_RUNTIME_BATCH_BATCH_H

#include "runtime/loader.h"

/* As runtime_batch_begin and runtime_batch_end. */
int batch_begin(const void *block);
int batch_end(const void *block);

/* For when they are in demand. It can give up the lock, and sets no error. */
__attribute__((cold)) void batch_load_moves(Device *device);

/* For work of this thread that has been ordered. */
bool batch_may_defer(const Stream *stream, Resource *const *resources, size_t count);
/* A launch that the driver might refuse must go to it at once, so that the call raises. It has not
 * refused those that are like one that it took. */
bool batch_trusts_launch(const Function *function, const LaunchShape *shape);
void batch_note_launch(Function *function, const LaunchShape *shape);

/* For work that may be deferred. These are false if the caller must queue it after all, and set no
 * error. */
bool batch_defer_launch(Stream *stream, CUfunction function, const LaunchShape *shape,
                        const PackedArguments *arguments, bool pdl);
bool batch_defer_write(Stream *stream, uintptr_t target, const void *bytes, size_t nbytes);
/* A copy; or with no `source`, a fill with the four bytes of `pattern`. */
bool batch_defer_move(Stream *stream, uintptr_t target, uintptr_t source, uint32_t pattern,
                      size_t nbytes);

#endif
