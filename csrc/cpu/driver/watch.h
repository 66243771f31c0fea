/* What is being watched, and what each piece of watched work is known to follow. */
#ifndef CX_CPU_DRIVER_WATCH_H
#define CX_CPU_DRIVER_WATCH_H

#include "cpu/checks/footprints.h"
#include "cpu/driver/status.h"

/* What a piece of work was queued under. */
typedef struct Watch {
    unsigned modes; /* CX_WATCH_* */
    Standing standing;
} Watch;

/* What a queue's next work follows, or what an event stands for. It is empty when zeroed. */
typedef struct {
    Clock *clock;
    uint64_t era; /* a clock of an earlier one says nothing that still matters */
} Precedents;

extern unsigned watch_modes;

static inline bool is_checked(const Watch *watch)
{
    return watch->modes & CX_WATCH_HAZARDS;
}

/* For a queue's next work. `time` is the queue's own count. */
Watch watch_begin(Precedents *queue, uint64_t queue_id, uint32_t *time);
void watch_end(Watch *watch);

void precedents_join(Precedents *later, const Precedents *earlier);
void precedents_clear(Precedents *precedents);
/* The host has seen that work finish. */
void watch_note_settled(const Precedents *finished);

/* Fails the running command with the report, which it takes over. With NULL it succeeds. */
CUresult call_fail_with_report(char *report);
/* The report of this thread's last such failure, for free(), or NULL. */
char *call_take_report(void);

#endif
