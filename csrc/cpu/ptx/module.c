/* The top level of a PTX source, and its line information. */
#include "cpu/ptx/parser.h"

enum { NEWEST_MAJOR_VERSION = 9, MAX_SOURCE_BYTES = 1 << 30 };

/* Reads the digits at *position, and the character after them. */
static unsigned read_decimal(Span text, size_t *position)
{
    unsigned value = 0;
    for (; *position < text.length; ++*position) {
        unsigned digit = (unsigned)(text.start[*position] - '0');
        if (digit > 9)
            break;
        value = value < 100000 ? value * 10 + digit : value;
    }
    ++*position;
    return value;
}

static void parse_version(Parser *p)
{
    if (!accept_directive(p, "version"))
        parse_expected(p, ".version");
    if (!at_token(p, TOKEN_FLOAT64))
        parse_expected(p, "a version such as 8.0");
    Span text = next_token(p).text;
    size_t position = 0;
    unsigned major = read_decimal(text, &position);
    p->version = major * 100 + read_decimal(text, &position);
    if (major > NEWEST_MAJOR_VERSION)
        parse_failure(p, EXEC_PTX_VERSION,
                      "PTX version %.*s is newer than the CPU device, which reads up to %d.x",
                      SPAN_ARGUMENTS(text), NEWEST_MAJOR_VERSION);
}

static void parse_target(Parser *p)
{
    p->target = 0;
    if (!accept_directive(p, "target"))
        parse_expected(p, ".target");
    do {
        Span name = expect_name(p);
        const char *underscore = memchr(name.start, '_', name.length);
        size_t position = underscore ? (size_t)(underscore - name.start) + 1 : name.length;
        if (!p->target)
            p->target = read_decimal(name, &position);
    } while (accept_mark(p, ','));
    if (!p->target)
        parse_error(p, ".target names no architecture");
    if (accept_directive(p, "address_size") && expect_integer(p, 64) != 64)
        parse_failure(p, EXEC_NOT_SUPPORTED, "the CPU device needs .address_size 64");
}

