#include "cpu/load/lines.h"

static SourceFile *file_numbered(Decoder *d, uint64_t number)
{
    SourceFile *file = (SourceFile *)table_get(&d->source.files, number, span_of(""));
    if (!file) {
        file = program_copy(d, &(SourceFile){0}, sizeof *file);
        remember(d, &d->source.memory, &d->source.files, number, span_of(""), (uintptr_t)file);
    }
    return file;
}

/* Compilers write the bytes of a name that is not ASCII as octal escapes. */
static char *unescape(char *text)
{
    char *out = text;
    for (const char *next = text; next && *next; out++) {
        *out = *next++;
        if (*out == '\\' && strspn(next, "01234567") >= 3) {
            *out = (char)((next[0] - '0') << 6 | (next[1] - '0') << 3 | (next[2] - '0'));
            next += 3;
        } else if (*out == '\\' && *next) {
            *out = *next++;
        }
    }
    if (out)
        *out = 0;
    return text;
}

void load_file_name(Decoder *d, const PtxStatement *statement)
{
    SourceFile *file = file_numbered(d, statement->number);
    const char *path = unescape(program_copy(d, statement->name.start, statement->name.length));
    const char *slash = path ? strrchr(path, '/') : NULL;
    if (file)
        *file = (SourceFile){path, slash ? slash + 1 : path};
}

static uint64_t key_of(PtxPosition position)
{
    return (uint64_t)position.file << 48 ^ (uint64_t)position.line << 20 ^ position.column;
}

static uint32_t add_location(Decoder *d, PtxPosition position, uint32_t inlined_at)
{
    Location location = {file_numbered(d, position.file), position.line, inlined_at};
    PUSH(d, &d->program->memory, d->program->locations, location);
    uint32_t number = (uint32_t)d->program->locations.count;
    remember(d, &d->source.memory, &d->source.positions, key_of(position), span_of(""), number);
    return number;
}

void load_location(Decoder *d, const PtxStatement *statement)
{
    uint32_t inlined_at = 0;
    if (statement->location.is_inlined) {
        PtxPosition caller = statement->location.caller;
        inlined_at = (uint32_t)table_get(&d->source.positions, key_of(caller), span_of(""));
        if (!inlined_at)
            inlined_at = add_location(d, caller, 0);
    }
    uint32_t location = add_location(d, statement->location.position, inlined_at);
    d->body.is_unplaced = !statement->location.position.line;
    if (!d->body.is_unplaced)
        d->body.location = location;
}
