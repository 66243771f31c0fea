/* Bounds the length of a demangled name before the demangler, which has no limit, sees it.
 *
 * Most names have so few references that the bound holds even if each doubles the length. The
 * rest are walked by the Itanium grammar, adding up lengths. A walk that meets something outside
 * the part of the grammar known here gives up, and the name stays mangled. */
#include "image/bytes.h"
#include "image/names.h"

enum {
    MAX_MANGLED_LENGTH = 1024, /* libstdc++ refuses longer names */
    MAX_NESTED_TEMPLATES = 4,
    /* Lengths count mangled characters, each of which prints as at most a few words. */
    MAX_LENGTH = 1 << 18,
};

/* Constructors, destructors, and the usual operators. */
static const char SPECIAL_MEMBERS[] =
    "C1 C2 D0 D1 D2 cl ix pt de aS pl mi ml dv pL mI mL dV pp mm eq ne lt gt le ge";

struct walk {
    const char *at;
    bool gave_up;
    unsigned depth;
    uint64_t substitutions[MAX_MANGLED_LENGTH];
    size_t substitution_count;
    /* Demanglers number the parts after a dependent name differently, so any may be meant. */
    size_t first_uncertain;
    uint64_t longest_substitution;
    uint64_t argument_length; /* what a template parameter is assumed to stand for */
    uint64_t longest_argument, longest_pack, pack_length;
    unsigned templates;
};

static bool is_sequence_digit(char c)
{
    return is_digit(c) || (c >= 'A' && c <= 'Z');
}

static bool has_few_references(const char *name, uint64_t length)
{
    uint64_t bound = length;
    for (const char *at = name; *at && bound <= MAX_LENGTH; at++) {
        const char *end = at + 1;
        if (*at == 'S' || *at == 'T') {
            while (is_sequence_digit(*end))
                end++;
            bound *= *end == '_' ? 2 : 1;
        } else if ((*at == 'D' || *at == 's') && *end == 'p') { /* a pack expansion */
            bound *= length;
        }
    }
    return bound <= MAX_LENGTH;
}

static uint64_t give_up(struct walk *walk)
{
    walk->gave_up = true;
    walk->at = "";
    return 0;
}

static bool accept(struct walk *walk, const char *prefix)
{
    if (!starts_with(walk->at, prefix))
        return false;
    walk->at += strlen(prefix);
    return true;
}

static bool accept_one_of(struct walk *walk, const char *characters)
{
    if (!*walk->at || !strchr(characters, *walk->at))
        return false;
    walk->at++;
    return true;
}

static bool accept_code(struct walk *walk, const char *codes)
{
    if (!*walk->at || !span_is_among((Span){walk->at, 2}, codes))
        return false;
    walk->at += 2;
    return true;
}

/* Whether a list that ends with E has more items. */
static bool continues(struct walk *walk)
{
    if (!*walk->at)
        give_up(walk);
    return !walk->gave_up && !accept(walk, "E");
}

static uint64_t remember(struct walk *walk, uint64_t length)
{
    if (length > MAX_LENGTH || walk->substitution_count == MAX_MANGLED_LENGTH)
        return give_up(walk);
    walk->substitutions[walk->substitution_count++] = length;
    if (length > walk->longest_substitution)
        walk->longest_substitution = length;
    return length;
}

static uint64_t skip_number(struct walk *walk)
{
    const char *start = walk->at;
    while (is_digit(*walk->at))
        walk->at++;
    uint64_t length = (uint64_t)(walk->at - start) + 1;
    return accept(walk, "_") ? length : give_up(walk);
}

static uint64_t walk_type(struct walk *walk);
static uint64_t walk_encoding(struct walk *walk);
static uint64_t walk_expression(struct walk *walk);

static uint64_t walk_enclosed_expression(struct walk *walk, const char *end)
{
    uint64_t length = walk_expression(walk);
    return accept(walk, end) ? length : give_up(walk);
}

static uint64_t walk_types(struct walk *walk)
{
    uint64_t length = 1;
    while (continues(walk))
        length += walk_type(walk);
    return length;
}

static uint64_t walk_unqualified_name(struct walk *walk)
{
    if (accept(walk, "Ul")) {
        uint64_t length = walk_types(walk);
        return length + skip_number(walk);
    }
    accept(walk, "L");
    size_t length = 0;
    while (is_digit(*walk->at) && length < MAX_MANGLED_LENGTH)
        length = 10 * length + (size_t)(*walk->at++ - '0');
    if (!length || strnlen(walk->at, length) < length)
        return give_up(walk);
    walk->at += length;
    return length;
}

