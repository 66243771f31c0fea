#include "runtime/transfer/copy_threads.h"

#include <limits.h>
#include <stdlib.h>

#include "os/cpu_quota.h"
#include "os/lock.h"

/* Below this, waking a thread costs more than it gives. */
static const size_t THREADED_BYTES = 512 << 10;
/* A scatter is slower: the device has just written its source, and other cores hold its target. */
static const size_t GATHERED_PER_THREAD = 128 << 10, SCATTERED_PER_THREAD = 64 << 10;
static const size_t MIN_GATHERED_PIECE = 64 << 10, MIN_SCATTERED_PIECE = 16 << 10;
static const size_t MAX_PIECE_BYTES = 128 << 10;
static const size_t IRREGULAR_WORK = 2; /* as a multiple of a plain byte's */
static const size_t MAX_THREADS = 14;

static long cap = LONG_MAX;

static void read_cap(void)
{
    const char *setting = getenv("CUDA_EXT_COPY_THREADS");
    if (!setting)
        return;
    char *end;
    long threads = strtol(setting, &end, 10);
    if (end != setting)
        cap = threads > 1 ? threads : 1;
}

static size_t count_allowed_threads(void)
{
    static Once once = ONCE_INIT;
    run_once(&once, read_cap);
    long cpus = (long)(usable_cpus() + 0.5);
    return (size_t)(cpus < cap ? cpus : cap);
}

int copy_threads_for(const HostPass *pass)
{
    size_t work = pass->nbytes > pass->array.nbytes ? pass->nbytes : pass->array.nbytes;
    work *= host_pass_is_plain(pass) ? 1 : IRREGULAR_WORK;
    if (work < THREADED_BYTES)
        return 1;
    size_t threads = work / (pass->gathers ? GATHERED_PER_THREAD : SCATTERED_PER_THREAD);
    size_t allowed = count_allowed_threads();
    threads = threads < MAX_THREADS ? threads : MAX_THREADS;
    return (int)(threads < allowed ? threads : allowed);
}

size_t copy_piece_bytes(const HostPass *pass)
{
    size_t piece = pass->gathers ? MIN_GATHERED_PIECE : MIN_SCATTERED_PIECE;
    size_t grain = host_pass_grain(pass);
    /* Each piece costs a little, and the last is waited for: so they grow as the root of the size.
     */
    while (piece < grain || (piece < MAX_PIECE_BYTES && piece * piece / 256 < pass->nbytes))
        piece *= 2;
    return piece;
}

void copy_work_init(SharedWork *work, WorkResult (*advance)(void *), void *argument, int threads)
{
    *work = (SharedWork){advance, argument, .wanted = threads - 1, .thread_name = "cuda_ext-copy",
                         .recurs = true};
}

static WorkResult run_next_piece(void *argument)
{
    SharedPass *shared = argument;
    if (!shared->is_open)
        return WORK_NONE_YET;
    size_t piece = shared->piece_bytes, nbytes = shared->pass->nbytes;
    size_t begin = atomic_fetch_add(&shared->next, piece);
    if (begin >= nbytes)
        return WORK_NONE_LEFT;
    if (!host_pass_run(shared->pass, (char *)((uintptr_t)shared->packed + begin), begin,
                       nbytes - begin > piece ? begin + piece : nbytes, CACHE_AS_USUAL)) {
        shared->declined = true;
        shared->next = nbytes;
    }
    return WORK_DONE_SOME;
}

void shared_pass_begin(SharedPass *shared, const HostPass *pass, void *packed)
{
    *shared =
        (SharedPass){pass, packed, .piece_bytes = host_pass_cut(pass, copy_piece_bytes(pass))};
    copy_work_init(&shared->work, run_next_piece, shared, copy_threads_for(pass));
    thread_pool_invite(&shared->work);
}

int shared_pass_end(SharedPass *shared, bool runs)
{
    if (runs)
        thread_pool_invite(&shared->work);
    else
        shared->next = shared->pass->nbytes;
    shared->is_open = true;
    while (run_next_piece(shared) == WORK_DONE_SOME)
        continue;
    thread_pool_dismiss(&shared->work);
    return shared->declined ? DECLINED : 0;
}

int shared_pass_run(const HostSide *host, void *packed, bool gathers)
{
    HostPass pass;
    SharedPass shared;
    host_pass_init(&pass, host, gathers);
    if (pass.nbytes <= MIN_SCATTERED_PIECE)
        return host_pass_run(&pass, packed, 0, pass.nbytes, CACHE_AS_USUAL) ? 0 : DECLINED;
    shared_pass_begin(&shared, &pass, packed);
    return shared_pass_end(&shared, true);
}
