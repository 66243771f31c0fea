#include "image/ptx_sections.h"

#include "image/bytes.h"

static int add_datum(struct ptx_sections *sections, Arena *arena, enum dwarf_section section,
                     const PtxDatum *datum)
{
    size_t offset = sections->data[section].count;
    if (datum->kind == PTX_DATA_LABEL)
        return table_set(arena, &sections->labels, 0, datum->name, offset + 1);
    if (datum->kind == PTX_DATA_REFERENCE) {
        struct section_fixup *fixup = LIST_APPEND(arena, sections->fixups);
        if (!fixup)
            return -1;
        *fixup =
            (struct section_fixup){section, offset, datum->size, datum->name, datum->subtracts};
        return 0;
    }
    uint8_t *bytes = LIST_EXTEND(arena, sections->data[section], datum->size);
    if (!bytes)
        return -1;
    memcpy(bytes, datum->bytes, datum->size);
    return 0;
}

int image_read_ptx_section(struct ptx_sections *sections, Arena *arena, PtxParser *parser,
                           Span name)
{
    enum dwarf_section section = image_dwarf_section(name);
    for (PtxDatum datum; section != DWARF_SECTION_COUNT && ptx_next_datum(parser, &datum);)
        if (add_datum(sections, arena, section, &datum) < 0)
            return -1;
    return 0;
}

/* The addresses of code and variables count as zero. They are matched by name instead. */
void image_finish_ptx_sections(struct ptx_sections *sections, struct dwarf_sections *dwarf)
{
    for (size_t i = 0; i < sections->fixups.count; i++) {
        const struct section_fixup *fixup = &sections->fixups.items[i];
        uint64_t label = table_get(&sections->labels, 0, fixup->label);
        if (!label--)
            continue;
        uint8_t *place = sections->data[fixup->section].items + fixup->offset;
        uint64_t value = little_endian(place, fixup->size);
        store_little_endian(place, fixup->size, fixup->subtracts ? value - label : value + label);
    }
    for (int i = 0; i < DWARF_SECTION_COUNT; i++)
        dwarf->bytes[i] = (struct image_bytes){sections->data[i].items, sections->data[i].count};
}
