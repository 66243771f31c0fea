/* Converts runs of packed numbers, with the processor's widest vectors. */
#ifndef CX_RUNTIME_TRANSFER_NUMBERS_H
#define CX_RUNTIME_TRANSFER_NUMBERS_H

#include "base/conversion.h"

enum { MAX_NUMBER_BYTES = 16, MAX_RUN_OF_NUMBERS = 256 };

/* False if it declines. Neither side need be aligned. */
bool convert_numbers(const Conversion *conversion, char *target, const char *source, size_t count);
bool conversion_may_overflow(const Conversion *conversion);

#endif
