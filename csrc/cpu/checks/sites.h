/* Numbers the places in a kernel: an instruction, with the calls that led to it. */
#ifndef CUDA_EXT_CPU_CHECKS_SITES_H
#define CUDA_EXT_CPU_CHECKS_SITES_H

#include "cpu/checks/json.h"
#include "cpu/run/state.h"

enum { SITE_BITS = 17, UNKNOWN_SITE = 0, CACHED_SITES = 256 };

/* Those of one launch. It is empty when zeroed, but for its lock. */
typedef struct Sites {
    Mutex lock;
    Arena memory;
    Table numbers;
    LIST(struct Site *) all;
} Sites;

/* A worker's. */
typedef struct {
    uint64_t keys[CACHED_SITES];
    uint32_t numbers[CACHED_SITES];
} SiteCache;

uint32_t site_add(Sites *sites, const Frame *frame, const Instruction *in, uint64_t key);

/* Instructions with the same `identity`, which is not 0, share a site. Past the limit of
 * SITE_BITS, all are UNKNOWN_SITE. */
static inline uint32_t site_number(Sites *sites, SiteCache *cache, const Warp *warp,
                                   const Instruction *in, uint64_t identity)
{
    uint64_t key = warp->frame->chain ^ identity, slot = key % CACHED_SITES;
    if (cache->keys[slot] != key) {
        cache->keys[slot] = key;
        cache->numbers[slot] = site_add(sites, warp->frame, in, key);
    }
    return cache->numbers[slot];
}

static inline uint64_t identity_of(const Instruction *in)
{
    return (uintptr_t)in / sizeof *in;
}

const Instruction *site_instruction(Sites *sites, uint32_t number); /* NULL if unknown */
/* Adds a list of [path, line], innermost first. */
void site_describe(Sites *sites, uint32_t number, const ExecProgram *program, Json *json);

#endif