static SourceFile *file_numbered(Parser *p, uint64_t number)
{
    SourceFile *file = dictionary_get(&p->files, number, span_of(""));
    if (!file) {
        file = program_copy(p, &(SourceFile){0}, sizeof *file);
        parser_remember(p, &p->files, number, span_of(""), file);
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

void parse_file_directive(Parser *p)
{
    SourceFile *file = file_numbered(p, expect_integer(p, UINT32_MAX));
    if (!at_token(p, TOKEN_STRING))
        parse_expected(p, "a file name");
    Span path = next_token(p).text;
    if (at_token(p, TOKEN_STRING)) /* the first was the directory */
        path = next_token(p).text;
    while (accept_mark(p, ','))
        expect_integer(p, UINT64_MAX);
    size_t start = path.length;
    while (start && path.start[start - 1] != '/')
        start--;
    if (file)
        file->name = unescape(program_copy(p, path.start + start, path.length - start));
}

typedef struct {
    uint64_t file, line, key;
} Position;

static Position parse_position(Parser *p)
{
    Position position;
    position.file = expect_integer(p, UINT32_MAX);
    position.line = expect_integer(p, UINT32_MAX);
    position.key = position.file << 48 ^ position.line << 20 ^ expect_integer(p, UINT32_MAX);
    return position;
}

static uint32_t add_location(Parser *p, Position position, uint32_t inlined_at)
{
    Location location = {file_numbered(p, position.file), (uint32_t)position.line, inlined_at};
    parser_append(p, &p->program->locations, &location, sizeof location);
    uint32_t number = (uint32_t)p->program->locations.count;
    uint32_t *latest = dictionary_get(&p->positions, position.key, span_of(""));
    if (!latest) {
        latest = parser_checked(p, region_allocate(&p->memory, sizeof *latest));
        parser_remember(p, &p->positions, position.key, span_of(""), latest);
    }
    if (latest)
        *latest = number;
    return number;
}

void parse_location(Parser *p)
{
    Position position = parse_position(p);
    uint32_t inlined_at = 0;
    while (accept_mark(p, ',')) {
        if (accept_word(p, "function_name")) {
            next_token(p);
            parse_displacement(p);
        } else if (accept_word(p, "inlined_at")) {
            Position caller = parse_position(p);
            const uint32_t *latest = dictionary_get(&p->positions, caller.key, span_of(""));
            inlined_at = latest ? *latest : add_location(p, caller, 0);
        } else {
            parse_expected(p, "function_name or inlined_at");
        }
    }
    uint32_t location = add_location(p, position, inlined_at);
    if (position.line) /* line 0 is code that the compiler could not place */
        p->body.location = location;
}

static void parse_alias(Parser *p)
{
    Span name = expect_name(p);
    expect_mark(p, ',');
    const Binding *alias = find_binding(p, name), *original = find_binding(p, expect_name(p));
    expect_mark(p, ';');
    if (!alias || !original || !alias->symbol->is_function || !original->symbol->is_function ||
        alias->symbol->defined || !original->symbol->defined) {
        parse_error(p, ".alias needs a declared function and a defined one");
        return;
    }
    Function *copy = (Function *)alias->symbol, merged = *(const Function *)original->symbol;
    if (!signatures_match(&copy->signature, &merged.signature) || copy->is_kernel ||
        merged.is_kernel) {
        parse_error(p, "the prototype of alias %s does not match", copy->symbol.name);
        return;
    }
    merged.symbol = copy->symbol;
    merged.symbol.defined = true;
    merged.address_taken = copy->address_taken;
    *copy = merged;
}

static Linkage parse_linkage(Parser *p)
{
    if (accept_directive(p, "visible"))
        return LINKAGE_VISIBLE;
    if (accept_directive(p, "extern"))
        return LINKAGE_EXTERN;
    if (accept_directive(p, "weak") || accept_directive(p, "common"))
        return LINKAGE_WEAK;
    return LINKAGE_INTERNAL;
}

static void parse_top_level(Parser *p)
{
    Linkage linkage = parse_linkage(p);
    if (accept_directive(p, "entry"))
        parse_function(p, true, linkage);
    else if (accept_directive(p, "func"))
        parse_function(p, false, linkage);
    else if (accept_directive(p, "global"))
        parse_variables(p, SPACE_GLOBAL, linkage);
    else if (accept_directive(p, "const"))
        parse_variables(p, SPACE_CONST, linkage);
    else if (accept_directive(p, "shared"))
        parse_variables(p, SPACE_SHARED, linkage);
    else if (accept_directive(p, "file"))
        parse_file_directive(p);
    else if (accept_directive(p, "section"))
        skip_past(p, '}');
    else if (accept_directive(p, "pragma"))
        skip_past(p, ';');
    else if (accept_directive(p, "alias"))
        parse_alias(p);
    else
        parse_expected(p, "a kernel, function or variable");
}

void parse_source(Parser *p, const ExecSource *source)
{
    const char *name = source->name ? source->name : "PTX";
    const char *text = source->text ? source->text : "";
    size_t length = source->text ? source->length : 0;
    while (length && !text[length - 1])
        length--;
    p->cursor = (Cursor){.next = text, .end = text + length, .line = 1, .token = {.line = 1}};
    p->source_name = name;
    const char *kept_name = program_copy(p, name, strlen(name));
    if (!kept_name)
        return;
    p->source_name = kept_name;
    if (length > MAX_SOURCE_BYTES)
        parse_error(p, "the PTX is larger than %d bytes", MAX_SOURCE_BYTES);
    next_token(p);
    parse_version(p);
    parse_target(p);
    while (!at_token(p, TOKEN_END))
        parse_top_level(p);
    dictionary_free(&p->names);
    dictionary_free(&p->files);
    dictionary_free(&p->positions);
}
