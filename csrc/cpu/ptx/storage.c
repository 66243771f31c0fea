/* The containers, with a failure to allocate as the parser's error. */
#include "cpu/ptx/parser.h"

void *parser_checked(Parser *p, void *allocated)
{
    if (!allocated)
        parse_failure(p, EXEC_OUT_OF_MEMORY, "the host is out of memory");
    return allocated;
}

void *parser_append(Parser *p, Sequence *sequence, const void *item, size_t size)
{
    void *added = parser_checked(p, sequence_extend(sequence, size, 1));
    return added ? memcpy(added, item, size) : NULL;
}

void parser_remember(Parser *p, Dictionary *dictionary, uint64_t number, Span name, void *value)
{
    if (value && dictionary_set(dictionary, number, name, value) < 0)
        parser_checked(p, NULL);
}

void *program_copy(Parser *p, const void *bytes, size_t size)
{
    void *copy = parser_checked(p, region_allocate(&p->program->memory, size + 1));
    return copy && size ? memcpy(copy, bytes, size) : copy;
}
