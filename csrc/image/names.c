#include "image/names.h"

#include <stdlib.h>

#include "image/bytes.h"
#include "image/demangler.h"

/* Reads the length before a name, and checks that the name is all there. Zero if not. */
static size_t take_length(const char **text)
{
    size_t length = 0;
    for (; is_digit(**text) && length < INT32_MAX; ++*text)
        length = 10 * length + (size_t)(**text - '0');
    return strnlen(*text, length) == length ? length : 0;
}

/* With -dc, nvcc makes a static unique as __nv_static_N_, N characters, _ and its name. */
static const char *without_static_prefix(const char *entry)
{
    if (!starts_with(entry, "__nv_static_"))
        return entry;
    const char *rest = entry + strlen("__nv_static_");
    size_t length = take_length(&rest);
    if (!length || !rest[length] || rest[length + 1] != '_' || !rest[length + 2])
        return entry;
    return rest + length + 2;
}

const char *image_demangle(struct image *image, const char *entry)
{
    const char *mangled = without_static_prefix(entry);
    char *text = starts_with(mangled, "_Z") ? image_run_demangler(mangled) : NULL;
    if (!text)
        return mangled;
    const char *copy = arena_copy(&image->arena, text, strlen(text));
    free(text);
    return copy;
}

bool image_is_hidden_namespace(const char *text)
{
    return starts_with(text, "_INTERNAL_") || starts_with(text, "_GLOBAL__N_") ||
           starts_with(text, "(anonymous namespace)");
}

static char *without_hidden_parts(struct image *image, const char *text)
{
    char *result = arena_allocate(&image->arena, strlen(text) + 1, 1), *end = result;
    if (!result)
        return NULL;
    while (*text) {
        bool starts_word = end == result || !is_word_character(end[-1]);
        size_t length = 0;
        if (starts_word && image_is_hidden_namespace(text)) {
            length = *text == '(' ? strlen("(anonymous namespace)") : 0;
            while (is_word_character(text[length]))
                length++;
        }
        if (length && starts_with(text + length, "::"))
            text += length + 2;
        else
            *end++ = *text++;
    }
    /* Rust ends a path with a hash: ::h and 16 hexadecimal digits. */
    if (end - result > 19 && starts_with(end - 19, "::h") &&
        strspn(end - 16, "0123456789abcdef") == 16)
        end[-19] = '\0';
    return result;
}

/* Where the demangler cannot help, a name that is no template is still easy to read. */
static const char *plain_name(struct image *image, const char *mangled)
{
    const char *rest = mangled + strlen("_Z");
    bool is_nested = *rest == 'N';
    char *name = arena_allocate(&image->arena, 2 * strlen(mangled), 1), *end = name;
    if (!name)
        return NULL;
    rest += is_nested;
    do {
        rest += *rest == 'L';
        size_t length = take_length(&rest);
        if (!length)
            return mangled;
        if (end != name) {
            *end++ = ':';
            *end++ = ':';
        }
        memcpy(end, rest, length);
        end += length;
        rest += length;
    } while (is_nested && *rest != 'E');
    return *rest == 'I' ? mangled : without_hidden_parts(image, name);
}

/* The '(' that matches the ')' before `end`, or NULL. */
static const char *opening_parenthesis(const char *start, const char *end)
{
    for (size_t depth = 0; end > start;) {
        end--;
        depth += *end == ')';
        if (*end == '(' && --depth == 0)
            return end;
    }
    return NULL;
}

/* A template's name follows its result, after the last space outside all brackets. */
static const char *start_of_name(const char *start, const char *end)
{
    if (end == start || end[-1] != '>')
        return start;
    for (size_t depth = 0; end && end > start;) {
        char last = end[-1];
        if (last == ' ' && !depth)
            return end;
        depth += last == '>';
        depth -= last == '<' && depth;
        end = last == ')' ? opening_parenthesis(start, end) : end - 1;
    }
    return start;
}

int image_split_name(struct image *image, const char *entry, struct image_name *parts)
{
    const char *mangled = without_static_prefix(entry);
    const char *text = image_demangle(image, entry);
    *parts = (struct image_name){.whole = text, .name = text};
    if (text == mangled && starts_with(mangled, "_Z"))
        parts->name = plain_name(image, mangled);
    else if (text && text != mangled)
        parts->name = without_hidden_parts(image, text);
    if (!parts->name)
        return -1;
    const char *start = parts->name, *end = start + strlen(start);
    if (text == mangled || end == start || end[-1] != ')')
        return 0;
    parts->params = opening_parenthesis(start, end);
    if (!parts->params)
        return 0;
    start = start_of_name(start, parts->params);
    parts->name = arena_copy(&image->arena, start, (size_t)(parts->params - start));
    return parts->name ? 0 : -1;
}

const char *image_source_name(struct image *image, const char *entry)
{
    struct image_name parts;
    return image_split_name(image, entry, &parts) < 0 ? NULL : parts.name;
}

const char *image_type_name(struct image *image, const char *name)
{
    const char *text = image_demangle(image, name);
    return text && text != name ? without_hidden_parts(image, text) : text;
}

bool image_is_compiler_made(const struct image_variable *variable)
{
    static const char *const PREFIXES[] = {
        "__unnamed_", "__nv_", "__cuda", "__constant_", "_ZT", "_ZGV", "_ZGR", "_SREG", ".",
    };
    /* Their headers define empty tag objects by the dozen. */
    static const char *const LIBRARIES[] = {
        "cuda::", "thrust::", "cub::", "std::", "cooperative_groups::"};
    const char *entry = without_static_prefix(variable->entry), *name = variable->name;
    bool has_internal_linkage = strstr(entry, "_INTERNAL_") != NULL;
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        if (starts_with(entry, PREFIXES[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(LIBRARIES); i++)
        if (variable->size <= 1 && has_internal_linkage && starts_with(name, LIBRARIES[i]))
            return true;
    bool is_rust_literal =
        starts_with(entry, "alloc_") && strspn(entry + strlen("alloc_"), "0123456789abcdef") == 32;
    bool is_temporary = starts_with(entry, "__T") && is_digit(entry[3]);
    bool is_device_runtimes =
        starts_with(entry, "cudartError") || starts_with(entry, "__CNPRT_") ||
        span_is_among(span_of(entry), "set_kernel32 set_kernel64 cpy_kernel32 cpy_kernel64");
    return is_rust_literal || is_device_runtimes || is_temporary ||
           starts_with(name, "nv::target::") || strchr(entry, '$') || strstr(name, "::__func__") ||
           strstr(name, "::__PRETTY_FUNCTION__") || strstr(name, "::string literal");
}
