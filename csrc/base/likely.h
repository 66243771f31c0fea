/* For the path of a launch. The driver evicts our code between two launches, so each cache line
 * that the usual case jumps over costs more than the instructions that it runs. */
#ifndef CX_BASE_LIKELY_H
#define CX_BASE_LIKELY_H

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#endif
