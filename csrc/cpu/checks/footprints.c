#include "cpu/checks/footprints.h"

#include <stdlib.h>

#include "cpu/checks/findings.h"
#include "cpu/checks/history.h"
#include "cpu/checks/runs.h"

enum { SHORT_LOOK = 8, FULL_LOOK_PERIOD = 32 };

struct Deed {
    unsigned references;
    Standing standing;
    Store store;
    const char *work;
    const char **stacks; /* JSON, by site */
};

/* Accesses with the scope of a block are as good as plain to another kernel. */
typedef enum { WRITES, READS, STRONG_WRITES, STRONG_READS, USES } Use;

typedef struct Footprint {
    struct Footprint *older;
    Deed *deed;
    uint64_t start, end; /* of all its runs */
    bool writes;
    Runs runs[USES]; /* each in order, with no overlaps */
} Footprint;

/* Says whether the newest work changes the value of a byte that it writes. */
typedef struct {
    History *history;
    const Rows *rows;
} Changes;

static LinkedList with_footprints;

static const char *keep_text(Store *store, const char *text)
{
    char *kept = budget_check((void *)text) ? store_allocate(store, strlen(text) + 1) : NULL;
    return kept ? memcpy(kept, text, strlen(text) + 1) : NULL;
}

Deed *deed_new(const Standing *standing, const char *work, Sites *sites, const ExecProgram *program)
{
    Deed *deed = budget_check(calloc(1, sizeof *deed));
    if (!deed)
        return NULL;
    *deed = (Deed){.references = 1, .standing = {standing->stream, standing->time, NULL, NULL}};
    clock_join(&deed->standing.follows, standing->follows);
    clock_join(&deed->standing.settled, standing->settled);
    size_t count = sites ? sites->all.count + 1 : 0;
    deed->work = keep_text(&deed->store, work);
    deed->stacks =
        count ? (const char **)store_allocate(&deed->store, count * sizeof(char *)) : NULL;
    for (uint32_t site = 1; deed->stacks && site < count; site++) {
        Json json = {0};
        site_describe(sites, site, program, &json);
        char *stack = json_finish(&json);
        deed->stacks[site] = keep_text(&deed->store, stack);
        free(stack);
    }
    if (deed->work)
        return deed;
    deed_release(deed);
    return NULL;
}

void deed_release(Deed *deed)
{
    if (!deed || --deed->references)
        return;
    clock_release(deed->standing.follows);
    clock_release(deed->standing.settled);
    store_release(&deed->store);
    free(deed);
}

static bool deed_follows(const Deed *later, const Deed *earlier)
{
    return later == earlier || clock_has_work(later->standing.follows, earlier->standing.stream,
                                              earlier->standing.time);
}

static void free_footprint(Footprint *footprint)
{
    for (Use use = 0; use < USES; use++)
        runs_free(&footprint->runs[use]);
    deed_release(footprint->deed);
    free(footprint);
}

/* ---- Judging ---- */

/* Where the newest footprint meets an unordered one. */
typedef struct {
    const Tracking *tracking;
    Changes changes;
    const Footprint *earlier, *later;
    Use earlier_use, later_use;
} Meeting;

static bool changes_byte(Changes changes, uint64_t offset)
{
    const Rows *rows = changes.rows;
    if (!rows) {
        const Chunk *chunk = history_chunk(changes.history, offset / CHUNK_BYTES);
        const Track *writes = chunk->tracks[PLAIN_WRITE];
        size_t granule = offset % CHUNK_BYTES >> chunk->granule_bits;
        return !writes || !writes->low[granule] ||
               (writes->low[granule] | track_high(writes, granule)) & RECORD_CHANGES;
    }
    uint64_t low = 0, high = rows->count - 1;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (rows->offset_of(rows, middle) <= offset)
            low = middle;
        else
            high = middle - 1;
    }
    return rows->changes(rows, low, offset - rows->offset_of(rows, low));
}

/* Whether the reader follows a write of that byte which `writer` does not order itself with. Those
 * two have then stored the same value, or they would have been reported. */
static bool has_same_value(const Meeting *meeting, const Deed *reader, const Deed *writer,
                           uint64_t offset)
{
    for (const Footprint *each = meeting->tracking->footprints; each; each = each->older)
        if (deed_follows(reader, each->deed) && !deed_follows(writer, each->deed) &&
            !deed_follows(each->deed, writer) && runs_have(&each->runs[WRITES], offset))
            return true;
    return false;
}

