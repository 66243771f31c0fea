/* Compares an access with the history of its bytes, and adds it to that history. */
#ifndef CUDA_EXT_CPU_CHECKS_CONFLICTS_H
#define CUDA_EXT_CPU_CHECKS_CONFLICTS_H

#include "cpu/checks/history.h"
#include "cpu/checks/ordering.h"

/* A launch shares the bits of a Record between its blocks, their threads, and time. */
typedef struct {
    unsigned time_shift, block_shift;
    uint32_t last_time; /* 0 if the grid leaves too few bits */
} RecordFormat;

RecordFormat record_format(uint64_t blocks, uint32_t block_threads);

static inline uint64_t record_block(RecordFormat format, Record record)
{
    return record >> format.block_shift;
}

static inline uint32_t record_thread(RecordFormat format, Record record)
{
    return (uint32_t)(low_bits(record, format.time_shift) >> RECORD_THREAD_SHIFT);
}

static inline Record make_record(RecordFormat format, uint64_t block, uint32_t time,
                                 uint32_t thread, uint32_t site)
{
    return block << format.block_shift | (Record)time << format.time_shift |
           (Record)thread << RECORD_THREAD_SHIFT | (Record)site << RECORD_SITE_SHIFT;
}

/* An access of a warp, and what it takes to judge it. */
typedef struct {
    const MemoryAccess *access;
    RecordFormat format;
    Record record; /* that of lane 0 */
    const BlockOrder *order;
    const WarpOrder *own;
    History *history;
    Shelf *shelf;
    Sites *sites;
    bool keeps_crowds; /* of every class */
    bool is_judged;
    bool polls; /* the kernel has TRAIT_POLLS */
} Visit;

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
