/* Reference counts that call their owner back, so that graphs can keep things alive. */
#ifndef CX_CPU_DRIVER_USER_OBJECT_H
#define CX_CPU_DRIVER_USER_OBJECT_H

#include "cpu/driver/scheduler.h"

typedef struct {
    Resource resource;
    uint64_t references;
    uint64_t unheld; /* those of them that no graph holds */
    Callback *destructor;
} UserObject;

/* A command that does nothing but hold `count` references, which the caller hands over; NULL if
 * memory runs out. */
Command *user_object_hold(UserObject *object, unsigned count);

#endif