static bool is_harmless(const Meeting *meeting, uint64_t offset)
{
    const Deed *earlier = meeting->earlier->deed, *later = meeting->later->deed;
    bool later_reads = meeting->later_use == READS || meeting->later_use == STRONG_READS;
    if (later_reads)
        return meeting->earlier_use == WRITES && has_same_value(meeting, later, earlier, offset);
    if (meeting->later_use != WRITES || meeting->earlier_use == STRONG_WRITES ||
        changes_byte(meeting->changes, offset))
        return false;
    return meeting->earlier_use == WRITES || has_same_value(meeting, earlier, later, offset);
}

static void describe_party(Json *json, const Deed *deed, Use use, const Run *run)
{
    static const char *const actions[USES] = {"write", "read", "atomic", "read"};
    const char *stack = deed->stacks ? deed->stacks[run->site] : NULL;
    json_add(json, "{\"work\":%s,\"action\":\"%s\",\"stack\":%s}", deed->work, actions[use],
             stack ? stack : "[]");
}

static char *report_meeting(const Meeting *meeting, const Run *earlier, const Run *later,
                            uint64_t offset)
{
    Json json = {0};
    json_add(&json, "{\"kind\":\"stream\",");
    describe_global_memory(&json, meeting->tracking, offset);
    json_add(&json, ",\"parties\":[");
    describe_party(&json, meeting->earlier->deed, meeting->earlier_use, earlier);
    json_add(&json, ",");
    describe_party(&json, meeting->later->deed, meeting->later_use, later);
    json_add(&json, "]}");
    return budget_check(json_finish(&json));
}

static char *judge_runs(const Meeting *meeting)
{
    const Runs *old = &meeting->earlier->runs[meeting->earlier_use];
    const Runs *new = &meeting->later->runs[meeting->later_use];
    for (size_t i = 0, k = 0; i < old->count && k < new->count;) {
        const Run *earlier = &old->items[i], *later = &new->items[k];
        uint64_t end = run_end(earlier) < run_end(later) ? run_end(earlier) : run_end(later);
        for (uint64_t at = earlier->start > later->start ? earlier->start : later->start; at < end;
             at++)
            if (!is_harmless(meeting, at))
                return report_meeting(meeting, earlier, later, at);
        *(end == run_end(earlier) ? &i : &k) += 1;
    }
    return NULL;
}

static char *judge_pair(Meeting meeting)
{
    static const Use pairs[][2] = {
        {WRITES, READS},  {WRITES, STRONG_READS},  {STRONG_WRITES, READS},
        {WRITES, WRITES}, {WRITES, STRONG_WRITES}, {STRONG_WRITES, WRITES},
        {READS, WRITES},  {STRONG_READS, WRITES},  {READS, STRONG_WRITES}};
    char *report = NULL;
    for (size_t i = 0; i < COUNT_OF(pairs) && !report; i++) {
        meeting.earlier_use = pairs[i][0];
        meeting.later_use = pairs[i][1];
        report = judge_runs(&meeting);
    }
    return report;
}

static bool is_outdated(const Footprint *earlier, const Footprint *later)
{
    const Standing *standing = &earlier->deed->standing;
    if (clock_has_work(later->deed->standing.settled, standing->stream, standing->time))
        return true;
    bool is_covered = deed_follows(later->deed, earlier->deed);
    for (Use use = 0; use < USES && is_covered; use++)
        is_covered = runs_cover(&later->runs[use], &earlier->runs[use]);
    return is_covered;
}

static void measure(Footprint *footprint)
{
    footprint->start = UINT64_MAX;
    footprint->writes = footprint->runs[WRITES].count || footprint->runs[STRONG_WRITES].count;
    for (const Runs *runs = footprint->runs; runs < footprint->runs + USES; runs++) {
        if (runs->count && runs->items[0].start < footprint->start)
            footprint->start = runs->items[0].start;
        if (runs->count && run_end(&runs->items[runs->count - 1]) > footprint->end)
            footprint->end = run_end(&runs->items[runs->count - 1]);
    }
}

static bool may_conflict(const Footprint *a, const Footprint *b)
{
    return (a->writes || b->writes) && a->start < b->end && b->start < a->end;
}

