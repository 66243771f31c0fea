/* Each conversion is parsed here and rebuilt for the C library, which never sees the kernel's own
 * format. Arguments lie side by side, each aligned to its size of 4 or 8 bytes. */
#include "cpu/services/device_printf.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

enum { MAX_FIELD = 1 << 16, NULL_FORMAT = -1, INTERNAL_ERROR = -2 };

typedef struct {
    ExecReader *reader;
    uint64_t next_argument;
    int argument_count;
    FILE *out;
} Printer;

typedef struct {
    char flags[8];
    int width;
    int precision; /* negative if absent */
    int bytes;     /* of an integer */
    char letter;
} Conversion;

/* The caller frees it. Reads no further than `limit` bytes. */
static char *read_string(ExecReader *reader, uint64_t address, size_t limit)
{
    char *text = NULL;
    for (size_t length = 0, capacity = 0;; length++) {
        if (length == capacity) {
            capacity = 2 * capacity + 128;
            char *grown = realloc(text, capacity);
            if (!grown)
                break;
            text = grown;
        }
        text[length] = '\0';
        if (length < limit && reader->read(reader, address + length, &text[length], 1) < 0)
            break;
        if (!text[length])
            return text;
    }
    free(text);
    return NULL;
}

static int read_argument(Printer *printer, void *value, size_t size)
{
    uint64_t address = align_to(printer->next_argument, size);
    printer->next_argument = address + size;
    printer->argument_count++;
    return printer->reader->read(printer->reader, address, value, size);
}

static int parse_number(Printer *printer, const char **at, int *number)
{
    long value = 0;
    if (**at == '*') {
        int32_t argument;
        if (read_argument(printer, &argument, sizeof argument) < 0)
            return -1;
        value = argument;
        ++*at;
    } else {
        for (; is_digit(**at); ++*at)
            if (value <= MAX_FIELD)
                value = 10 * value + (**at - '0');
    }
    if (value < -MAX_FIELD)
        value = -MAX_FIELD;
    *number = value > MAX_FIELD ? MAX_FIELD : (int)value;
    return 0;
}

/* `at` starts after the % and ends on the conversion's letter. */
static int parse_conversion(Printer *printer, const char **at, Conversion *conversion)
{
    *conversion = (Conversion){.precision = -1, .bytes = 4};
    for (; **at && strchr("-+ #0", **at); ++*at)
        if (!strchr(conversion->flags, **at))
            conversion->flags[strlen(conversion->flags)] = **at;
    if (parse_number(printer, at, &conversion->width) < 0)
        return -1;
    if (**at == '.') {
        ++*at;
        if (parse_number(printer, at, &conversion->precision) < 0)
            return -1;
    }
    for (; **at && strchr("hlzjt", **at); ++*at) {
        if (**at != 'h')
            conversion->bytes = 8;
        else
            conversion->bytes = conversion->bytes > 2 ? 2 : 1;
    }
    conversion->letter = **at;
    return 0;
}

static int print_integer(Printer *printer, const Conversion *conversion)
{
    uint64_t bits = 0;
    if (read_argument(printer, &bits, conversion->bytes == 8 ? 8 : 4) < 0)
        return -1;
    int unused = CHAR_BIT * (8 - conversion->bytes);
    bits <<= unused;
    bits = strchr("di", conversion->letter) ? (uint64_t)((int64_t)bits >> unused) : bits >> unused;
    char format[24];
    snprintf(format, sizeof format, "%%%s*.*ll%c", conversion->flags, conversion->letter);
    fprintf(printer->out, format, conversion->width, conversion->precision, (long long)bits);
    return 0;
}

static int print_real(Printer *printer, const Conversion *conversion)
{
    double value;
    if (read_argument(printer, &value, sizeof value) < 0)
        return -1;
    char format[24];
    snprintf(format, sizeof format, "%%%s*.*%c", conversion->flags, conversion->letter);
    fprintf(printer->out, format, conversion->width, conversion->precision, value);
    return 0;
}

/* %c, %p and %s, to which only the flag for left alignment applies. */
static int print_text(Printer *printer, const Conversion *conversion)
{
    uint64_t bits = 0;
    if (read_argument(printer, &bits, conversion->letter == 'c' ? 4 : 8) < 0)
        return -1;
    int width = strchr(conversion->flags, '-') ? -abs(conversion->width) : conversion->width;
    if (conversion->letter == 'c') {
        fprintf(printer->out, "%*c", width, (unsigned char)bits);
    } else if (conversion->letter == 'p') {
        fprintf(printer->out, "%*p", width, (void *)(uintptr_t)bits);
    } else if (!bits) {
        fprintf(printer->out, "%*s", width, "(null)");
    } else {
        size_t limit = conversion->precision < 0 ? SIZE_MAX : (size_t)conversion->precision;
        char *text = read_string(printer->reader, bits, limit);
        if (!text)
            return -1;
        fprintf(printer->out, "%*s", width, text);
        free(text);
    }
    return 0;
}

static int print_format(Printer *printer, const char *at)
{
    for (int status = 0; status == 0; at++) {
        const char *percent = strchrnul(at, '%');
        fwrite(at, 1, (size_t)(percent - at), printer->out);
        if (!*percent)
            return 0;
        at = percent + 1;
        Conversion conversion;
        if (parse_conversion(printer, &at, &conversion) < 0)
            return -1;
        if (!conversion.letter)
            return fputs(percent, printer->out) < 0 ? -1 : 0;
        if (conversion.letter == '%')
            fputc('%', printer->out);
        else if (strchr("diouxX", conversion.letter))
            status = print_integer(printer, &conversion);
        else if (strchr("eEfFgGaA", conversion.letter))
            status = print_real(printer, &conversion);
        else if (strchr("cps", conversion.letter))
            status = print_text(printer, &conversion);
        else
            fwrite(percent, 1, (size_t)(at + 1 - percent), printer->out);
    }
    return -1;
}

int device_printf(PrintBuffer *buffer, ExecReader *reader, uint64_t format, uint64_t arguments)
{
    if (!format)
        return NULL_FORMAT;
    char *format_text = read_string(reader, format, SIZE_MAX);
    char *text = NULL;
    size_t length = 0;
    Printer printer = {reader, arguments, 0, format_text ? open_memstream(&text, &length) : NULL};
    int status = printer.out ? print_format(&printer, format_text) : -1;
    if (printer.out && fclose(printer.out) != 0)
        status = -1;
    if (status == 0 && length)
        status = print_buffer_append(buffer, text, length);
    free(text);
    free(format_text);
    return status < 0 ? INTERNAL_ERROR : printer.argument_count;
}
