#include "image/ptx_sections.h"

static int add_fixup(struct ptx_sections *sections, struct lexer *lexer, enum dwarf_section section,
                     size_t size, bool subtracts)
{
    struct section_fixup *fixup = IMAGE_APPEND(lexer->arena, sections->fixups);
    if (!fixup)
        return -1;
    *fixup = (struct section_fixup){
        section, sections->data[section].count, size, lexer->text, lexer->length, subtracts};
    return 0;
}

/* A sum of numbers, labels and section names. The last count as zero, as do the addresses of code
 * and variables, which are matched by name instead. */
static int read_value(struct ptx_sections *sections, struct lexer *lexer,
                      enum dwarf_section section, size_t size)
{
    uint64_t value = 0;
    bool subtracts = lexer_accept(lexer, "-");
    do {
        uint64_t term = 0;
        if (lexer->kind == TOKEN_NAME && add_fixup(sections, lexer, section, size, subtracts) < 0)
            return -1;
        if (lexer->kind == TOKEN_NAME || lexer->kind == TOKEN_DIRECTIVE)
            image_lexer_next(lexer);
        else if (image_lexer_integer(lexer, &term) < 0)
            return -1;
        value += subtracts ? -term : term;
        subtracts = lexer_accept(lexer, "-");
    } while (subtracts || lexer_accept(lexer, "+"));

    size_t offset = sections->data[section].count;
    if (image_reserve(lexer->arena, (void *)&sections->data[section].items,
                      &sections->data[section].capacity, offset + size, 1) < 0)
        return -1;
    store_little_endian(sections->data[section].items + offset, size, value);
    sections->data[section].count += size;
    return 0;
}

/* Nearly all of the data is lines like `.b8 102,111,0`, which are read here without tokens. Stops
 * before the first line that is anything else. */
static int read_plain_bytes(struct ptx_sections *sections, struct lexer *lexer,
                            enum dwarf_section section)
{
    enum { LONGEST_LINE = 256 };
    const char *line = lexer->text;
    while (lexer->end - line > LONGEST_LINE + 4 && memcmp(line, ".b8 ", 4) == 0) {
        size_t count = sections->data[section].count;
        if (count + LONGEST_LINE > sections->data[section].capacity &&
            image_reserve(lexer->arena, (void *)&sections->data[section].items,
                          &sections->data[section].capacity, count + LONGEST_LINE, 1) < 0)
            return -1;
        const char *at = line + 3;
        do {
            unsigned value = 0;
            const char *first = ++at;
            while (at < first + 3 && is_digit(*at))
                value = 10 * value + (unsigned)(*at++ - '0');
            if (at == first || (*first == '0' && at > first + 1)) /* not a decimal number */
                at = line;
            sections->data[section].items[count++] = (uint8_t)value;
        } while (*at == ',' && at - line < LONGEST_LINE - 4);
        if (at[0] != '\n' || at[1] != '.')
            break;
        sections->data[section].count = count;
        line = at + 1;
    }
    image_lexer_seek(lexer, line);
    return 0;
}

static int read_line(struct ptx_sections *sections, struct lexer *lexer, enum dwarf_section section)
{
    if (lexer->kind == TOKEN_NAME) {
        if (image_table_set(lexer->arena, &sections->labels, lexer->text, lexer->length,
                            sections->data[section].count + 1) < 0)
            return -1;
        image_lexer_next(lexer);
        return lexer_accept(lexer, ":") ? 0 : image_lexer_expected(lexer, "':' after a label");
    }
    size_t size = lexer_accept(lexer, ".b8")    ? 1
                  : lexer_accept(lexer, ".b16") ? 2
                  : lexer_accept(lexer, ".b32") ? 4
                  : lexer_accept(lexer, ".b64") ? 8
                                                : 0;
    if (!size)
        return image_lexer_expected(lexer, "section data or '}'");
    do {
        if (read_value(sections, lexer, section, size) < 0)
            return -1;
    } while (lexer_accept(lexer, ","));
    return 0;
}

/* Goes to the next '}', unless a comment or string might hold it. */
static void skip_plain_data(struct lexer *lexer)
{
    const char *close = memchr(lexer->text, '}', (size_t)(lexer->end - lexer->text));
    size_t length = close ? (size_t)(close - lexer->text) : 0;
    if (close && !memchr(lexer->text, '/', length) && !memchr(lexer->text, '"', length) &&
        !memchr(lexer->text, '#', length))
        image_lexer_seek(lexer, close);
}

int image_read_ptx_section(struct ptx_sections *sections, struct lexer *lexer)
{
    enum dwarf_section section = image_dwarf_section(lexer->text, lexer->length);
    while (!lexer_accept(lexer, "{")) {
        if (lexer_stopped(lexer))
            return image_lexer_expected(lexer, "'{' after .section");
        image_lexer_next(lexer);
    }
    if (section == DWARF_SECTION_COUNT)
        skip_plain_data(lexer);
    while (!lexer_accept(lexer, "}")) {
        if (lexer_stopped(lexer))
            return image_lexer_expected(lexer, "the '}' of a section");
        if (section == DWARF_SECTION_COUNT)
            image_lexer_next(lexer);
        else if (read_plain_bytes(sections, lexer, section) < 0 ||
                 read_line(sections, lexer, section) < 0)
            return -1;
    }
    return 0;
}

void image_finish_ptx_sections(struct ptx_sections *sections, struct dwarf_sections *dwarf)
{
    for (size_t i = 0; i < sections->fixups.count; i++) {
        const struct section_fixup *fixup = &sections->fixups.items[i];
        uint64_t label = image_table_get(&sections->labels, fixup->label, fixup->label_length);
        if (!label--)
            continue;
        uint8_t *place = sections->data[fixup->section].items + fixup->offset;
        uint64_t value = little_endian(place, fixup->size);
        store_little_endian(place, fixup->size, fixup->subtracts ? value - label : value + label);
    }
    for (int i = 0; i < DWARF_SECTION_COUNT; i++)
        dwarf->bytes[i] = (struct image_bytes){sections->data[i].items, sections->data[i].count};
}
