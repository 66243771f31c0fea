#include "cpu/checks/json.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void add_bytes(Json *json, const char *bytes, size_t size)
{
    char *room = LIST_EXTEND(&json->memory, json->text, size);
    if (room)
        memcpy(room, bytes, size);
}

void json_add(Json *json, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    json->memory.out_of_memory |= length < 0;
    if (length < 0)
        return;
    add_bytes(json, text, (size_t)length);
    free(text);
}

void json_add_string(Json *json, const char *text)
{
    if (!text) {
        json_add(json, "null");
        return;
    }
    add_bytes(json, "\"", 1);
    for (; *text; text++) {
        if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\')
            json_add(json, "\\u%04x", (unsigned)*text);
        else
            add_bytes(json, text, 1);
    }
    add_bytes(json, "\"", 1);
}

char *json_finish(Json *json)
{
    add_bytes(json, "", 1);
    char *text = json->memory.out_of_memory ? NULL : strdup(json->text.items);
    arena_release(&json->memory);
    *json = (Json){0};
    return text;
}
