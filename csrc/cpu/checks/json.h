/* Builds the JSON in which the checks report. It is empty when zeroed. */
#ifndef CUDA_EXT_CPU_CHECKS_JSON_H
#define CUDA_EXT_CPU_CHECKS_JSON_H

#include "base/list.h"

typedef struct {
    Arena memory;
    LIST(char) text;
} Json;

__attribute__((format(printf, 2, 3))) void json_add(Json *json, const char *format, ...);
void json_add_string(Json *json, const char *text); /* NULL is null */
/* Leaves it empty. The result is for free(), or NULL if memory ran out. */
char *json_finish(Json *json);

#endif