/* After the S. */
static uint64_t walk_substitution(struct walk *walk)
{
    if (accept_one_of(walk, "tabsiod"))
        return 16;
    size_t index = 0;
    bool has_digits = is_sequence_digit(*walk->at);
    for (; is_sequence_digit(*walk->at) && index < MAX_MANGLED_LENGTH; walk->at++)
        index = 36 * index + (size_t)(*walk->at - (is_digit(*walk->at) ? '0' : 'A' - 10));
    index += has_digits;
    if (!accept(walk, "_") || index >= walk->substitution_count)
        return give_up(walk);
    return index < walk->first_uncertain ? walk->substitutions[index] : walk->longest_substitution;
}

static uint64_t walk_literal(struct walk *walk)
{
    uint64_t length = accept(walk, "_Z") ? walk_encoding(walk) : walk_type(walk);
    for (; continues(walk); walk->at++)
        length++;
    return length;
}

/* After the I or J. `longest` receives the length of the longest argument. */
static uint64_t walk_arguments(struct walk *walk, uint64_t *longest)
{
    uint64_t total = 1, count = 0;
    if (++walk->depth > IMAGE_MAX_NESTING)
        return give_up(walk);
    for (*longest = 0; continues(walk); count++) {
        uint64_t length, unused;
        if (accept(walk, "L"))
            length = walk_literal(walk);
        else if (accept(walk, "X"))
            length = walk_enclosed_expression(walk, "E");
        else if (accept_one_of(walk, "IJ"))
            length = walk_arguments(walk, &unused);
        else
            length = walk_type(walk);
        *longest = length > *longest ? length : *longest;
        total += length;
    }
    walk->longest_pack = count > walk->longest_pack ? count : walk->longest_pack;
    walk->depth--;
    return total > MAX_LENGTH ? give_up(walk) : total;
}

static uint64_t walk_simple_name(struct walk *walk)
{
    uint64_t unused, length = is_digit(*walk->at) ? walk_unqualified_name(walk) : give_up(walk);
    return accept(walk, "I") ? length + walk_arguments(walk, &unused) : length;
}

/* After the sr, as in `is_integral<T>::value`. */
static uint64_t walk_dependent_name(struct walk *walk)
{
    uint64_t length = 0;
    if (walk->first_uncertain > walk->substitution_count)
        walk->first_uncertain = walk->substitution_count;
    if (*walk->at && strchr("NST", *walk->at))
        length = walk_type(walk);
    else
        do
            length += walk_simple_name(walk);
        while (continues(walk));
    length += walk_simple_name(walk);
    if (length > walk->longest_substitution)
        walk->longest_substitution = length;
    return length;
}

static uint64_t walk_expressions(struct walk *walk)
{
    uint64_t length = 2;
    while (continues(walk))
        length += walk_expression(walk);
    return length;
}

static uint64_t walk_operation(struct walk *walk)
{
    if (accept(walk, "cl"))
        return walk_expressions(walk);
    if (accept(walk, "cv")) {
        uint64_t type = walk_type(walk);
        return type + (accept(walk, "_") ? walk_expressions(walk) : walk_expression(walk));
    }
    if (accept(walk, "fp"))
        return skip_number(walk);
    if (accept(walk, "L"))
        return walk_literal(walk);
    if (accept(walk, "T"))
        return skip_number(walk) + walk->argument_length;
    if (accept(walk, "sr"))
        return walk_dependent_name(walk);
    if (accept(walk, "st") || accept(walk, "at"))
        return 2 + walk_type(walk);
    if (accept_code(walk, "ad co de gs ng nt ps sz"))
        return 2 + walk_expression(walk);
    if (!accept_code(walk, "aa an dv eo eq ge gt le ls lt mi ml ne oo or pl rm rs"))
        return walk_simple_name(walk);
    uint64_t left = walk_expression(walk);
    return left + 2 + walk_expression(walk);
}

static uint64_t walk_expression(struct walk *walk)
{
    if (++walk->depth > IMAGE_MAX_NESTING)
        return give_up(walk);
    uint64_t length = walk_operation(walk);
    walk->depth--;
    return length;
}

/* After the N. Every prefix is remembered, but not the whole. */
static uint64_t walk_nested_name(struct walk *walk, uint64_t *longest)
{
    uint64_t length = 0;
    while (accept_one_of(walk, "rVKRO"))
        length++;
    while (continues(walk)) {
        *longest = 0;
        if (accept(walk, "S")) {
            length += walk_substitution(walk);
            continue;
        }
        if (accept(walk, "I"))
            length += walk_arguments(walk, longest);
        else if (accept(walk, "T"))
            length += skip_number(walk) + walk->argument_length;
        else if (accept_code(walk, SPECIAL_MEMBERS))
            length += 2 + (walk->at[-2] < 'a' ? length : 0); /* a constructor repeats a name */
        else
            length += walk_unqualified_name(walk);
        if (*walk->at != 'E')
            remember(walk, length);
    }
    return length;
}

