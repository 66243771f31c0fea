#include "os/thread_pool.h"

#include "base/backoff.h"
#include "os/clock.h"
#include "os/lock.h"
#include "os/thread.h"

/* How long a helper waits for the next piece of its work before it goes to sleep. */
static const int64_t LINGER_NS = 200 * MICROSECOND;

static Mutex lock = MUTEX_INIT;
static Condition invitation = CONDITION_INIT;
static Once fork_handler = ONCE_INIT;
static SharedWork *inviting; /* the work whose `invited` is positive */
static int thread_count;

/* A forked child has none of the threads. */
static void forget_threads(void)
{
    mutex_init(&lock);
    condition_init(&invitation);
    inviting = NULL;
    thread_count = 0;
}

static void install_fork_handler(void)
{
    at_fork(NULL, NULL, forget_threads);
}

static void withdraw_invitations(SharedWork *work)
{
    for (SharedWork **link = &inviting; *link; link = &(*link)->next) {
        if (*link == work) {
            *link = work->next;
            break;
        }
    }
    work->invited = 0;
}

static SharedWork *accept_invitation(void)
{
    mutex_lock(&lock);
    while (!inviting)
        condition_wait(&invitation, &lock);
    SharedWork *work = inviting;
    for (SharedWork *other = work->next; other; other = other->next) {
        if (other->helping < work->helping)
            work = other;
    }
    work->helping++;
    if (--work->invited == 0)
        withdraw_invitations(work);
    bool more = inviting != NULL;
    mutex_unlock(&lock);
    /* Waking a thread takes microseconds, so each wakes two more and the caller only one. */
    for (int i = 0; more && i < 2; i++)
        condition_signal(&invitation);
    return work;
}

static void help(SharedWork *work)
{
    int64_t idle_since = 0;
    for (WorkResult result; (result = work->advance(work->argument)) != WORK_NONE_LEFT;) {
        if (result == WORK_DONE_SOME) {
            idle_since = 0;
            continue;
        }
        int64_t now = monotonic_ns();
        idle_since = idle_since ? idle_since : now;
        if (now - idle_since > LINGER_NS)
            break;
        backoff_pause(BACKOFF_PIECE, now - idle_since);
    }
    work->helping--;
}

static void *run_thread(void *name)
{
    thread_set_name(name);
    for (;;)
        help(accept_invitation());
    return NULL;
}

void thread_pool_invite(SharedWork *work)
{
    if (work->invited + work->helping >= work->wanted)
        return;
    run_once(&fork_handler, install_fork_handler);
    mutex_lock(&lock);
    /* If the system refuses a thread, the work makes do with fewer. */
    while (thread_count < work->wanted && thread_start(run_thread, (void *)work->thread_name) == 0)
        thread_count++;
    int missing = work->wanted - work->helping;
    if (missing > 0) {
        if (work->invited == 0) {
            work->next = inviting;
            inviting = work;
        }
        work->invited = missing;
    }
    mutex_unlock(&lock);
    condition_signal(&invitation);
}

bool thread_pool_withdraw(SharedWork *work)
{
    if (work->wanted == 0)
        return true;
    mutex_lock(&lock);
    withdraw_invitations(work);
    mutex_unlock(&lock);
    return work->helping == 0;
}

void thread_pool_dismiss(SharedWork *work)
{
    if (thread_pool_withdraw(work))
        return;
    for (int64_t start = monotonic_ns(); work->helping > 0;)
        backoff_pause(BACKOFF_PIECE, monotonic_ns() - start);
}
