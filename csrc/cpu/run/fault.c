#include "cpu/run/fault.h"

#include <stdarg.h>
#include <stdio.h>

#include "cpu/program/names.h"

typedef struct {
    char text[512];
    size_t length;
} Phrase;

__attribute__((format(printf, 2, 3))) static void say(Phrase *phrase, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase->text + phrase->length, sizeof phrase->text - phrase->length, format,
              arguments);
    va_end(arguments);
    phrase->length = strlen(phrase->text);
}

bool stop_grid(Grid *grid)
{
    return !atomic_exchange(&grid->stopped, true);
}

void thread_index(const Warp *warp, unsigned lane, uint32_t index[3])
{
    const uint32_t *extents = warp->worker->grid->launch->block;
    uint32_t thread = warp->index * WARP_SIZE + lane;
    uint32_t row = thread / extents[0];
    index[2] = row / extents[1];
    index[1] = row - index[2] * extents[1];
    index[0] = thread - row * extents[0];
}

/* The lines that led to an instruction, innermost first: through inlining, then through calls. */
typedef struct {
    const Location *locations;
    const Frame *frame;
    uint32_t location;
} Backtrace;

static const Location *next_line(Backtrace *trace)
{
    for (;;) {
        while (!trace->location && trace->frame && trace->frame->call) {
            trace->location = trace->frame->call->location;
            trace->frame = trace->frame->caller;
        }
        if (!trace->location)
            return NULL;
        const Location *location = &trace->locations[trace->location - 1];
        trace->location = location->inlined_at;
        if (location->file->name && location->line)
            return location;
    }
}

/* The line to name is the innermost one in the kernel's own file, not one in a header. */
static void say_line(Phrase *phrase, const Grid *grid, const Frame *frame, const Instruction *in)
{
    const Backtrace start = {grid->program->locations.items, frame, in->location};
    Backtrace trace = start;
    const Location *innermost = next_line(&trace), *outermost = innermost, *own;
    if (!innermost) {
        say(phrase, "line %u of %.100s", in->ptx_line,
            (frame ? frame->function : grid->kernel)->source_name);
        return;
    }
    for (const Location *outer; (outer = next_line(&trace));)
        outermost = outer;
    trace = start;
    do
        own = next_line(&trace);
    while (own && own->file != outermost->file);
    own = own ? own : outermost;
    say(phrase, "%.100s:%u", own->file->name, own->line);
    if (own != innermost)
        say(phrase, " (inside %.100s:%u)", innermost->file->name, innermost->line);
}

static void say_thread(Phrase *phrase, const Warp *warp, unsigned lane, const Frame *frame,
                       const Instruction *in)
{
    uint32_t index[3];
    thread_index(warp, lane, index);
    say(phrase, "thread (%u, %u, %u), at ", index[0], index[1], index[2]);
    say_line(phrase, warp->worker->grid, frame, in);
}

Step fault(Warp *warp, const Instruction *in, unsigned lane, ExecStatus status, const char *format,
           ...)
{
    Grid *grid = warp->worker->grid;
    if (!stop_grid(grid))
        return STEP_FAULT;
    char reason[sizeof grid->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);

    Phrase place = {0};
    const uint32_t *block = warp->block->index;
    say(&place, "%s", source_name(grid->kernel->symbol.name, (char[MAX_SPELLED_NAME]){0}));
    say(&place, ", block (%u, %u, %u), ", block[0], block[1], block[2]);
    say_thread(&place, warp, lane, warp->frame, in);
    exec_fail(grid->error, status, "kernel %s: %s", place.text, reason);
    return STEP_FAULT;
}

static void say_wait(Phrase *phrase, const Warp *warp, const Path *path)
{
    if (path->state == PATH_AT_BARRIER)
        say(phrase, "waits at barrier %u", path->barrier);
    else
        say(phrase, "waits for lanes 0x%08x of its warp",
            path->state == PATH_AT_EXCHANGE ? warp->members[first_lane(path->lanes)] : ALL_LANES);
    if (path->state == PATH_AT_BARRIER && warp->expected_warps)
        say(phrase, " for %u threads", warp->expected_warps * WARP_SIZE);
}

void report_deadlock(Block *block)
{
    Warp *first = block->warps;
    while (!first->live)
        first++;
    const Path *stuck = first->paths;
    while (!(stuck->lanes >> first_lane(first->live) & 1))
        stuck++;
    Phrase wait = {0}, other = {0};
    say_wait(&wait, first, stuck);
    for (Warp *warp = first; warp < block->warps + block->warp_count; warp++) {
        for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
            if (other.length || (path->next == stuck->next && path->barrier == stuck->barrier))
                continue;
            say_thread(&other, warp, first_lane(path->lanes), path->frame, path->next);
            say(&other, ", ");
            say_wait(&other, warp, path);
        }
    }
    enter_frame(first, stuck->frame);
    fault(first, stuck->next, first_lane(stuck->lanes), EXEC_DEADLOCK,
          "deadlock: a barrier can never complete. This thread %s, while %s", wait.text,
          other.length ? other.text : "no other thread of the block can still arrive");
}