/* `longest` receives the length of the longest of the name's own template arguments. */
static uint64_t walk_name(struct walk *walk, uint64_t *longest)
{
    *longest = 0;
    if (accept(walk, "N"))
        return walk_nested_name(walk, longest);
    if (accept(walk, "Z")) {
        uint64_t length = walk_encoding(walk);
        length += accept(walk, "E") ? walk_name(walk, longest) : give_up(walk);
        if (accept(walk, "_") && !accept_one_of(walk, "0123456789"))
            give_up(walk);
        return is_digit(*walk->at) && is_digit(walk->at[-1]) ? give_up(walk) : length;
    }
    uint64_t length = accept(walk, "St") ? 2 : 0;
    length += walk_unqualified_name(walk);
    if (!accept(walk, "I"))
        return length;
    remember(walk, length);
    return length + walk_arguments(walk, longest);
}

static uint64_t walk_compound_type(struct walk *walk)
{
    uint64_t length, unused;
    if (accept_one_of(walk, "rVK")) {
        for (length = 1; accept_one_of(walk, "rVK");)
            length++;
        return *walk->at == 'F' ? give_up(walk) : length + walk_type(walk);
    }
    if (accept_one_of(walk, "PRO"))
        return 1 + walk_type(walk);
    if (accept(walk, "A")) {
        length = is_digit(*walk->at) || *walk->at == '_' ? skip_number(walk)
                                                         : walk_enclosed_expression(walk, "_");
        return length + walk_type(walk);
    }
    if (accept(walk, "F"))
        return walk_types(walk);
    if (accept_code(walk, "Dt DT"))
        return walk_enclosed_expression(walk, "E");
    if (accept(walk, "Dp"))
        return walk_type(walk) * walk->pack_length;
    if (!accept(walk, "T"))
        return walk_name(walk, &unused);
    length = skip_number(walk) + walk->argument_length;
    if (!accept(walk, "I"))
        return length;
    remember(walk, length);
    return length + walk_arguments(walk, &unused);
}

static uint64_t walk_type(struct walk *walk)
{
    uint64_t length, unused;
    if (accept_one_of(walk, "vwbcahstijlmxynofdegz") || accept(walk, "Dn") || accept(walk, "Di") ||
        accept(walk, "Ds"))
        return 1;
    if (!starts_with(walk->at, "St") && accept(walk, "S")) {
        length = walk_substitution(walk);
        return accept(walk, "I") ? remember(walk, length + walk_arguments(walk, &unused)) : length;
    }
    if (++walk->depth > IMAGE_MAX_NESTING)
        return give_up(walk);
    length = walk_compound_type(walk);
    walk->depth--;
    return remember(walk, length);
}

static uint64_t walk_encoding(struct walk *walk)
{
    uint64_t longest;
    if (++walk->depth > IMAGE_MAX_NESTING)
        return give_up(walk);
    uint64_t length = walk_name(walk, &longest);
    walk->templates += longest != 0;
    if (longest > walk->longest_argument)
        walk->longest_argument = longest;
    while (*walk->at && *walk->at != 'E')
        length += walk_type(walk);
    walk->depth--;
    return length > MAX_LENGTH ? give_up(walk) : length;
}

bool image_is_safe_to_demangle(const char *name)
{
    size_t length = strnlen(name, MAX_MANGLED_LENGTH + 1);
    if (length > MAX_MANGLED_LENGTH)
        return false;
    /* libstdc++ 12 never returns from some malformed dependent names, which begin with sr. */
    if (!strstr(name, "sr") && has_few_references(name, length))
        return true;
    /* A parameter can stand for an argument that holds the parameter of another template, so each
     * round assumes the lengths that the last one found. */
    struct walk walk = {0};
    for (unsigned round = 0; round <= walk.templates || round < 2; round++) {
        walk.at = name + strlen("_Z");
        walk.argument_length = walk.longest_argument;
        walk.pack_length = walk.longest_pack + 1;
        walk.substitution_count = walk.longest_substitution = walk.templates = 0;
        walk.first_uncertain = SIZE_MAX;
        walk_encoding(&walk);
        if (walk.gave_up || *walk.at || walk.templates > MAX_NESTED_TEMPLATES)
            return false;
    }
    return true;
}