static char *leave_footprint(Tracking *tracking, Footprint *footprint, Changes changes)
{
    char *report = NULL;
    measure(footprint);
    footprint->older = tracking->footprints;
    tracking->footprints = footprint;
    list_put_first(&with_footprints, &tracking->with_footprints);
    for (const Footprint *each = footprint->older; each && !report; each = each->older)
        if (may_conflict(footprint, each) && !deed_follows(footprint->deed, each->deed))
            report = judge_pair((Meeting){tracking, changes, each, footprint, 0, 0});
    /* A loop outdates what it has just left, so a look at all the others is seldom due. */
    size_t looks = ++tracking->footprints_left % FULL_LOOK_PERIOD ? SHORT_LOOK : SIZE_MAX;
    for (Footprint **link = &footprint->older, *each; looks-- && (each = *link);) {
        if (is_outdated(each, footprint)) {
            *link = each->older;
            free_footprint(each);
        } else {
            link = &each->older;
        }
    }
    return report;
}

/* ---- Making them ---- */

static Footprint *new_footprint(Deed *deed)
{
    Footprint *footprint = budget_check(calloc(1, sizeof *footprint));
    if (footprint) {
        footprint->deed = deed;
        deed->references++;
    }
    return footprint;
}

/* `second` may be NULL, and so may `first` then. */
static void add_tracks(Runs *runs, const Chunk *chunk, uint64_t start, const Track *first,
                       const Track *second)
{
    unsigned bits = chunk->granule_bits;
    Run run = {start, 0, 0};
    if (first && first->in_use == CHUNK_BYTES >> bits && first->site != UNKNOWN_SITE) {
        runs_add(runs, (Run){start, CHUNK_BYTES, first->site});
        return;
    }
    for (size_t granule = 0; first && granule < (size_t)CHUNK_BYTES >> bits; granule++) {
        Record record = first->low[granule] || !second ? first->low[granule] : second->low[granule];
        if (run.length && (!record || record_site(record) != run.site)) {
            runs_add(runs, run);
            run.length = 0;
        }
        if (record && !run.length)
            run = (Run){start + (granule << bits), 0, record_site(record)};
        run.length += (uint32_t)(record != 0) << bits;
    }
    if (run.length)
        runs_add(runs, run);
}

char *footprint_of_kernel(Deed *deed, History *history)
{
    static const AccessClass classes[USES][2] = {{PLAIN_WRITE, BLOCK_WRITE},
                                                 {PLAIN_READ, BLOCK_READ},
                                                 {DEVICE_WRITE, IN_FLIGHT},
                                                 {DEVICE_READ, IN_FLIGHT}};
    Footprint *footprint = new_footprint(deed);
    if (!footprint)
        return NULL;
    for (size_t index = history->first, end = history->end; index < end; index++) {
        const Chunk *chunk = history_chunk(history, index);
        for (Use use = 0; chunk && use < USES; use++) {
            const Track *a = chunk->tracks[classes[use][0]], *b = chunk->tracks[classes[use][1]];
            add_tracks(&footprint->runs[use], chunk, index * CHUNK_BYTES, a ? a : b, a ? b : NULL);
        }
    }
    return leave_footprint(history->tracking, footprint, (Changes){history, NULL});
}

static char *footprint_of_rows(Deed *deed, const Rows *rows)
{
    Footprint *footprint = deed && rows && rows->tracking ? new_footprint(deed) : NULL;
    if (!footprint)
        return NULL;
    Runs *runs = &footprint->runs[rows->changes ? WRITES : READS];
    for (uint64_t row = 0; row < rows->count; row++) {
        for (uint64_t done = 0, length; done < rows->width; done += length) {
            length = rows->width - done < LONGEST_RUN ? rows->width - done : LONGEST_RUN;
            runs_add(runs,
                     (Run){rows->offset_of(rows, row) + done, (uint32_t)length, UNKNOWN_SITE});
        }
    }
    return leave_footprint(rows->tracking, footprint, (Changes){NULL, rows});
}

char *footprints_of_move(const Standing *standing, const Rows *from, const Rows *to)
{
    budget_renew();
    Deed *deed = deed_new(standing, "null", NULL, NULL);
    char *report = footprint_of_rows(deed, from), *second = footprint_of_rows(deed, to);
    deed_release(deed);
    if (report)
        free(second);
    else
        report = second;
    return !report && budget_is_exhausted() ? report_limit("memory", budget.limit) : report;
}

void footprints_forget(Tracking *tracking)
{
    for (Footprint *each = tracking->footprints, *older; each; each = older) {
        older = each->older;
        free_footprint(each);
    }
    tracking->footprints = NULL;
    list_remove(&with_footprints, &tracking->with_footprints);
}

void footprints_forget_all(void)
{
    while (with_footprints.first)
        footprints_forget(LIST_ITEM(with_footprints.first, Tracking, with_footprints));
}
