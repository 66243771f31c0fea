#include "os/thread_pool.h"

#include "base/backoff.h"
#include "os/clock.h"
#include "os/lock.h"
#include "os/thread.h"

/* How long a helper waits for more to do before it goes to sleep. */
static const int64_t LINGER_NS = 500 * MICROSECOND;
/* The lock is held for far less time than a sleep on it would take. */
enum { LOCK_TRIES = 200 };
/* Waking a thread takes microseconds, so each wakes only a few more. */
enum { MOST_WAKES = 3 };

static Mutex lock = MUTEX_INIT;
static Condition invitation = CONDITION_INIT;
static Once fork_handler = ONCE_INIT;
static SharedWork *inviting; /* the work whose `invited` is positive */
static atomic_int invited;   /* the sum of those */
static atomic_int looking;   /* threads that will see an invitation with no signal */
static int thread_count;

/* A forked child has none of the threads. */
static void forget_threads(void)
{
    mutex_init(&lock);
    condition_init(&invitation);
    inviting = NULL;
    invited = looking = thread_count = 0;
}

static void install_fork_handler(void)
{
    at_fork(NULL, NULL, forget_threads);
}

static void lock_pool(void)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (mutex_try_lock(&lock))
            return;
        backoff_pause(BACKOFF_PIECE, 0);
    }
    mutex_lock(&lock);
}

static void unlock_and_wake(void)
{
    int missing = invited - looking;
    mutex_unlock(&lock);
    for (int i = 0; i < missing && i < MOST_WAKES; i++)
        condition_signal(&invitation);
}

static void set_invited(SharedWork *work, int count)
{
    if (work->invited == 0 && count > 0) {
        work->next = inviting;
        inviting = work;
    } else if (work->invited > 0 && count == 0) {
        SharedWork **link = &inviting;
        while (*link != work)
            link = &(*link)->next;
        *link = work->next;
    }
    invited += count - work->invited;
    work->invited = count;
}

/* Joins the inviting work that has the fewest helpers, `other_than` aside. Gives up the lock. */
static SharedWork *accept_invitation(const SharedWork *other_than)
{
    SharedWork *work = NULL;
    for (SharedWork *each = inviting; each; each = each->next) {
        if (each != other_than && (!work || each->helping < work->helping))
            work = each;
    }
    if (work) {
        work->helping++;
        set_invited(work, work->invited - 1);
    }
    mutex_unlock(&lock);
    return work;
}

/* False, with no pause, once the thread has been idle for long enough. */
static bool linger(int64_t *idle_since)
{
    int64_t now = monotonic_ns();
    *idle_since = *idle_since ? *idle_since : now;
    if (now - *idle_since > LINGER_NS)
        return false;
    backoff_pause(BACKOFF_PIECE, now - *idle_since);
    return true;
}

/* The thread is one of the `looking`. It wakes others before it accepts, so that no work has to
 * wait for that to end. */
static SharedWork *wait_for_invitation(bool lingers)
{
    for (int64_t idle_since = 0;;) {
        while (lingers && !invited)
            lingers = linger(&idle_since);
        lock_pool();
        if (inviting) {
            looking--;
            return accept_invitation(NULL);
        }
        if (!lingers) {
            looking--;
            while (!inviting)
                condition_wait(&invitation, &lock);
            looking++;
            lingers = inviting->recurs;
            idle_since = 0;
        }
        unlock_and_wake();
    }
}

/* Returns the work to help next. */
static SharedWork *help(SharedWork *work)
{
    SharedWork *next = NULL;
    WorkResult result;
    int64_t idle_since = 0;
    while (!next && (result = work->advance(work->argument)) != WORK_NONE_LEFT) {
        if (result == WORK_DONE_SOME) {
            idle_since = 0;
        } else if (!linger(&idle_since)) {
            break;
        } else if (invited > work->invited) {
            lock_pool();
            next = accept_invitation(work);
        }
    }
    bool lingers = result == WORK_NONE_LEFT && work->recurs;
    looking += !next;
    work->helping--;
    return next ? next : wait_for_invitation(lingers);
}

static void *run_thread(void *name)
{
    thread_set_name(name);
    looking++;
    for (SharedWork *work = wait_for_invitation(false);;)
        work = help(work);
    return NULL;
}

void thread_pool_invite(SharedWork *work)
{
    if (work->invited + work->helping >= work->wanted)
        return;
    run_once(&fork_handler, install_fork_handler);
    lock_pool();
    /* If the system refuses a thread, the work makes do with fewer. */
    while (thread_count < work->wanted && thread_start(run_thread, (void *)work->thread_name) == 0)
        thread_count++;
    int missing = work->wanted - work->helping;
    if (missing > 0)
        set_invited(work, missing);
    unlock_and_wake();
}

bool thread_pool_withdraw(SharedWork *work)
{
    if (work->wanted == 0)
        return true;
    lock_pool();
    set_invited(work, 0);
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
