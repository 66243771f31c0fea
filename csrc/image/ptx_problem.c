#include "image/ptx_problem.h"

int image_fail_in_ptx(Arena *arena, PtxParser *parser, const PtxProblem *problem)
{
    Span found = problem->found.text;
    const char *what = problem->expected;
    size_t line = ptx_line_at(parser, found.start);
    if (!what)
        return arena_fail(arena, "line %zu of the PTX: %s", line, problem->reason);
    if (problem->found.kind == PTX_TOKEN_END)
        return arena_fail(arena, "the PTX is truncated: expected %s at line %zu", what, line);
    if (problem->found.kind != PTX_TOKEN_INVALID)
        return arena_fail(arena, "line %zu of the PTX: expected %s, found '%.*s'", line, what,
                          found.length < 60 ? (int)found.length : 60, found.start);
    if (*found.start == '#')
        return arena_fail(arena, "line %zu of the PTX: " PTX_BAD_HASH_LINE, line);
    if (*found.start == '"' || *found.start == '/')
        return arena_fail(arena, "the PTX is truncated: the %s at line %zu never ends",
                          *found.start == '"' ? "string" : "comment", line);
    return arena_fail(arena, "line %zu of the PTX: expected %s, found the byte 0x%02x", line, what,
                      (unsigned char)*found.start);
}
