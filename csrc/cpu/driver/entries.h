/* Declares cpu_NAME for every NAME in the driver table, with the type that the table expects. */
#ifndef CX_CPU_DRIVER_ENTRIES_H
#define CX_CPU_DRIVER_ENTRIES_H

#include "driver/entry_points.h"

/* Hidden, so that an entry with no definition fails the link. */
#pragma GCC visibility push(hidden)
#define CX_DECLARE(name, version) extern __typeof__(*(PFN_##name##_v##version)0) cpu_##name;
CX_ENTRY_POINTS(CX_DECLARE)
#undef CX_DECLARE
#define CX_DECLARE(name, version, type) extern __typeof__(*(type)0) cpu_##name;
CX_OPTIONAL_ENTRY_POINTS(CX_DECLARE)
#undef CX_DECLARE
#pragma GCC visibility pop

#define CX_EXPORT __attribute__((visibility("default")))

#endif
