#include "runtime/transfer/copy_threads.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

#include "runtime/transfer/patience.h"

/* How long a helper waits for its copy's next piece before it goes to sleep. */
static const int64_t LINGER_NS = 200 * (int64_t)MICROSECOND;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t invitation = PTHREAD_COND_INITIALIZER;
static pthread_once_t fork_handler = PTHREAD_ONCE_INIT;
static SharedWork *inviting; /* the work whose `invited` is positive */
static int thread_count;

/* A forked child has none of the threads. */
static void forget_threads(void)
{
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&invitation, NULL);
    inviting = NULL;
    thread_count = 0;
}

static void install_fork_handler(void)
{
    pthread_atfork(NULL, NULL, forget_threads);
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
    pthread_mutex_lock(&lock);
    while (!inviting)
        pthread_cond_wait(&invitation, &lock);
    SharedWork *work = inviting;
    for (SharedWork *other = work->next; other; other = other->next) {
        if (other->helping < work->helping)
            work = other;
    }
    work->helping++;
    if (--work->invited == 0)
        withdraw_invitations(work);
    bool more = inviting != NULL;
    pthread_mutex_unlock(&lock);
    /* Waking a thread takes microseconds, so each wakes two more and the caller only one. */
    for (int i = 0; more && i < 2; i++)
        pthread_cond_signal(&invitation);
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
        pause_after(now - idle_since);
    }
    work->helping--;
}

static void *run_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "cuda_ext-copy");
    for (;;)
        help(accept_invitation());
    return unused;
}

/* If the system refuses a thread, the copy makes do with fewer. */
static void start_threads(int count)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    /* A bad address must still reach faulthandler. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    for (pthread_t thread; thread_count < count; thread_count++) {
        if (pthread_create(&thread, NULL, run_thread, NULL) != 0)
            break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void copy_threads_invite(SharedWork *work)
{
    if (work->invited + work->helping >= work->wanted)
        return;
    pthread_once(&fork_handler, install_fork_handler);
    pthread_mutex_lock(&lock);
    if (thread_count < work->wanted)
        start_threads(work->wanted);
    int missing = work->wanted - work->helping;
    if (missing > 0) {
        if (work->invited == 0) {
            work->next = inviting;
            inviting = work;
        }
        work->invited = missing;
    }
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&invitation);
}

void copy_threads_dismiss(SharedWork *work)
{
    if (work->wanted == 0)
        return;
    pthread_mutex_lock(&lock);
    withdraw_invitations(work);
    pthread_mutex_unlock(&lock);
    for (int64_t start = monotonic_ns(); work->helping > 0;)
        pause_after(monotonic_ns() - start);
}
