/* The driver's lock, its state as a whole, and the reason why a thread's last call failed.
 *
 * One lock guards the whole driver. It is held throughout a call, except while waiting, parsing
 * PTX, running a kernel or moving many bytes. A function that says it "waits" drops the lock, so
 * any object that its caller holds no reference to may be gone afterwards. */
#ifndef CX_CPU_DRIVER_STATUS_H
#define CX_CPU_DRIVER_STATUS_H

#include "cpu/driver/entries.h"
#include "os/lock.h"

enum { REASON_BYTES = 1200 };

/* Sets what cxCpuLastError says on this thread, and returns `code`. */
__attribute__((format(printf, 2, 3))) CUresult call_fail(CUresult code, const char *format, ...);
CUresult call_fail_null(void);
CUresult call_fail_host_memory(void);
const char *call_last_error(void);
/* The entry point that this thread is in, to which a misuse is charged; NULL outside one. */
void call_set_name(const char *name);

/* The lock is recursive, because the executor calls back both with and without it. */
void driver_lock(void);
void driver_unlock(void);
#define NO_DEADLINE INT64_MAX
/* `deadline` is a time of `monotonic_ns`. Returns false once it has passed. */
bool driver_wait(Condition *condition, int64_t deadline);

typedef struct {
    bool initialised;
    bool forked;
    CUresult sticky_fault;

    /* Set and read by the test controls. */
    int version;
    bool faults_stick;
    bool has_peers;
    CUresult pinning_refusal;
    uint64_t calls_until_failure;
    CUresult injected_code;
    const char *failed_call;
    uint64_t misuses;
    char last_misuse[REASON_BYTES + 64];
} DriverStatus;

extern DriverStatus driver_status;

#endif
