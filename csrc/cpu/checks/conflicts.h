/* Compares an access with the history of its bytes, and adds it to that history. */
#ifndef CUDA_EXT_CPU_CHECKS_CONFLICTS_H
#define CUDA_EXT_CPU_CHECKS_CONFLICTS_H

#include "cpu/checks/viewpoint.h"

typedef struct {
    Record earlier, later;
    AccessClass earlier_class, later_class;
    uint64_t offset;
    bool lacks_fence; /* one before the later access would have ordered the two */
} Race;

/* Returns false at a race, which it describes. It makes a plain write itself, so that no other
 * worker finds the record without the value. */
bool record_access(const Visit *visit, Race *race);

/* Notes the rivals of a read as its evidence, and records nothing. */
void examine_read(const Visit *visit);

#endif
