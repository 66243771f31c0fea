#include "cpu/program/names.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

/* A length and that many characters. Empty if the text does not start with one. */
static Span identifier_at(const char *text)
{
    char *start = NULL;
    size_t length = is_digit(*text) && *text != '0' ? strtoul(text, &start, 10) : 0;
    return length && strnlen(start, length) == length ? (Span){start, length} : span_of("");
}

/* A function's variable is _ZZ, the function, E, its own name, and perhaps _ and a number. */
static Span local_name(const char *symbol)
{
    for (const char *next = symbol; (next = strchr(next + 1, 'E'));) {
        Span name = identifier_at(next + 1);
        const char *rest = span_end(name);
        if (name.length && (!*rest || (*rest == '_' && !rest[strspn(rest, "_0123456789")])))
            return name;
    }
    return span_of("");
}

const char *source_name(const char *symbol, char room[MAX_SPELLED_NAME])
{
    bool mangled = starts_with(symbol, "_Z"), nested = starts_with(symbol, "_ZN");
    Span name = starts_with(symbol, "_ZZ") ? local_name(symbol)
                : mangled                  ? identifier_at(symbol + 2 + nested)
                                           : span_of("");
    snprintf(room, MAX_SPELLED_NAME, "%s", name.length ? "" : symbol);
    for (; name.length; name = nested ? identifier_at(span_end(name)) : span_of("")) {
        size_t used = strlen(room);
        if (!span_starts_with(name, "_INTERNAL_"))
            snprintf(room + used, MAX_SPELLED_NAME - used, "%s%.*s", used ? "::" : "",
                     SPAN_ARGUMENTS(name));
    }
    return room;
}
